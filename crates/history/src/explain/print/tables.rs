//! The lists below the findings, in the text and on the page.

use std::collections::HashSet;

use super::phrases;
use crate::explain::{Explanation, GpuUse, Neighbour, Scope};
use crate::report::print::grid::GridColumn;
use model::event::Severity;
use model::rows::EventRow;
use model::zone::Zone;

const WIDEST_CELL: usize = 64;

/// At most `most`, and first those that have findings.
pub fn shown_gpus(explanation: &Explanation, most: usize) -> Vec<&GpuUse> {
    let with_findings: HashSet<_> = explanation.findings.iter().map(|each| &*each.gpu).collect();
    let mut gpus: Vec<_> = explanation.gpus.iter().collect();
    gpus.sort_by_key(|gpu| !with_findings.contains(&gpu.id));
    gpus.truncate(most);
    gpus
}

pub fn neighbours_title(explanation: &Explanation) -> &'static str {
    if explanation.scope == Scope::Place { "Who ran there" } else { "Who shared the GPUs" }
}

pub fn neighbour_columns(neighbours: &[Neighbour], zone: Zone) -> Vec<GridColumn> {
    let column = |title, cell: &dyn Fn(&Neighbour) -> String| {
        GridColumn::text(title, WIDEST_CELL, neighbours.iter().map(cell))
    };
    vec![
        column("GPU", &|each| phrases::gpu(&each.gpu)),
        column("Who", &|each| phrases::run_and_user(&each.run)),
        column("Peak memory", &|each| {
            each.peak_memory_mib.map(phrases::memory).unwrap_or_default()
        }),
        column("When", &|each| phrases::period(zone, each.when)),
    ]
}

/// The latest `most` warnings and errors, and how many there are.
pub fn shown_events(explanation: &Explanation, most: usize) -> (Vec<&EventRow>, usize) {
    let is_notable = |event: &&EventRow| Severity::of_cell(&event.severity) > Severity::Info;
    let mut events: Vec<_> =
        explanation.events.iter().map(|(event, _)| event).filter(is_notable).collect();
    let count = events.len();
    events.drain(..count.saturating_sub(most));
    (events, count)
}

pub fn event_columns(events: &[&EventRow], widest_message: usize, zone: Zone) -> Vec<GridColumn> {
    let column = |title, widest, cell: &dyn Fn(&EventRow) -> String| {
        GridColumn::text(title, widest, events.iter().copied().map(cell))
    };
    let time = |event: &EventRow| event.timestamp.map(|time| zone.show(time)).unwrap_or_default();
    let gpu = |event: &EventRow| event.gpu_index.map(|index| index.to_string()).unwrap_or_default();
    vec![
        column("Time", WIDEST_CELL, &time),
        column("Host", WIDEST_CELL, &|event| event.host.clone()),
        column("GPU", WIDEST_CELL, &gpu),
        column("Severity", WIDEST_CELL, &|event| event.severity.clone()),
        column("Event", WIDEST_CELL, &|event| event.event.clone()),
        column("Message", widest_message, &|event| event.message.clone()),
    ]
}
