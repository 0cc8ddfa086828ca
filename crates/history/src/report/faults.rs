//! Counts the warnings and errors among the events.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::fold::{ColumnSet, Fold};
use crate::report::totals::FaultCount;
use model::rows::{AnyRow, Table};

/// Host, GPU, severity, event and code.
type FaultKey = (String, Option<i64>, String, String, Option<i64>);

#[derive(Default)]
pub struct Faults(BTreeMap<FaultKey, FaultCount>);

impl Faults {
    /// Errors first, then the latest first.
    pub fn finish(self) -> Vec<FaultCount> {
        let mut faults: Vec<_> = self.0.into_values().collect();
        faults.sort_by_key(|fault| {
            (fault.latest.severity != "error", Reverse(fault.latest.timestamp))
        });
        faults
    }

    fn count(&mut self, fault: FaultCount) {
        let row = &fault.latest;
        let kind =
            (row.host.clone(), row.gpu_index, row.severity.clone(), row.event.clone(), row.code);
        let known = self.0.entry(kind).or_insert_with(|| FaultCount { count: 0, ..fault.clone() });
        known.count += fault.count;
        if (row.timestamp, &row.message) > (known.latest.timestamp, &known.latest.message) {
            known.latest = fault.latest;
        }
    }
}

impl Fold for Faults {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with_all(Table::Events)
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let AnyRow::Event(event) = row else { return };
        let is = |severity: &&str| event.severity.eq_ignore_ascii_case(severity);
        if let Some(severity) = ["warning", "error"].into_iter().find(is) {
            let mut latest = event.clone();
            severity.clone_into(&mut latest.severity);
            self.count(FaultCount { latest, count: 1 });
        }
    }

    fn merge(&mut self, other: Self) {
        other.0.into_values().for_each(|fault| self.count(fault));
    }
}
