//! One GPU's readings over an interval.

use crate::analysis::step::Step;
use model::mean::{Mean, accumulate};
use model::reading::{Details, Memory, Sample};
use model::rows::GpuRow;
use model::throttle::Reasons;
use model::units::Bytes;

#[derive(Default)]
pub struct GpuFold {
    seconds: f64,
    memory: Option<Memory>,
    memory_max: Option<Bytes>,
    util: Mean,
    util_max: Option<u32>,
    memory_util: Mean,
    encoder_util: Option<u32>,
    decoder_util: Option<u32>,
    power: Mean,
    power_max: Option<f64>,
    energy_j: Option<f64>,
    is_integrated: bool,
    /// Covered time for which neither the counter nor the power could be read.
    unmetered_s: f64,
    temperature_max: Option<u32>,
    sm_clock: Mean,
    details: Details,
    reasons: Option<Reasons>,
    throttled_s: Option<f64>,
    throttle_s: [Option<f64>; 5],
    ecc_corrected: Option<u64>,
    ecc_uncorrected: Option<u64>,
}

impl GpuFold {
    pub fn add(&mut self, sample: &Sample, step: &Step) {
        let seconds = step.seconds;
        self.seconds += seconds;
        self.memory = sample.memory.or(self.memory);
        self.memory_max = self.memory_max.max(sample.memory.map(|memory| memory.used));
        self.util.add(sample.gpu_util_pct, seconds);
        self.util_max = self.util_max.max(sample.gpu_util_pct);
        self.memory_util.add(sample.memory_util_pct, seconds);
        (self.encoder_util, self.decoder_util) = (sample.encoder_util_pct, sample.decoder_util_pct);
        self.power.add(sample.power_w, seconds);
        self.power_max = self.power_max.into_iter().chain(sample.power_w).reduce(f64::max);
        accumulate(&mut self.energy_j, step.energy_j);
        self.is_integrated |= step.is_integrated;
        self.unmetered_s += if step.energy_j.is_none() { seconds } else { 0.0 };
        self.temperature_max = self.temperature_max.max(sample.temperature_c);
        self.sm_clock.add(sample.sm_clock_mhz, seconds);
        self.details = sample.details.unwrap_or(self.details);
        if let Some(reasons) = step.reasons {
            *self.reasons.get_or_insert_default() |= reasons;
        }
        accumulate(&mut self.throttled_s, step.throttled_s());
        for (sum, term) in self.throttle_s.iter_mut().zip(step.throttle_s) {
            accumulate(sum, term);
        }
        accumulate(&mut self.ecc_corrected, step.ecc_corrected);
        accumulate(&mut self.ecc_uncorrected, step.ecc_uncorrected);
    }

    /// Unmetered time is taken at the mean power, since leaving it out would count it as 0 W.
    fn energy_j(&self) -> Option<f64> {
        let unmetered_j =
            if self.unmetered_s > 0.0 { self.power.get()? * self.unmetered_s } else { 0.0 };
        Some(self.energy_j? + unmetered_j)
    }

    /// The row's measured columns.
    pub fn readings(&self) -> GpuRow {
        let whole = |value: Option<u32>| value.map(i64::from);
        let within_interval =
            |seconds: Option<f64>| seconds.map(|seconds| seconds.min(self.seconds));
        let [power_cap, slowdown, sw_thermal, hw_thermal, brake] =
            self.throttle_s.map(within_interval);
        let energy_j = self.energy_j();
        let source = if self.is_integrated { "power" } else { "counter" };
        GpuRow {
            duration_s: Some(self.seconds),
            memory_used_mib: self.memory.map(|memory| memory.used.mib()),
            memory_used_max_mib: self.memory_max.map(Bytes::mib),
            memory_reserved_mib: self.memory.and_then(|memory| memory.reserved).map(Bytes::mib),
            memory_total_mib: self.memory.map(|memory| memory.total.mib()),
            gpu_util_pct: self.util.get(),
            gpu_util_max_pct: self.util_max.map(f64::from),
            memory_util_pct: self.memory_util.get(),
            encoder_util_pct: self.encoder_util.map(f64::from),
            decoder_util_pct: self.decoder_util.map(f64::from),
            power_w: self.power.get(),
            power_max_w: self.power_max,
            power_limit_w: self.details.power_limit_w,
            energy_j,
            energy_source: energy_j.map_or("", |_| source).to_owned(),
            temperature_c: whole(self.temperature_max),
            memory_temperature_c: whole(self.details.memory_temperature_c),
            fan_pct: whole(self.details.fan_pct),
            sm_clock_mhz: self.sm_clock.get().map(|mhz| mhz.round() as i64),
            memory_clock_mhz: whole(self.details.memory_clock_mhz),
            pstate: whole(self.details.pstate),
            throttle_reasons: self.reasons.map(|reasons| reasons.to_string()).unwrap_or_default(),
            throttled_s: within_interval(self.throttled_s),
            throttle_sw_power_cap_s: power_cap,
            throttle_hw_slowdown_s: slowdown,
            throttle_sw_thermal_s: sw_thermal,
            throttle_hw_thermal_s: hw_thermal,
            throttle_hw_power_brake_s: brake,
            ecc_corrected: self.ecc_corrected.map(u64::cast_signed),
            ecc_uncorrected: self.ecc_uncorrected.map(u64::cast_signed),
            ..GpuRow::default()
        }
    }
}
