//! What looks like waste on one GPU until the rest of the run is looked at, and whose hours it cost.

use super::case::RunCase;
use crate::explain::finding::{Facts, Finding, FindingKind};
use model::event::Severity;
use model::mean::Mean;
use model::periods::{MINUTE, Period, Periods};
use model::rules::ending::KILLED;
use model::rules::waiting::{Bottleneck, LOW_UTIL_PCT};

/// The lightest stage of a pipeline still has this much to do.
const LIGHT_STAGE_PCT: f64 = 15.0;
/// When one rank dies, the others have begun to wait within this long.
const WAITING_WITHIN: i64 = 5 * MINUTE;

pub fn apply(findings: &mut Vec<Finding>, run: &RunCase, slowdowns: &[Finding]) {
    findings.retain(|finding| {
        use FindingKind::{LowActivity, Oversized, Starved};
        let is_about_load = matches!(finding.kind(), LowActivity | Oversized | Starved);
        let has_waited = || slowdowns.iter().any(|slowdown| waited_for(finding, slowdown, run));
        !(is_about_load && has_waited() || is_light_stage(finding, run))
    });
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

/// Whether it cost hours that the user could have saved.
fn is_the_users(finding: &Finding, run: &RunCase) -> bool {
    if finding.severity() == Severity::Info || finding.after_fault.is_some() {
        return false;
    }
    match &finding.facts {
        Facts::Fault { alarms, left_then } => *left_then && alarms[0].cause.is_a_programs_own(),
        Facts::OutOfMemory { others, .. } => others.is_none(),
        Facts::OutOfRam { shortage, ended_then, .. } => *ended_then && shortage.is_the_runs_doing(),
        Facts::Starved { bottleneck, .. } => *bottleneck != Bottleneck::BusyHost,
        // An administrator, a scheduler or a watchdog may have sent it.
        Facts::Crashed { outcome, .. } => outcome.exit_code != Some(KILLED.into()),
        Facts::MemoryGrowth { .. } | Facts::RamGrowth { .. } => !run.has_ended_well(),
        Facts::Throttled { .. } | Facts::Straggler { .. } | Facts::HostLost { .. } => false,
        _ => true,
    }
}

/// The times around which one of its processes died because others had taken the memory.
fn crowded_out(findings: &[Finding], run: &RunCase) -> Periods {
    let longest_row = run.gpus.iter().map(|case| case.visit.figures.longest_row).max();
    let mut times = Periods::default();
    for finding in findings {
        let is_victim = match &finding.facts {
            Facts::OutOfMemory { others, .. } => others.is_some(),
            Facts::OutOfRam { shortage, .. } => !shortage.is_the_runs_doing(),
            _ => false,
        };
        if is_victim && let Some(when) = finding.when {
            times.add(Period::at(when.end).widened(WAITING_WITHIN + longest_row.unwrap_or(0)));
        }
    }
    times
}

/// Each of a run's hours goes to one finding at most, so that they can be added up.
fn put_at_stake(findings: &mut [Finding], run: &RunCase) {
    use FindingKind::{Hang, Idle, LowActivity, Starved, UnusedGpu};
    let starved: Vec<_> =
        findings.iter().filter(|it| it.kind() == Starved).map(|it| it.gpu.clone()).collect();
    let crowded_out = crowded_out(findings, run);
    let mut left = run.gpu_hours();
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
        let waits_for_a_victim = matches!(finding.kind(), Hang | Idle)
            && finding.when.is_some_and(|when| crowded_out.meet(Period::at(when.start)));
        let is_at_stake = is_the_users(finding, run) && !waits_for_a_victim;
        if is_at_stake {
            finding.at_stake_gpu_hours = hours;
        }
        if finding.kind() != UnusedGpu && (is_waste(finding) || is_at_stake) {
            left -= hours;
        }
    }
}
