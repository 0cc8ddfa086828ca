//! Reads a file that is just as the recorder wrote it, which takes no guessing and can be quick.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use fearless_simd::{Level, Simd, dispatch};
use model::block::Block;
use model::csv_line;
use model::rows::Table;

use super::columns::ColumnSet;
use super::line_reader::LineReader;
use super::log_lines::{CUT_SHORT, LogLines};
use super::plain;

/// The text of one block, and of one core's share of a large file.
pub const SECTION_BYTES: usize = 4 << 20;
/// Enough for a header, and for any row of the recorder's.
const LINE_BYTES: usize = 16 << 10;

/// Visits the blocks of the `wanted` columns. Returns the tables that it met, or `None` as soon as
/// it meets a line that the recorder would not have written. `is_start` says that these are the
/// file's first lines, which must begin with a header.
pub fn read(
    lines: &mut LogLines<'_>,
    is_start: bool,
    wanted: &ColumnSet,
    visit: &mut dyn FnMut(Block) -> Result<()>,
) -> Result<Option<Vec<Table>>> {
    let mut tables = Vec::new();
    let mut has_line = lines.advance()?;
    if !has_line {
        return Ok(None);
    }
    // Files get joined, so there may be several headers.
    while has_line {
        let table = match table_of_header(lines.line()) {
            Some(table) => {
                lines.impatient = false;
                has_line = lines.advance()?;
                table
            }
            None if is_start || !tables.is_empty() => return Ok(None),
            None => match Table::ALL.into_iter().find(|table| is_row(*table, lines.line())) {
                Some(table) => table,
                None => return Ok(None),
            },
        };
        tables.push(table);
        // A spreadsheet may have kept the header and the wanted cells, and changed the others.
        if has_line && is_row(table, lines.line()) {
            has_line = dispatch!(Level::new(), it => read_rows(it, lines, table, wanted, visit))?;
        }
    }
    Ok(Some(tables))
}

/// Starts at the current line. True if it stopped at one that is no row of the table.
///
/// It is compiled for each generation of processors.
#[inline(always)]
fn read_rows(
    simd: impl Simd,
    lines: &mut LogLines<'_>,
    table: Table,
    wanted: &ColumnSet,
    visit: &mut dyn FnMut(Block) -> Result<()>,
) -> Result<bool> {
    let mut reader = LineReader::new(table, wanted);
    let mut hand_over = |reader: LineReader| match reader.finish() {
        block if block.len > 0 && wanted.has_table(table) => visit(block),
        _ => Ok(()),
    };
    let (mut is_cut, mut last_cell_before) = (reader.cuts.find(lines.line()), 0);
    let has_line = loop {
        let line = lines.line();
        if lines.unterminated {
            let has_all_cells = is_cut && reader.cuts.len() >= reader.width();
            match judge_last(line, has_all_cells, reader.cuts.last_width() >= last_cell_before) {
                LastLine::Whole => {}
                LastLine::Torn => {
                    lines.damage.add(lines.number, CUT_SHORT);
                    break false;
                }
                LastLine::Unclear => break true,
            }
        }
        if !line[0].is_ascii_digit() {
            break true;
        }
        if !is_cut || reader.push_cut(line).is_none() {
            return Ok(true);
        }
        last_cell_before = reader.cuts.last_width();
        if reader.bytes > SECTION_BYTES + LINE_BYTES {
            hand_over(std::mem::replace(&mut reader, LineReader::new(table, wanted)))?;
        }
        // Nearly always, one pass finds both the next line's cells and its end.
        let length = reader.cuts.find_before(simd, lines.ahead(), b' ');
        if !length.is_some_and(|length| lines.advance_by(length)) {
            if !lines.advance()? {
                break false;
            }
            is_cut = reader.cuts.find(lines.line());
        }
    };
    hand_over(reader)?;
    Ok(has_line)
}

/// Whether every cell of the line is as the recorder writes that table.
fn is_row(table: Table, line: &[u8]) -> bool {
    LineReader::new(table, &ColumnSet::EVERYTHING).push(line).is_some()
}

pub fn table_of_header(line: &[u8]) -> Option<Table> {
    let is_it = |table: &Table| csv_line::header_of(*table).trim_end().as_bytes() == line;
    if line.starts_with(b"timestamp,") { Table::ALL.into_iter().find(is_it) } else { None }
}

/// The table of a text that starts with one of our headers and a row under it.
pub fn table_of_start(text: &[u8]) -> Option<Table> {
    let mut lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    let table = table_of_header(lines.next()?)?;
    if is_row(table, lines.next()?) { Some(table) } else { None }
}

/// Cuts a large file between lines, so that every core can read some of it. `None` for one that is
/// small, or whose very bytes are not the recorder's, as when it is gzipped or UTF-16.
pub fn sections(file: &File, size: u64) -> Option<Vec<Range<u64>>> {
    let (count, mut text) = (size / SECTION_BYTES as u64, vec![0; LINE_BYTES]);
    if count < 2 {
        return None;
    }
    file.read_exact_at(&mut text, 0).ok()?;
    table_of_start(&text)?;
    let mut starts = vec![0];
    for offset in (1..count).map(|number| number * SECTION_BYTES as u64) {
        file.read_exact_at(&mut text, offset).ok()?;
        starts.extend(memchr::memchr(b'\n', &text).map(|end| offset + end as u64 + 1));
    }
    // The last has no end, since the file may be growing.
    starts.push(u64::MAX);
    Some(starts.windows(2).map(|ends| ends[0]..ends[1]).collect())
}

/// A last line without its line end. Editors leave those, and so do crashes.
enum LastLine {
    Whole,
    Torn,
    Unclear,
}

/// The clear cases are settled here, which spares a large file the slow way.
fn judge_last(line: &[u8], has_all_cells: bool, is_last_cell_as_long: bool) -> LastLine {
    if !has_all_cells && line.get(..plain::TIME_BYTES).and_then(plain::time).is_some() {
        LastLine::Torn
    } else if line.ends_with(b"\"") || is_last_cell_as_long {
        LastLine::Whole
    } else {
        LastLine::Unclear
    }
}
