//! Hands sorted rows to the writer of their format.

use std::io::Write;
use std::iter;
use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;

use super::order::Counts;
use super::partitions;
use history::export::xlsx::Workbook;
use history::export::{Snapshot, csv, npy, nvml_py, parquet};
use history::output::Inputs;
use history::sort::{KeyPrefix, SortedRows};
use model::rows::{GpuRow, ProcessRow, Row, Table, with_row_type};
use model::zone::Zone;

pub struct RowSource {
    pub rows: SortedRows,
    pub counts: Counts,
    pub progress: ProgressBar,
}

impl RowSource {
    pub fn csv(&mut self, table: Table, out: impl Write) -> Result<()> {
        with_row_type!(table, R => csv::write(out, self.take::<R>(&KeyPrefix::default())))
    }

    pub fn parquet(&mut self, table: Table, out: impl Write + Send) -> Result<()> {
        with_row_type!(table, R => parquet::write(out, self.take::<R>(&KeyPrefix::default())))
    }

    pub fn partitions(
        &mut self,
        table: Table,
        root: &Path,
        inputs: &Inputs,
        is_narrowed: bool,
    ) -> Result<()> {
        let (rows, progress) = (&mut self.rows, &self.progress);
        with_row_type!(table, R => partitions::write::<R>(root, rows, inputs, is_narrowed, progress))
    }

    pub fn sheets(&mut self, table: Table, workbook: &mut Workbook) -> Result<()> {
        with_row_type!(table, R => workbook.add_table(self.take::<R>(&KeyPrefix::default())))
    }

    pub fn npy(&mut self, out: impl Write) -> Result<()> {
        npy::write(out, self.counts.of(Table::Processes), self.snapshots())
    }

    pub fn nvml_py(&mut self, zone: Zone, out: impl Write) -> Result<()> {
        nvml_py::write(out, zone, self.snapshots())
    }

    fn take<R: Row>(&mut self, group: &KeyPrefix) -> impl Iterator<Item = Result<R>> {
        self.rows.take(group).inspect(|_| self.progress.inc(1))
    }

    fn snapshots(&mut self) -> impl Iterator<Item = Result<Snapshot>> {
        iter::from_fn(|| self.rows.next_group().map(|group| self.snapshot(&group)))
    }

    fn snapshot(&mut self, group: &KeyPrefix) -> Result<Snapshot> {
        let gpu = self.take::<GpuRow>(group).try_fold(None, |_, row| row.map(Some))?;
        // Rows without times all fall in one group, of any size, but were not seen together.
        let first = self.rows.peek::<ProcessRow>(group);
        let most = if first.is_some_and(|row| row.timestamp.is_none()) { 1 } else { usize::MAX };
        Ok(Snapshot { gpu, processes: self.take(group).take(most).collect::<Result<_>>()? })
    }
}
