//! What is known of one PID that the driver lists, and when to look again.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::describe::Basics;
use super::procfs::{UsageGauge, ticks_to_duration};
use crate::model::poll::{Attribution, HostProcess, Usage};
use crate::model::units::Bytes;

/// A little under a second, so that a poll each second never skips one.
const USAGE_EVERY: Duration = Duration::from_millis(950);
/// Processes rename themselves soon after they start, and seldom later.
const DESCRIBE_AGAIN: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(2)..=Duration::from_secs(600);

/// This boot, as far as process identities and start times depend on it.
pub struct Boot {
    pub id: String,
    pub time: Option<DateTime<Utc>>,
}

pub struct Tracked {
    pub process: HostProcess,
    pub first_seen: Duration,
    pub listed_at: Duration,
    /// The look-up that is under way, whose findings carry this number.
    pub lookup: Option<u64>,
    /// None until `/proc` has answered, and 0 if it had no such process.
    pub start_ticks: Option<u64>,
    pub gauge: Option<UsageGauge>,
    described_at: Option<Duration>,
    cpu: Option<(Duration, Duration)>,
}

impl Tracked {
    pub fn new(pid: u32, serial: u64, boot: &Boot, now: Duration) -> Self {
        let owner =
            Attribution { process_id: format!("{}-{pid}-0", boot.id), ..Attribution::default() };
        let process = HostProcess { serial, owner: Arc::new(owner), usage: Usage::default() };
        Self {
            process,
            first_seen: now,
            listed_at: now,
            lookup: None,
            start_ticks: None,
            gauge: None,
            described_at: None,
            cpu: None,
        }
    }

    pub fn owner_mut(&mut self) -> &mut Attribution {
        Arc::make_mut(&mut self.process.owner)
    }

    /// Reads the gauge if it is time to, and says whether `/proc` needs a look.
    pub fn refresh(&mut self, now: Duration) -> bool {
        let is_usage_due = self.cpu.is_none_or(|(at, _)| now >= at + USAGE_EVERY);
        if is_usage_due && let Some(gauge) = &mut self.gauge {
            match gauge.read() {
                Some((rss, cpu_time)) => self.record_usage(now, Some(rss), cpu_time),
                // It has ended, and its PID may already be another's.
                None => {
                    self.forget_usage();
                    self.described_at = None;
                }
            }
        } else if self.cpu.is_some_and(|(at, _)| now > at + USAGE_EVERY * 5)
            && self.lookup.is_some()
        {
            self.forget_usage();
        }
        let pause = match self.gauge {
            Some(_) => now
                .saturating_sub(self.first_seen)
                .mul_f64(0.9)
                .clamp(*DESCRIBE_AGAIN.start(), *DESCRIBE_AGAIN.end()),
            None => USAGE_EVERY,
        };
        self.lookup.is_none() && self.described_at.is_none_or(|at| now >= at + pause)
    }

    /// Says whether the poll should wait for it, as nothing that is known can be trusted.
    pub fn begin_lookup(&mut self, lookup: u64, now: Duration) -> bool {
        self.lookup = Some(lookup);
        self.described_at.replace(now).is_none()
    }

    /// Whether to remember it while the list that it was on cannot be read.
    pub fn may_return(&self, now: Duration) -> bool {
        now < self.listed_at + Duration::from_secs(600)
    }

    pub fn describe_again(&mut self) {
        (self.lookup, self.described_at) = (None, None);
    }

    pub fn forget_usage(&mut self) {
        (self.gauge, self.cpu, self.process.usage) = (None, None, Usage::default());
    }

    pub fn learn(&mut self, pid: u32, basics: Basics, boot: &Boot) {
        let Basics { at, stat, uid, rss, gauge } = basics;
        let is_first = self.start_ticks.replace(stat.start_ticks).is_none();
        let owner = self.owner_mut();
        if is_first {
            owner.process_id = format!("{}-{pid}-{}", boot.id, stat.start_ticks);
            let age = TimeDelta::from_std(ticks_to_duration(stat.start_ticks)).ok();
            owner.started = boot.time.zip(age).and_then(|(boot, age)| boot.checked_add_signed(age));
        }
        owner.name = stat.name;
        owner.uid = uid.or(owner.uid);
        if self.gauge.is_some() {
            return;
        }
        // The gauge's CPU clock and the ticks of `stat` differ, so a rate never mixes them.
        match gauge.and_then(|mut gauge| Some((gauge.read()?, gauge))) {
            Some(((rss, cpu_time), gauge)) => {
                (self.gauge, self.cpu) = (Some(gauge), None);
                self.record_usage(at, Some(rss), cpu_time);
            }
            None if stat.is_zombie => self.forget_usage(),
            None => self.record_usage(at, rss, stat.cpu_time),
        }
    }

    fn record_usage(&mut self, now: Duration, rss: Option<Bytes>, cpu_time: Duration) {
        let cpu_pct = self.cpu.replace((now, cpu_time)).and_then(|(then, before)| {
            let elapsed = now.checked_sub(then).filter(|elapsed| !elapsed.is_zero())?;
            Some(100.0 * cpu_time.checked_sub(before)?.div_duration_f64(elapsed))
        });
        self.process.usage = Usage { rss, cpu_pct };
    }
}
