//! The first line of an explanation, and the lines about failing hardware.

use super::entries::{Entry, entries};
use super::phrases::{self, capitalized, listed};
use crate::explain::{Blind, Explanation, FailingGpu, Scope};
use crate::words::{counted, figure};
use model::event::Severity;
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
        None if explanation.gpus.is_empty() => "No rows in that range".to_owned(),
        None => gpus,
    }
}

/// An info is no problem.
fn has_problems(explanation: &Explanation) -> bool {
    explanation.findings.iter().any(|finding| finding.severity() > Severity::Info)
}

pub fn verdict(explanation: &Explanation) -> String {
    if !has_problems(explanation) {
        return "no problems found".to_owned();
    }
    let [open, others] = entries(explanation);
    let found = counted((open.len() + others.len()) as u64, "finding");
    match others.iter().map(Entry::gpu_hours).sum() {
        hours if explanation.scope == Scope::Review && hours > 0.0 => {
            format!("{found}, {} GPU-hours at stake", figure(hours))
        }
        _ => found,
    }
}

/// What the logs could not show, where nothing else was found. JSON has all of it.
pub fn caveat(explanation: &Explanation) -> Option<String> {
    let is = |blind| explanation.blind_spots.contains(&blind);
    let mut parts = Vec::new();
    for blind in &explanation.blind_spots {
        parts.push(match blind {
            Blind::NoDates => return Some("Not checked: no dates to judge waste by.".to_owned()),
            Blind::TooShort => "too short to judge waste",
            Blind::NoUtilization => "no utilization to judge waste by",
            _ if has_problems(explanation) => continue,
            Blind::NoSignsOfWork => "nothing to tell a hang from work by",
            Blind::NoGpuMemory => "no figures of GPU memory",
            Blind::NoCpu if is(Blind::NoRam) => "no CPU or RAM figures",
            Blind::NoCpu => "no CPU figures",
            Blind::NoRam if !is(Blind::NoCpu) => "no RAM figures",
            Blind::NoWaits => "no figures of loader workers or of waiting for the disk",
            Blind::StillRunning if explanation.runs.len() == 1 => {
                "it was still running in its last row"
            }
            Blind::NoEnding if explanation.runs.len() == 1 => "its ending is unknown",
            Blind::NoEnding => "the runs' endings are unknown",
            _ => continue,
        });
    }
    Some(match parts.split_last()? {
        (only, []) => format!("Not checked: {only}."),
        (last, others) => format!("Not checked: {}, and {last}.", others.join(", ")),
    })
}

pub fn failing_gpu(failing: &FailingGpu, zone: Zone) -> String {
    let mut parts = Vec::new();
    if failing.faults > 0 {
        let causes = listed(failing.causes.iter().copied().map(phrases::alarm).collect(), 4);
        parts.push(format!("failed on {} ({causes})", counted(failing.faults as u64, "occasion")));
    }
    if failing.slowed_runs > 0 {
        parts.push(format!("ran slowly in {}", counted(failing.slowed_runs as u64, "run")));
    }
    let (gpu, latest) = (phrases::gpu(&failing.gpu), phrases::instant(zone, failing.latest));
    format!("{gpu} {}, last at {latest}.", parts.join(" and "))
}
