//! The workbook's first sheet: what it holds, and `report`'s totals.

use anyhow::Result;
use chrono::{DateTime, Utc};
use rust_xlsxwriter::{Format, FormatAlign, FormatBorder, Url, Worksheet};

use super::Sheet;
use super::sheet::{heading, put};
use crate::report::figure::Figure;
use crate::report::labels::Label;
use crate::report::print::columns::{self, ReportColumn};
use crate::report::totals::{By, Totals};
use model::block::Name;
use model::column::Cell;
use model::zone::Zone;

/// The summary is held in memory, unlike the tables.
const MOST_LINES: usize = 20_000;
/// In characters.
const NARROWEST_COLUMN: usize = 13;

pub struct SummarySheet<'a> {
    sheet: &'a mut Worksheet,
    zone: Zone,
    row: u32,
    widths: Vec<usize>,
}

pub fn fill(sheet: &mut Worksheet, totals: &[Totals], sheets: &[Sheet], zone: Zone) -> Result<()> {
    let mut page = SummarySheet::new(sheet, "GPU history", zone)?;
    let from = totals.iter().filter_map(|totals| totals.span.from).min();
    page.span(from, totals.iter().filter_map(|totals| totals.span.to).max())?;
    page.contents(sheets)?;
    for totals in totals.iter().filter(|totals| totals.lines.iter().any(|line| !line.uncharged)) {
        page.totals(totals)?;
    }
    page.finish()
}

impl<'s> SummarySheet<'s> {
    pub fn new(sheet: &'s mut Worksheet, title: &str, zone: Zone) -> Result<Self> {
        sheet.set_screen_gridlines(false).set_landscape().set_print_fit_to_pages(1, 0);
        let format = Format::new().set_bold().set_font_size(16);
        sheet.write_string_with_format(0, 0, title, &format)?.set_row_height(0, 26)?;
        Ok(Self { sheet, zone, row: 1, widths: Vec::new() })
    }

    pub fn finish(self) -> Result<()> {
        for (column, width) in (0..).zip(self.widths) {
            self.sheet.set_column_width(column, width.clamp(NARROWEST_COLUMN, 48) as f64 + 2.0)?;
        }
        Ok(())
    }

    pub fn span(&mut self, from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> Result<()> {
        let time = || Format::new().set_num_format("yyyy-mm-dd hh:mm:ss");
        self.fact("From", from.map_or(Cell::Unknown, Cell::Time), time())?;
        self.fact("To", to.map_or(Cell::Unknown, Cell::Time), time())?;
        self.fact("Time zone", Cell::Text(&self.zone.to_string()), Format::new())
    }

    pub fn fact(&mut self, name: &str, value: Cell<'_>, format: Format) -> Result<()> {
        self.line([
            (Cell::Text(name), Format::new()),
            (value, format.set_align(FormatAlign::Right)),
        ])
    }

    /// It runs on over the empty cells beside it, so it widens no column.
    pub fn note(&mut self, text: &str) -> Result<()> {
        let format = Format::new().set_italic();
        put(self.sheet, (self.row, 0), Cell::Text(text), Some(&format), self.zone)?;
        self.row += 1;
        Ok(())
    }

    fn line<'a>(&mut self, cells: impl IntoIterator<Item = (Cell<'a>, Format)>) -> Result<()> {
        for (column, (cell, format)) in (0..).zip(cells) {
            self.sheet.write_blank(self.row, column, &format)?;
            let width = put(self.sheet, (self.row, column), cell, Some(&format), self.zone)?;
            self.widths.resize(self.widths.len().max(usize::from(column) + 1), 0);
            self.widths[usize::from(column)] = self.widths[usize::from(column)].max(width);
        }
        self.row += 1;
        Ok(())
    }

    pub fn section(&mut self, title: &str) -> Result<()> {
        let format = Format::new().set_bold().set_font_size(12);
        self.sheet.write_string_with_format(self.row + 1, 0, title, &format)?;
        self.row += 2;
        Ok(())
    }

    /// Each host, with the GPU-hours and the share of its time that it lacks.
    pub fn missing_time(&mut self, hosts: &[(&Name, f64, f64)]) -> Result<()> {
        let right = || heading().set_align(FormatAlign::Right);
        self.line([
            (Cell::Text("Host"), heading()),
            (Cell::Text("GPU-hours"), right()),
            (Cell::Text("Of its time"), right()),
        ])?;
        for &(host, hours, share) in hosts.iter().take(MOST_LINES) {
            let number =
                |value, pattern| (Cell::Decimal(value), Format::new().set_num_format(pattern));
            self.line([
                (Cell::Text(host), Format::new()),
                number(hours, "#,##0.00"),
                number(share, "0.0%"),
            ])?;
        }
        Ok(())
    }

    fn contents(&mut self, sheets: &[Sheet]) -> Result<()> {
        self.section("Sheets")?;
        let right = heading().set_align(FormatAlign::Right);
        self.line([(Cell::Text("Sheet"), heading()), (Cell::Text("Rows"), right)])?;
        for Sheet { name, rows, continues } in sheets {
            let row = self.row;
            let count = (Cell::Integer((*rows).into()), Format::new().set_num_format("#,##0"));
            self.line([(Cell::Text(name), Format::new()), count])?;
            self.sheet.write_url(
                row,
                0,
                Url::new(format!("internal:'{name}'!A1")).set_text(name),
            )?;
            if let Some(full) = continues {
                let note = format!(" continues \"{full}\": a sheet holds 1,048,576 rows");
                self.sheet.write_string(row, 2, note)?;
            }
        }
        Ok(())
    }

    fn totals(&mut self, totals: &Totals) -> Result<()> {
        let title = if totals.by == [By::Gpu] { "By GPU" } else { "By user" };
        match totals.lines.len() {
            ..=MOST_LINES => self.section(title)?,
            all => self.section(&format!("{title} (the first {MOST_LINES} of {all})"))?,
        }
        let mut columns = columns::of(totals);
        columns.retain(|column| column.name != Figure::Samples.name());
        // Tables share their columns' widths, so the one long column goes last.
        columns.sort_by_key(|column| column.name == "gpu_uuid");
        let aligned = |format: Format, column: &ReportColumn| match column.name {
            "gpu_uuid" => format.set_align(FormatAlign::Left).set_indent(1),
            _ if column.is_figure() => format.set_align(FormatAlign::Right),
            _ => format.set_align(FormatAlign::Left),
        };
        self.line(columns.iter().map(|c| (Cell::Text(c.title), aligned(heading(), c))))?;
        let mut total = totals.total_line();
        total.labels.set(Label::Host, &Name::new("Total"));
        total.labels.set(Label::User, &Name::new("Total"));
        let emphasis = Format::new().set_bold().set_border_top(FormatBorder::Thin);
        let lines = totals.lines.iter().take(MOST_LINES).map(|line| (line, Format::new()));
        for (line, format) in lines.chain([(&total, emphasis)]) {
            let values: Vec<_> = columns.iter().map(|it| it.get(line, &totals.prices)).collect();
            self.line(values.iter().zip(&columns).map(|(value, column)| {
                let format = aligned(format.clone(), column);
                let pattern = match value.cell() {
                    Cell::Decimal(_) if column.is_whole() => "#,##0",
                    Cell::Decimal(_) if column.name.ends_with("_pct") => "0.0",
                    Cell::Decimal(_) => "#,##0.000",
                    other => return (other, format),
                };
                (value.cell(), format.set_num_format(pattern))
            }))?;
        }
        Ok(())
    }
}
