//! The GPM samples of one GPU or GPU instance, each held against the one before.

use std::time::Duration;

use nvml_wrapper::Device;

use crate::probe::nvml::Failure;
use crate::probe::nvml::meter::{Refusals, Visit};
use crate::probe::nvml::raw::gpm::GpmSample;
use model::activity::{ActivitySpan, GpuInstance, Load, Traffic};
use model::query::Query;

/// Several times what NVLink 5 can carry.
pub const FASTEST_MIB_PER_S: f64 = 1e7;
/// The counters of a span are not all read at one instant, so a full load can come to a bit more.
const HIGHEST_PCT: f64 = 101.0;

fn load_id(load: Load) -> u32 {
    match load {
        Load::Active => 1,
        Load::SmActive => 2,
        Load::SmOccupancy => 3,
        Load::Tensor => 5,
        Load::Dram => 10,
        Load::Fp64 => 11,
        Load::Fp32 => 12,
        Load::Fp16 => 13,
    }
}

/// PCIe has sent first, and NVLink received.
fn traffic_id(traffic: Traffic) -> u32 {
    match traffic {
        Traffic::PcieSent => 20,
        Traffic::PcieReceived => 21,
        Traffic::NvLinkReceived => 60,
        Traffic::NvLinkSent => 61,
    }
}

pub struct GpmSeries {
    instance: Option<GpuInstance>,
    refusals: Refusals,
    /// The latest sample, and the one before it. Both are kept for as long as the
    /// series, since freeing one is a call that could hang and cannot be switched off.
    buffers: Vec<GpmSample>,
    sampled_at: Option<Duration>,
}

impl GpmSeries {
    pub fn new(instance: Option<GpuInstance>) -> Self {
        Self { instance, refusals: Refusals::default(), buffers: Vec::new(), sampled_at: None }
    }

    pub fn forget_refusals(&mut self) {
        self.refusals.clear();
    }

    pub fn start_afresh(&mut self) {
        self.sampled_at = None;
    }

    fn refusal(&self) -> Option<Failure> {
        let queries = [Query::GpmAllocate, Query::GpmSample, Query::GpmMetrics];
        queries.into_iter().find_map(|query| self.refusals.of(query))
    }

    pub fn is_refused(&self) -> bool {
        self.refusal().is_some()
    }

    pub fn is_denied(&self) -> bool {
        self.refusal() == Some(Failure::NO_PERMISSION)
    }

    /// The span since the previous sample. One in which a call fails is lost.
    pub fn sample(
        &mut self,
        visit: &mut Visit<'_>,
        device: &Device<'static>,
        now: Duration,
    ) -> Option<ActivitySpan> {
        let previous = self.sampled_at.take();
        if self.is_refused() {
            return None;
        }
        let refusals = &mut self.refusals;
        while self.buffers.len() < 2 {
            let allocate = || GpmSample::new(device.nvml());
            self.buffers.push(visit.ask(refusals, Query::GpmAllocate, allocate).ok()?);
        }
        self.buffers.swap(0, 1);
        let [sample, older] = &mut self.buffers[..] else { return None };
        let gpu_instance = self.instance.as_ref().map(|instance| instance.id);
        visit.ask(refusals, Query::GpmSample, || sample.take(device, gpu_instance)).ok()?;
        self.sampled_at = Some(now);
        let started = previous?;
        let ids = [&Load::ALL.map(load_id)[..], &Traffic::ALL.map(traffic_id)].concat();
        let values = visit.ask(refusals, Query::GpmMetrics, || sample.since(older, &ids));
        Some(self.span(visit, &values.ok()?, now.saturating_sub(started)))
    }

    fn span(
        &self,
        visit: &mut Visit<'_>,
        values: &[Option<f64>],
        length: Duration,
    ) -> ActivitySpan {
        let (loads, rates) = values.split_at(Load::ALL.len());
        let mut plausible = |column, value: Option<f64>, most| match value? {
            // NaN is the driver's way to say that it has no figure.
            value if value.is_nan() => None,
            value if value < 0.0 => visit.at_most(column, value, f64::NEG_INFINITY),
            value => visit.at_most(column, value, most),
        };
        let load_pct = Load::ALL.map(|load| {
            Some(plausible(load.column(), loads[load as usize], HIGHEST_PCT)?.min(100.0))
        });
        let traffic_mib = Traffic::ALL.map(|traffic| {
            let rate = plausible(traffic.column(), rates[traffic as usize], FASTEST_MIB_PER_S)?;
            Some(rate * length.as_secs_f64())
        });
        ActivitySpan { instance: self.instance.clone(), length, load_pct, traffic_mib }
    }
}
