//! GPUs that fail, or slow their jobs, again and again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::alarm::{Alarm, AlarmCause};
use super::finding::{Facts, Finding, SlowdownCause};
use crate::frames::Gpu;
use model::periods::{HOUR, Period, Periods};

/// Faults that follow each other more closely than this are one occasion.
const BETWEEN_OCCASIONS: i64 = HOUR;
const LEAST_OCCASIONS: usize = 2;

pub struct FailingGpu {
    pub gpu: Arc<Gpu>,
    /// Occasions, leaving out the faults of programs and the errors that were corrected.
    pub faults: usize,
    pub causes: BTreeSet<AlarmCause>,
    /// How many runs it was throttled or straggling in.
    pub slowed_runs: usize,
    pub latest: i64,
}

/// `alarms` is by GPU, as `gpus` is. The worst comes first.
pub fn failing(gpus: &[Arc<Gpu>], alarms: &[Vec<Alarm>], found: &[Finding]) -> Vec<FailingGpu> {
    let mut slowed: BTreeMap<&Gpu, BTreeMap<&str, i64>> = BTreeMap::new();
    for finding in found {
        let is_slowed = match finding.facts {
            Facts::Throttled { cause: SlowdownCause::LoweredPowerLimit { .. }, .. } => false,
            Facts::Throttled { .. } | Facts::Straggler { .. } => true,
            _ => false,
        };
        if is_slowed && let (Some(run), Some(when)) = (&finding.run, finding.when) {
            slowed.entry(&finding.gpu).or_default().insert(&run.key, when.end);
        }
    }
    let mut failing = Vec::new();
    for (gpu, alarms) in gpus.iter().zip(alarms) {
        let (mut occasions, mut causes) = (Periods::default(), BTreeSet::new());
        for alarm in alarms.iter().filter(|alarm| is_the_gpus(alarm.cause)) {
            occasions.add_bridging(Period::at(alarm.at), BETWEEN_OCCASIONS);
            causes.insert(alarm.cause);
        }
        let slowed = slowed.remove(&**gpu).unwrap_or_default();
        let (faults, slowed_runs) = (occasions.iter().count(), slowed.len());
        if faults.max(slowed_runs) >= LEAST_OCCASIONS {
            let ends = occasions.iter().map(|occasion| occasion.end).chain(slowed.into_values());
            let latest = ends.max().unwrap_or_default();
            failing.push(FailingGpu { gpu: gpu.clone(), faults, causes, slowed_runs, latest });
        }
    }
    failing.sort_by_key(|gpu| (Reverse((gpu.faults, gpu.slowed_runs)), gpu.gpu.clone()));
    failing
}

fn is_the_gpus(cause: AlarmCause) -> bool {
    !cause.is_a_programs_own()
        && !matches!(
            cause,
            AlarmCause::CorrectedMemoryError
                | AlarmCause::DriverLost
                | AlarmCause::PortDown
                | AlarmCause::SwitchError(..)
        )
}
