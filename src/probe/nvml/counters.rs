//! A GPU's running totals of energy and of time throttled. Where they prove slow, they are paced.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::PerformancePolicy;
use nvml_wrapper_sys::bindings::field_id;

use super::gauges::HOTTEST_C;
use super::meter::{Refusals, Visit};
use super::pacing::{Budget, Need, Pace};
use super::{Failure, Library, raw};
use crate::probe::clock;
use model::query::Query;
use model::reading::Sample;

const POWER_CAP: u32 = field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP;
const SW_THERMAL: u32 = field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN;
const HW_THERMAL: u32 = field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN;
const POWER_BRAKE: u32 = field_id::NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN;
const MEMORY_TEMPERATURE: u32 = field_id::NVML_FI_DEV_MEMORY_TEMP;

struct ThrottleCounter {
    /// In [`Reasons::TIMED`](model::throttle::Reasons::TIMED).
    position: usize,
    field: u32,
    /// The call that gives it where the field is refused.
    older_call: Option<(Query, PerformancePolicy)>,
}

const THROTTLE_COUNTERS: [ThrottleCounter; 4] = [
    ThrottleCounter {
        position: 0,
        field: POWER_CAP,
        older_call: Some((Query::PowerViolations, PerformancePolicy::Power)),
    },
    ThrottleCounter {
        position: 2,
        field: SW_THERMAL,
        older_call: Some((Query::ThermalViolations, PerformancePolicy::Thermal)),
    },
    ThrottleCounter { position: 3, field: HW_THERMAL, older_call: None },
    ThrottleCounter { position: 4, field: POWER_BRAKE, older_call: None },
];

pub struct CounterReader {
    /// Fields that mean something else to this driver, and those that it has refused.
    absent_fields: &'static [u32],
    refused_fields: Vec<u32>,
    energy_pace: Pace,
    fields_pace: Pace,
    memory_temperature_c: Option<u32>,
}

impl CounterReader {
    pub fn new(library: Library) -> Self {
        let absent_fields: &[u32] = if library.has_slowdown_counters {
            &[]
        } else {
            &[SW_THERMAL, HW_THERMAL, POWER_BRAKE]
        };
        Self {
            absent_fields,
            refused_fields: absent_fields.to_vec(),
            energy_pace: Pace::default(),
            fields_pace: Pace::default(),
            memory_temperature_c: None,
        }
    }

    pub fn forget_refusals(&mut self) {
        self.refused_fields = self.absent_fields.to_vec();
    }

    /// A counter is skipped only where a reading in `sample` can stand in for it.
    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        budget: &mut Budget,
        device: &Device<'_>,
        sample: &mut Sample,
    ) {
        if sample.power_w.is_none() || budget.allows(&self.energy_pace, Need::Counter) {
            let before = visit.meter.total;
            sample.energy_counter_mj =
                visit.ask(refusals, Query::Energy, || device.total_energy_consumption()).ok();
            sample.energy_read_at = Some(clock::steady());
            budget.charge(&mut self.energy_pace, visit.meter.total - before);
        } else {
            sample.skipped.energy_counter = true;
        }
        if sample.reasons.is_none() || budget.allows(&self.fields_pace, Need::Counter) {
            let before = visit.meter.total;
            self.read_throttle_counters(visit, refusals, device, sample);
            budget.charge(&mut self.fields_pace, visit.meter.total - before);
        } else {
            sample.skipped.throttle_counters = true;
        }
        if let Some(details) = &mut sample.details {
            details.memory_temperature_c = self.memory_temperature_c;
        }
    }

    /// The memory's temperature is a field too, and comes in the same call.
    fn read_throttle_counters(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        device: &Device<'_>,
        sample: &mut Sample,
    ) {
        let mut ids: Vec<_> = THROTTLE_COUNTERS.iter().map(|counter| counter.field).collect();
        if sample.details.is_some() || !self.fields_pace.is_cheap() {
            ids.push(MEMORY_TEMPERATURE);
        }
        let values = self.read_fields(visit, refusals, device, ids);
        let value = |id| values.iter().find(|(field, _)| *field == id).map(|(_, value)| *value);
        for ThrottleCounter { position, field, older_call } in THROTTLE_COUNTERS {
            let mut nanoseconds = value(field);
            if let Some((query, policy)) = older_call
                && self.refused_fields.contains(&field)
                && let Ok(status) = visit.ask(refusals, query, || device.violation_status(policy))
            {
                nanoseconds = Some(status.violation_time);
            }
            sample.throttle_counters[position] = nanoseconds.map(Duration::from_nanos);
        }
        self.memory_temperature_c = match value(MEMORY_TEMPERATURE) {
            // Cards without the sensor answer 0.
            None | Some(0) => None,
            Some(celsius) => {
                let celsius = u32::try_from(celsius).unwrap_or(u32::MAX);
                visit.at_most("memory_temperature_c", celsius, HOTTEST_C)
            }
        };
    }

    /// The IDs and values of the fields that answer.
    fn read_fields(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        device: &Device<'_>,
        mut ids: Vec<u32>,
    ) -> Vec<(u32, u64)> {
        let mut values = Vec::with_capacity(ids.len());
        ids.retain(|id| !self.refused_fields.contains(id));
        if ids.is_empty() {
            return values;
        }
        let Ok(answers) = visit.ask(refusals, Query::Fields, || raw::fields(device, &ids)) else {
            if refusals.of(Query::Fields).is_some() {
                self.refused_fields.extend(ids);
            }
            return values;
        };
        for (id, answer) in ids.into_iter().zip(answers) {
            match answer {
                Ok(value) => values.push((id, value)),
                Err(failure) if failure.is_lasting() || failure == Failure::INVALID_ARGUMENT => {
                    self.refused_fields.push(id);
                }
                Err(_) => {}
            }
        }
        values
    }
}
