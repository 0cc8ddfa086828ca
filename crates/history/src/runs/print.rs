//! Runs as a table for people, and as CSV and JSON. Unknown is `-`, an empty cell or `null`.

use std::io::{self, Write};
use std::time::Duration;

use model::column::{Cell, Field, Kind};
use model::csv_line::CsvWriter;
use model::json_line::{json_object, json_value};
use model::run::Ending;
use model::text::{escape_controls, list_some};
use model::units::show_duration;
use model::zone::Zone;
use serde_json::json;

use super::Summary;
use crate::report::print::grid::{self, GridColumn};
use crate::words::{clock, time};

const WIDEST_NAME: usize = 40;
const WIDEST_COMMAND: usize = 48;
const MOST_HOSTS_NAMED: usize = 2;

/// Where the column `hosts` goes, which is a list.
const BEFORE_HOSTS: usize = 4;
type Column = (&'static str, for<'a> fn(&'a Summary) -> Cell<'a>);
const COLUMNS: [Column; 16] = [
    ("run_id", |run| Cell::Text(&run.label.id)),
    ("name", |run| Cell::Text(&run.label.name)),
    ("user", |run| Cell::Text(&run.label.user)),
    ("command", |run| Cell::Text(&run.label.command)),
    ("gpu_count", |run| run.gpu_count.cell()),
    ("start", |run| Cell::Time(time(run.span.start))),
    ("end", |run| Cell::Time(time(run.span.end))),
    ("running", |run| Cell::Integer(run.is_running.into())),
    ("gpu_hours", |run| decimal(run.gpu_time_s, 3600.0)),
    ("mean_util_pct", |run| decimal(run.util_pct, 1.0)),
    ("peak_gpu_memory_mib", |run| decimal(run.peak_gpu_memory_mib, 1.0)),
    ("peak_ram_mib", |run| decimal(run.peak_ram_mib, 1.0)),
    ("cpu_hours", |run| decimal(run.cpu_time_s, 3600.0)),
    ("energy_kwh", |run| decimal(run.energy_j, 3.6e6)),
    ("ending", |run| Cell::Text(run.outcome.map_or("", |outcome| outcome.ending.name()))),
    ("exit_code", |run| run.outcome.as_ref().map_or(Cell::Unknown, |it| it.exit_code.cell())),
];

/// Rounded, since the last digits of a sum mean nothing.
fn decimal(value: Option<f64>, unit: f64) -> Cell<'static> {
    value.map_or(Cell::Unknown, |value| Cell::Decimal((value / unit * 1e9).round() / 1e9))
}

fn hosts(run: &Summary) -> Vec<&str> {
    run.hosts.iter().filter(|host| !host.is_empty()).map(|host| &**host).collect()
}

/// One run, on one line.
pub fn json_run(run: &Summary) -> String {
    let mut members = Vec::from(COLUMNS.map(|(name, cell)| (name, json_value(cell(run)))));
    let hosts: Vec<_> = hosts(run).into_iter().map(escape_controls).collect();
    members.insert(BEFORE_HOSTS, ("hosts", json!(hosts)));
    json_object(members)
}

/// Each item has a line.
pub fn json_list(items: impl Iterator<Item = String>, out: &mut impl Write) -> io::Result<()> {
    write!(out, "[")?;
    for (number, item) in items.enumerate() {
        write!(out, "{}\n  {item}", if number == 0 { "" } else { "," })?;
    }
    write!(out, "]")
}

pub fn json(runs: &[Summary], warnings: &[String], out: &mut impl Write) -> io::Result<()> {
    write!(out, "{{\"rows\": ")?;
    json_list(runs.iter().map(json_run), out)?;
    let warnings: Vec<_> = warnings.iter().map(|warning| escape_controls(warning)).collect();
    writeln!(out, ",\n \"warnings\": {}}}", json!(warnings))
}

pub fn csv(runs: &[Summary], out: &mut impl Write) -> io::Result<()> {
    let mut writer = CsvWriter::new(out);
    let mut names = Vec::from(COLUMNS.map(|(name, _)| name));
    names.insert(BEFORE_HOSTS, "hosts");
    writer.header(names)?;
    for run in runs {
        let hosts = hosts(run).join("|");
        let mut cells = Vec::from(COLUMNS.map(|(_, cell)| cell(run)));
        cells.insert(BEFORE_HOSTS, Cell::Text(&hosts));
        for cell in cells {
            match cell {
                // The logs' four decimals are too few for a short run's hours.
                Cell::Decimal(value) if value.fract() != 0.0 => writer.formatted(value),
                _ => writer.cell(cell, Kind::Text),
            }
        }
        writer.end_line()?;
    }
    writer.finish()
}

/// As in `failed (1)`, or nothing.
fn ending(run: &Summary) -> String {
    let Some(outcome) = run.outcome else {
        return if run.is_running { "running" } else { "" }.to_owned();
    };
    match (outcome.ending, outcome.exit_code) {
        (Ending::Failed, Some(code)) => format!("failed ({code})"),
        (Ending::Signal, Some(code @ 129..)) => format!("signal {}", code - 128),
        (ending, _) => ending.name().to_owned(),
    }
}

/// Leaves out the columns that say nothing, and the hosts if there is only one.
pub fn table(runs: &[Summary], zone: Zone, out: &mut impl Write) -> io::Result<()> {
    let Some(first) = runs.first() else { return Ok(()) };
    let text = |title, widest, cell: &dyn Fn(&Summary) -> String| {
        GridColumn::text(title, widest, runs.iter().map(cell))
    };
    let figures = |title, decimals, unit: f64, value: fn(&Summary) -> Option<f64>| {
        GridColumn::figures(title, decimals, runs.iter().map(|run| Some(value(run)? / unit)))
    };
    let is_one_host = first.hosts.len() == 1 && runs.iter().all(|run| run.hosts == first.hosts);
    let mut columns = vec![
        // `--run` takes the launcher's PID, which is easier to type than its ID.
        text("Run", WIDEST_NAME, &|run| match run.label.launcher_pid() {
            Some(pid) => pid.to_string(),
            None => run.label.id.to_string(),
        }),
        text("Name", WIDEST_NAME, &|run| run.label.name.to_string()),
        text("User", WIDEST_NAME, &|run| run.label.user.to_string()),
        text("Hosts", WIDEST_NAME, &|run| match is_one_host {
            true => String::new(),
            false => list_some(hosts(run).into_iter().map(str::to_owned), MOST_HOSTS_NAMED),
        }),
        text("Start", WIDEST_NAME, &|run| clock(zone, run.span.start, "%F %R")),
        text("Length", WIDEST_NAME, &|run| {
            let step = if run.span.seconds() < 3600.0 { 1.0 } else { 60.0 };
            show_duration(Duration::from_secs_f64((run.span.seconds() / step).round() * step))
        }),
        figures("GPUs", 0, 1.0, |run| Some(run.gpu_count? as f64)),
        figures("Util %", 0, 1.0, |run| run.util_pct),
        figures("GPU GiB", 1, 1024.0, |run| run.peak_gpu_memory_mib),
        figures("RAM GiB", 1, 1024.0, |run| run.peak_ram_mib),
        figures("Cores", 1, 1.0, |run| {
            run.cpu_time_s.filter(|_| run.span.millis() > 0).map(|it| it / run.span.seconds())
        }),
        figures("kWh", 2, 3.6e6, |run| run.energy_j),
        text("Ending", WIDEST_NAME, &ending),
        text("Command", WIDEST_COMMAND, &|run| run.label.short_command().to_owned()),
    ];
    columns.retain(|column| !column.is_unknown());
    grid::write(columns, out)
}
