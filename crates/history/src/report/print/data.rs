//! CSV and JSON. Numbers are not rounded, and unknown is an empty cell or `null`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use chrono::{DateTime, Utc};
use serde_json::json;

use super::columns;
use super::cost_notes::cost_notes;
use crate::report::totals::Totals;
use crate::runs::print::json_list;
use model::column::{Cell, Kind};
use model::csv_line::CsvWriter;
use model::json_line::{json_object, json_value};
use model::text::escape_controls;

pub fn csv(totals: &Totals, out: &mut impl Write) -> io::Result<()> {
    let columns = columns::of(totals);
    let mut writer = CsvWriter::new(out);
    writer.header(columns.iter().map(|column| column.name))?;
    for line in &totals.lines {
        for column in &columns {
            match column.get(line, &totals.prices).cell() {
                // As in the logs, a decimal column always has its point.
                Cell::Decimal(value) if value.fract() == 0.0 => {
                    writer.formatted(format_args!("{value:.1}"));
                }
                Cell::Decimal(value) => writer.formatted(value),
                cell => writer.cell(cell, Kind::Text),
            }
        }
        writer.end_line()?;
    }
    writer.finish()
}

/// One row a line, written as it goes.
pub fn json(totals: &Totals, warnings: &[String], out: &mut impl Write) -> io::Result<()> {
    let time = |time: Option<DateTime<Utc>>| json_value(time.map_or(Cell::Unknown, Cell::Time));
    let (from, to, by) = (time(totals.span.from), time(totals.span.to), json!(totals.key_names()));
    writeln!(out, "{{\"from\": {from}, \"to\": {to}, \"by\": {by},")?;
    let covered = json!(totals.span.share().map(|share| share * 100.0));
    let silent = totals.span.silent.iter().map(|host| &host.name).chain(totals.span.stopped());
    let silent = json!(silent.map(|name| escape_controls(name)).collect::<BTreeSet<_>>());
    write!(out, " \"coverage_pct\": {covered}, \"silent_hosts\": {silent},\n \"rows\": ")?;
    let columns = columns::of(totals);
    let rows = totals.lines.iter().map(|line| {
        let members =
            columns.iter().map(|it| (it.name, json_value(it.get(line, &totals.prices).cell())));
        json_object(members.collect())
    });
    json_list(rows, out)?;
    let warnings: Vec<_> = warnings.iter().map(|warning| escape_controls(warning)).collect();
    writeln!(out, ",")?;
    if totals.prices.is_set() {
        writeln!(out, " \"owed_cost\": {},", json!(totals.owed()))?;
        writeln!(out, " \"cost_notes\": {},", json!(cost_notes(totals)))?;
    }
    writeln!(out, " \"warnings\": {}}}", json!(warnings))
}
