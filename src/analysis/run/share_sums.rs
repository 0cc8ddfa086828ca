//! The followed processes' shares of one GPU, added up over a run.

use super::span::StepInRun;
use crate::analysis::shares::Share;
use model::mean::accumulate;

/// A sum is unknown if its terms were, for more than this part of the time.
const TOLERATED_UNKNOWN: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub struct ShareSums {
    pub energy_j: SumWithHoles,
    pub gpu_time_s: SumWithHoles,
    pub idle_time_s: SumWithHoles,
    /// The part of `gpu_time_s` in which the GPU ran a kernel, going by its utilization.
    pub busy_time_s: SumWithHoles,
}

impl ShareSums {
    /// With a whole list, a run that is not on it is known to have had nothing.
    pub fn add_list(&mut self, in_run: &StepInRun<'_>) {
        if !in_run.sample.processes.complete {
            return;
        }
        for sum in [&mut self.gpu_time_s, &mut self.idle_time_s, &mut self.busy_time_s] {
            sum.add(Some(0.0), 0.0);
        }
        if in_run.step.energy_j.is_some() {
            self.energy_j.add(Some(0.0), 0.0);
        }
    }

    pub fn add_share(&mut self, share: &Share, in_run: &StepInRun<'_>) {
        let busy_time_s = match (share.gpu_time_s, in_run.sample.gpu_util_pct) {
            (Some(seconds), Some(pct)) => Some(seconds * f64::from(pct) / 100.0),
            _ => None,
        };
        self.energy_j.add(in_run.part_of(share.energy_j), in_run.seconds());
        self.gpu_time_s.add(in_run.part_of(share.gpu_time_s), in_run.seconds());
        self.idle_time_s.add(in_run.part_of(share.idle_time_s), in_run.seconds());
        self.busy_time_s.add(in_run.part_of(busy_time_s), in_run.seconds());
    }
}

#[derive(Clone, Copy, Default)]
pub struct SumWithHoles {
    sum: Option<f64>,
    seconds: f64,
    unknown_seconds: f64,
}

impl SumWithHoles {
    fn add(&mut self, term: Option<f64>, seconds: f64) {
        accumulate(&mut self.sum, term);
        self.seconds += seconds;
        if term.is_none() {
            self.unknown_seconds += seconds;
        }
    }

    pub fn get(self) -> Option<f64> {
        if self.unknown_seconds > self.seconds * TOLERATED_UNKNOWN { None } else { self.sum }
    }
}
