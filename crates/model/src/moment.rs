//! A point in time on two clocks.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    /// For labels only: it can step. Whole milliseconds, as in the files.
    #[serde(with = "chrono::serde::ts_milliseconds")]
    pub wall: DateTime<Utc>,
    /// Time since boot, suspends included. Every duration comes from this.
    pub steady: Duration,
}

impl Moment {
    pub fn since(self, earlier: Self) -> Duration {
        self.steady.saturating_sub(earlier.steady)
    }

    /// How far the wall clock was moved between the two moments, if by more than slewing explains.
    pub fn clock_step_since(self, earlier: Self) -> Option<TimeDelta> {
        let elapsed = TimeDelta::from_std(self.since(earlier)).ok()?;
        let step = self.wall - earlier.wall - elapsed;
        (step.abs() > TimeDelta::seconds(1)).then_some(step)
    }
}

impl std::ops::Add<Duration> for Moment {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self { wall: self.wall + later, steady: self.steady + later }
    }
}

/// The wall clock as retention sees it. A step forward is doubted until the age limit has really
/// passed, so that a wrong clock cannot make every file look old.
pub struct CautiousClock {
    latest: Moment,
    doubted: TimeDelta,
    stepped_at: Duration,
}

impl CautiousClock {
    /// `last_row` is the previous recorder's. Days since then may be a step too.
    pub fn new(now: Moment, last_row: Option<DateTime<Utc>>) -> Self {
        let pause = last_row.map(|at| now.wall - at).filter(|pause| pause.num_days() > 0);
        Self { latest: now, doubted: pause.unwrap_or_default(), stepped_at: now.steady }
    }

    pub fn read(&mut self, now: Moment, age_limit: Duration) -> DateTime<Utc> {
        if let Some(step) = now.clock_step_since(std::mem::replace(&mut self.latest, now)) {
            self.doubted = (self.doubted + step).max(TimeDelta::zero());
            self.stepped_at = now.steady;
        }
        if now.steady > self.stepped_at + age_limit {
            self.doubted = TimeDelta::zero();
        }
        now.wall - self.doubted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_ages_nothing_until_the_limit_has_really_passed() {
        let (start, day) = (Moment::default(), Duration::from_secs(86_400));
        let mut clock = CautiousClock::new(start, None);
        let jumped = Moment { wall: start.wall + day * 365, ..start };
        assert_eq!(clock.read(jumped + day, day * 7), start.wall + day);
        assert_eq!(clock.read(jumped + day * 8, day * 7), start.wall + day * 8);
        assert_eq!(clock.read(jumped + day * 9, day * 7), jumped.wall + day * 9);
    }
}
