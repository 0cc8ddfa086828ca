//! What a rule is given.

use std::sync::Arc;

use crate::explain::alarm::Alarm;
use crate::explain::devices::Device;
use crate::explain::finding::{Facts, Finding, Neighbour};
use crate::explain::readings::Readings;
use crate::explain::stay::StayFigures;
use crate::frames::Gpu;
use model::periods::{Period, Periods};

/// One workload on one GPU. For the time in which no one held a GPU, the stay is blank.
pub struct Case<'a> {
    pub stay: &'a StayFigures,
    pub after_loading: &'a Periods,
    pub readings: &'a Readings,
    pub gpu: &'a Arc<Gpu>,
    pub device: &'a Device,
    pub alarms: &'a [Alarm],
    pub sharers: Vec<Sharer<'a>>,
}

pub struct Sharer<'a> {
    pub stay: &'a StayFigures,
    /// When both held the GPU.
    pub together: Periods,
}

impl Case<'_> {
    /// It concerns the whole GPU or, under MIG, the instance's fraction of it.
    pub fn finding(&self, facts: Facts, when: Option<Period>, seconds: f64) -> Finding {
        let share = if self.stay.mig_uuid.is_empty() { 1.0 } else { self.stay.held_share() };
        self.finding_by_share(facts, when, seconds, share)
    }

    pub fn finding_by_share(
        &self,
        facts: Facts,
        when: Option<Period>,
        seconds: f64,
        share: f64,
    ) -> Finding {
        let workload = &self.stay.workload;
        Finding {
            facts,
            workload: if workload.key.is_empty() { None } else { Some(workload.clone()) },
            gpu: self.gpu.clone(),
            mig_uuid: self.stay.mig_uuid.clone(),
            when,
            seconds,
            gpu_hours: seconds * share / 3600.0,
            after_fault: None,
        }
    }

    pub fn neighbour(&self, sharer: &Sharer) -> Neighbour {
        Neighbour {
            workload: sharer.stay.workload.clone(),
            gpu: self.gpu.clone(),
            when: sharer.together.span().unwrap_or_default(),
            peak_memory_mib: sharer.stay.peak.at_least_mib,
        }
    }
}

/// The upper one, of an even number.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
