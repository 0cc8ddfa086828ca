//! The stretch of a run that one reading stands for.

use std::time::Duration;

use crate::analysis::step::Step;
use model::reading::{GpuReading, Sample};

/// One GPU's sample and step, where they say something about the run.
pub struct StepInRun<'a> {
    pub gpu_key: u32,
    pub sample: &'a Sample,
    pub step: &'a Step,
    /// The part of the step that lies within the run.
    pub fraction: f64,
}

impl<'a> StepInRun<'a> {
    /// None if the GPU gave no sample, or the step lies outside the run.
    pub fn new(gpu: &'a GpuReading, step: &'a Step, at: Duration, run: TimeSpan) -> Option<Self> {
        let fraction = run.fraction_of(step, at)?;
        Some(Self { gpu_key: gpu.key, sample: gpu.sample()?, step, fraction })
    }

    pub fn seconds(&self) -> f64 {
        self.step.seconds * self.fraction
    }

    /// The run's part of an amount that built up over the whole step.
    pub fn part_of(&self, amount: Option<f64>) -> Option<f64> {
        Some(amount? * self.fraction)
    }
}

/// On the steady clock.
#[derive(Clone, Copy)]
pub struct TimeSpan {
    pub start: Duration,
    /// None while it lasts.
    pub end: Option<Duration>,
}

impl TimeSpan {
    /// How much of a step that ended `at` lies within. None if it began after the end.
    pub fn fraction_of(self, step: &Step, at: Duration) -> Option<f64> {
        let from = at.saturating_sub(Duration::from_secs_f64(step.seconds));
        let to = self.end.map_or(at, |end| end.min(at));
        if from > to {
            return None;
        }
        let inside_s = to.saturating_sub(from.max(self.start)).as_secs_f64();
        Some(if inside_s > 0.0 { (inside_s / step.seconds).min(1.0) } else { 0.0 })
    }
}
