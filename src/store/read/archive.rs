//! Hands a Parquet file's rows on, and says what was amiss in it.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::file::{LogFile, Part};
use super::parquet::{ParquetFile, RowGroupReader, Unusable};
use super::reader::FileReader;
use super::warning::Warnings;
use crate::model::batch::Batch;
use crate::model::filter::Filter;
use crate::model::fold::ColumnSet;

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

impl FileReader<'_> {
    /// Visits the rows of each row group that the footer does not rule out.
    pub(super) fn read_batches(
        &self,
        file: &LogFile,
        columns: &ColumnSet,
        filter: &Filter,
        visit: &mut dyn FnMut(&Batch),
    ) -> Result<()> {
        if let Part::RowGroup(parquet, group) = &file.part {
            self.read_row_group(file, parquet, *group, columns, filter, visit);
        } else if let Some(parquet) = open(file, self.warnings)? {
            for group in 0..parquet.row_groups() {
                self.read_row_group(file, &parquet, group, columns, filter, visit);
            }
        }
        Ok(())
    }

    fn read_row_group(
        &self,
        file: &LogFile,
        parquet: &ParquetFile,
        group: usize,
        columns: &ColumnSet,
        filter: &Filter,
        visit: &mut dyn FnMut(&Batch),
    ) {
        self.progress.fetch_add(parquet.size_of(group), Relaxed);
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
                return self.warnings.loss(&file.path, loss);
            }
        };
        if !reader.missing.is_empty() {
            self.warnings
                .note(&file.path, format!("missing columns: {}", reader.missing.join(", ")));
        }
        if let Some((count, column)) = reader.impossible {
            let rows = if count == 1 { "row" } else { "rows" };
            let loss =
                format!("skipped {count} damaged {rows} in {which} (an impossible {column})");
            self.warnings.loss(&file.path, loss);
        }
    }
}
