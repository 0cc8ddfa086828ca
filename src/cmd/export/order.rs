//! Puts rows in the order that their writer needs, and counts them.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;

use super::plan::{ExportPlan, Shape};
use history::export::Snapshot;
use history::sort::{Key, RowSorter, SortedRows};
use model::column::{Cell, Field};
use model::rows::{AnyRow, Table};

pub struct Ordered<'a> {
    plan: &'a ExportPlan,
    sorter: RowSorter,
    /// By table.
    counts: [AtomicU64; Table::COUNT],
    unlisted_processes: AtomicU64,
}

/// How many rows of each table there are to write.
#[derive(Clone, Copy)]
pub struct Counts {
    by_table: [u64; Table::COUNT],
    /// The rows of processes that passed the filter, and are not written.
    pub unlisted_processes: u64,
}

impl Counts {
    pub fn of(self, table: Table) -> u64 {
        self.by_table[table as usize]
    }
}

impl<'a> Ordered<'a> {
    pub fn new(plan: &'a ExportPlan, scratch: &Path) -> Self {
        Self {
            plan,
            sorter: RowSorter::new(scratch),
            counts: [const { AtomicU64::new(0) }; Table::COUNT],
            unlisted_processes: AtomicU64::new(0),
        }
    }

    /// `key` is an empty buffer.
    pub fn push(&self, key: &mut Key, row: AnyRow<'_>) -> Result<()> {
        if !self.is_written(row) {
            if row.table() == Table::Processes {
                self.unlisted_processes.fetch_add(1, Relaxed);
            }
            return Ok(());
        }
        let (table, place) = (row.table(), row.place());
        let (table_cell, host) = (Cell::Integer(table as i64), Cell::Text(place.host));
        let gpu = [place.gpu_index.cell(), Cell::Text(place.gpu_uuid)];
        if self.plan.shape.is_joined() {
            key.push([place.end.cell(), host]).push(gpu).end_group().push([table_cell]);
        } else {
            key.push([table_cell]);
            if self.plan.shape == Shape::Partitions {
                let day = place.start.map(|start| start.timestamp().div_euclid(86_400));
                // The earliest start comes first, which is what an existing file is compared with.
                key.push([day.cell(), host]).end_group().push([place.start.cell()]);
            }
            key.push([place.end.cell(), host]);
            // Events of one instant, and rows without times, have only their file's order.
            if table.has_intervals() && place.end.is_some() {
                key.push(gpu);
            }
        }
        self.counts[table as usize].fetch_add(1, Relaxed);
        self.sorter.push(key, row)
    }

    fn is_written(&self, row: AnyRow<'_>) -> bool {
        match row {
            AnyRow::Gpu(gpu) if self.plan.shape.is_joined() => gpu.timestamp.is_some(),
            AnyRow::Process(process) if self.plan.shape.is_joined() => Snapshot::lists(process),
            _ => self.plan.tables.contains(&row.table()),
        }
    }

    pub fn finish(self) -> Result<(SortedRows, Counts)> {
        let counts = Counts {
            by_table: self.counts.map(AtomicU64::into_inner),
            unlisted_processes: self.unlisted_processes.into_inner(),
        };
        Ok((self.sorter.finish()?, counts))
    }
}
