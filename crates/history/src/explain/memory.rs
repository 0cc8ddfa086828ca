//! The GPU memory that several processes hold together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::slices::Slices;
use model::periods::{MINUTE, Period, Periods};
use model::rows::ProcessRow;

const FIRST_SLICE_WIDTH: i64 = MINUTE;
const MOST_SLICES: i64 = 64;

/// Sums the rows of each interval. Every logger writes those together, so one sum at a time is
/// enough. Where they lie apart, as in a file that was sorted, a second reading keeps those sums.
#[derive(Debug, Default)]
pub struct PeakTogether {
    /// They certainly held this much at once.
    pub at_least_mib: Option<f64>,
    /// The end of the first row in which they did.
    pub reached_at: Option<DateTime<Utc>>,
    /// They would have held this much if their peaks within a row had come at once.
    pub at_most_mib: Option<f64>,
    /// The intervals that came up again after their sum had been closed.
    pub scattered: Periods,
    open: IntervalSum,
    summed: Periods,
    /// Those of the scattered intervals, by their end. Empty in the first reading.
    kept: BTreeMap<i64, IntervalSum>,
}

#[derive(Clone, Copy, Debug, Default)]
struct IntervalSum {
    end: Option<DateTime<Utc>>,
    running_mib: f64,
    highest_mib: f64,
}

impl IntervalSum {
    #[inline]
    fn add(&mut self, other: Self) -> Self {
        self.end = other.end;
        self.running_mib += other.running_mib;
        self.highest_mib += other.highest_mib;
        *self
    }
}

impl PeakTogether {
    /// `is_scattered` is what the first reading found of this interval.
    #[inline]
    pub fn add(&mut self, row: &ProcessRow, interval: Period, is_scattered: bool) {
        let Some(highest_mib) = row.gpu_memory_max_mib.or(row.gpu_memory_mib) else { return };
        let running_mib = match row.running {
            Some(0) => 0.0,
            _ => row.gpu_memory_mib.unwrap_or(highest_mib),
        };
        let own = IntervalSum { end: row.timestamp, running_mib, highest_mib };
        let sum = match is_scattered {
            true => self.kept.entry(interval.end).or_default().add(own),
            false => self.open_at(own.end, interval).add(own),
        };
        self.reach(sum.running_mib.max(highest_mib), sum.end);
        raise(&mut self.at_most_mib, Some(sum.highest_mib));
    }

    #[inline]
    fn open_at(&mut self, end: Option<DateTime<Utc>>, interval: Period) -> &mut IntervalSum {
        if self.open.end != end {
            if interval.millis() > 0 && self.summed.meet(interval) {
                self.scattered.add(interval);
            }
            self.summed.add(interval);
            self.open = IntervalSum::default();
        }
        &mut self.open
    }

    #[inline]
    pub fn reach(&mut self, mib: f64, at: Option<DateTime<Utc>>) {
        if (Some(mib), Reverse(at)) > (self.at_least_mib, Reverse(self.reached_at)) {
            (self.at_least_mib, self.reached_at) = (Some(mib), at);
        }
        raise(&mut self.at_most_mib, Some(mib));
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some(mib) = other.at_least_mib {
            self.reach(mib, other.reached_at);
        }
        raise(&mut self.at_most_mib, other.at_most_mib);
        self.scattered.add_all(&other.scattered);
        self.scattered.add_all(&self.summed.within(&other.summed));
        self.summed.add_all(&other.summed);
        for (end, theirs) in &other.kept {
            let sum = self.kept.entry(*end).or_default().add(*theirs);
            self.reach(sum.running_mib, sum.end);
            raise(&mut self.at_most_mib, Some(sum.highest_mib));
        }
    }
}

/// Keeps the higher of two figures, either of which may be unknown.
#[inline]
pub fn raise(highest: &mut Option<f64>, value: Option<f64>) {
    if value > *highest {
        *highest = value;
    }
}

/// MiB times seconds, which add up over processes in whatever order their rows come.
pub struct MemoryCurve(Slices<f32>);

impl Default for MemoryCurve {
    fn default() -> Self {
        Self(Slices::new(FIRST_SLICE_WIDTH, MOST_SLICES))
    }
}

impl MemoryCurve {
    #[inline]
    pub fn add(&mut self, period: Period, mib: Option<f64>) {
        if let Some(mib) = mib {
            self.0.add(period, |seconds| seconds * mib as f32);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    /// The mean MiB in each slice that is mostly within `held`.
    pub fn levels(&self, held: &Periods) -> Vec<(Period, f64)> {
        let mut levels = Vec::new();
        for (slice, mib_seconds) in self.0.iter() {
            let millis = held.millis_within(slice);
            if mib_seconds > 0.0 && 2 * millis >= slice.millis() {
                levels.push((slice, f64::from(mib_seconds) * 1e3 / millis as f64));
            }
        }
        levels
    }
}
