//! Reads the wanted columns of one row group, a block of rows at a time.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, ensure};
use fearless_simd::{Level, dispatch};
use parquet::file::statistics::Statistics;

use super::chunk::{self, Decoder, Stored};
use super::{ParquetFile, coerce, guarded};
use crate::source::ColumnSet;
use model::block::Block;
use model::column::Kind;
use model::rows::Table;

const BLOCK_ROWS: usize = 16 << 10;
/// The limits of the CSV reader: the years 1969 to 2999, in microseconds, and twelve digits.
pub const TIMES: Range<f64> = -3.1536e13..3.25e16;
const NUMBERS: Range<f64> = 0.0..1e12;

pub struct RowGroupReader {
    table: Table,
    /// Each column's position and decoder, and the bounds that the footer gives its numbers.
    decoders: Vec<(usize, Decoder, RangeInclusive<f64>)>,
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
        let (mut decoders, mut missing) = (Vec::new(), Vec::new());
        let (columns, needed) = (file.table.columns().iter().enumerate(), wanted.without_spares());
        let is_known = |name| {
            let statistics = file.leaf(name).and_then(|leaf| group.column(leaf).statistics());
            statistics.and_then(Statistics::null_count_opt) == Some(0)
        };
        // Another writer may store an unknown value as NaN or as empty text, and not as a null.
        let are_all_known = file.is_our_export()
            && (columns.clone())
                .all(|(at, it)| !needed.uses_column(file.table, at) || is_known(it.name));
        let wanted = if are_all_known { &needed } else { wanted };
        for (position, column) in columns {
            let (name, kind) = (column.name, column.kind);
            if !wanted.uses_column(file.table, position) {
                continue;
            }
            let decoder = guarded(|| {
                let (decoder, stored) = match (file.leaf(name), file.partition(name)) {
                    (Some(leaf), _) => {
                        let bytes = file.read_chunk(number, leaf)?;
                        chunk::decoder(bytes, group.column(leaf), (rows, file.row_groups()))?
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
            let decoder = decoder.with_context(|| format!("column {name}"))?;
            decoders.push((position, decoder, lowest..=highest));
        }
        Ok(Self { table: file.table, decoders, unread: rows, missing, impossible: None })
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let mut block = Block { len: self.unread.min(BLOCK_ROWS), ..Block::new(self.table) };
        if block.len == 0 {
            return Ok(None);
        }
        self.unread -= block.len;
        let mut with_impossible = Vec::new();
        for (position, decode, bounds) in &mut self.decoders {
            let (column, cells) = (self.table.columns()[*position], &mut block.columns[*position]);
            let decoded = guarded(|| decode(block.len)).map(|decoded| *cells = decoded);
            let is_possible = decoded.and_then(|()| check(&cells.numbers, column.kind, bounds));
            if !is_possible.with_context(|| format!("column {}", column.name))? {
                with_impossible.push(*position);
            }
        }
        for position in with_impossible {
            let column = self.table.columns()[position];
            let is_possible = |at: &usize| {
                block
                    .row(*at)
                    .number_at(position)
                    .is_none_or(|it| possible(column.kind).contains(&it))
            };
            let kept: Vec<_> = (0..block.len).filter(is_possible).collect();
            self.impossible.get_or_insert((0, column.name)).0 += block.len - kept.len();
            block = block.pick(&kept);
        }
        Ok(Some(block))
    }
}

fn possible(kind: Kind) -> Range<f64> {
    if kind == Kind::Time { TIMES } else { NUMBERS }
}

/// Whether all the known numbers are possible.
fn check(numbers: &[f64], kind: Kind, bounds: &RangeInclusive<f64>) -> Result<bool> {
    let lowest = bounds.start().max(possible(kind).start);
    let highest = bounds.end().min(possible(kind).end.next_down());
    // One pass without branches clears most columns.
    let is_outside = |number: &&f64| (**number < lowest) | (**number > highest);
    if dispatch!(Level::new(), _ => numbers.iter().filter(is_outside).count()) == 0 {
        return Ok(true);
    }
    // In a file without checksums, this is the only sign of some damage.
    let contradicts = |it: &f64| it.is_finite() && (it < bounds.start() || it > bounds.end());
    ensure!(!numbers.iter().any(contradicts), "its values contradict the file's footer");
    Ok(false)
}
