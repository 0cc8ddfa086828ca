//! The hosts and the time in which the chosen processes and reservations appear.

use std::collections::BTreeSet;

use chrono::DateTime;

use super::alarm::NOTICED_WITHIN;
use crate::filter::{Filter, HostPattern};
use crate::fold::{ColumnSet, Fold};
use model::periods::{MINUTE, Period};
use model::range::Range;
use model::rows::{AnyRow, ProcessRow, ReservationRow};

#[derive(Default)]
pub struct Whereabouts {
    hosts: BTreeSet<String>,
    span: Option<Period>,
    longest_row: i64,
    has_undated_rows: bool,
}

impl Whereabouts {
    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    /// Everyone's rows from there and then, within the range of `asked`. The other GPUs are read
    /// too, for their clocks.
    pub fn surroundings(&self, asked: &Filter) -> Filter {
        let mut range = asked.range;
        if let (Some(span), false) = (self.span, self.has_undated_rows) {
            // The row before shows who was there already. Another tool's log of the GPUs is not
            // in step with its log of the processes.
            let since = DateTime::from_timestamp_millis(span.start - self.longest_row - MINUTE);
            let until = DateTime::from_timestamp_millis(span.end + NOTICED_WITHIN + 1);
            let until = range.until.into_iter().chain(until).min();
            range = Range { since: range.since.max(since), until };
        }
        let hosts = self.hosts.iter().map(|host| HostPattern::exactly(host)).collect();
        Filter { range, hosts, ..Filter::default() }
    }
}

impl Fold for Whereabouts {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with::<ProcessRow>(&["host"]).with::<ReservationRow>(&["host"])
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let place = row.place();
        if !self.hosts.contains(place.host) {
            self.hosts.insert(place.host.to_owned());
        }
        let period = Period::of(place);
        self.has_undated_rows |= period.is_none();
        self.span = Period::around(self.span, period);
        self.longest_row = self.longest_row.max(period.map_or(0, Period::millis));
    }

    fn merge(&mut self, other: Self) {
        self.hosts.extend(other.hosts);
        self.has_undated_rows |= other.has_undated_rows;
        self.span = Period::around(self.span, other.span);
        self.longest_row = self.longest_row.max(other.longest_row);
    }
}
