//! Reads the wanted columns of one row group, a batch of rows at a time.

use std::ops::Range;

use anyhow::{Context, Result};

use super::chunk::{self, Decoder, Stored};
use super::{ParquetFile, coerce, guarded};
use crate::model::batch::{Batch, BatchColumn, ColumnCells};
use crate::model::column::Kind;
use crate::model::fold::ColumnSet;

/// Few enough to stay in the core's cache.
const BATCH_ROWS: usize = 4096;
/// The limits of the CSV reader: the years 1969 to 2999, in microseconds, and twelve digits.
pub const TIMES: Range<f64> = -3.1536e13..3.25e16;
const NUMBERS: Range<f64> = 0.0..1e12;

pub struct RowGroupReader {
    batch: Batch,
    decoders: Vec<Decoder>,
    unread: usize,
    /// Wanted columns that the file lacks. Their cells are unknown.
    pub missing: Vec<&'static str>,
    /// How many rows were left out for a value that cannot be, and the first column with one.
    pub impossible: Option<(usize, &'static str)>,
}

impl RowGroupReader {
    pub fn new(file: &ParquetFile, number: usize, wanted: &ColumnSet) -> Result<Self> {
        let group = file.footer.row_group(number);
        let rows = usize::try_from(group.num_rows()).context("its count of rows is damaged")?;
        let (mut columns, mut decoders, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (name, kind, _)) in file.table.column_reference().into_iter().enumerate() {
            if !wanted.uses_column(file.table, position) {
                continue;
            }
            let decoder = guarded(|| {
                let (decoder, stored) = match (file.leaf(name), file.partition(name)) {
                    (Some(leaf), _) => {
                        file.verify(number, leaf)?;
                        chunk::decoder(&file.source, group.column(leaf), rows)?
                    }
                    (None, Some(text)) => (coerce::constant(text), Stored::Texts),
                    (None, None) => {
                        missing.push(name);
                        (coerce::constant(""), Stored::Texts)
                    }
                };
                coerce::to_kind(decoder, stored, kind)
            });
            decoders.push(decoder.with_context(|| format!("column {name}"))?);
            columns.push(BatchColumn { position, name, kind, cells: ColumnCells::default() });
        }
        let batch = Batch { table: file.table, rows: 0, columns };
        Ok(Self { batch, decoders, unread: rows, missing, impossible: None })
    }

    pub fn next_batch(&mut self) -> Result<Option<&Batch>> {
        let rows = self.unread.min(BATCH_ROWS);
        if rows == 0 {
            return Ok(None);
        }
        for (decode, column) in self.decoders.iter_mut().zip(&mut self.batch.columns) {
            let decoded = guarded(|| decode(rows, &mut column.cells));
            decoded.with_context(|| format!("column {}", column.name))?;
        }
        self.unread -= rows;
        self.batch.rows = rows;
        self.leave_out_impossible_rows();
        Ok(Some(&self.batch))
    }

    fn leave_out_impossible_rows(&mut self) {
        for at in 0..self.batch.columns.len() {
            let BatchColumn { name, kind, cells, .. } = &mut self.batch.columns[at];
            let Range { start, end } = if *kind == Kind::Time { TIMES } else { NUMBERS };
            let is_impossible = |number: &f64| (*number < start) | (*number >= end);
            // One quick pass clears most columns.
            let is_ordinary = |number: &f64| (*number >= start) & (*number < end);
            cells.has_unknown_numbers =
                !cells.numbers.iter().fold(true, |all, it| all & is_ordinary(it));
            if !cells.has_unknown_numbers {
                continue;
            }
            let count = cells.numbers.iter().filter(|number| is_impossible(number)).count();
            if count > 0 {
                self.impossible.get_or_insert((0, name)).0 += count;
                let is_kept: Vec<_> = cells.numbers.iter().map(|it| !is_impossible(it)).collect();
                self.batch.retain(&is_kept);
            }
        }
    }
}
