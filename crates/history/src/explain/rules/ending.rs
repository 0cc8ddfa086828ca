//! How a run ended.

use std::cmp::Reverse;

use model::periods::{MINUTE, Period};
use model::rules::ending::RamShortage;
use model::rules::waiting::LOW_UTIL_PCT;
use model::run::{Ending, OomCause};

use super::case::{Case, HostCase, RunCase};
use super::hang::last_wait_s;
use crate::explain::alarm::AlarmCause;
use crate::explain::finding::{Facts, Finding, HangEnd};
use crate::explain::hosts::SilenceCause;

/// A run that ends this soon after the kernel killed one of its processes was ended by that.
const ENDED_WITHIN: i64 = 5 * MINUTE;
/// The list of neighbours has them all.
const MOST_NAMED: usize = 3;
/// Ranks that have lost some of their number do not work for this long.
const SURVIVED_AFTER: i64 = 30 * MINUTE;

pub fn host_lost(run: &RunCase, host: &HostCase) -> Option<Finding> {
    let silence = host.silence.filter(|silence| silence.cause != SilenceCause::Stopped)?;
    let is_survived = run.gpus.iter().any(|case| worked_on(case, silence.period.start));
    let facts = Facts::HostLost { cause: silence.cause, is_survived };
    let finding = run.finding(facts, host.part, silence.period);
    Some(Finding { seconds: silence.period.seconds(), ..finding })
}

/// Whether it stayed on its GPU at `time`, and is known to have worked there long after.
fn worked_on(case: &Case, time: i64) -> bool {
    let Some(held) = case.visit.held.touching(Period::at(time)).first() else { return false };
    let later = Period { start: time + SURVIVED_AFTER, end: held.end };
    later.start < later.end
        && case.readings.knows_spinning
        && case.readings.util_within(&later.into()) >= Some(LOW_UTIL_PCT)
}

pub fn out_of_ram(run: &RunCase, host: &HostCase) -> Option<Finding> {
    let (part, usage) = (host.part, host.usage);
    let has_ended_so = part.outcome.is_some_and(|outcome| outcome.ending == Ending::OomKill);
    let told = host.oom_kills.iter().filter_map(|event| event.timestamp);
    let told = told.map(|at| Period::at(at.timestamp_millis())).reduce(Period::joined);
    let when = told.or(usage.killed).or(has_ended_so.then_some(Period::at(part.span.end)))?;
    let cause = host.oom_kills.iter().rev().find_map(|event| {
        [OomCause::Host, OomCause::Limit].into_iter().find(|it| event.code == Some(*it as i64))
    });
    let shortage = RamShortage {
        cause,
        peak_mib: usage.peak_ram_mib.filter(|_| usage.is_from_runs),
        limit_mib: usage.ram_limit_mib,
        host_peak_mib: usage.host_peak_mib,
        host_total_mib: usage.host_ram_mib,
    };
    let ended_then = has_ended_so
        || !run.run.is_running
            && !run.has_ended_well()
            && run.run.span.end <= when.end + ENDED_WITHIN;
    let count = usage.oom_kills.unwrap_or(0).max(host.oom_kills.len() as i64).max(1);
    Some(run.finding(Facts::OutOfRam { count, shortage, ended_then }, part, when))
}

/// That of a run of which no other finding says why it ended.
pub fn other_ending(run: &RunCase, found: &[Finding]) -> Option<Finding> {
    let says_why = |finding: &Finding| {
        finding.tells_the_ending() && !matches!(finding.facts, Facts::Hang { .. })
    };
    // A port that goes down is only a warning, which does not say that the run failed.
    let fault = run.fault_at(run.run.span.end);
    if found.iter().any(says_why) || fault.is_some_and(|cause| cause != AlarmCause::PortDown) {
        return None;
    }
    // A collective that times out ends the run, however full its cache is.
    let waited_s = last_wait_s(run);
    let has_hung =
        found.iter().any(|it| matches!(it.facts, Facts::Hang { end: HangEnd::Left, .. }));
    let is_explained = has_hung || waited_s.is_some() || fault.is_some();
    let ran_out = run.chosen().filter_map(|case| out_of_memory(case, run, is_explained));
    let weight = |finding: &Finding| match &finding.facts {
        Facts::OutOfMemory { memory, .. } => Some(memory.weight()),
        _ => None,
    };
    ran_out
        .min_by_key(|finding| Reverse(weight(finding)))
        .or_else(|| crashed(run, waited_s, fault).filter(|_| !has_hung))
}

/// `is_explained` is whether something else accounts for a failure.
fn out_of_memory(case: &Case, run: &RunCase, is_explained: bool) -> Option<Finding> {
    // A row's peak may have come at any time in it.
    let came = case.visit.held.span()?.start + case.visit.figures.longest_row;
    let left = case.left_at()?;
    // How the run ended says nothing of a step that left the GPU long before.
    let is_its_end = run.run.span.end <= left + ENDED_WITHIN && !is_explained;
    let outcome = run.run.outcome.filter(|outcome| is_its_end || !outcome.is_failure());
    let is_usual = run.gpus.iter().any(|other| other.readings.watch.was_full_before(left));
    let memory = case.readings.watch.ran_out([came, left], outcome, is_usual)?;
    let last_row = Period::at(memory.at).widened(case.visit.figures.longest_row);
    let mut there: Vec<_> = case.sharers.iter().filter(|it| it.together.meet(last_row)).collect();
    // The rest of its own run is no neighbour.
    let is_only_its_own =
        !there.is_empty() && there.iter().all(|it| it.visit.run == case.visit.run);
    there.retain(|sharer| sharer.visit.run != case.visit.run);
    let is_crowded = memory.crowding_mib().is_some() && !is_only_its_own;
    let others = is_crowded.then(|| case.largest(there, MOST_NAMED));
    let host = run.hosts.iter().find(|host| host.position == case.visit.host)?;
    let when = Period { start: last_row.start.max(run.run.span.start), end: left };
    let finding = run.finding(Facts::OutOfMemory { memory, others, outcome }, host.part, when);
    let (gpu, mig_uuid) = (case.gpu.clone(), case.visit.mig_uuid.clone());
    Some(Finding { run: Some(case.visit.who()), gpu, mig_uuid, ..finding })
}

fn crashed(
    run: &RunCase,
    waited_s: Option<f64>,
    after_fault: Option<AlarmCause>,
) -> Option<Finding> {
    let outcome = run.run.outcome.filter(|outcome| outcome.is_failure())?;
    let host = run.hosts.iter().find(|host| host.part.outcome == Some(outcome))?;
    let facts = Facts::Crashed { outcome, waited_s };
    Some(Finding { after_fault, ..run.finding(facts, host.part, Period::at(run.run.span.end)) })
}
