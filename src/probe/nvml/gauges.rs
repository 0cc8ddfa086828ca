//! A GPU's own readings of the moment.

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::UtilizationInfo;

use super::meter::{Refusals, Visit};
use super::{Failure, raw};
use model::query::Query;
use model::reading::{Details, IMPOSSIBLE_WATTS, Memory, Sample};
use model::throttle::Reasons;
use model::units::Bytes;

pub const HOTTEST_C: u32 = 150;
const FASTEST_MHZ: u32 = 30_000;
const FASTEST_FAN_PCT: u32 = 250;
const SLOWEST_PSTATE: u32 = 15;
const LARGEST_MEMORY: Bytes = Bytes(1 << 46);

/// How much a sample has besides the readings of every poll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Gauges,
    /// The latest details, read again only where something hints at a change.
    RepeatedDetails,
    Details,
}

#[derive(Default)]
pub struct Gauges {
    pub refusals: Refusals,
    details: Details,
    /// At the latest reading of the performance state.
    sm_clock_mhz: Option<u32>,
    encoder_util_pct: Option<u32>,
    decoder_util_pct: Option<u32>,
}

impl Gauges {
    pub fn read(&mut self, visit: &mut Visit<'_>, device: &Device<'_>, depth: Depth) -> Sample {
        let mut sample =
            Sample { memory: memory(visit, &mut self.refusals, device), ..Sample::default() };
        if depth == Depth::Details {
            self.read_details(visit, device);
        }
        let most_watts = self.most_watts();
        let refusals = &mut self.refusals;
        if let Ok(rates) = visit.ask(refusals, Query::Utilization, || device.utilization_rates()) {
            sample.gpu_util_pct = visit.at_most("gpu_util_pct", rates.gpu, 100);
            sample.memory_util_pct = visit.at_most("memory_util_pct", rates.memory, 100);
        }
        if let Ok(mw) = visit.ask(refusals, Query::Power, || device.power_usage()) {
            sample.power_w = visit.at_most("power_w", f64::from(mw) / 1000.0, most_watts);
        }
        let temperature =
            || or_else(device.temperature(TemperatureSensor::Gpu), || raw::temperature_v1(device));
        if let Ok(celsius) = visit.ask(refusals, Query::Temperature, temperature) {
            sample.temperature_c = visit.at_most("temperature_c", celsius, HOTTEST_C);
        }
        if let Ok(mhz) = visit.ask(refusals, Query::SmClock, || device.clock_info(Clock::SM)) {
            sample.sm_clock_mhz = visit.at_most("sm_clock_mhz", mhz, FASTEST_MHZ);
        }
        if let Ok(mask) = visit.ask(refusals, Query::Reasons, || raw::reasons(device)) {
            sample.reasons = Some(Reasons(mask));
        }
        if depth != Depth::Gauges {
            if depth == Depth::Details || sample.sm_clock_mhz != self.sm_clock_mhz {
                self.sm_clock_mhz = sample.sm_clock_mhz;
                self.read_performance_state(visit, device);
            }
            sample.details = Some(self.details);
        }
        sample
    }

    /// Transients exceed the limit, but not threefold.
    fn most_watts(&self) -> f64 {
        let Some(limit) = self.details.power_limit_w else { return IMPOSSIBLE_WATTS };
        (limit * 3.0).max(limit + 300.0).min(IMPOSSIBLE_WATTS)
    }

    /// Call it once the sample has its processes.
    pub fn read_video(
        &mut self,
        visit: &mut Visit<'_>,
        device: &Device<'_>,
        depth: Depth,
        sample: &mut Sample,
    ) {
        let decides_idleness =
            sample.gpu_util_pct == Some(0) && !sample.processes.entries.is_empty();
        if depth == Depth::Gauges && !decides_idleness {
            return;
        }
        let is_in_use = self.encoder_util_pct.max(self.decoder_util_pct).is_some_and(|pct| pct > 0);
        if depth == Depth::Details || decides_idleness || is_in_use {
            let mut ask = |query, column, call: &dyn Fn() -> Result<UtilizationInfo, NvmlError>| {
                let info = visit.ask(&mut self.refusals, query, call).ok()?;
                visit.at_most(column, info.utilization, 100)
            };
            self.encoder_util_pct =
                ask(Query::Encoder, "encoder_util_pct", &|| device.encoder_utilization());
            self.decoder_util_pct =
                ask(Query::Decoder, "decoder_util_pct", &|| device.decoder_utilization());
        }
        sample.encoder_util_pct = self.encoder_util_pct;
        sample.decoder_util_pct = self.decoder_util_pct;
    }

    fn read_details(&mut self, visit: &mut Visit<'_>, device: &Device<'_>) {
        let refusals = &mut self.refusals;
        let mut ecc = |query, kind| {
            visit.ask(refusals, query, || device.total_ecc_errors(kind, EccCounter::Volatile)).ok()
        };
        let mut details = Details {
            ecc_corrected: ecc(Query::EccCorrected, MemoryError::Corrected),
            ecc_uncorrected: ecc(Query::EccUncorrected, MemoryError::Uncorrected),
            ..Details::default()
        };
        let limit = visit.ask(refusals, Query::PowerLimit, || device.enforced_power_limit());
        if let Ok(mw @ 1..) = limit {
            let watts = f64::from(mw) / 1000.0;
            details.power_limit_w = visit.at_most("power_limit_w", watts, IMPOSSIBLE_WATTS);
        }
        if let Ok(pct) = visit.ask(refusals, Query::Fan, || fan(device)) {
            details.fan_pct = visit.at_most("fan_pct", pct, FASTEST_FAN_PCT);
        }
        self.details = details;
    }

    /// With the memory's clock, which follows it.
    fn read_performance_state(&mut self, visit: &mut Visit<'_>, device: &Device<'_>) {
        let Self { refusals, details, .. } = self;
        details.memory_clock_mhz = None;
        if let Ok(mhz) =
            visit.ask(refusals, Query::MemoryClock, || device.clock_info(Clock::Memory))
        {
            details.memory_clock_mhz = visit.at_most("memory_clock_mhz", mhz, FASTEST_MHZ);
        }
        details.pstate = visit.ask(refusals, Query::Pstate, || pstate(device)).unwrap_or(None);
    }
}

pub fn memory(
    visit: &mut Visit<'_>,
    refusals: &mut Refusals,
    device: &Device<'_>,
) -> Option<Memory> {
    let read = || {
        let v2 = device.memory_info().map(|info| Memory {
            used: Bytes(info.used),
            reserved: if info.reserved <= info.total { Some(Bytes(info.reserved)) } else { None },
            total: Bytes(info.total),
        });
        or_else(v2, || raw::memory_v1(device))
    };
    let memory = visit.ask(refusals, Query::Memory, read).ok()?;
    if memory.total == Bytes(0) {
        return None;
    }
    visit.at_most("memory_total_mib", memory.total.mib(), LARGEST_MEMORY.mib())?;
    visit.at_most("memory_used_mib", memory.used.mib(), memory.total.mib())?;
    Some(memory)
}

fn fan(device: &Device<'_>) -> Result<u32, Failure> {
    match device.fan_speed(0).map_err(Failure::from) {
        // There is no fan number 0.
        Err(Failure::INVALID_ARGUMENT) => Err(Failure::NOT_SUPPORTED),
        result => or_else(result, || raw::fan_v1(device)),
    }
}

fn pstate(device: &Device<'_>) -> Result<Option<u32>, Failure> {
    match device.performance_state() {
        Ok(state) => Ok(Some(state.as_c()).filter(|&state| state <= SLOWEST_PSTATE)),
        // A state that the wrapper has no name for must not be read as an error code.
        Err(NvmlError::UnexpectedVariant(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Tries another generation of a call where this driver lacks the first.
fn or_else<T>(
    first: Result<T, impl Into<Failure>>,
    second: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    match first.map_err(Into::<Failure>::into) {
        Err(failure) if failure.is_unsupported() && failure != Failure::NOT_SUPPORTED => second(),
        result => result,
    }
}
