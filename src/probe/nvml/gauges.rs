//! A GPU's own readings: everything but its processes.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, PerformancePolicy, TemperatureSensor,
};
use nvml_wrapper_sys::bindings::field_id;

use super::meter::{Refusals, Visit};
use super::{Failure, raw};
use crate::model::query::Query;
use crate::model::reading::{Details, IMPOSSIBLE_WATTS, Memory, Sample};
use crate::model::throttle::Reasons;
use crate::model::units::Bytes;

const HOTTEST_C: u32 = 150;
const FASTEST_MHZ: u32 = 30_000;
const FASTEST_FAN_PCT: u32 = 250;
const SLOWEST_PSTATE: u32 = 15;
const LARGEST_MEMORY: Bytes = Bytes(1 << 46);

/// A position in [`Reasons::TIMED`], the field that counts it, and the call that did before.
type Counter = (usize, u32, Option<(Query, PerformancePolicy)>);

const COUNTERS: [Counter; 4] = [
    (
        0,
        field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP,
        Some((Query::PowerViolations, PerformancePolicy::Power)),
    ),
    (
        2,
        field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
        Some((Query::ThermalViolations, PerformancePolicy::Thermal)),
    ),
    (3, field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN, None),
    (4, field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN, None),
];

#[derive(Default)]
pub struct Gauges {
    pub refusals: Refusals,
    refused_fields: Vec<u32>,
    power_limit_w: Option<f64>,
}

impl Gauges {
    pub fn forget_refusals(&mut self) {
        self.refusals.clear();
        self.refused_fields.clear();
    }

    pub fn read(&mut self, visit: &mut Visit<'_>, device: &Device<'_>, detailed: bool) -> Sample {
        let memory = memory(visit, &mut self.refusals, device);
        let details = detailed.then(|| self.details(visit, device));
        let mut sample = Sample { memory, details, ..Sample::default() };
        let refusals = &mut self.refusals;
        if let Ok(rates) = visit.ask(refusals, Query::Utilization, || device.utilization_rates()) {
            sample.gpu_util_pct = visit.at_most("gpu_util_pct", rates.gpu, 100);
            sample.memory_util_pct = visit.at_most("memory_util_pct", rates.memory, 100);
        }
        // Transients exceed the limit, but not threefold.
        let most_watts = self.power_limit_w.map(|limit| (limit * 3.0).max(limit + 300.0));
        let most_watts = most_watts.map_or(IMPOSSIBLE_WATTS, |watts| watts.min(IMPOSSIBLE_WATTS));
        sample.power_w = (visit.ask(refusals, Query::Power, || device.power_usage()).ok())
            .and_then(|mw| visit.at_most("power_w", f64::from(mw) / 1000.0, most_watts));
        let temperature =
            || or_else(device.temperature(TemperatureSensor::Gpu), || raw::temperature_v1(device));
        sample.temperature_c = (visit.ask(refusals, Query::Temperature, temperature).ok())
            .and_then(|celsius| visit.at_most("temperature_c", celsius, HOTTEST_C));
        sample.sm_clock_mhz =
            (visit.ask(refusals, Query::SmClock, || device.clock_info(Clock::SM)).ok())
                .and_then(|mhz| visit.at_most("sm_clock_mhz", mhz, FASTEST_MHZ));
        sample.reasons =
            visit.ask(refusals, Query::Reasons, || raw::reasons(device)).ok().map(Reasons);
        sample.energy_counter_mj =
            visit.ask(refusals, Query::Energy, || device.total_energy_consumption()).ok();
        self.read_fields(visit, device, &mut sample);
        sample
    }

    pub fn read_video(&mut self, visit: &mut Visit<'_>, device: &Device<'_>, sample: &mut Sample) {
        let refusals = &mut self.refusals;
        sample.encoder_util_pct =
            (visit.ask(refusals, Query::Encoder, || device.encoder_utilization()).ok())
                .and_then(|info| visit.at_most("encoder_util_pct", info.utilization, 100));
        sample.decoder_util_pct =
            (visit.ask(refusals, Query::Decoder, || device.decoder_utilization()).ok())
                .and_then(|info| visit.at_most("decoder_util_pct", info.utilization, 100));
    }

    fn details(&mut self, visit: &mut Visit<'_>, device: &Device<'_>) -> Details {
        let refusals = &mut self.refusals;
        let mut ecc = |query, kind| {
            visit.ask(refusals, query, || device.total_ecc_errors(kind, EccCounter::Volatile)).ok()
        };
        let ecc_corrected = ecc(Query::EccCorrected, MemoryError::Corrected);
        let ecc_uncorrected = ecc(Query::EccUncorrected, MemoryError::Uncorrected);
        self.power_limit_w = (visit
            .ask(refusals, Query::PowerLimit, || device.enforced_power_limit())
            .ok())
        .filter(|&mw| mw > 0)
        .and_then(|mw| visit.at_most("power_limit_w", f64::from(mw) / 1000.0, IMPOSSIBLE_WATTS));
        let fan = || match device.fan_speed(0).map_err(Failure::from) {
            // There is no fan number 0.
            Err(Failure::INVALID_ARGUMENT) => Err(Failure::NOT_SUPPORTED),
            result => or_else(result, || raw::fan_v1(device)),
        };
        Details {
            power_limit_w: self.power_limit_w,
            memory_temperature_c: None,
            fan_pct: (visit.ask(refusals, Query::Fan, fan).ok())
                .and_then(|pct| visit.at_most("fan_pct", pct, FASTEST_FAN_PCT)),
            memory_clock_mhz: (visit
                .ask(refusals, Query::MemoryClock, || device.clock_info(Clock::Memory))
                .ok())
            .and_then(|mhz| visit.at_most("memory_clock_mhz", mhz, FASTEST_MHZ)),
            pstate: (visit.ask(refusals, Query::Pstate, || pstate(device)).ok()).flatten(),
            ecc_corrected,
            ecc_uncorrected,
        }
    }

    /// The throttle counters and, with the details, the memory temperature: all in one call.
    fn read_fields(&mut self, visit: &mut Visit<'_>, device: &Device<'_>, sample: &mut Sample) {
        let memory_temperature = sample.details.map(|_| field_id::NVML_FI_DEV_MEMORY_TEMP);
        let mut ids: Vec<_> =
            COUNTERS.iter().map(|counter| counter.1).chain(memory_temperature).collect();
        ids.retain(|id| !self.refused_fields.contains(id));
        let answers = match ids.is_empty() {
            true => Ok(Vec::new()),
            false => visit.ask(&mut self.refusals, Query::Fields, || raw::fields(device, &ids)),
        };
        let lasting = self.refusals.of(Query::Fields).unwrap_or(Failure::UNKNOWN);
        let values = answers.unwrap_or_else(|_| vec![Err(lasting); ids.len()]);
        let refused = |value: &Result<_, Failure>| {
            value.is_err_and(|failure| failure.is_lasting() || failure == Failure::INVALID_ARGUMENT)
        };
        let refused_now = ids.iter().zip(&values).filter(|(_, value)| refused(value));
        self.refused_fields.extend(refused_now.map(|(id, _)| id));
        let value = |id| values.get(ids.iter().position(|&asked| asked == id)?)?.ok();
        for (position, id, older) in COUNTERS {
            let nanoseconds = match older.filter(|_| self.refused_fields.contains(&id)) {
                Some((query, policy)) => {
                    (visit.ask(&mut self.refusals, query, || device.violation_status(policy)).ok())
                        .map(|status| status.violation_time)
                }
                None => value(id),
            };
            sample.throttle_counters[position] = nanoseconds.map(Duration::from_nanos);
        }
        if let Some(details) = &mut sample.details {
            // Cards without the sensor answer 0.
            details.memory_temperature_c = (value(field_id::NVML_FI_DEV_MEMORY_TEMP)
                .filter(|&c| c > 0))
            .map(|celsius| u32::try_from(celsius).unwrap_or(u32::MAX))
            .and_then(|celsius| visit.at_most("memory_temperature_c", celsius, HOTTEST_C));
        }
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
            reserved: Some(Bytes(info.reserved)).filter(|_| info.reserved <= info.total),
            total: Bytes(info.total),
        });
        or_else(v2, || raw::memory_v1(device))
    };
    let memory =
        visit.ask(refusals, Query::Memory, read).ok().filter(|memory| memory.total.0 > 0)?;
    visit.at_most("memory_total_mib", memory.total.mib(), LARGEST_MEMORY.mib())?;
    visit.at_most("memory_used_mib", memory.used.mib(), memory.total.mib())?;
    Some(memory)
}

fn pstate(device: &Device<'_>) -> Result<Option<u32>, Failure> {
    match device.performance_state() {
        Ok(state) => Ok(Some(state.as_c()).filter(|&state| state <= SLOWEST_PSTATE)),
        // A state that the wrapper has no name for must not be read as an error code.
        Err(nvml_wrapper::error::NvmlError::UnexpectedVariant(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Tries another generation of a call where this driver lacks the first.
fn or_else<T>(
    first: Result<T, impl Into<Failure>>,
    second: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    first.map_err(Into::into).or_else(|failure: Failure| {
        let missing = failure.is_unsupported() && failure != Failure::NOT_SUPPORTED;
        if missing { second() } else { Err(failure) }
    })
}
