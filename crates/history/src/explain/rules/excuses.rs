//! What looks like waste on one GPU, until the run's other GPUs are looked at.

use super::case::Case;
use super::speed::{straggler, throttled};
use super::waste::LOW_UTIL_PCT;
use crate::explain::alarm::AlarmCause;
use crate::explain::finding::{Facts, Finding, FindingKind};
use model::event::Severity;
use model::mean::Mean;
use model::periods::{MINUTE, Period, Periods};

/// The lightest stage of a pipeline still has this much to do.
const LIGHT_STAGE_PCT: f64 = 15.0;
/// The other ranks spin until their collective times out, which by default takes ten minutes.
const STOPPED_WITHIN: i64 = 15 * MINUTE;

pub fn apply(findings: &mut Vec<Finding>, team: &[Case]) {
    let is_about_load = |finding: &Finding| {
        matches!(finding.kind(), FindingKind::LowActivity | FindingKind::Oversized)
    };
    if findings.iter().any(is_about_load) {
        let (slowdowns, is_busy) = (slowdowns(team), is_busy(team));
        findings.retain(|finding| {
            let waited = is_about_load(finding) && slowdowns.iter().any(|s| waited_for(finding, s));
            !(waited || is_busy && is_light_stage(finding))
        });
    }
    for finding in findings {
        if let (FindingKind::Idle | FindingKind::UnusedGpu, Some(when)) =
            (finding.kind(), finding.when)
        {
            finding.after_fault = fault_at(when.start, team);
        }
    }
}

/// A slow GPU that has little to do itself keeps no one waiting.
fn slowdowns(team: &[Case]) -> Vec<Finding> {
    let mut slowdowns = Vec::new();
    for case in team.iter().filter(|case| case.readings.util_pct.get() >= Some(LOW_UTIL_PCT)) {
        slowdowns.extend(throttled(case));
        slowdowns.extend(straggler(case, team));
    }
    slowdowns
}

fn waited_for(finding: &Finding, slowdown: &Finding) -> bool {
    let (Some(when), Some(slowed)) = (finding.when, slowdown.when) else { return false };
    let shared_s = Periods::from(slowed).millis_within(when) as f64 / 1e3;
    finding.gpu != slowdown.gpu && 2.0 * shared_s.min(slowdown.seconds) >= finding.seconds
}

fn is_busy(team: &[Case]) -> bool {
    let mut util_pct = Mean::default();
    team.iter().for_each(|case| util_pct.merge(case.readings.util_pct));
    util_pct.get() >= Some(LOW_UTIL_PCT)
}

fn is_light_stage(finding: &Finding) -> bool {
    let Facts::LowActivity { util_pct, low_sm_active_pct: None } = finding.facts else {
        return false;
    };
    util_pct >= LIGHT_STAGE_PCT
}

/// The hardware's or the driver's error that came as the work stopped.
fn fault_at(stopped: i64, team: &[Case]) -> Option<AlarmCause> {
    for case in team {
        let end = stopped + MINUTE + case.stay.longest_row;
        let near = Periods::from(Period { start: stopped - STOPPED_WITHIN, end });
        for alarm in case.alarms {
            let is_grave = alarm.severity == Severity::Error && !alarm.cause.is_a_programs_own();
            if is_grave && !alarm.is_standing && near.meet(Period::at(alarm.at)) {
                return Some(alarm.cause);
            }
        }
    }
    None
}
