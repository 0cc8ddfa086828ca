//! One GPU's spans of activity over an interval, by GPU instance.

use chrono::{DateTime, TimeDelta, Utc};

use crate::analysis::activity::ActivitySum;
use crate::analysis::step::Step;
use model::activity::{GpuInstance, Load, SHORTEST_SPAN, Traffic};
use model::rows::{ActivityRow, AnyRow, GpuRow, Row};

/// It outlasts a row, since a span may begin in an earlier one.
#[derive(Default)]
pub struct ActivityFolds {
    sums: Vec<(Option<GpuInstance>, ActivitySum)>,
    /// The start of the intervals that were too short for a row, and join the next.
    joined_since: Option<DateTime<Utc>>,
}

impl ActivityFolds {
    pub fn add(&mut self, step: &Step) {
        if step.seconds == 0.0 {
            self.joined_since = None;
        }
        for span in &step.activity {
            if !self.sums.iter().any(|(instance, _)| *instance == span.instance) {
                self.sums.push((span.instance.clone(), ActivitySum::default()));
            }
            for (instance, sum) in &mut self.sums {
                if *instance == span.instance {
                    sum.add(span);
                }
            }
        }
    }

    pub fn emit_rows(&mut self, gpu: &GpuRow, emit: &mut impl FnMut(AnyRow<'_>)) {
        let (Some(own_start), Some(end)) = (gpu.interval_start, gpu.timestamp) else { return };
        let start = self.joined_since.take().map_or(own_start, |since| since.min(own_start));
        if self.sums.is_empty() {
            // A longer stretch without a span has failed, rather than waited.
            if end - start <= TimeDelta::from_std(SHORTEST_SPAN * 2).unwrap_or_default() {
                self.joined_since = Some(start);
            }
            return;
        }
        for (instance, sum) in self.sums.drain(..) {
            let row = ActivityRow {
                timestamp: gpu.timestamp,
                interval_start: Some(start),
                host: gpu.host.clone(),
                gpu_index: gpu.gpu_index,
                gpu_uuid: gpu.gpu_uuid.clone(),
                mig_uuid: instance.map(|instance| instance.mig_uuid).unwrap_or_default(),
                duration_s: Some(sum.seconds),
                active_pct: sum.mean_pct(Load::Active),
                sm_active_pct: sum.mean_pct(Load::SmActive),
                sm_occupancy_pct: sum.mean_pct(Load::SmOccupancy),
                tensor_active_pct: sum.mean_pct(Load::Tensor),
                fp64_active_pct: sum.mean_pct(Load::Fp64),
                fp32_active_pct: sum.mean_pct(Load::Fp32),
                fp16_active_pct: sum.mean_pct(Load::Fp16),
                dram_active_pct: sum.mean_pct(Load::Dram),
                pcie_rx_mib: sum.mib(Traffic::PcieReceived),
                pcie_tx_mib: sum.mib(Traffic::PcieSent),
                nvlink_rx_mib: sum.mib(Traffic::NvLinkReceived),
                nvlink_tx_mib: sum.mib(Traffic::NvLinkSent),
            };
            emit(row.as_any());
        }
    }
}
