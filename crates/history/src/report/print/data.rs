//! CSV and JSON. Numbers are not rounded, and unknown is an empty cell or `null`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use chrono::{DateTime, SecondsFormat, Utc};
use clap::ValueEnum;
use serde_json::json;

use super::columns::{self, Value};
use super::cost_notes::cost_notes;
use crate::report::prices::Prices;
use crate::report::totals::Totals;
use model::column::{Cell, Kind};
use model::csv_line::CsvWriter;
use model::text::escape_controls;
use model::zone::Zone;

pub fn csv(totals: &Totals, prices: &Prices, out: &mut impl Write) -> io::Result<()> {
    let columns = columns::of(totals);
    let mut writer = CsvWriter::new(out);
    writer.header(columns.iter().map(|column| column.name))?;
    for line in &totals.lines {
        for column in &columns {
            match column.get(line, prices) {
                Value::Unknown => writer.cell(Cell::Unknown, Kind::Text),
                Value::Text(text) => writer.cell(Cell::Text(&text), Kind::Text),
                Value::Integer(value) => writer.cell(Cell::Integer(value), Kind::Integer),
                // As in the logs, a decimal column always has its point.
                Value::Decimal(value, _) if value.fract() == 0.0 => {
                    writer.formatted(format_args!("{value:.1}"));
                }
                Value::Decimal(value, _) => writer.formatted(value),
            }
        }
        writer.end_line()?;
    }
    writer.finish()
}

/// One row a line, written as it goes.
pub fn json(
    totals: &Totals,
    prices: &Prices,
    warnings: &[String],
    zone: Zone,
    out: &mut impl Write,
) -> io::Result<()> {
    let time = |time: Option<DateTime<Utc>>| {
        json!(time.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)))
    };
    let keys =
        totals.by.iter().filter_map(|by| Some(by.to_possible_value()?.get_name().to_owned()));
    let (from, to, by) =
        (time(totals.span.from), time(totals.span.to), json!(keys.collect::<Vec<_>>()));
    writeln!(out, "{{\"from\": {from}, \"to\": {to}, \"by\": {by},")?;
    let covered = json!(totals.span.share().map(|share| share * 100.0));
    let silent = totals.span.silent.iter().map(|host| &host.name).chain(totals.span.stopped());
    let silent = json!(silent.map(|name| escape_controls(name)).collect::<BTreeSet<_>>());
    write!(out, " \"coverage_pct\": {covered}, \"silent_hosts\": {silent},\n \"rows\": [")?;
    let columns = columns::of(totals);
    for (number, line) in totals.lines.iter().enumerate() {
        let members = columns.iter().map(|column| {
            let value = match column.get(line, prices) {
                Value::Unknown => json!(null),
                Value::Text(text) => json!(escape_controls(&text)),
                Value::Integer(value) => json!(value),
                Value::Decimal(value, _) => json!(value),
            };
            format!("\"{}\": {value}", column.name)
        });
        let separator = if number == 0 { "" } else { "," };
        write!(out, "{separator}\n  {{{}}}", members.collect::<Vec<_>>().join(", "))?;
    }
    let warnings: Vec<_> = warnings.iter().map(|warning| escape_controls(warning)).collect();
    writeln!(out, "],")?;
    if prices.is_set() {
        writeln!(out, " \"owed_cost\": {},", json!(totals.owed(prices)))?;
        writeln!(out, " \"cost_notes\": {},", json!(cost_notes(totals, prices, zone)))?;
    }
    writeln!(out, " \"warnings\": {}}}", json!(warnings))
}
