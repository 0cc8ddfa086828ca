//! The first line of an explanation, and the lines about failing hardware.

use super::entries::{entries, hours_at_stake};
use super::phrases::{self, capitalized, listed};
use crate::explain::{Caveat, Explanation, FailingGpu, Scope};
use crate::words::{counted, figure};
use model::zone::Zone;

pub fn title(explanation: &Explanation) -> String {
    match explanation.scope {
        Scope::Review => "GPU review".to_owned(),
        _ => capitalized(&phrases::name(&explanation.subject)),
    }
}

/// How many GPUs, and when.
pub fn extent(explanation: &Explanation, zone: Zone) -> String {
    let gpus = counted(explanation.gpus.len() as u64, "GPU");
    match explanation.span {
        Some(span) => format!("{gpus}, {} ({zone})", phrases::period(zone, span)),
        None => gpus,
    }
}

pub fn verdict(explanation: &Explanation) -> String {
    let found = match entries(&explanation.findings).len() {
        0 => "no problems found".to_owned(),
        count => counted(count as u64, "finding"),
    };
    let hours = hours_at_stake(explanation.findings.iter());
    match explanation.caveat {
        Some(Caveat::TooShort) => format!("{found}; too short to judge waste"),
        Some(Caveat::NoUtilization) => format!("{found}; no utilization to judge waste by"),
        Some(Caveat::NoDates) => format!("{found}; no dates to judge waste by"),
        None if explanation.scope == Scope::Review && hours > 0.0 => {
            format!("{found}, {} GPU-hours at stake", figure(hours))
        }
        None => found,
    }
}

pub fn failing_gpu(failing: &FailingGpu, zone: Zone) -> String {
    let mut parts = Vec::new();
    if failing.faults > 0 {
        let causes = listed(failing.causes.iter().copied().map(phrases::alarm).collect(), 4);
        parts.push(format!("failed on {} ({causes})", counted(failing.faults as u64, "occasion")));
    }
    if failing.slowed_workloads > 0 {
        parts.push(format!("ran slowly in {}", counted(failing.slowed_workloads as u64, "run")));
    }
    let (gpu, latest) = (phrases::gpu(&failing.gpu), phrases::instant(zone, failing.latest));
    format!("{gpu} {}, last at {latest}.", parts.join(" and "))
}
