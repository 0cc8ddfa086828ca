//! One GPU's figures for the time that the subject was on it.

use crate::frames::Entry;
use crate::frames::Gpu;
use crate::plot::Track;
use crate::runs::raise;
use model::mean::{Mean, accumulate};
use model::periods::Period;
use model::rows::{ActivityRow, GpuRow};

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

    /// `share` is how much of the row counts.
    #[inline]
    pub(super) fn add_gpu(&mut self, row: Entry<'_, GpuRow>, share: f64) {
        let part = |whole: Option<f64>| whole.map(|whole| whole * share);
        let weight = part(row.duration_s()).unwrap_or(0.0).max(LEAST_WEIGHT_S);
        accumulate(&mut self.seconds, part(row.duration_s()));
        accumulate(&mut self.energy_j, part(row.energy_j()));
        accumulate(&mut self.throttled_s, part(row.throttled_s()));
        self.util_pct.add(row.gpu_util_pct(), weight);
        self.sm_clock_mhz.add(row.sm_clock_mhz().map(|mhz| mhz as f64), weight);
        raise(&mut self.peak_memory_mib, row.memory_used_max_mib().or(row.memory_used_mib()));
        self.power_w.add(row.power_w(), weight);
        raise(&mut self.power_limit_w, row.power_limit_w());
        raise(&mut self.memory_total_mib, row.memory_total_mib());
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
        self.add_activity(row, seconds);
        self.util_pct.add(row.active_pct(), seconds);
        self.chart.add_utilization(row.active_pct(), period);
    }
}
