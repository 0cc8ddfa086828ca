//! Takes other people out of an explanation that goes to a job's owner.

use super::alarm::Alarm;
use super::explanation::Explanation;
use super::finding::Facts;
use crate::runs::Label;
use model::rows::EventRow;

/// Events whose messages never name a user, a process or a command.
const IMPERSONAL_EVENTS: [&str; 15] = [
    "switch_error",
    "gpu_lost",
    "gpu_stalled",
    "gpu_recovered",
    "driver_lost",
    "driver_recovered",
    "ecc_error",
    "recovery_needed",
    "memory_degraded",
    "link_degraded",
    "health_recovered",
    "gap",
    "unclean_shutdown",
    "rows_dropped",
    "stopped",
];

pub fn hide_others(explanation: &mut Explanation) {
    let mut neighbours: Vec<_> = explanation.neighbours.iter_mut().collect();
    for finding in &mut explanation.findings {
        if let Facts::Neighbour { others, .. } | Facts::OutOfMemory { others: Some(others), .. } =
            &mut finding.facts
        {
            neighbours.extend(others);
        }
    }
    neighbours.into_iter().for_each(|neighbour| neighbour.run = Label::default());
    explanation.events.retain_mut(|(event, is_own)| make_private(event, *is_own));
}

/// Returns whether the event may then be shown.
fn make_private(event: &mut EventRow, is_own: bool) -> bool {
    if !is_own {
        event.pid = None;
        [&mut event.user, &mut event.job, &mut event.process_id]
            .into_iter()
            .for_each(String::clear);
    }
    if event.event != "xid" {
        return is_own || IMPERSONAL_EVENTS.contains(&event.event.as_str());
    }
    // Its message lists everyone who was on the GPU, and the driver's text may name a program.
    let meaning = Alarm::of(event).and_then(|alarm| alarm.cause.xid_meaning());
    event.message = match (event.code, meaning) {
        (Some(code), Some(meaning)) => {
            format!("Xid {code}: {}; {}", meaning.summary, meaning.action.advice())
        }
        _ => "a report from the driver".to_owned(),
    };
    true
}
