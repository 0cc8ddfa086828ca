//! When to poll. Time is passed in.

use std::time::Duration;

use model::calendar::{Calendar, DAY, next_multiple};
use model::moment::Moment;

#[derive(Clone, Copy, Debug)]
pub enum Ticks {
    /// On the wall clock's multiples of either, so that hosts line up.
    OnTheClock { poll: Duration, row: Duration },
    /// Counted from a time on the steady clock.
    Every { period: Duration, since: Duration },
}

impl Ticks {
    /// A schedule's times are left to the scheduler, but its rows close at midnight too.
    pub fn for_rows(rows: &Calendar, poll: Duration) -> Self {
        match rows {
            Calendar::Every(interval) => Self::OnTheClock { poll, row: *interval },
            Calendar::Cron(_) => Self::OnTheClock { poll, row: DAY },
        }
    }

    /// The next tick, on the steady clock. Each is worked out afresh, so they never drift, missed
    /// ones are skipped, and no step of the wall clock makes one wait longer than a poll.
    pub fn next_after(self, now: Moment) -> Duration {
        match self {
            Self::OnTheClock { poll, row } => {
                let due = next_multiple(now.wall, poll).min(next_multiple(now.wall, row));
                let wait = (due - now.wall).to_std().unwrap_or_default();
                // The steady clock is read to a tenth of a millisecond, and no tick may be early.
                now.steady + wait + Duration::from_micros(100)
            }
            Self::Every { period, since } => {
                let into_period = now.steady.saturating_sub(since).as_nanos() % period.as_nanos();
                now.steady + period - Duration::from_nanos(into_period as u64)
            }
        }
    }
}
