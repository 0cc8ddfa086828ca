//! What a rule is given.

use std::sync::Arc;

use crate::explain::alarm::Alarm;
use crate::explain::devices::Device;
use crate::explain::finding::{Facts, Finding, Neighbour};
use crate::explain::gpu_list::GpuId;
use crate::explain::readings::Readings;
use crate::explain::tenancy::Tenancy;
use model::periods::{Period, Periods};

/// One workload on one GPU. For the time in which no one held a GPU, the tenancy is blank.
pub struct Case<'a> {
    pub tenancy: &'a Tenancy,
    pub after_loading: &'a Periods,
    pub readings: &'a Readings,
    pub gpu: &'a Arc<GpuId>,
    pub device: &'a Device,
    pub alarms: &'a [Alarm],
    pub sharers: Vec<Sharer<'a>>,
}

pub struct Sharer<'a> {
    pub tenancy: &'a Tenancy,
    /// When both held the GPU.
    pub together: &'a Periods,
}

impl Case<'_> {
    /// It concerns the whole GPU or, under MIG, the instance's fraction of it.
    pub fn finding(&self, facts: Facts, when: Option<Period>, seconds: f64) -> Finding {
        let share = if self.tenancy.mig_uuid.is_empty() { 1.0 } else { self.tenancy.held_share() };
        self.finding_by_share(facts, when, seconds, share)
    }

    pub fn finding_by_share(
        &self,
        facts: Facts,
        when: Option<Period>,
        seconds: f64,
        share: f64,
    ) -> Finding {
        let Tenancy { workload, mig_uuid, .. } = self.tenancy;
        Finding {
            facts,
            workload: if workload.key.is_empty() { None } else { Some(workload.clone()) },
            gpu: self.gpu.clone(),
            mig_uuid: mig_uuid.clone(),
            when,
            seconds,
            gpu_hours: seconds * share / 3600.0,
            after_fault: None,
        }
    }

    pub fn neighbour(&self, sharer: &Sharer) -> Neighbour {
        Neighbour {
            workload: sharer.tenancy.workload.clone(),
            gpu: self.gpu.clone(),
            when: sharer.together.span().unwrap_or_default(),
            peak_memory_mib: sharer.tenancy.peak.at_least_mib,
        }
    }
}

/// The upper one, of an even number.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
