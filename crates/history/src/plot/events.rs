//! The latest events, and the marks that faults leave on a chart.

use std::cmp::Reverse;

use super::bins::Absorb;
use crate::frames::Entry;
use crate::plot::drawing::{Events, FaultMark};
use model::event::Severity;
use model::rows::EventRow;

const MOST_LISTED: usize = 100;

/// Warnings that concern a GPU's health or a run's. Every error is marked too.
const MARKED: [&str; 7] =
    ["xid", "ecc_error", "gpu_lost", "gpu_stalled", "driver_lost", "oom_kill", "hang_suspected"];

impl Events {
    /// Takes one host's, in time order.
    pub(super) fn add(&mut self, event: EventRow) {
        self.count += 1;
        self.latest.truncate(MOST_LISTED - 1);
        self.latest.push_front(event);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.latest.extend(other.latest);
        self.latest
            .make_contiguous()
            .sort_by(|a, b| b.timestamp.cmp(&a.timestamp).then(a.host.cmp(&b.host)));
        self.latest.truncate(MOST_LISTED);
    }
}

pub fn fault(event: Entry<'_, EventRow>) -> Option<FaultMark> {
    let severity = Severity::of_cell(event.severity());
    let is_error = severity == Severity::Error;
    let is_health_warning = severity > Severity::Info && MARKED.contains(&&**event.event());
    if !is_error && !is_health_warning {
        return None;
    }
    let label = match (&**event.event(), event.code()) {
        ("xid", Some(code)) => format!("Xid {code}"),
        (name, _) => name.to_owned(),
    };
    Some(FaultMark { at: event.period.start, is_error, label, count: 1 })
}

impl Absorb for FaultMark {
    fn absorb(&mut self, other: Self) {
        let count = self.count + other.count;
        if (other.is_error, Reverse(other.at)) > (self.is_error, Reverse(self.at)) {
            *self = other;
        }
        self.count = count;
    }
}
