//! The GPU memory that several processes hold together.

use model::periods::{MINUTE, Period, Periods};

use super::slices::Slices;
pub use crate::runs::{PeakTogether, raise};

const FIRST_SLICE_WIDTH: i64 = MINUTE;
const MOST_SLICES: i64 = 64;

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
