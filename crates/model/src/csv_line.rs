//! Rows as lines of CSV, in the logs and in every other output.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};

use chrono::{DateTime, Datelike, Timelike, Utc};
use csv::{ByteRecord, QuoteStyle, WriterBuilder};

use super::column::{Cell, Kind};
use super::rows::{Row, Table};
use super::text;

/// Decimals are written as whole multiples of one part in this many.
pub const DECIMAL_SCALE: f64 = 10_000.0;

/// Room for several of the longest lines, which the writer copies fastest in one piece.
const BUFFER_BYTES: usize = 16 << 10;

const IN_MEMORY: &str = "a write to memory cannot fail";

/// What a byte means for the text that it is in.
const UNUSUAL: u8 = 1;
const SEPARATOR: u8 = 2;
static BYTE_TRAITS: [u8; 256] = {
    let (mut traits, mut printable) = ([UNUSUAL; 256], b' ');
    while printable <= b'~' {
        traits[printable as usize] = match printable {
            b'"' => UNUSUAL,
            // Spreadsheets split at semicolons too.
            b',' | b';' => SEPARATOR,
            _ => 0,
        };
        printable += 1;
    }
    traits
};

type TimeCell = [u8; 24];

/// Writes lines cell by cell. Call [`CsvWriter::finish`] to learn whether the last were written.
pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    line: ByteRecord,
    cell: Vec<u8>,
    /// Those of the first two columns, which row after row repeats.
    recent_times: [(DateTime<Utc>, TimeCell); 2],
}

impl<W: Write> CsvWriter<W> {
    pub fn new(out: W) -> Self {
        let mut builder = WriterBuilder::new();
        // Quoting depends on the column, which no style can express, so cells arrive quoted.
        builder.quote_style(QuoteStyle::Never).buffer_capacity(BUFFER_BYTES);
        Self {
            writer: builder.from_writer(out),
            line: ByteRecord::new(),
            cell: Vec::new(),
            recent_times: [(DateTime::UNIX_EPOCH, time_cell(DateTime::UNIX_EPOCH)); 2],
        }
    }

    pub fn header<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
        names.into_iter().for_each(|name| self.cell(Cell::Text(name), Kind::Text));
        self.end_line()
    }

    pub fn row<R: Row>(&mut self, row: &R) -> io::Result<()> {
        for column in R::COLUMNS {
            self.cell((column.get)(row), column.kind);
        }
        self.end_line()
    }

    #[inline]
    pub fn cell(&mut self, cell: Cell<'_>, kind: Kind) {
        match cell {
            Cell::Unknown => self.line.push_field(b""),
            Cell::Time(time) => self.time(time),
            Cell::Integer(value) => {
                self.line.push_field(itoa::Buffer::new().format(value).as_bytes())
            }
            Cell::Decimal(value) => self.decimal(value),
            Cell::Text(value) => self.text(value, kind == Kind::FreeText),
        }
    }

    fn time(&mut self, time: DateTime<Utc>) {
        let Some((recent, cell)) = self.recent_times.get_mut(self.line.len()) else {
            return self.line.push_field(&time_cell(time));
        };
        if *recent != time {
            (*recent, *cell) = (time, time_cell(time));
        }
        self.line.push_field(cell);
    }

    fn decimal(&mut self, value: f64) {
        if value.abs() < 1e14 {
            self.line.push_field(decimal_cell(value, &mut [0; 24]));
        } else if value.is_finite() {
            self.formatted(format_args!("{value:.1}"));
        } else {
            self.line.push_field(b"");
        }
    }

    fn text(&mut self, value: &str, always_quote: bool) {
        let traits = value.bytes().fold(0, |traits, byte| traits | BYTE_TRAITS[usize::from(byte)]);
        let unusual = traits & UNUSUAL != 0 || value.len() > text::MAX_CELL_BYTES - "\"'\"".len();
        let quote = always_quote || unusual || traits & SEPARATOR != 0;
        let guard = text::needs_formula_guard(value);
        if !quote && !guard {
            return self.line.push_field(value.as_bytes());
        }
        let cell = &mut self.cell;
        cell.clear();
        if quote {
            cell.push(b'"');
        }
        if guard {
            cell.push(b'\'');
        }
        if unusual {
            push_with_quotes_doubled(cell, text::clean(value).as_bytes());
        } else {
            cell.extend_from_slice(value.as_bytes());
        }
        if quote {
            cell.push(b'"');
        }
        self.line.push_field(cell);
    }

    /// A number or a time in another form than the logs'. It is neither quoted nor guarded.
    pub fn formatted(&mut self, value: impl fmt::Display) {
        self.cell.clear();
        let _ = write!(self.cell, "{value}");
        self.line.push_field(&self.cell);
    }

    pub fn cells_in_line(&self) -> usize {
        self.line.len()
    }

    /// Repeats a cell of another writer's unfinished line, which spares formatting it again.
    #[inline]
    pub fn copy_cell(&mut self, from: &CsvWriter<impl Write>, position: usize) {
        self.line.push_field(&from.line[position]);
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        let written = self.writer.write_byte_record(&self.line);
        self.line.clear();
        written.map_err(|error| match error.into_kind() {
            // As it was, so that a closed pipe or a full disk is still known for one.
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Lines in memory, from a writer that is set up only once.
pub struct CsvLines(CsvWriter<SharedBytes>);

/// The `csv` crate lends its output only by shared reference.
#[derive(Default)]
struct SharedBytes(RefCell<Vec<u8>>);

impl Write for SharedBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Default for CsvLines {
    fn default() -> Self {
        Self(CsvWriter::new(SharedBytes::default()))
    }
}

impl CsvLines {
    pub fn push<R: Row>(&mut self, row: &R) {
        self.0.row(row).expect(IN_MEMORY);
    }

    /// The lines since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        self.0.writer.flush().expect(IN_MEMORY);
        let mut buffer = self.0.writer.get_ref().0.borrow_mut();
        let lines = buffer.clone();
        buffer.clear();
        lines
    }
}

/// The header line of a table, with its line feed.
pub fn header<R: Row>() -> String {
    header_of(R::TABLE)
}

pub fn header_of(table: Table) -> String {
    let mut line = Vec::new();
    in_memory(&mut line, |writer| writer.header(table.column_names()));
    String::from_utf8_lossy(&line).into_owned()
}

/// Appends a line for each row.
pub fn push_rows<R: Row>(out: &mut Vec<u8>, rows: &[R]) {
    in_memory(out, |writer| rows.iter().try_for_each(|row| writer.row(row)));
}

pub fn push_row<R: Row>(out: &mut Vec<u8>, row: &R) {
    push_rows(out, std::slice::from_ref(row));
}

fn in_memory(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut CsvWriter<&mut Vec<u8>>) -> io::Result<()>,
) {
    let mut writer = CsvWriter::new(out);
    write(&mut writer).and_then(|()| writer.finish()).expect(IN_MEMORY);
}

fn fill_digits(slot: &mut [u8], mut value: u32) {
    for digit in slot.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

/// By hand, since chrono's formatter would cost more than all other cells together.
fn time_cell(time: DateTime<Utc>) -> TimeCell {
    let time = time.naive_utc();
    let mut cell = *b"0000-00-00T00:00:00.000Z";
    fill_digits(&mut cell[..4], time.year().unsigned_abs());
    fill_digits(&mut cell[5..7], time.month());
    fill_digits(&mut cell[8..10], time.day());
    fill_digits(&mut cell[11..13], time.hour());
    fill_digits(&mut cell[14..16], time.minute());
    fill_digits(&mut cell[17..19], time.second());
    fill_digits(&mut cell[20..23], time.nanosecond() / 1_000_000);
    cell
}

/// Fills `room` from its end. `value` has at most 14 whole digits.
fn decimal_cell(value: f64, room: &mut [u8; 24]) -> &[u8] {
    let parts = (value.abs() * DECIMAL_SCALE + 0.5) as i64;
    let (mut whole, fraction) = (parts / DECIMAL_SCALE as i64, parts % DECIMAL_SCALE as i64);
    let point = room.len() - ".0000".len();
    room[point..].copy_from_slice(b".0000");
    let (mut start, mut end) = (point, point + ".0".len());
    if fraction > 0 {
        fill_digits(&mut room[point + 1..], fraction as u32);
        end = room.len() - room.iter().rev().take_while(|&&digit| digit == b'0').count();
    }
    while whole > 0 || start == point {
        start -= 1;
        room[start] = b'0' + (whole % 10) as u8;
        whole /= 10;
    }
    if value < 0.0 && parts > 0 {
        start -= 1;
        room[start] = b'-';
    }
    &room[start..end]
}

fn push_with_quotes_doubled(out: &mut Vec<u8>, text: &[u8]) {
    let start = out.len();
    out.resize(start + 2 * text.len(), 0);
    let (_, _, written) = csv_core::quote(text, &mut out[start..], b'"', b'"', true);
    out.truncate(start + written);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written(cell: Cell<'_>, kind: Kind) -> String {
        let mut writer = CsvWriter::new(io::sink());
        writer.cell(cell, kind);
        String::from_utf8(writer.line[0].to_vec()).unwrap()
    }

    #[test]
    fn decimals_have_a_point_and_no_exponent() {
        for (value, expected) in [
            (0.0, "0.0"),
            (-0.00001, "0.0"),
            (12.5, "12.5"),
            (-3.25, "-3.25"),
            (0.00005, "0.0001"),
            (9.99996, "10.0"),
            (1e16, "10000000000000000.0"),
            (f64::NAN, ""),
        ] {
            assert_eq!(written(Cell::Decimal(value), Kind::Decimal), expected);
        }
    }

    #[test]
    fn times_have_a_fixed_width() {
        let time = "2026-03-09T00:59:09Z".parse().unwrap();
        let cell = written(Cell::Time(time), Kind::Time);
        assert_eq!(cell, "2026-03-09T00:59:09.000Z");
    }

    #[test]
    fn only_free_text_is_always_quoted() {
        assert_eq!(written(Cell::Text("ada"), Kind::Text), "ada");
        assert_eq!(written(Cell::Text("a,b"), Kind::Text), "\"a,b\"");
        assert_eq!(written(Cell::Text("=1"), Kind::FreeText), "\"'=1\"");
    }

    proptest! {
        #[test]
        fn any_text_is_one_bounded_cell(value in "(?s)[=\"',\n.]{1,4}.{0,1500}") {
            let cell = written(Cell::Text(&value), Kind::FreeText);
            prop_assert!(cell.len() <= text::MAX_CELL_BYTES);
            prop_assert!(!cell.chars().any(char::is_control));
            let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(cell.as_bytes());
            let record = reader.records().next().unwrap().unwrap();
            prop_assert_eq!(record.len(), 1);
            prop_assert_eq!(text::strip_formula_guard(&record[0]), text::clean(&value));
        }
    }
}
