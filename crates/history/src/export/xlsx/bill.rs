//! The workbook that a finance office gets: a summary, then the same total by several keys.

use std::io::Write;

use anyhow::{Result, ensure};
use chrono::DateTime;
use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Worksheet};

use super::sheet::{heading, put};
use super::summary::SummarySheet;
use super::{SHEET_ROWS, Workbook, surviving_a_full_disk};
use crate::filter::Filter;
use crate::report::figure::Figure;
use crate::report::prices::Bill;
use crate::report::print::columns::{self, ReportColumn};
use crate::report::print::cost_notes;
use crate::report::totals::{By, Line, Totals};
use model::column::Cell;
use model::periods::Period;

/// In characters.
const LONGEST_SHEET_NAME: usize = 31;
const NARROWEST_COLUMN: usize = 14;
const WIDEST_COLUMN: usize = 48;

pub struct BillContents<'a> {
    /// The summary's totals, span and coverage come from this one.
    pub accounts: Totals,
    pub models: Totals,
    /// A sheet each, those two included.
    pub sheets: Vec<Totals>,
    pub filter: &'a Filter,
    pub warnings: Vec<String>,
}

impl BillContents<'_> {
    pub fn write(&self, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut workbook = Workbook::new(&std::env::temp_dir(), self.accounts.zone)?;
        for totals in &self.sheets {
            let name = sheet_name(totals);
            ensure!(
                totals.lines.len() + 2 <= SHEET_ROWS,
                "\"{name}\" has more lines than a sheet holds: shorten the range, or use a .csv"
            );
            let sheet = workbook.book.add_worksheet_with_constant_memory()?.set_name(name)?;
            surviving_a_full_disk(&workbook.scratch, || table(sheet, totals))?;
        }
        summary(workbook.book.worksheet_from_index(0)?, self)?;
        workbook.save(out)
    }
}

fn sheet_name(totals: &Totals) -> String {
    let mut keys = totals.key_names();
    // These only describe a job.
    if keys == ["job", "user", "account", "model"] {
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

fn amount() -> Format {
    Format::new().set_num_format("#,##0.00")
}

fn format_of(cell: Cell<'_>, column: &ReportColumn) -> Format {
    match cell {
        Cell::Integer(_) => Format::new().set_num_format("0"),
        Cell::Decimal(_) if column.is_whole() => Format::new().set_num_format("#,##0"),
        Cell::Decimal(_) => amount(),
        _ => Format::new(),
    }
}

/// What a sheet has besides the report's own columns.
#[derive(Clone, Copy)]
enum SheetColumn {
    Report(ReportColumn),
    From,
    To,
    /// The cost, but for that of no process.
    Owed,
}

fn sheet_columns(totals: &Totals) -> Vec<(&'static str, SheetColumn)> {
    let shown = columns::of(totals).into_iter().filter(|column| !column.title.is_empty());
    let mut columns: Vec<_> = shown.map(|it| (long_title(&it), SheetColumn::Report(it))).collect();
    if totals.by.first() == Some(&By::Job) {
        let is_figure =
            |(_, column): &(_, _)| matches!(column, SheetColumn::Report(it) if it.is_figure());
        let at = columns.iter().position(is_figure).unwrap_or(columns.len());
        columns.splice(at..at, [("From", SheetColumn::From), ("To", SheetColumn::To)]);
    }
    if totals.figures.contains(&Figure::Cost) && totals.owed().is_some() {
        columns.push(("Owed", SheetColumn::Owed));
    }
    columns
}

fn time(line: &Line, end: fn(Period) -> i64) -> (Cell<'static>, Format) {
    let span = line.sums.span.filter(|_| !line.uncharged);
    let time = span.and_then(|span| DateTime::from_timestamp_millis(end(span)));
    (time.map_or(Cell::Unknown, Cell::Time), minute())
}

fn minute() -> Format {
    Format::new().set_num_format("yyyy-mm-dd hh:mm")
}

/// The heading is the first row, so that programs can read the sheet too.
fn table(sheet: &mut Worksheet, totals: &Totals) -> Result<()> {
    let (columns, prices) = (sheet_columns(totals), &totals.prices);
    // A total cost has the unallocated time in it, and must not be taken for the amount to invoice.
    let has_cost = totals.figures.contains(&Figure::Cost);
    sheet.set_row_height(0, 32)?;
    for (position, (title, column)) in (0..).zip(&columns) {
        let format = match column {
            SheetColumn::Report(column) if !column.is_figure() => heading(),
            // The filter button takes the right edge.
            _ => heading().set_align(FormatAlign::Right).set_indent(2),
        };
        sheet.write_string_with_format(0, position, *title, &format.set_text_wrap())?;
    }
    let mut widths = vec![NARROWEST_COLUMN; columns.len()];
    let total = totals.total_line();
    let last_line = totals.lines.len() as u32;
    for (row, line) in (1..).zip(totals.lines.iter().chain([&total])) {
        for ((position, (_, column)), width) in (0..).zip(&columns).zip(&mut widths) {
            let owed = |owed: Option<f64>| (owed.map_or(Cell::Unknown, Cell::Decimal), amount());
            let value;
            let (mut cell, mut format) = match column {
                SheetColumn::Report(column) => {
                    value = column.get(line, prices);
                    (value.cell(), format_of(value.cell(), column))
                }
                SheetColumn::From => time(line, |span| span.start),
                SheetColumn::To => time(line, |span| span.end),
                SheetColumn::Owed if row > last_line => owed(totals.owed()),
                SheetColumn::Owed => owed(prices.cost(&line.sums).filter(|_| !line.uncharged)),
            };
            if row > last_line {
                format = format.set_border_top(FormatBorder::Thin);
                if position == 0 {
                    cell = Cell::Text("Total");
                }
                if position == 0 || !has_cost || matches!(column, SheetColumn::Owed) {
                    format = format.set_bold();
                }
            }
            *width = put(sheet, (row, position), cell, Some(&format), totals.zone)?.max(*width);
        }
    }
    for (position, width) in (0..).zip(widths) {
        sheet.set_column_width(position, width.min(WIDEST_COLUMN) as f64 + 2.0)?;
    }
    sheet.set_freeze_panes(1, 1)?.autofilter(0, 0, last_line, columns.len() as u16 - 1)?;
    sheet.set_repeat_rows(0, 0)?.set_landscape().set_print_fit_to_pages(1, 0);
    Ok(())
}

fn summary(sheet: &mut Worksheet, bill: &BillContents) -> Result<()> {
    let (accounts, prices) = (&bill.accounts, &bill.accounts.prices);
    let mut page = SummarySheet::new(sheet, "GPU bill", accounts.zone)?;
    page.span(accounts.span.from, accounts.span.to)?;
    scope(&mut page, bill)?;

    if let Some(owed) = accounts.owed() {
        page.section("To invoice")?;
        page.fact("Owed", Cell::Decimal(owed), amount().set_bold().set_font_size(14))?;
        let unallocated = [
            ("GPU-hours behind that", prices.billed_hours(&accounts.charged)),
            ("Unallocated GPU-hours, owed by no one", prices.billed_hours(&accounts.uncharged)),
            ("Their cost", prices.cost(&accounts.uncharged)),
        ];
        for (name, value) in unallocated {
            value.iter().try_for_each(|value| page.fact(name, Cell::Decimal(*value), amount()))?;
        }
    }
    let missing = accounts.span.missing();
    if !missing.is_empty() {
        page.section("Time without logs, billed to no one")?;
        page.missing_time(&missing)?;
    }
    if !accounts.span.newcomers.is_empty() {
        page.section("Hosts whose logs begin later")?;
        for (host, first_row) in &accounts.span.newcomers {
            page.fact(host, Cell::Time(*first_row), minute())?;
        }
    }

    page.section(if prices.is_set() { "Totals, with the unallocated time" } else { "Totals" })?;
    let total = accounts.total_line();
    for column in columns::of(accounts).iter().filter(|column| column.is_figure()) {
        let value = column.get(&total, prices);
        page.fact(long_title(column), value.cell(), format_of(value.cell(), column))?;
    }
    cost_notes(accounts).iter().try_for_each(|note| page.note(note))?;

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
    let prices = &bill.accounts.prices;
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
