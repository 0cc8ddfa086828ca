//! One process's utilization, idle time and energy over an interval.
//!
//! Between the driver's answers, each poll's share is an estimate from the previous answer. The
//! next one says who really worked, and the row's estimates since the previous one give way to it.

use crate::analysis::shares::Share;
use model::mean::{Mean, accumulate};

#[derive(Default)]
pub struct WorkFold {
    pub idle_time_s: Option<f64>,
    pub energy_j: Option<f64>,
    settled_sm: Mean,
    /// The GPU's working time in which its utilization is known, and that in which it is not.
    known_s: f64,
    unknown_s: f64,
    estimates: Estimates,
    /// Its mean in the latest answer, if it is listed at this poll and that is known.
    credited_sm_pct: Option<f64>,
}

/// The row's part of the time since the driver's previous answer.
#[derive(Default)]
struct Estimates {
    seconds: f64,
    gpu_time_s: f64,
    sm: Mean,
    /// The GPU's working time without an estimate.
    unknown_s: f64,
    /// While the GPU worked. What it takes while idle does not depend on the answer.
    idle_time_s: f64,
    energy_j: f64,
}

impl WorkFold {
    pub fn begin_poll(&mut self) {
        self.credited_sm_pct = None;
    }

    pub fn add(&mut self, share: &Share, seconds: f64, is_gpu_working: bool) {
        accumulate(&mut self.idle_time_s, share.idle_time_s);
        accumulate(&mut self.energy_j, share.energy_j);
        self.credited_sm_pct = share.credited_sm_pct;
        self.estimates.seconds += seconds;
        self.estimates.gpu_time_s += share.gpu_time_s.unwrap_or(0.0);
        self.estimates.sm.add(share.sm_pct, seconds);
        if is_gpu_working {
            match share.sm_pct {
                Some(_) => self.known_s += seconds,
                None => self.estimates.unknown_s += seconds,
            }
            self.estimates.idle_time_s += share.idle_time_s.unwrap_or(0.0);
            self.estimates.energy_j += share.energy_j.unwrap_or(0.0);
        }
    }

    pub fn sm_pct(&self) -> Option<f64> {
        // A mean of little else than the GPU's idle time would pass a working process for idle.
        if self.unknown_s + self.estimates.unknown_s > self.known_s {
            return None;
        }
        let mut all = self.settled_sm;
        all.merge(self.estimates.sm);
        all.get()
    }

    /// Under MIG, the answer is a span of its GPU instance's activity.
    pub fn settle_idle_time(&mut self, was_idle: Option<bool>) {
        let estimates = std::mem::take(&mut self.estimates);
        let Some(was_idle) = was_idle else { return };
        let idle_time_s = if was_idle { estimates.gpu_time_s } else { 0.0 };
        accumulate(&mut self.idle_time_s, Some(idle_time_s - estimates.idle_time_s));
    }

    fn settle(&mut self, window_s: Option<f64>, joules_per_pct: Option<f64>) {
        let estimates = std::mem::take(&mut self.estimates);
        match (self.credited_sm_pct, window_s) {
            (Some(credited_pct), Some(window_s)) if estimates.seconds > 0.0 => {
                // A process that came during the window did all its work in its own part of it.
                let pct = (credited_pct * (window_s / estimates.seconds)).min(100.0);
                self.settled_sm.add(Some(pct), estimates.seconds);
                self.known_s += estimates.unknown_s;
            }
            _ => {
                self.settled_sm.merge(estimates.sm);
                self.unknown_s += estimates.unknown_s;
            }
        }
        let Some(credited_pct) = self.credited_sm_pct else { return };
        if let (Some(joules), Some(joules_per_pct)) = (&mut self.energy_j, joules_per_pct) {
            *joules = (*joules - estimates.energy_j).max(0.0) + credited_pct * joules_per_pct;
        }
        if credited_pct > 0.0
            && let Some(idle_time_s) = &mut self.idle_time_s
        {
            *idle_time_s -= estimates.idle_time_s;
        }
    }
}

/// Applies an answer to one GPU's processes. `window_s` is the time that it covers, unless that
/// began in an earlier row: its means are then no figures for this one, but still its proportions.
pub fn settle<T>(
    processes: &mut [T],
    work_of: impl Fn(&mut T) -> &mut WorkFold,
    window_s: Option<f64>,
) {
    let (mut joules, mut credited_pct) = (0.0, 0.0);
    for work in processes.iter_mut().map(&work_of) {
        if let (Some(pct), Some(_)) = (work.credited_sm_pct, work.energy_j) {
            joules += work.estimates.energy_j;
            credited_pct += pct;
        }
    }
    let joules_per_pct = if credited_pct > 0.0 { Some(joules / credited_pct) } else { None };
    for work in processes.iter_mut().map(&work_of) {
        work.settle(window_s, joules_per_pct);
    }
}
