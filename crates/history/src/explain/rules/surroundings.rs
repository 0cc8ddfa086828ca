//! What happened to a run from outside: faults, other people's processes, holes in the logs.

use std::cmp::Reverse;

use super::case::Case;
use crate::explain::finding::{Facts, Finding};
use crate::explain::hosts::SHORTEST_HOLE;
use crate::frames::{NOTICED_WITHIN, ROW_JITTER};
use model::periods::{MINUTE, Period, Periods};

/// A run that leaves this soon after a fault was probably ended by it.
const ENDED_WITHIN: i64 = 2 * MINUTE;

pub fn fault(case: &Case) -> Option<Finding> {
    let mut alarms = case.alarms.to_vec();
    alarms.sort_by_key(|alarm| (alarm.is_standing, Reverse(alarm.severity), alarm.cause, alarm.at));
    let (gravest, held) = (*alarms.first()?, &case.visit.held);
    let may_have_ended_it = gravest.cause.can_end_a_run() && !gravest.is_standing;
    let left_then = may_have_ended_it
        && case
            .left_at()
            .is_some_and(|left| (-NOTICED_WITHIN..=ENDED_WITHIN).contains(&(left - gravest.at)));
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
        let is_lasting =
            millis >= LEAST_SHARED && millis > case.visit.figures.longest_row + ROW_JITTER;
        if is_lasting && case.visit.label.is_someone_elses(sharer.visit.label) {
            others.push(sharer);
            shared.add_all(&sharer.together);
        }
    }
    if others.is_empty() {
        return None;
    }
    let (count, others) = (others.len(), case.largest(others, MOST_NAMED));
    Some(case.finding(Facts::Neighbour { others, count }, shared.span(), shared.seconds()))
}

pub fn no_data(case: &Case) -> Option<Finding> {
    let (presence, covered) = (case.visit.periods(), &case.device.covered);
    // Only the logs of processes were kept, or another tool's log of the GPUs ran at other times.
    let (span, logged) = (presence.span()?, covered.span()?);
    let span = Period { start: span.start.max(logged.start), end: span.end.min(logged.end) };
    // A job that was queued again is not missing from the time between its runs.
    let is_during_a_run = |hole: Period| presence.meet(hole.widened(ROW_JITTER));
    holes(case, span, is_during_a_run)
}

/// The holes in the GPU's readings within `span`, if `counts` says so of any.
pub fn holes(case: &Case, span: Period, counts: impl Fn(Period) -> bool) -> Option<Finding> {
    if span.millis() <= 0 {
        return None;
    }
    let all = Periods::from(span).without(&case.device.covered);
    let holes: Periods =
        all.iter().filter(|it| it.millis() >= SHORTEST_HOLE && counts(*it)).collect();
    let facts = Facts::NoData { holes: holes.iter().count() };
    Some(case.finding(facts, Some(holes.span()?), holes.seconds()))
}
