//! One GPU's figures for the time that the subject was on it.

use crate::frames::{Entry, Frame, Gpu};
use crate::plot::Track;
use crate::runs::raise;
use crate::runs::utilization::{MOST_OF_THE_TIME, while_there};
use model::mean::{Mean, accumulate};
use model::periods::Period;
use model::rows::{ActivityRow, GpuRow, ProcessRow};

/// A row that covers no time, or an unknown time, still counts for a little in a mean.
const LEAST_WEIGHT_S: f64 = 1e-6;

#[derive(Default)]
pub struct GpuUse {
    pub id: Gpu,
    pub seconds: Option<f64>,
    pub util_pct: Mean,
    pub sm_active_pct: Mean,
    pub tensor_active_pct: Mean,
    pub sm_clock_mhz: Mean,
    pub power_w: Mean,
    pub power_limit_w: Option<f64>,
    pub peak_memory_mib: Option<f64>,
    pub memory_total_mib: Option<f64>,
    pub energy_j: Option<f64>,
    /// For any reason, the power limit included, as in a report.
    pub throttled_s: Option<f64>,
    pub chart: Track,
}

impl GpuUse {
    pub fn hours(&self) -> Option<f64> {
        self.seconds.map(|seconds| seconds / 3600.0)
    }

    pub fn energy_kwh(&self) -> Option<f64> {
        self.energy_j.map(|joules| joules / 3.6e6)
    }

    #[inline]
    pub(super) fn has_readings(&self) -> bool {
        self.seconds.is_some() || self.util_pct.get().is_some()
    }

    /// `share` is how much of the row counts.
    #[inline]
    pub(super) fn add_gpu(&mut self, row: Entry<'_, GpuRow>, share: f64, frame: &Frame<'_>) {
        let part = |whole: Option<f64>| whole.map(|whole| whole * share);
        let weight = part(row.duration_s()).unwrap_or(0.0).max(LEAST_WEIGHT_S);
        accumulate(&mut self.seconds, part(row.duration_s()));
        accumulate(&mut self.throttled_s, part(row.throttled_s()));
        raise(&mut self.peak_memory_mib, row.memory_used_max_mib().or(row.memory_used_mib()));
        raise(&mut self.power_limit_w, row.power_limit_w());
        raise(&mut self.memory_total_mib, row.memory_total_mib());
        let mut energy_j = part(row.energy_j());
        if share >= MOST_OF_THE_TIME || row.is_another_tools {
            self.util_pct.add(row.gpu_util_pct(), weight);
            self.sm_clock_mhz.add(row.sm_clock_mhz().map(|mhz| mhz as f64), weight);
            self.power_w.add(row.power_w(), weight);
        } else if let Some(watts) = self.add_part_of_a_row(row, weight, frame) {
            self.power_w.add(Some(watts), weight);
            energy_j = Some(watts * weight);
        }
        accumulate(&mut self.energy_j, energy_j);
    }

    /// A row's means say little of a few of its `seconds`, so the subject's processes are asked.
    /// Gives the power, if they had the GPU to themselves.
    #[cold]
    fn add_part_of_a_row(
        &mut self,
        row: Entry<'_, GpuRow>,
        seconds: f64,
        frame: &Frame<'_>,
    ) -> Option<f64> {
        let (mut util_pct, mut held_s, mut energy_j) = (Mean::default(), 0.0, Some(0.0));
        for process in frame.rows::<ProcessRow>().filter(|it| it.gpu == row.gpu && it.is_chosen) {
            if let Some(share_s) = process.gpu_time_s().filter(|_| process.mig_uuid().is_empty()) {
                util_pct.add(while_there(frame, process), share_s);
                held_s += share_s;
                energy_j = energy_j.zip(process.energy_j()).map(|(sum, joules)| sum + joules);
            }
        }
        self.util_pct.add(util_pct.get(), seconds);
        energy_j.filter(|_| held_s >= MOST_OF_THE_TIME * seconds).map(|joules| joules / held_s)
    }

    #[inline]
    pub(super) fn add_activity(&mut self, row: Entry<'_, ActivityRow>, seconds: f64) {
        self.sm_active_pct.add(row.sm_active_pct(), seconds);
        self.tensor_active_pct.add(row.tensor_active_pct(), seconds);
    }

    /// Under MIG the GPU has no utilization, but the subject's instance may.
    pub(super) fn add_instance(
        &mut self,
        row: Entry<'_, ActivityRow>,
        period: Period,
        seconds: f64,
    ) {
        if seconds >= MOST_OF_THE_TIME * period.seconds() {
            self.add_activity(row, seconds);
            self.util_pct.add(row.active_pct(), seconds);
        }
        self.chart.add_own(period, None, row.active_pct());
    }
}
