//! Totals as a table for people.

use std::collections::HashSet;
use std::io::{self, Write};

use super::columns::{self, ReportColumn};
use super::commands;
use super::cost_notes::write_costs;
use super::grid::{self, Cells, GridColumn};
use crate::report::coverage::Coverage;
use crate::report::prices::Prices;
use crate::report::totals::{Line, Totals};
use model::column::Cell;
use model::text::{escape_controls, list_some};
use model::units::show_duration;

const WIDEST_COMMAND: usize = 48;
/// Wider, since what is cut from it may be what tells two commands apart.
const WIDEST_DIFFERENCE: usize = 160;
pub const WIDEST_LABEL: usize = 64;
/// `GPU-` and the first group of digits.
const SHORT_UUID: usize = 12;

pub fn table(totals: &Totals, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}\n", span(totals))?;
    lines(totals, usize::MAX, out)?;
    write_costs(out, totals)
}

pub fn span(Totals { span, zone, .. }: &Totals) -> String {
    let gpus = match span.all_gpus() {
        0 => String::new(),
        1 => ", 1 GPU".to_owned(),
        count => format!(", {count} GPUs"),
    };
    let (Some(from), Some(to)) = (span.from, span.to) else { return format!("No dates{gpus}") };
    let length = show_duration(span.rounded_length().unwrap_or_default());
    let mut line = format!("{} to {} ({zone}): {length}{gpus}", zone.show(from), zone.show(to));
    if let Some(share) = span.share() {
        line += &format!(", {:.1}% covered{}", share * 100.0, shortfall(span));
    }
    line
}

/// Why the coverage is lower than the rows' own times and hosts suggest, to follow "covered".
pub fn shortfall(span: &Coverage) -> String {
    const MOST_NAMED: usize = 5;
    let mut text = String::new();
    if let Some(asked) = span.longer_length_asked() {
        text += &format!(" of the {} asked for", show_duration(asked));
    }
    if !span.silent.is_empty() {
        let names = span.silent.iter().map(|host| escape_controls(&host.name).into_owned());
        text += &format!(" (no rows from {})", list_some(names, MOST_NAMED));
    }
    // That all logs end before the range does has been said.
    let stopped: Vec<_> = span.stopped().map(|name| escape_controls(name).into_owned()).collect();
    if (1..span.by_host.len()).contains(&stopped.len()) {
        text +=
            &format!(" (the logs of {} stop early)", list_some(stopped.into_iter(), MOST_NAMED));
    }
    text
}

/// The first `most` lines, those of no process, and the total of all.
pub fn lines(totals: &Totals, most: usize, out: &mut impl Write) -> io::Result<()> {
    let one_uncharged = totals.lines.iter().filter(|line| line.uncharged).count() == 1;
    let is_shown =
        |(number, line): &(usize, &Line)| *number < most || line.uncharged && one_uncharged;
    let shown: Vec<&Line> =
        totals.lines.iter().enumerate().filter(is_shown).map(|(_, line)| line).collect();
    let total = totals.total_line();
    let count = totals.lines.len() + totals.lines_left_out;
    let total = if count > 1 { Some(&total) } else { None };

    let mut columns = columns::of(totals);
    columns.retain(|column| !column.title.is_empty());
    if index_identifies(&totals.lines) {
        columns.retain(|column| column.name != "gpu_uuid");
    }
    // The one ragged column goes last.
    columns.sort_by_key(|column| column.name == "command");
    let laid_out = columns.iter().map(|column| lay_out(column, &shown, total, &totals.prices));
    let mut grid: Vec<_> =
        laid_out.filter(|column| column.right_aligned || !column.is_unknown()).collect();
    if shown.iter().any(|line| line.labels.process_start.is_some()) {
        let start = |line: &&Line| line.labels.process_start.map(|start| totals.zone.show(start));
        let starts = shown.iter().map(|line| start(line).unwrap_or_default());
        let first_figure = grid.iter().position(|column| column.right_aligned);
        grid.insert(first_figure.unwrap_or(0), GridColumn::text("Started", WIDEST_LABEL, starts));
    }
    if total.is_some() {
        let label = if shown.len() == count { "Total".to_owned() } else { format!("All {count}") };
        for (position, column) in grid.iter_mut().filter(|column| !column.right_aligned).enumerate()
        {
            column.cells.push(if position == 0 { &label } else { "" });
        }
    }
    grid::write(grid, out)
}

/// Whether host and index tell the GPUs apart, so that people need no UUID.
fn index_identifies(lines: &[Line]) -> bool {
    let labels = || lines.iter().map(|line| &line.labels);
    let places: HashSet<_> = labels().map(|gpu| (gpu.host(), gpu.gpu_index)).collect();
    let gpus: HashSet<_> =
        labels().map(|gpu| (gpu.host(), gpu.gpu_index, gpu.gpu_uuid())).collect();
    places.len() == gpus.len() && labels().all(|gpu| gpu.gpu_index.is_some())
}

fn lay_out(
    column: &ReportColumn,
    lines: &[&Line],
    total: Option<&Line>,
    prices: &Prices,
) -> GridColumn {
    if let Some(figure) = column.figure() {
        let values = lines.iter().copied().chain(total).map(|it| figure.value(&it.sums, prices));
        return GridColumn::figures(column.title, figure.decimals(), values);
    }
    if column.name == "command" {
        let commands = commands::shorten(lines, WIDEST_COMMAND);
        return GridColumn::text(column.title, WIDEST_DIFFERENCE, commands.into_iter());
    }
    let text = |line: &&Line| match column.get(line, prices).cell() {
        Cell::Text(text) => text.to_owned(),
        Cell::Integer(value) => value.to_string(),
        _ => String::new(),
    };
    let cells: Cells = lines.iter().map(text).collect();
    let widest = match column.name {
        "gpu_uuid" if stay_distinct(&cells, SHORT_UUID) => SHORT_UUID + 1,
        _ => WIDEST_LABEL,
    };
    GridColumn::text(column.title, widest, cells.iter())
}

fn stay_distinct(cells: &Cells, length: usize) -> bool {
    let heads: HashSet<_> = cells.iter().map(|cell| cell.get(..length)).collect();
    heads.len() == cells.iter().collect::<HashSet<_>>().len()
}
