//! The latest events of each severity, and the marks that faults leave on a chart.

use std::cmp::Reverse;

use super::bins::Absorb;
use crate::model::rows::EventRow;
use crate::model::timeline::{Events, Fault};

/// Of each severity.
const MOST_LISTED: usize = 100;

/// Warnings that concern a GPU's health. Every error is marked too.
const MARKED: [&str; 5] = ["xid", "ecc_error", "gpu_lost", "gpu_stalled", "driver_lost"];

/// Errors, warnings and the rest.
#[derive(Default)]
pub struct LatestEvents([Events; 3]);

impl LatestEvents {
    pub fn add(&mut self, event: &EventRow) {
        let severity = ["error", "warning"].iter().position(|name| *name == event.severity);
        let Events { count, latest } = &mut self.0[severity.unwrap_or(2)];
        *count += 1;
        fn rank(event: &EventRow) -> impl Ord {
            (Reverse(event.timestamp), event.host.as_str())
        }
        let place = latest.partition_point(|other| rank(other) < rank(event));
        if place < MOST_LISTED {
            latest.truncate(MOST_LISTED - 1);
            latest.insert(place, event.clone());
        }
    }

    pub fn by_severity(&self) -> &[Events; 3] {
        &self.0
    }
}

pub fn fault(event: &EventRow) -> Option<Fault> {
    let is_error = event.severity == "error";
    if !is_error && !MARKED.contains(&event.event.as_str()) {
        return None;
    }
    let label = match (event.event.as_str(), event.code) {
        ("xid", Some(code)) => format!("Xid {code}"),
        (name, _) => name.to_owned(),
    };
    Some(Fault { at: event.timestamp?.timestamp_millis(), is_error, label, count: 1 })
}

impl Absorb for Fault {
    fn absorb(&mut self, other: Self) {
        let count = self.count + other.count;
        if (other.is_error, Reverse(other.at)) > (self.is_error, Reverse(self.at)) {
            *self = other;
        }
        self.count = count;
    }
}
