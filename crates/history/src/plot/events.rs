//! The latest events, and the marks that faults leave on a chart.

use std::cmp::Reverse;

use super::bins::Absorb;
use crate::plot::drawing::{Events, FaultMark};
use model::rows::EventRow;

const MOST_LISTED: usize = 100;

/// Warnings that concern a GPU's health. Every error is marked too.
const MARKED: [&str; 5] = ["xid", "ecc_error", "gpu_lost", "gpu_stalled", "driver_lost"];

pub fn keep_if_recent(Events { count, latest }: &mut Events, event: &EventRow) {
    fn rank(event: &EventRow) -> impl Ord {
        (Reverse(event.timestamp), event.host.as_str())
    }
    *count += 1;
    let place = latest.partition_point(|other| rank(other) < rank(event));
    if place < MOST_LISTED {
        latest.truncate(MOST_LISTED - 1);
        latest.insert(place, event.clone());
    }
}

pub fn fault(event: &EventRow) -> Option<FaultMark> {
    let is_error = event.severity.eq_ignore_ascii_case("error");
    let is_info = event.severity.eq_ignore_ascii_case("info");
    let is_health_warning = !is_info && MARKED.contains(&event.event.as_str());
    if !is_error && !is_health_warning {
        return None;
    }
    let label = match (event.event.as_str(), event.code) {
        ("xid", Some(code)) => format!("Xid {code}"),
        (name, _) => name.to_owned(),
    };
    Some(FaultMark { at: event.timestamp?.timestamp_millis(), is_error, label, count: 1 })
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
