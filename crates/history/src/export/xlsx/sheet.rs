//! Cells, and a table's rows on a sheet.

use anyhow::Result;
use chrono::NaiveDate;
use rust_xlsxwriter::{Color, Format, FormatAlign, Worksheet};

use model::column::{Cell, Column, Kind};
use model::rows::Row;
use model::text;
use model::zone::Zone;

/// In characters.
const WIDEST_COLUMN: usize = 60;
/// Room beside a heading for its filter button.
const BUTTON_WIDTH: usize = 4;

pub fn heading() -> Format {
    Format::new().set_bold().set_font_color(Color::White).set_background_color(0x1F3A5F)
}

pub const TIME_FORMAT: &str = "yyyy-mm-dd hh:mm:ss.000";

/// Writes a cell, in its column's format unless given another. Returns about how wide it is.
pub fn put(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    cell: Cell<'_>,
    format: Option<&Format>,
    zone: Zone,
) -> Result<usize> {
    let (number, width) = match cell {
        Cell::Unknown => return Ok(0),
        Cell::Decimal(value) if !value.is_finite() => return Ok(0),
        Cell::Decimal(value) => (value, digits(value) * 4 / 3 + 4),
        Cell::Integer(value) => (value as f64, digits(value as f64)),
        Cell::Time(time) => match serial_date(zone.at(time).naive_local()) {
            Some(days) => (days, TIME_FORMAT.len()),
            None => return put(sheet, (row, column), Cell::Text(&zone.show(time)), format, zone),
        },
        Cell::Text(value) => {
            // XML cannot hold these two, even escaped.
            let value = text::clean(value).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            // A string is never a formula, and with the prefix it stays so when someone edits it.
            let guard = || format.cloned().unwrap_or_default().set_quote_prefix();
            let guarded = if text::needs_formula_guard(&value) { Some(guard()) } else { None };
            let width = value.chars().count() * 11 / 10;
            match guarded.as_ref().or(format) {
                Some(format) => sheet.write_string_with_format(row, column, value, format)?,
                None => sheet.write_string(row, column, value)?,
            };
            return Ok(width);
        }
    };
    match format {
        Some(format) => sheet.write_number_with_format(row, column, number, format)?,
        None => sheet.write_number(row, column, number)?,
    };
    Ok(width)
}

fn digits(value: f64) -> usize {
    (value.abs() as u64).checked_ilog10().unwrap_or(0) as usize + 1
}

/// Days since the epoch of spreadsheets. Before March 1900 they disagree, and then have no dates.
fn serial_date(clock: chrono::NaiveDateTime) -> Option<f64> {
    let epoch = NaiveDate::from_ymd_opt(1899, 12, 30)?.and_hms_opt(0, 0, 0)?;
    let days = (clock - epoch).num_milliseconds() as f64 / 86_400_000.0;
    if (61.0..2_958_466.0).contains(&days) { Some(days) } else { None }
}

/// Writes a heading and `rows`, which must fit. Returns how many there were.
pub fn fill<R: Row>(
    sheet: &mut Worksheet,
    rows: impl Iterator<Item = Result<R>>,
    zone: Zone,
) -> Result<u32> {
    for (position, column) in (0..).zip(R::COLUMNS) {
        let heading = match column.kind {
            Kind::Time => heading(),
            // The filter button takes the right edge.
            Kind::Integer | Kind::Decimal => heading().set_align(FormatAlign::Right).set_indent(2),
            Kind::Text | Kind::FreeText => heading().set_align(FormatAlign::Left).set_indent(1),
        };
        sheet.set_column_format(position, &column_format(column))?;
        sheet.write_string_with_format(0, position, column.name, &heading)?;
    }
    let mut widths: Vec<_> = R::COLUMNS.iter().map(|c| c.name.len() + BUTTON_WIDTH).collect();
    let mut count = 0;
    for row in rows {
        let row = row?;
        count += 1;
        for ((position, column), width) in (0..).zip(R::COLUMNS).zip(&mut widths) {
            *width = put(sheet, (count, position), (column.get)(&row), None, zone)?.max(*width);
        }
    }
    for (position, width) in (0..).zip(widths) {
        sheet.set_column_width(position, width.min(WIDEST_COLUMN) as f64 + 1.0)?;
    }
    sheet.set_freeze_panes(1, 1)?.autofilter(0, 0, count, R::COLUMNS.len() as u16 - 1)?;
    sheet.set_repeat_rows(0, 0)?.set_landscape();
    Ok(count)
}

fn column_format<R>(column: &Column<R>) -> Format {
    match column.kind {
        Kind::Time => Format::new().set_num_format(TIME_FORMAT).set_align(FormatAlign::Left),
        Kind::Integer => Format::new().set_num_format("0"),
        Kind::Decimal if column.name.ends_with("_s") => Format::new().set_num_format("#,##0.000"),
        Kind::Decimal => Format::new().set_num_format("#,##0.0"),
        // Keeps text apart from the numbers to its left.
        Kind::Text | Kind::FreeText => Format::new().set_align(FormatAlign::Left).set_indent(1),
    }
}
