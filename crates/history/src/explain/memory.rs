//! The GPU memory that several processes hold together.

use model::periods::{MINUTE, Period, Periods};
use model::rows::ProcessRow;

use super::slices::Slices;
use crate::frames::Entry;

const FIRST_SLICE_WIDTH: i64 = MINUTE;
const MOST_SLICES: i64 = 64;

/// Sums the rows of each interval.
#[derive(Clone, Debug, Default)]
pub struct PeakTogether {
    /// They certainly held this much at once.
    pub at_least_mib: Option<f64>,
    /// The end of the first row in which they did.
    pub reached_at: i64,
    /// They would have held this much if their peaks within a row had come at once.
    pub at_most_mib: Option<f64>,
    /// The end of the latest interval, and its sums.
    end: i64,
    running_mib: f64,
    highest_mib: f64,
}

impl PeakTogether {
    #[inline]
    pub fn add(&mut self, row: Entry<'_, ProcessRow>) {
        let Some(highest_mib) = row.gpu_memory_max_mib().or(row.gpu_memory_mib()) else { return };
        if self.end != row.period.end {
            (self.end, self.running_mib, self.highest_mib) = (row.period.end, 0.0, 0.0);
        }
        if row.running() != Some(0) {
            self.running_mib += row.gpu_memory_mib().unwrap_or(highest_mib);
        }
        self.highest_mib += highest_mib;
        self.reach(self.running_mib.max(highest_mib), self.end);
        raise(&mut self.at_most_mib, Some(self.highest_mib));
    }

    #[inline]
    pub fn reach(&mut self, mib: f64, at: i64) {
        if Some(mib) > self.at_least_mib {
            (self.at_least_mib, self.reached_at) = (Some(mib), at);
        }
        raise(&mut self.at_most_mib, Some(mib));
    }
}

/// Keeps the higher of two figures, either of which may be unknown.
#[inline]
pub fn raise(highest: &mut Option<f64>, value: Option<f64>) {
    if value > *highest {
        *highest = value;
    }
}

/// MiB times seconds, which add up over processes.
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
