//! Gathers the wanted cells of the recorder's lines into a batch.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::cuts::Cuts;
use super::plain;
use crate::batch::{Batch, BatchColumn, ColumnCells};
use crate::fold::ColumnSet;
use model::column::{Kind, places_the_row};
use model::rows::Table;
use model::text::strip_formula_guard;

/// Few enough that many cores' batches stay small.
const MOST_ROWS: usize = 1024;
const MOST_BYTES: usize = 1 << 20;

pub struct LineBatch {
    pub cuts: Cuts,
    batch: Batch,
    /// One for each of the batch's columns.
    readers: Vec<CellReader>,
    /// The positions of decimals that are only checked.
    checked: Vec<usize>,
    width: usize,
    bytes: usize,
}

enum CellReader {
    Decimal,
    Integer,
    Time(TimeReader),
    Text(TextReader),
}

impl LineBatch {
    pub fn new(table: Table, wanted: &ColumnSet) -> Self {
        let (mut columns, mut readers, mut checked) = (Vec::new(), Vec::new(), Vec::new());
        let reference = table.column_reference();
        for (position, &(name, kind, _)) in reference.iter().enumerate() {
            if !wanted.has_column(table, position) {
                continue;
            }
            if kind == Kind::Decimal && !wanted.uses_column(table, position) {
                checked.push(position);
                continue;
            }
            columns.push(BatchColumn { position, name, kind, cells: ColumnCells::default() });
            readers.push(match kind {
                Kind::Decimal => CellReader::Decimal,
                Kind::Integer => CellReader::Integer,
                Kind::Time => CellReader::Time(TimeReader::of(name)),
                Kind::Text | Kind::FreeText => CellReader::Text(TextReader::default()),
            });
        }
        let batch = Batch { table, rows: 0, columns };
        Self { cuts: Cuts::default(), batch, readers, checked, width: reference.len(), bytes: 0 }
    }

    /// How many cells a row has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// `None` if the recorder would not have written the line. No more may then be pushed.
    #[inline]
    pub fn push(&mut self, line: &[u8]) -> Option<()> {
        if !self.cuts.find(line) || self.cuts.len() != self.width {
            return None;
        }
        for position in &self.checked {
            plain::decimal(line, self.cuts.cell(*position))?;
        }
        for (column, reader) in self.batch.columns.iter_mut().zip(&mut self.readers) {
            let (place, cells) = (self.cuts.cell(column.position), &mut column.cells);
            let number = match reader {
                CellReader::Decimal => plain::decimal(line, place)?,
                CellReader::Integer => plain::integer(&line[place])?,
                CellReader::Time(reader) => reader.read(&line[place])?,
                CellReader::Text(reader) => {
                    reader.push(&line[place], cells)?;
                    continue;
                }
            };
            cells.numbers.push(number);
        }
        self.batch.rows += 1;
        self.bytes += line.len();
        Some(())
    }

    pub fn is_full(&self) -> bool {
        self.batch.rows >= MOST_ROWS || self.bytes >= MOST_BYTES
    }

    /// Visits the rows that were pushed, if any, and forgets them.
    pub fn hand_over(&mut self, visit: &mut dyn FnMut(&Batch)) {
        let rows = self.batch.rows;
        for BatchColumn { cells, .. } in &mut self.batch.columns {
            // A line that was refused may have left some cells.
            cells.numbers.truncate(rows);
            cells.codes.truncate(rows);
            cells.has_unknown_numbers =
                cells.numbers.iter().fold(false, |any, it| any | it.is_nan());
        }
        if rows > 0 {
            visit(&self.batch);
        }
        for (BatchColumn { cells, .. }, reader) in
            self.batch.columns.iter_mut().zip(&mut self.readers)
        {
            cells.numbers.clear();
            cells.codes.clear();
            cells.texts.clear();
            if let CellReader::Text(reader) = reader {
                reader.codes.clear();
            }
        }
        (self.batch.rows, self.bytes) = (0, 0);
    }
}

struct TimeReader {
    may_be_empty: bool,
    /// The cell above and its value. Most rows repeat it.
    above: Option<([u8; plain::TIME_BYTES], f64)>,
}

impl TimeReader {
    fn of(column: &str) -> Self {
        Self { may_be_empty: !places_the_row(column), above: None }
    }

    #[inline]
    fn read(&mut self, cell: &[u8]) -> Option<f64> {
        if cell.is_empty() && self.may_be_empty {
            return Some(f64::NAN);
        }
        // As arrays, which takes no call to compare.
        let cell: &[u8; plain::TIME_BYTES] = cell.try_into().ok()?;
        if let Some((above, micros)) = &self.above
            && above == cell
        {
            return Some(*micros);
        }
        let micros = plain::time(cell)?.timestamp_micros() as f64;
        self.above = Some((*cell, micros));
        Some(micros)
    }
}

/// Decodes each distinct cell of a batch once.
#[derive(Default)]
struct TextReader {
    codes: HashMap<Box<[u8]>, u32, RandomState>,
}

impl TextReader {
    /// `None` if the cell is not UTF-8.
    #[inline]
    fn push(&mut self, cell: &[u8], cells: &mut ColumnCells) -> Option<()> {
        // Never an empty key: glibc's AVX-512 memcmp is slow on an empty slice's dangling pointer.
        let cell = if cell.is_empty() { b"\"\"" } else { cell };
        let code = match self.codes.get(cell) {
            Some(code) => *code,
            None => {
                cells.texts.push(text_of(cell)?);
                let code = cells.texts.len() as u32 - 1;
                self.codes.insert(cell.into(), code);
                code
            }
        };
        cells.codes.push(code);
        Some(())
    }
}

fn text_of(cell: &[u8]) -> Option<String> {
    let inner = match cell {
        [b'"', inner @ .., b'"'] => inner,
        bare => bare.trim_ascii(),
    };
    Some(strip_formula_guard(str::from_utf8(inner).ok()?).replace("\"\"", "\""))
}
