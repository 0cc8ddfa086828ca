//! Hands a Parquet file's rows on, and says what was amiss in it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;

use super::file::{LogFile, Part};
use super::parquet::{ParquetFile, RowGroupReader, Unusable};
use super::warning::Warnings;
use crate::batch::Batch;
use crate::filter::Filter;
use crate::fold::ColumnSet;

pub const UNKNOWN_TABLE: &str = "not a table that this release knows";

/// `None`, with a warning, if it gives no rows.
pub fn open(file: &LogFile, warnings: &Warnings) -> Result<Option<ParquetFile>> {
    let Some(opened) = file.open()? else { return Ok(None) };
    match ParquetFile::open(opened, &file.path) {
        Ok(parquet) => return Ok(Some(parquet)),
        Err(Unusable::Damaged(why)) => warnings.loss(&file.path, format!("skipped: {why}")),
        Err(Unusable::UnknownTable) => {
            warnings.note(&file.path, format!("skipped: {UNKNOWN_TABLE}"))
        }
        Err(Unusable::NotALog(why)) => warnings.note(&file.path, format!("skipped: {why}")),
    }
    Ok(None)
}

#[derive(Clone, Copy, Default)]
pub struct Flaws {
    pub loses_rows: bool,
    pub lacks_columns: bool,
}

/// It decodes the whole file.
pub fn flaws(file: &LogFile) -> Result<Flaws> {
    let (filter, warnings) = (&Filter::default(), &Warnings::default());
    let reading = ParquetReading { columns: &ColumnSet::EVERYTHING, filter, warnings };
    reading.read(file, &AtomicU64::new(0), &mut |_| {})?;
    let Some(warning) = warnings.all().pop() else { return Ok(Flaws::default()) };
    Ok(Flaws { loses_rows: warning.rows_lost, lacks_columns: !warning.rows_lost })
}

pub struct ParquetReading<'a> {
    pub columns: &'a ColumnSet,
    pub filter: &'a Filter,
    pub warnings: &'a Warnings,
}

impl ParquetReading<'_> {
    /// Visits the rows of each row group that the footer does not rule out.
    pub fn read(
        &self,
        file: &LogFile,
        progress: &AtomicU64,
        visit: &mut dyn FnMut(&Batch),
    ) -> Result<()> {
        let mut read_group = |parquet: &ParquetFile, group| {
            progress.fetch_add(parquet.size_of(group), Relaxed);
            self.read_row_group(file, parquet, group, visit);
        };
        if let Part::RowGroup(parquet, group) = &file.part {
            read_group(parquet, *group);
        } else if let Some(parquet) = open(file, self.warnings)? {
            (0..parquet.row_groups()).for_each(|group| read_group(&parquet, group));
        }
        Ok(())
    }

    fn read_row_group(
        &self,
        file: &LogFile,
        parquet: &ParquetFile,
        group: usize,
        visit: &mut dyn FnMut(&Batch),
    ) {
        let Self { columns, filter, warnings } = self;
        if !columns.has_table(parquet.table) || !parquet.may_pass(group, filter) {
            return;
        }
        let mut read = || {
            let mut reader = RowGroupReader::new(parquet, group, columns)?;
            while let Some(batch) = reader.next_batch()? {
                visit(batch);
            }
            anyhow::Ok(reader)
        };
        let which = format!("row group {} of {}", group + 1, parquet.row_groups());
        let reader = match read() {
            Ok(reader) => reader,
            Err(error) => {
                let loss = format!("some or all of {which} is lost ({error:#})");
                return warnings.loss(&file.path, loss);
            }
        };
        if !reader.missing.is_empty() {
            warnings.note(&file.path, format!("missing columns: {}", reader.missing.join(", ")));
        }
        if let Some((count, column)) = reader.impossible {
            let rows = if count == 1 { "row" } else { "rows" };
            let loss =
                format!("skipped {count} damaged {rows} in {which} (an impossible {column})");
            warnings.loss(&file.path, loss);
        }
    }
}
