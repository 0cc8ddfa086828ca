//! One of gpulogd's own tables, whatever a spreadsheet or an editor has made of it.

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};

use super::which_table::{self, HeaderOf};
use crate::source::import::cell::spelling::Spelling;
use crate::source::import::cell::time::{self, Stamp};
use crate::source::import::cell::unit::Quantity;
use crate::source::import::cell::{self, Unreadable, number};
use crate::source::import::format::{FileState, Format, OtherLine, Parsed, Recognition, Refusal};
use crate::source::import::text::TextLine;
use crate::source::import::text::cells::{LineCells, Separator};
use crate::source::import::text::header::{Header, squash};
use crate::source::import::text::torn::LastCells;
use crate::source::log_lines::CUT_SHORT;
use model::column::{Cell, Column, Field, Kind, places_the_row};
use model::rows::{self, Row, Table, with_row_type};
use model::text::strip_formula_guard;

pub fn recognise(headers: &[Header], file: &mut FileState<'_>) -> Recognition {
    let named = file.input.name.as_ref().map(|name| name.table);
    for header in headers {
        if header.separator == Separator::Blanks || header.has_numbers() {
            continue;
        }
        match which_table::of_header(&header.names, &file.input.path, named) {
            HeaderOf::Known(table) => {
                return with_row_type!(table, R => {
                    Recognition::Yes(Box::new(Resaved::<R>::new(header, file)))
                });
            }
            HeaderOf::UnknownTable => return Recognition::Refused(Refusal::UnknownTable),
            HeaderOf::SomethingElse => {}
        }
    }
    Recognition::No
}

struct Resaved<R: Row> {
    /// Reused, which spares an allocation for each cell of text.
    row: R,
    /// The wanted columns, each with its place in a line and what it measures.
    columns: Vec<(usize, &'static Column<R>, Quantity)>,
    /// Told once the header proves to have rows.
    missing: Vec<&'static str>,
    lacks_a_time: bool,
    cells: LineCells,
    last_cells: LastCells,
    /// The fewest and the most cells that a row has.
    least: usize,
    width: usize,
}

impl<R: Row> Resaved<R> {
    fn new(header: &Header, file: &mut FileState<'_>) -> Self {
        let names: Vec<_> = header.names.iter().map(|name| squash(name)).collect();
        let place = |column: &Column<R>| names.iter().position(|name| *name == squash(column.name));
        let times: Vec<_> =
            [R::INTERVAL_START, R::TIMESTAMP, R::DURATION].into_iter().flatten().collect();
        let lacks_a_time = R::TABLE.has_intervals() && times.iter().any(|c| place(c).is_none());
        let (mut columns, mut missing) = (Vec::new(), Vec::new());
        for (position, column) in R::COLUMNS.iter().enumerate() {
            let is_wanted = file.wanted.has_column(R::TABLE, position);
            let is_time = times.iter().any(|time| time.name == column.name);
            match place(column) {
                Some(cell) if is_wanted || lacks_a_time && is_time => {
                    columns.push((cell, column, Quantity::of_column(column.name)));
                }
                None if is_wanted => missing.push(column.name),
                _ => {}
            }
        }
        let mut row = R::default();
        row.set(rows::column("host"), Cell::Text(&file.input.host));
        file.spelling.heed(header.separator);
        Self {
            row,
            columns,
            missing,
            lacks_a_time,
            cells: LineCells::new(header.separator),
            last_cells: LastCells::default(),
            least: R::COLUMNS.iter().filter_map(place).max().map_or(0, |cell| cell + 1),
            width: header.width,
        }
    }

    fn fill(&mut self, spelling: &mut Spelling) -> Result<(), String> {
        if !self.cells.fit(self.least, self.width) {
            return Err(cell::miscount(self.cells.len(), self.width));
        }
        if self.lacks_a_time {
            for column in [R::INTERVAL_START, R::TIMESTAMP, R::DURATION] {
                self.row.set(column, Cell::Unknown);
            }
        }
        for &(cell, column, quantity) in &self.columns {
            let text = self.cells.get(cell);
            match read_cell(text, column, quantity, spelling) {
                Ok(cell) => (column.set)(&mut self.row, cell),
                Err(Unreadable) => return Err(cell::flaw(column.name, text)),
            }
        }
        if self.lacks_a_time {
            complete_times(&mut self.row);
        }
        Ok(())
    }
}

impl<R: Row> Format for Resaved<R> {
    fn tables(&self) -> Vec<Table> {
        vec![R::TABLE]
    }

    fn read(&mut self, line: TextLine<'_>, file: &mut FileState<'_>) -> Result<(), String> {
        self.cells.cut(line.text)?;
        match self.fill(&mut file.spelling) {
            Err(_) if line.unterminated => return Err(CUT_SHORT.to_owned()),
            filled => filled?,
        }
        self.last_cells.check(self.cells.last(), line, file)?;
        if !self.missing.is_empty() {
            file.note(format!("missing columns: {}", std::mem::take(&mut self.missing).join(", ")));
        }
        (file.out)(Parsed::Row(self.row.as_any()));
        Ok(())
    }

    fn judge(&mut self, _: TextLine<'_>) -> OtherLine {
        if self.cells.look_like_a_header(self.width) {
            OtherLine::EndsTheFormat
        } else {
            OtherLine::Unexplained
        }
    }
}

fn read_cell<'a, R>(
    text: &'a str,
    column: &Column<R>,
    quantity: Quantity,
    spelling: &mut Spelling,
) -> Result<Cell<'a>, Unreadable> {
    match column.kind {
        Kind::Text | Kind::FreeText => Ok(Cell::Text(strip_formula_guard(text))),
        Kind::Time if !places_the_row(column.name) && number::is_unknown(text.trim()) => {
            Ok(Cell::Unknown)
        }
        Kind::Time => read_time(text.trim(), spelling).map(Cell::Time).ok_or(Unreadable),
        kind => match number::read(text.trim(), quantity, 1.0, &mut spelling.decimal_mark)? {
            None => Ok(Cell::Unknown),
            Some(it) if kind == Kind::Integer && it.fract() == 0.0 => Ok(Cell::Integer(it as i64)),
            Some(it) if kind == Kind::Decimal && it >= 0.0 => Ok(Cell::Decimal(it)),
            Some(_) => Err(Unreadable),
        },
    }
}

/// The recorder writes UTC, so a time that has lost its `Z` is still that.
fn read_time(text: &str, spelling: &mut Spelling) -> Option<DateTime<Utc>> {
    match time::read(text, &mut spelling.date_order)? {
        Stamp::Exact(time) => Some(time),
        Stamp::Zoneless(clock) => Some(clock.and_utc()),
        Stamp::Day(day) => Some(day.and_time(NaiveTime::MIN).and_utc()),
        Stamp::Number(days) => time::from_serial(days).map(|clock| clock.and_utc()),
        Stamp::TimeOfDay(_) => None,
    }
}

/// Works out whichever of the start, the end and the length is missing.
fn complete_times<R: Row>(row: &mut R) {
    let seconds = row.get(R::DURATION).decimal().unwrap_or(0.0);
    let length = TimeDelta::milliseconds((seconds * 1e3).round() as i64);
    match (row.get(R::INTERVAL_START).time(), row.get(R::TIMESTAMP).time()) {
        (None, Some(end)) => row.set(R::INTERVAL_START, end.checked_sub_signed(length).cell()),
        (Some(start), None) => row.set(R::TIMESTAMP, start.checked_add_signed(length).cell()),
        (Some(start), Some(end)) => {
            row.set(R::DURATION, Cell::Decimal((end - start).as_seconds_f64().max(0.0)));
        }
        (None, None) => {}
    }
}
