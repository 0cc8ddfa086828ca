//! A GPU's readings over time, thinned for drawing.

use super::slices::{SliceTotal, Slices};
use model::periods::SECOND;

const MOST_SLICES: i64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Utilization,
    Memory,
    Clock,
    Power,
    Temperature,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ChartSlice {
    /// In the order of [`Quantity`].
    pub levels: [Level; 5],
    pub seconds: f32,
    pub slowed_s: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    weighted_sum: f32,
    seconds: f32,
    pub low: f32,
    pub peak: f32,
}

impl Level {
    pub fn new(value: Option<f64>, seconds: f32) -> Self {
        let Some(value) = value.map(|value| value as f32).filter(|value| value.is_finite()) else {
            return Self::default();
        };
        Self { weighted_sum: value * seconds, seconds, low: value, peak: value }
    }

    pub fn mean(self) -> Option<f32> {
        if self.seconds > 0.0 { Some(self.weighted_sum / self.seconds) } else { None }
    }

    pub fn add(&mut self, other: Self) {
        if self.seconds == 0.0 {
            *self = other;
        } else if other.seconds > 0.0 {
            self.weighted_sum += other.weighted_sum;
            self.seconds += other.seconds;
            (self.low, self.peak) = (self.low.min(other.low), self.peak.max(other.peak));
        }
    }
}

impl SliceTotal for ChartSlice {
    fn add(&mut self, other: Self) {
        self.levels.iter_mut().zip(other.levels).for_each(|(mine, theirs)| mine.add(theirs));
        self.seconds += other.seconds;
        self.slowed_s += other.slowed_s;
    }
}

impl Default for Slices<ChartSlice> {
    fn default() -> Self {
        Self::new(SECOND / 4, MOST_SLICES)
    }
}
