//! Keeps a costly reading within a share of one core, by a rest after each.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub struct RestRule {
    /// A reading is paid for by a rest this many times its CPU time.
    pub factor: u32,
    /// How much rest may be saved up, so that a short run gets several readings in a row.
    pub savings: Duration,
}

impl RestRule {
    /// For one of `count` that have the share together.
    pub fn shared_by(self, count: usize) -> Self {
        Self { factor: self.factor.saturating_mul(count.try_into().unwrap_or(u32::MAX)), ..self }
    }
}

#[derive(Default)]
pub struct Rest {
    until: Option<Duration>,
}

impl Rest {
    pub fn is_over(&self, now: Duration) -> bool {
        self.until.is_none_or(|until| now >= until)
    }

    pub fn pay(&mut self, cost: Duration, rule: RestRule, now: Duration) {
        let began = self.until.unwrap_or_default().max(now.saturating_sub(rule.savings));
        self.until = Some(began.saturating_add(cost.saturating_mul(rule.factor)));
    }
}

/// Also gives the CPU time that `work` took on this thread.
pub fn with_cost<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (began, result) = (cpu_time(), work());
    (result, cpu_time().saturating_sub(began))
}
