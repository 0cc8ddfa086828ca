//! Reads the wanted columns of one row group, a batch of rows at a time.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, ensure};

use super::chunk::{self, Decoder, Stored};
use super::{ParquetFile, coerce, guarded};
use crate::batch::{Batch, BatchColumn, ColumnCells};
use crate::fold::ColumnSet;
use model::column::Kind;

/// Few enough to stay in the core's cache.
const BATCH_ROWS: usize = 4096;
/// The limits of the CSV reader: the years 1969 to 2999, in microseconds, and twelve digits.
pub const TIMES: Range<f64> = -3.1536e13..3.25e16;
const NUMBERS: Range<f64> = 0.0..1e12;

pub struct RowGroupReader {
    batch: Batch,
    /// One for each of the batch's columns, with the bounds that the footer gives its numbers.
    decoders: Vec<(Decoder, RangeInclusive<f64>)>,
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
        let reference = file.table.column_reference();
        // Other programs may write NaN for unknown, which the footer does not count.
        let is_complete = |position: usize| {
            let chunk = file.leaf(reference[position].0).map(|leaf| group.column(leaf));
            file.is_our_export() && chunk.and_then(chunk::nulls) == Some(0)
        };
        for (position, &(name, kind, _)) in reference.iter().enumerate() {
            let is_needless = wanted.preferred_to(file.table, position).is_some_and(is_complete);
            if !wanted.uses_column(file.table, position) || is_needless {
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
            let bounds = file.leaf(name).and_then(|leaf| chunk::bounds(group.column(leaf)));
            let (lowest, highest) = bounds.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
            decoders.push((decoder.with_context(|| format!("column {name}"))?, lowest..=highest));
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
        let mut has_impossible = false;
        for ((decode, bounds), column) in self.decoders.iter_mut().zip(&mut self.batch.columns) {
            let name = column.name;
            let decoded = guarded(|| decode(rows, &mut column.cells));
            let is_possible = decoded.and_then(|()| check(column, bounds));
            has_impossible |= !is_possible.with_context(|| format!("column {name}"))?;
        }
        self.unread -= rows;
        self.batch.rows = rows;
        if has_impossible {
            self.leave_out_impossible_rows();
        }
        Ok(Some(&self.batch))
    }

    fn leave_out_impossible_rows(&mut self) {
        for at in 0..self.batch.columns.len() {
            let BatchColumn { name, kind, cells, .. } = &self.batch.columns[at];
            let is_possible = |number: &f64| number.is_nan() || possible(*kind).contains(number);
            let is_kept: Vec<_> = cells.numbers.iter().map(is_possible).collect();
            let count = is_kept.iter().filter(|is_kept| !**is_kept).count();
            if count > 0 {
                self.impossible.get_or_insert((0, name)).0 += count;
                self.batch.retain(&is_kept);
            }
        }
    }
}

fn possible(kind: Kind) -> Range<f64> {
    if kind == Kind::Time { TIMES } else { NUMBERS }
}

/// Notes whether the column has unknown numbers, and says whether all the others are possible.
fn check(column: &mut BatchColumn, bounds: &RangeInclusive<f64>) -> Result<bool> {
    let (cells, possible) = (&mut column.cells, possible(column.kind));
    let lowest = bounds.start().max(possible.start);
    let highest = bounds.end().min(possible.end.next_down());
    // One pass without branches clears most columns.
    let is_ordinary = |number: &f64| (*number >= lowest) & (*number <= highest);
    cells.has_unknown_numbers = !cells.numbers.iter().fold(true, |all, it| all & is_ordinary(it));
    let is_outside = |number: &f64| (*number < lowest) | (*number > highest);
    if !cells.has_unknown_numbers || !cells.numbers.iter().any(is_outside) {
        return Ok(true);
    }
    // In a file without checksums, this is the only sign of some damage.
    let contradicts = |it: &f64| it.is_finite() && (it < bounds.start() || it > bounds.end());
    ensure!(!cells.numbers.iter().any(contradicts), "its values contradict the file's footer");
    Ok(false)
}
