//! The workbook that a finance office gets: a summary, then the same total by several keys.

use std::io::Write;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Worksheet};

use super::sheet::{heading, put};
use super::summary::SummarySheet;
use super::{SHEET_ROWS, Workbook, surviving_a_full_disk};
use crate::filter::Filter;
use crate::report::figure::Figure;
use crate::report::prices::{Bill, Prices};
use crate::report::print::columns::{self, ReportColumn, Value};
use crate::report::print::cost_notes;
use crate::report::totals::Totals;
use model::column::Cell;
use model::zone::Zone;

/// In characters.
const LONGEST_SHEET_NAME: usize = 31;
const NARROWEST_COLUMN: usize = 14;
const WIDEST_COLUMN: usize = 48;

pub struct BillContents<'a> {
    /// The summary's totals, span and coverage come from this one.
    pub accounts: &'a Totals,
    pub models: &'a Totals,
    /// A sheet each, those two included.
    pub sheets: &'a [Totals],
    pub prices: &'a Prices,
    pub filter: &'a Filter,
    pub warnings: &'a [String],
}

impl Workbook {
    pub fn finish_as_bill(mut self, bill: &BillContents, out: impl Write + Send) -> Result<()> {
        for totals in bill.sheets {
            let name = sheet_name(totals);
            ensure!(
                totals.lines.len() + 2 <= SHEET_ROWS,
                "\"{name}\" has more lines than a sheet holds: shorten the range, or use a .csv"
            );
            let sheet = self.book.add_worksheet_with_constant_memory()?.set_name(name)?;
            surviving_a_full_disk(&self.scratch, || table(sheet, totals, bill.prices, self.zone))?;
        }
        summary(self.book.worksheet_from_index(0)?, bill, self.zone)?;
        self.save(out)
    }
}

fn sheet_name(totals: &Totals) -> String {
    let keys = totals.by.iter().filter_map(ValueEnum::to_possible_value);
    let mut keys: Vec<_> = keys.map(|key| key.get_name().to_owned()).collect();
    // A job has one user and one account, so those only describe it.
    if keys == ["job", "user", "account"] {
        keys.truncate(1);
    }
    format!("by {}", keys.join(", ")).chars().take(LONGEST_SHEET_NAME).collect()
}

/// For readers who do not have the manual.
fn long_title(column: &ReportColumn) -> &'static str {
    match column.figure() {
        Some(Figure::Hours) => "GPU-hours recorded",
        Some(Figure::Held) => "GPU-hours held",
        Some(Figure::Idle) => "GPU-hours held idle",
        Some(Figure::Reserved) => "GPU-hours reserved",
        Some(Figure::Unused) => "Reserved and unused",
        Some(Figure::Down) => "Reserved while down",
        Some(Figure::BilledHours) => "GPU-hours billed",
        Some(Figure::Energy) => "Energy, kWh",
        Some(Figure::BilledEnergy) => "Energy billed, kWh",
        Some(Figure::EnergyCost) => "Cost of energy",
        Some(Figure::TimeCost) => "Cost of GPU-hours",
        _ => column.title,
    }
}

fn cell<'a>(value: &'a Value) -> (Cell<'a>, Format) {
    let number = |pattern| Format::new().set_num_format(pattern);
    match value {
        Value::Unknown => (Cell::Unknown, Format::new()),
        Value::Text(text) => (Cell::Text(text), Format::new()),
        Value::Integer(value) => (Cell::Integer(*value), number("0")),
        Value::Decimal(value, 0) => (Cell::Decimal(*value), number("#,##0")),
        Value::Decimal(value, _) => (Cell::Decimal(*value), number("#,##0.00")),
    }
}

/// The heading is the first row, so that programs can read the sheet too.
fn table(sheet: &mut Worksheet, totals: &Totals, prices: &Prices, zone: Zone) -> Result<()> {
    let mut columns = columns::of(totals);
    columns.retain(|column| !column.title.is_empty());
    sheet.set_row_height(0, 32)?;
    for (position, column) in (0..).zip(&columns) {
        let format = match column.is_figure() {
            // The filter button takes the right edge.
            true => heading().set_align(FormatAlign::Right).set_indent(2),
            false => heading(),
        };
        sheet.write_string_with_format(0, position, long_title(column), &format.set_text_wrap())?;
    }
    let mut widths = vec![NARROWEST_COLUMN; columns.len()];
    let total = totals.total_line();
    let last_line = totals.lines.len() as u32;
    for (row, line) in (1..).zip(totals.lines.iter().chain([&total])) {
        for ((position, column), width) in (0..).zip(&columns).zip(&mut widths) {
            let value = column.get(line, prices);
            let (mut cell, mut format) = cell(&value);
            if row > last_line {
                format = format.set_bold().set_border_top(FormatBorder::Thin);
                if position == 0 {
                    cell = Cell::Text("Total");
                }
            }
            *width = put(sheet, (row, position), cell, Some(&format), zone)?.max(*width);
        }
    }
    for (position, width) in (0..).zip(widths) {
        sheet.set_column_width(position, width.min(WIDEST_COLUMN) as f64 + 2.0)?;
    }
    sheet.set_freeze_panes(1, 1)?.autofilter(0, 0, last_line, columns.len() as u16 - 1)?;
    sheet.set_repeat_rows(0, 0)?.set_landscape().set_print_fit_to_pages(1, 0);
    Ok(())
}

fn summary(sheet: &mut Worksheet, bill: &BillContents, zone: Zone) -> Result<()> {
    let BillContents { accounts, prices, .. } = bill;
    let mut page = SummarySheet::new(sheet, "GPU bill", zone)?;
    page.span(accounts.span.from, accounts.span.to)?;
    scope(&mut page, bill)?;

    page.section("Totals")?;
    let total = accounts.total_line();
    for column in columns::of(accounts).iter().filter(|column| column.is_figure()) {
        let value = column.get(&total, prices);
        let (value, mut format) = cell(&value);
        if column.figure() == Some(Figure::Cost) {
            format = format.set_bold();
        }
        page.fact(long_title(column), value, format)?;
    }
    cost_notes(accounts, prices).iter().try_for_each(|note| page.note(note))?;

    page.section("Prices")?;
    price_list(&mut page, bill)?;
    if !bill.warnings.is_empty() {
        page.section("About these logs")?;
        bill.warnings.iter().try_for_each(|warning| page.note(warning))?;
    }
    page.finish()
}

fn scope(page: &mut SummarySheet, bill: &BillContents) -> Result<()> {
    let (span, filter) = (&bill.accounts.span, bill.filter);
    if let Some(share) = span.share() {
        page.fact("GPUs", Cell::Integer(span.all_gpus() as i64), Format::new())?;
        let percent = Format::new().set_num_format("0.0%");
        page.fact("Time covered by the logs", Cell::Decimal(share), percent)?;
    }
    let mut flags = filter.processes.flags();
    flags.extend(filter.places());
    for flag in flags.iter().filter(|flag| !flag.given.is_empty()) {
        let given = flag.given.join(", ");
        page.fact(&format!("Only {}", flag.name), Cell::Text(&given), Format::new())?;
    }
    Ok(())
}

fn price_list(page: &mut SummarySheet, bill: &BillContents) -> Result<()> {
    let prices = bill.prices;
    let basis = match prices.bill {
        Bill::Used => "hours used",
        Bill::Reserved => "hours reserved",
    };
    page.fact("Billed by", Cell::Text(basis), Format::new())?;
    let mut amounts = Vec::new();
    for model in bill.models.lines.iter().map(|line| line.labels.model()) {
        amounts.push((format!("Per GPU-hour, {model}"), prices.of_model(model).ok()));
    }
    amounts.push(("Per kWh".to_owned(), prices.per_kwh));
    amounts.push(("Energy multiplied by (PUE)".to_owned(), prices.pue));
    amounts.push(("Grams of CO2 per kWh".to_owned(), prices.co2_grams_per_kwh));
    for (name, amount) in amounts {
        if let Some(amount) = amount {
            page.fact(&name, Cell::Decimal(amount), Format::new().set_num_format("#,##0.00####"))?;
        }
    }
    if !prices.is_set() {
        page.note("No price was given, so nothing has a cost.")?;
    }
    Ok(())
}
