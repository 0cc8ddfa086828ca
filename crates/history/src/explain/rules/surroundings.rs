//! What happened to a workload from outside: faults, other people's processes, holes in the logs.

use std::cmp::Reverse;

use super::case::Case;
use crate::explain::devices::Device;
use crate::explain::finding::{Facts, Finding};
use crate::frames::NOTICED_WITHIN;
use crate::frames::ROW_JITTER;
use model::periods::{MINUTE, Period, Periods, SECOND};

/// A workload that leaves this soon after a fault was probably ended by it.
const ENDED_WITHIN: i64 = 2 * MINUTE;

pub fn fault(case: &Case) -> Option<Finding> {
    let mut alarms = case.alarms.to_vec();
    alarms.sort_by_key(|alarm| (alarm.is_standing, Reverse(alarm.severity), alarm.cause, alarm.at));
    let (gravest, held) = (*alarms.first()?, &case.stay.held);
    let may_have_ended_it = gravest.cause.can_end_a_run() && !gravest.is_standing;
    let left_then = may_have_ended_it
        && held.span().is_some_and(|held| {
            // Where the logs end with it still there, nothing says that it left.
            let is_seen_after = case.device.covered.span().is_some_and(|all| all.end > held.end)
                || case.device.down.meet(Period::at(held.end).widened(ROW_JITTER));
            is_seen_after && (-NOTICED_WITHIN..=ENDED_WITHIN).contains(&(held.end - gravest.at))
        });
    let when = alarms.iter().map(|alarm| Period::at(alarm.at)).reduce(Period::joined);
    Some(case.finding(Facts::Fault { alarms, left_then }, when, held.seconds()))
}

/// It must also be longer than a row, within which one job can end and the next begin.
const LEAST_SHARED: i64 = MINUTE;
/// The list of neighbours has them all, once.
const MOST_NAMED: usize = 4;

pub fn neighbour(case: &Case) -> Option<Finding> {
    let (mut others, mut shared) = (Vec::new(), Periods::default());
    for sharer in &case.sharers {
        let millis = sharer.together.millis();
        let is_lasting = millis >= LEAST_SHARED && millis > case.stay.longest_row + ROW_JITTER;
        if is_lasting && case.stay.workload.is_someone_elses(&sharer.stay.workload) {
            others.push(sharer);
            shared.add_all(&sharer.together);
        }
    }
    if others.is_empty() {
        return None;
    }
    others.sort_by_key(|other| Reverse(other.stay.peak.at_least_mib.map(|mib| mib as i64)));
    let count = others.len();
    let others = others.into_iter().take(MOST_NAMED).map(|other| case.neighbour(other)).collect();
    Some(case.finding(Facts::Neighbour { others, count }, shared.span(), shared.seconds()))
}

/// A restart of the recorder takes less.
const SHORTEST_HOLE: i64 = 30 * SECOND;

pub fn no_data(case: &Case) -> Option<Finding> {
    let (presence, covered) = (case.stay.periods(), &case.device.covered);
    // Only the logs of processes were kept, or another tool's log of the GPUs ran at other times.
    let (span, logged) = (presence.span()?, covered.span()?);
    let span = Period { start: span.start.max(logged.start), end: span.end.min(logged.end) };
    // A job that was queued again is not missing from the time between its runs.
    let is_during_a_run = |hole: Period| presence.meet(hole.widened(ROW_JITTER));
    let mut holes = holes(case, span, is_during_a_run);
    let crash = crash_after(case, presence.span()?.end);
    if let Some(crash) = crash {
        holes.add(crash);
    }
    holes_finding(case, &holes, crash.is_some())
}

/// From a workload's last row to the restart, if all rows stopped there in an unclean shutdown.
fn crash_after(case: &Case, last_seen: i64) -> Option<Period> {
    let Device { crashes, covered, down, longest_row, .. } = case.device;
    let crash = crashes.iter().find(|crash| crash.end > last_seen)?;
    let (hole, just_after) =
        (Period { start: last_seen, ..*crash }, Period::at(last_seen + ROW_JITTER));
    let went_on = covered.meet(just_after)
        || down.meet(just_after)
        || covered.millis_within(hole) >= SHORTEST_HOLE
        || crash.start > last_seen + longest_row;
    if went_on || hole.millis() < SHORTEST_HOLE { None } else { Some(hole) }
}

/// The holes in `span` that no workload's finding tells of.
pub fn no_data_outside_workloads(case: &Case, span: Period, told: &Periods) -> Option<Finding> {
    holes_finding(case, &holes(case, span, |hole| !told.meet(hole)), false)
}

fn holes(case: &Case, span: Period, counts: impl Fn(Period) -> bool) -> Periods {
    let mut holes = Periods::default();
    if span.millis() <= 0 {
        return holes;
    }
    for hole in Periods::from(span).without(&case.device.covered).iter() {
        if hole.millis() >= SHORTEST_HOLE && counts(hole) {
            holes.add(hole);
        }
    }
    holes
}

fn holes_finding(case: &Case, holes: &Periods, ends_in_crash: bool) -> Option<Finding> {
    let facts = Facts::NoData { holes: holes.iter().count(), ends_in_crash };
    Some(case.finding(facts, Some(holes.span()?), holes.seconds()))
}
