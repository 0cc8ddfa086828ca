//! A cheap first look: the hosts and the time in which some rows appear.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::DateTime;
use model::block::Name;
use model::periods::{MINUTE, Period};
use model::range::Range;
use model::rows::Table;

use super::{Fold, Frame, NOTICED_WITHIN};
use crate::filter::{Filter, HostPattern};
use crate::source::ColumnSet;

pub struct Extent {
    tables: Vec<Table>,
    /// Each with the time of its rows, if they have dates.
    pub hosts: BTreeMap<Name, Option<Period>>,
    longest_row: i64,
    has_undated_rows: bool,
}

impl Extent {
    /// Of the chosen rows in these tables.
    pub fn of(tables: &[Table]) -> Self {
        Self {
            tables: tables.to_vec(),
            hosts: BTreeMap::new(),
            longest_row: 0,
            has_undated_rows: false,
        }
    }

    pub fn span(&self) -> Option<Period> {
        self.hosts.values().flatten().copied().reduce(Period::joined)
    }

    /// Its time, and a row on either side.
    pub fn reach(&self) -> Option<Period> {
        self.span().map(|span| span.widened(self.longest_row))
    }

    /// `asked`, narrowed to those hosts and to just around that time.
    pub fn surroundings(&self, asked: &Filter) -> Filter {
        let mut range = asked.range;
        if let (Some(span), false) = (self.span(), self.has_undated_rows) {
            // The row before shows who was there already. Another tool's log of the GPUs is not
            // in step with its log of the processes.
            let since = DateTime::from_timestamp_millis(span.start - self.longest_row - MINUTE);
            let until = DateTime::from_timestamp_millis(span.end + NOTICED_WITHIN + 1);
            let until = range.until.into_iter().chain(until).min();
            range = Range { since: range.since.max(since), until };
        }
        let hosts = self.hosts.keys().map(|host| HostPattern::exactly(host)).collect();
        Filter { range, hosts, ..asked.clone() }
    }
}

impl Fold for Extent {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::of(&self.tables)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        let entries = self.tables.iter().flat_map(|table| frame.table(*table));
        for entry in entries.filter(|entry| entry.is_chosen) {
            if self.hosts.is_empty() {
                self.hosts.insert(frame.host.clone(), None);
            }
            // Until it is merged, it has only this host.
            for span in self.hosts.values_mut() {
                *span = Period::around(*span, frame.span.and(Some(entry.period)));
            }
            self.has_undated_rows |= frame.span.is_none();
            self.longest_row = self.longest_row.max(entry.period.millis());
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.hosts.extend(other.hosts);
        self.has_undated_rows |= other.has_undated_rows;
        self.longest_row = self.longest_row.max(other.longest_row);
        Ok(())
    }
}
