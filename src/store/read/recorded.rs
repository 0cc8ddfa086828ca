//! Reads a file that is just as the recorder wrote it, which takes no guessing and can be quick.

use std::io;

use super::cuts::Cuts;
use super::plain;
use crate::model::column::{Cell, Column, Kind};
use crate::model::csv_line;
use crate::model::fold::ColumnSet;
use crate::model::log_lines::{CUT_SHORT, LogLines};
use crate::model::rows::{AnyRow, Row, Table, with_row_type};
use crate::model::text::strip_formula_guard;

/// How far a file was as the recorder writes them.
#[derive(Default)]
pub struct RecordedPart {
    /// Those of its headers. Files get joined.
    pub tables: Vec<Table>,
    pub rows: u64,
    /// False if it stopped at a line that the recorder would not have written.
    pub is_whole: bool,
}

/// Visits the rows, up to the first line that takes a closer look. Only the `wanted` columns are set.
pub fn read(
    lines: &mut LogLines<'_>,
    wanted: &ColumnSet,
    visit: &mut dyn FnMut(AnyRow<'_>),
) -> io::Result<RecordedPart> {
    let mut part = RecordedPart::default();
    if !lines.advance()? {
        return Ok(part);
    }
    while let Some(table) = table_of_header(lines.line()) {
        lines.impatient = false;
        if !part.tables.contains(&table) {
            part.tables.push(table);
        }
        with_row_type!(table, R => read_rows::<R>(lines, wanted, visit, &mut part))?;
        if part.is_whole {
            break;
        }
    }
    Ok(part)
}

/// Whether every cell of the line is as the recorder writes that table.
pub fn is_row(table: Table, line: &[u8]) -> bool {
    with_row_type!(table, R => RowReader::<R>::new(&ColumnSet::EVERYTHING).read(line).is_some())
}

pub fn table_of_header(line: &[u8]) -> Option<Table> {
    Table::ALL.into_iter().find(|table| csv_line::header_of(*table).trim_end().as_bytes() == line)
}

/// Stops at the end of the file, or on the first line that is no row of `R`'s.
fn read_rows<R: Row>(
    lines: &mut LogLines<'_>,
    wanted: &ColumnSet,
    visit: &mut dyn FnMut(AnyRow<'_>),
    part: &mut RecordedPart,
) -> io::Result<()> {
    let mut reader = RowReader::<R>::new(wanted);
    let mut is_first = true;
    while lines.advance()? {
        // A spreadsheet may have kept the header and the wanted cells, and changed the others.
        if is_first && !is_row(R::TABLE, lines.line()) {
            return Ok(());
        }
        is_first = false;
        if lines.unterminated {
            match reader.judge_last(lines.line()) {
                LastLine::Whole => {}
                LastLine::Torn => {
                    lines.damage.add(lines.number, CUT_SHORT);
                    break;
                }
                LastLine::Unclear => return Ok(()),
            }
        }
        let Some(row) = reader.read(lines.line()) else { return Ok(()) };
        visit(row.as_any());
        part.rows += 1;
    }
    part.is_whole = true;
    Ok(())
}

/// A last line without its line end. Editors leave those, and so do crashes.
enum LastLine {
    Whole,
    Torn,
    Unclear,
}

struct RowReader<R: Row> {
    /// Reused, which spares an allocation for each cell of text.
    row: R,
    columns: Vec<WantedColumn<R>>,
    /// The positions of decimals that are only checked.
    checked: Vec<usize>,
    cuts: Cuts,
}

struct WantedColumn<R: Row> {
    position: usize,
    column: &'static Column<R>,
    /// A time's text in the row before. Most rows repeat it, and then the value stands.
    previous: Option<[u8; 24]>,
}

impl<R: Row> RowReader<R> {
    fn new(wanted: &ColumnSet) -> Self {
        let (mut columns, mut checked) = (Vec::new(), Vec::new());
        for (position, column) in R::COLUMNS.iter().enumerate() {
            if !wanted.has_column(R::TABLE, position) {
                continue;
            }
            if column.kind == Kind::Decimal && !wanted.uses_column(R::TABLE, position) {
                checked.push(position);
            } else {
                columns.push(WantedColumn { position, column, previous: None });
            }
        }
        Self { row: R::default(), columns, checked, cuts: Cuts::default() }
    }

    /// The clear cases are settled here, which spares a large file the slow way.
    fn judge_last(&mut self, line: &[u8]) -> LastLine {
        let last_cell_before = self.cuts.last_width();
        let has_all_cells = self.cuts.find(line) && self.cuts.len() >= R::COLUMNS.len();
        if !has_all_cells && line.get(..24).and_then(plain::time).is_some() {
            LastLine::Torn
        } else if line.ends_with(b"\"") || self.cuts.last_width() >= last_cell_before {
            LastLine::Whole
        } else {
            LastLine::Unclear
        }
    }

    #[inline]
    fn read(&mut self, line: &[u8]) -> Option<&R> {
        if !self.cuts.find(line) || self.cuts.len() != R::COLUMNS.len() {
            return None;
        }
        for position in &self.checked {
            let raw = self.cuts.raw(line, *position);
            if !raw.is_empty() {
                plain::number(raw)?;
            }
        }
        let row = &mut self.row;
        for WantedColumn { position, column, previous } in &mut self.columns {
            let raw = self.cuts.raw(line, *position);
            let cell = match column.kind {
                Kind::Time if raw.is_empty() && !places_the_row(column.name) => {
                    *previous = None;
                    Cell::Unknown
                }
                Kind::Time => {
                    // As arrays, which takes no call to compare.
                    let raw: &[u8; 24] = raw.try_into().ok()?;
                    if previous.as_ref() == Some(raw) {
                        continue;
                    }
                    *previous = Some(*raw);
                    Cell::Time(plain::time(raw)?)
                }
                _ if raw.is_empty() => Cell::Unknown,
                Kind::Decimal => Cell::Decimal(plain::number(raw)?),
                Kind::Integer if raw.contains(&b'.') => return None,
                Kind::Integer => Cell::Integer(plain::number(raw)? as i64),
                Kind::Text | Kind::FreeText => {
                    set_text(row, column, raw)?;
                    continue;
                }
            };
            (column.set)(row, cell);
        }
        Some(row)
    }
}

fn places_the_row(column: &str) -> bool {
    matches!(column, "timestamp" | "interval_start")
}

/// `None` if the cell is not UTF-8.
#[inline]
fn set_text<R>(row: &mut R, column: &Column<R>, raw: &[u8]) -> Option<()> {
    let inner = match raw {
        [b'"', inner @ .., b'"'] => inner,
        // Most rows repeat it, and it has no formula guard to take off.
        [first, ..]
            if first.is_ascii_alphanumeric() && (column.get)(row).text().as_bytes() == raw =>
        {
            return Some(());
        }
        bare => bare.trim_ascii(),
    };
    let text = strip_formula_guard(str::from_utf8(inner).ok()?);
    if inner.contains(&b'"') {
        (column.set)(row, Cell::Text(&text.replace("\"\"", "\"")));
    } else {
        (column.set)(row, Cell::Text(text));
    }
    Some(())
}
