//! What looks like waste on one GPU until the rest of the run is looked at, and whose hours it cost.

use super::case::{Case, RunCase};
use crate::explain::finding::{Facts, Finding, FindingKind};
use model::event::Severity;
use model::mean::Mean;
use model::periods::Periods;
use model::rules::waiting::{Bottleneck, LOW_UTIL_PCT};

/// The lightest stage of a pipeline still has this much to do.
const LIGHT_STAGE_PCT: f64 = 15.0;

pub fn apply(findings: &mut Vec<Finding>, run: &RunCase, slowdowns: &[Finding]) {
    findings.retain(|finding| {
        use FindingKind::{LowActivity, Oversized, Starved};
        let is_about_load = matches!(finding.kind(), LowActivity | Oversized | Starved);
        let has_waited = || slowdowns.iter().any(|slowdown| waited_for(finding, slowdown, run));
        !(is_about_load && has_waited() || is_light_stage(finding, run))
    });
    for finding in findings.iter_mut() {
        if let (FindingKind::Idle | FindingKind::UnusedGpu | FindingKind::Hang, Some(when)) =
            (finding.kind(), finding.when)
        {
            finding.after_fault = run.fault_at(when.start);
        }
    }
    put_at_stake(findings, run);
}

/// A slow GPU that has little to do itself keeps no one waiting.
fn waited_for(finding: &Finding, slowdown: &Finding, run: &RunCase) -> bool {
    let (Some(when), Some(slowed)) = (finding.when, slowdown.when) else { return false };
    let mut slow = run.gpus.iter().filter(|case| *case.gpu == slowdown.gpu);
    let is_busy = slow.any(|case| case.readings.util_pct.get() >= Some(LOW_UTIL_PCT));
    let shared_s = Periods::from(slowed).millis_within(when) as f64 / 1e3;
    is_busy
        && finding.gpu != slowdown.gpu
        && 2.0 * shared_s.min(slowdown.seconds) >= finding.seconds
}

fn is_light_stage(finding: &Finding, run: &RunCase) -> bool {
    let Facts::LowActivity { util_pct, low_sm_active_pct: None, spinning_s: None, .. } =
        finding.facts
    else {
        return false;
    };
    let Some(own) = run.gpus.iter().find(|case| *case.gpu == finding.gpu) else { return false };
    let mut all_pct = Mean::default();
    for case in run.gpus.iter().filter(|case| !run.may_be_apart(own, case)) {
        all_pct.merge(case.readings.util_pct);
    }
    util_pct >= LIGHT_STAGE_PCT && all_pct.get() >= Some(LOW_UTIL_PCT)
}

/// Whether the user could have prevented it.
fn is_the_users(finding: &Finding) -> bool {
    if finding.severity() == Severity::Info || finding.after_fault.is_some() {
        return false;
    }
    match &finding.facts {
        Facts::Fault { alarms, left_then } => *left_then && alarms[0].cause.is_a_programs_own(),
        Facts::OutOfMemory { others, .. } => others.is_none(),
        Facts::OutOfRam { shortage, ended_then, .. } => *ended_then && shortage.is_the_runs_doing(),
        Facts::Starved { bottleneck, .. } => *bottleneck != Bottleneck::BusyHost,
        Facts::Throttled { .. } | Facts::Straggler { .. } | Facts::HostLost { .. } => false,
        _ => true,
    }
}

/// Each of a run's hours goes to one finding at most, so that they can be added up.
fn put_at_stake(findings: &mut [Finding], run: &RunCase) {
    use FindingKind::{Hang, Idle, LowActivity, Starved, UnusedGpu};
    let starved: Vec<_> =
        findings.iter().filter(|it| it.kind() == Starved).map(|it| it.gpu.clone()).collect();
    let held_s = |case: &Case| case.visit.held.seconds() * case.visit.held_share();
    let mut left = run.chosen().map(held_s).sum::<f64>() / 3600.0;
    // These never concern the same time on one GPU.
    let is_waste =
        |it: &Finding| matches!(it.kind(), Hang | UnusedGpu | Idle | Starved | LowActivity);
    findings.sort_by_key(|finding| (!is_waste(finding), finding.kind()));
    for finding in findings {
        if finding.kind() == LowActivity && starved.contains(&finding.gpu) {
            continue;
        }
        let hours = if is_waste(finding) {
            finding.gpu_hours
        } else {
            finding.gpu_hours.min(left.max(0.0))
        };
        if is_the_users(finding) {
            finding.at_stake_gpu_hours = hours;
        }
        if finding.kind() != UnusedGpu && (is_waste(finding) || is_the_users(finding)) {
            left -= hours;
        }
    }
}
