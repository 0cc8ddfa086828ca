//! Hands the gathered rows to the writer of their format.

use std::io::{BufWriter, IntoInnerError, Write};
use std::path::Path;
use std::sync::mpsc;
use std::thread::Scope;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use history::export::chunks::Chunks;
use history::export::merge::{Batch, merged, typed_rows};
use history::export::xlsx::Workbook;
use history::export::{csv, npy, nvml_py, parquet, snapshots};
use history::output::Output;
use history::report::totals::Totals;
use indicatif::ProgressBar;
use model::rows::{Row, Table, with_row_type};
use model::zone::Zone;

use super::counted;
use super::plan::{ExportPlan, Shape};
use crate::cmd::say;

pub struct FileWriter<'a, 'env> {
    pub threads: &'a Scope<'a, 'env>,
    pub plan: &'a ExportPlan,
    pub chunks: &'a Chunks<'a>,
    pub zone: Zone,
    pub progress: &'a ProgressBar,
}

impl FileWriter<'_, '_> {
    /// `totals` are for a workbook's summary sheet.
    pub fn write(&self, totals: &[Totals], scratch: &Path, out: &mut Output) -> Result<()> {
        let Self { plan, chunks, zone, progress, .. } = self;
        match plan.shape {
            Shape::Csv | Shape::NvmlPy if plan.gzip => {
                let mut packer = BufWriter::new(GzEncoder::new(out, Compression::default()));
                self.text(&mut packer)?;
                packer.into_inner().map_err(IntoInnerError::into_error)?.finish()?;
                Ok(())
            }
            Shape::Csv | Shape::NvmlPy => self.text(out),
            Shape::Parquet | Shape::Partitions => {
                parquet::write(out, plan.tables[0], &mut self.batches(plan.tables[0]))
            }
            Shape::Npy => {
                npy::write(out, chunks.count(Table::Processes), snapshots(self.rows(), self.rows()))
            }
            Shape::Xlsx => {
                let mut workbook = Workbook::new(scratch, *zone)?;
                let has_sheet = |it: &&Table| **it == plan.tables[0] || chunks.count(**it) > 0;
                for table in plan.tables.iter().filter(has_sheet) {
                    with_row_type!(table, R => workbook.add_table(self.rows::<R>()))?;
                }
                progress.suspend(|| workbook.overflows().for_each(say));
                progress.set_message(", packing the workbook");
                workbook.finish(totals, out)
            }
        }
    }

    fn text(&self, out: &mut (dyn Write + Send)) -> Result<()> {
        match self.plan.shape {
            Shape::NvmlPy => nvml_py::write(out, self.zone, snapshots(self.rows(), self.rows())),
            _ => csv::write(out, self.plan.tables[0], &mut self.batches(self.plan.tables[0])),
        }
    }

    fn rows<R: Row>(&self) -> impl Iterator<Item = Result<R>> {
        typed_rows(self.batches(R::TABLE))
    }

    /// The next is made while one is written.
    fn batches(&self, table: Table) -> impl Iterator<Item = Result<Batch>> {
        let ((made, batches), chunks) = (mpsc::sync_channel(1), self.chunks);
        self.threads.spawn(move || merged(chunks.of(table)).try_for_each(|it| made.send(it)));
        counted(batches.into_iter(), self.progress)
    }
}
