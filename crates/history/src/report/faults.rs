//! Counts the warnings and errors among the events.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use model::block::Name;
use model::event::Severity;
use model::rows::{EventRow, Table};

use super::totals::FaultCount;
use crate::frames::{Fold, Frame};
use crate::source::ColumnSet;

/// Host, GPU, severity, event and code.
type FaultKey = (Name, Option<i64>, &'static str, Name, Option<i64>);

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
}

impl Fold for Faults {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with_all(Table::Events)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for event in frame.chosen::<EventRow>() {
            let severity = Severity::of_cell(event.severity());
            if severity == Severity::Info {
                continue;
            }
            let latest = EventRow { severity: severity.name().into(), ..event.to_row() };
            let key = (
                frame.host.clone(),
                event.gpu_index(),
                severity.name(),
                event.event().clone(),
                event.code(),
            );
            let count = self.0.get(&key).map_or(0, |known| known.count) + 1;
            self.0.insert(key, FaultCount { latest, count });
        }
        Ok(())
    }

    fn merge(&mut self, mut other: Self) -> Result<()> {
        self.0.append(&mut other.0);
        Ok(())
    }
}
