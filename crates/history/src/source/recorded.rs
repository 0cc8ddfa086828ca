//! Reads a file that is just as the recorder wrote it, which takes no guessing and can be quick.

use std::io;

use super::line_batch::LineBatch;
use super::plain;
use crate::batch::Batch;
use crate::fold::ColumnSet;
use crate::source::log_lines::{CUT_SHORT, LogLines};
use model::csv_line;
use model::rows::Table;

/// How far a file was as the recorder writes them.
#[derive(Default)]
pub struct RecordedPart {
    /// Those of its headers. Files get joined.
    pub tables: Vec<Table>,
    pub rows: u64,
    /// False if it stopped at a line that the recorder would not have written.
    pub is_whole: bool,
}

/// Visits the rows, up to the first line that takes a closer look. Only the `wanted` columns are read.
pub fn read(
    lines: &mut LogLines<'_>,
    wanted: &ColumnSet,
    visit: &mut dyn FnMut(&Batch),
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
        let mut batch = LineBatch::new(table, wanted);
        let mut count_and_visit = |batch: &Batch| {
            part.rows += batch.rows as u64;
            visit(batch);
        };
        let is_whole = read_rows(lines, table, &mut batch, &mut count_and_visit)?;
        batch.hand_over(&mut count_and_visit);
        part.is_whole = is_whole;
        if part.is_whole {
            break;
        }
    }
    Ok(part)
}

/// Whether every cell of the line is as the recorder writes that table.
pub fn is_row(table: Table, line: &[u8]) -> bool {
    LineBatch::new(table, &ColumnSet::EVERYTHING).push(line).is_some()
}

pub fn table_of_header(line: &[u8]) -> Option<Table> {
    Table::ALL.into_iter().find(|table| csv_line::header_of(*table).trim_end().as_bytes() == line)
}

/// True at the end of the file, and false on the first line that is no row of the table.
fn read_rows(
    lines: &mut LogLines<'_>,
    table: Table,
    batch: &mut LineBatch,
    visit: &mut dyn FnMut(&Batch),
) -> io::Result<bool> {
    let mut is_first = true;
    while lines.advance()? {
        // A spreadsheet may have kept the header and the wanted cells, and changed the others.
        if is_first && !is_row(table, lines.line()) {
            return Ok(false);
        }
        is_first = false;
        if lines.unterminated {
            match judge_last(batch, lines.line()) {
                LastLine::Whole => {}
                LastLine::Torn => {
                    lines.damage.add(lines.number, CUT_SHORT);
                    break;
                }
                LastLine::Unclear => return Ok(false),
            }
        }
        if batch.push(lines.line()).is_none() {
            return Ok(false);
        }
        if batch.is_full() {
            batch.hand_over(visit);
        }
    }
    Ok(true)
}

/// A last line without its line end. Editors leave those, and so do crashes.
enum LastLine {
    Whole,
    Torn,
    Unclear,
}

/// The clear cases are settled here, which spares a large file the slow way.
fn judge_last(batch: &mut LineBatch, line: &[u8]) -> LastLine {
    let last_cell_before = batch.cuts.last_width();
    let has_all_cells = batch.cuts.find(line) && batch.cuts.len() >= batch.width();
    if !has_all_cells && line.get(..plain::TIME_BYTES).and_then(plain::time).is_some() {
        LastLine::Torn
    } else if line.ends_with(b"\"") || batch.cuts.last_width() >= last_cell_before {
        LastLine::Whole
    } else {
        LastLine::Unclear
    }
}
