//! Fills a row from the cells of a line: quickly where they are as the recorder wrote them.

use chrono::{DateTime, NaiveTime, Utc};

use crate::model::column::{Cell, Kind, Row};
use crate::model::text::strip_formula_guard;
use crate::store::read::cell::time::{self, Stamp};
use crate::store::read::cell::unit::Quantity;
use crate::store::read::cell::{self, DecimalMark, Spelling, Unreadable, number};
use crate::store::read::text::split::{Cuts, unquote};

/// A cell of the line, and the column that it fills.
pub struct Binding {
    pub cell: usize,
    pub column: usize,
    /// A time's text in the row before. Most rows repeat it, and then the value stands.
    pub previous: Option<[u8; 24]>,
}

impl Binding {
    #[inline]
    fn repeats(&self, raw: &[u8]) -> bool {
        // As arrays, which takes no call.
        <&[u8; 24]>::try_from(raw).is_ok_and(|raw| self.previous.as_ref() == Some(raw))
    }
}

#[inline]
pub fn fill<R: Row>(
    row: &mut R,
    bindings: &mut [Binding],
    line: &[u8],
    cuts: &Cuts,
    spelling: &mut Spelling,
) -> Result<(), String> {
    let has_points = spelling.decimal_mark.is_shown(DecimalMark::Point);
    for binding in bindings {
        let (column, raw) = (&R::COLUMNS[binding.column], cuts.raw(line, binding.cell));
        let plain = match column.kind {
            Kind::Time if binding.repeats(raw) => continue,
            Kind::Time => {
                let time = time::plain(raw);
                binding.previous = time.and(raw.try_into().ok());
                time.map(Cell::Time)
            }
            _ if raw.is_empty() => Some(Cell::Unknown),
            Kind::Text if is_bare(raw) && holds((column.get)(row), raw) => continue,
            Kind::Decimal if has_points => number::plain(raw).map(Cell::Decimal),
            Kind::Integer if !raw.contains(&b'.') => {
                number::plain(raw).map(|value| Cell::Integer(value as i64))
            }
            _ => None,
        };
        if let Some(cell) = plain {
            (column.set)(row, cell);
            continue;
        }
        let text = unquote(raw);
        let cell = read_cell(&text, column.name, column.kind, spelling);
        (column.set)(row, cell.map_err(|Unreadable| cell::flaw(column.name, &text))?);
    }
    Ok(())
}

/// Whether a cell has no quotes, padding or formula guard to take off.
#[inline]
fn is_bare(raw: &[u8]) -> bool {
    [raw.first(), raw.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
}

#[inline]
fn holds(cell: Cell<'_>, raw: &[u8]) -> bool {
    matches!(cell, Cell::Text(text) if text.as_bytes() == raw)
}

#[inline]
fn read_cell<'a>(
    text: &'a str,
    name: &str,
    kind: Kind,
    spelling: &mut Spelling,
) -> Result<Cell<'a>, Unreadable> {
    match kind {
        Kind::Text | Kind::FreeText => Ok(Cell::Text(strip_formula_guard(text))),
        Kind::Time if name == "process_start" && number::is_unknown(text) => Ok(Cell::Unknown),
        Kind::Time => read_time(text.trim(), spelling).map(Cell::Time).ok_or(Unreadable),
        Kind::Decimal | Kind::Integer => {
            let value = number::read(
                text.trim(),
                Quantity::of_column(name),
                1.0,
                &mut spelling.decimal_mark,
            )?;
            match (value, kind) {
                (None, _) => Ok(Cell::Unknown),
                (Some(value), Kind::Integer) if value.fract() == 0.0 => {
                    Ok(Cell::Integer(value as i64))
                }
                (Some(value), Kind::Decimal) if value >= 0.0 => Ok(Cell::Decimal(value)),
                _ => Err(Unreadable),
            }
        }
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
