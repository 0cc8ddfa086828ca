//! Says why an export is not what might have been expected.

use anyhow::{Result, ensure};

use super::plan::{ExportPlan, Shape};
use crate::cli::export::ExportArgs;
use crate::cmd::logs::remarks;
use crate::cmd::{say, warn};
use history::export::chunks::Chunks;
use history::source::{LogFile, Logs};
use model::rows::Table;
use model::zone::Zone;

/// Returns whether it said anything.
pub fn on_a_large_workbook(plan: &ExportPlan, rows: u64) -> bool {
    const MANY_ROWS: u64 = 500_000;
    // In a million rows, on one core of a recent server.
    const MEGABYTES: f64 = 125.0;
    const SECONDS: f64 = 50.0;
    if plan.shape != Shape::Xlsx || rows < MANY_ROWS {
        return false;
    }
    let millions = rows as f64 / 1e6;
    let minutes = match (millions * SECONDS / 60.0).round() {
        ..2.0 => "a minute".to_owned(),
        minutes => format!("{minutes} minutes"),
    };
    let remedy = if plan.steps.is_some() { "a longer --resample" } else { "--resample 1h" };
    say(format_args!(
        "about {millions:.1} million rows make a workbook of some {:.0} MB, which may take \
         {minutes} to write and is slow to open: {remedy} makes it much smaller, with the same totals",
        (millions * MEGABYTES / 10.0).round() * 10.0
    ));
    true
}

pub fn on_the_rows(
    plan: &ExportPlan,
    args: &ExportArgs,
    chunks: &Chunks<'_>,
    logs: &Logs,
) -> Result<()> {
    let listed = plan.listed_tables();
    let found = |table: &Table| logs.has_table(*table);
    if !listed.iter().any(found) {
        let others: Vec<_> = Table::ALL.into_iter().filter(found).map(Table::name).collect();
        let lack =
            format!("these logs have no {} table, only {}", listed[0].name(), others.join(", "));
        // Rather than replace a file with an empty table that nobody asked for.
        ensure!(args.table.is_some() || plan.shape.is_joined(), "{lack}: choose one with --table");
        say(lack);
    } else if listed.iter().any(|&table| chunks.count(table) > 0) {
        remarks::look_for_unmatched_gpus(logs)?;
        remarks::unmatched_values(logs).into_iter().for_each(warn);
    } else if plan.shape.is_joined() && has_no_process_running(chunks, logs) {
        say("no compute process was running at any row's end, and this layout lists only those");
    } else {
        say(remarks::no_rows(logs)?);
    }
    if logs.all_files().any(|file| file.is_another_tools() && file.earliest.is_none()) {
        warn("rows from a log without dates have empty times");
    }
    Ok(())
}

/// Whether the filter kept rows that a joined layout has no use for.
fn has_no_process_running(chunks: &Chunks<'_>, logs: &Logs) -> bool {
    chunks.left_out[Table::Processes as usize] > 0
        || chunks.count(Table::Gpus) > 0 && !logs.filter().picks_processes()
}

pub fn on_the_flags(plan: &ExportPlan, args: &ExportArgs, logs: &Logs) {
    remarks::idle_flags(logs, &args.logs).into_iter().for_each(warn);
    let listed = plan.listed_tables();
    let table = listed[0].name();
    if logs.filter().picks_processes() {
        if args.logs.held && listed.iter().all(|table| table.has_owners()) {
            warn(format_args!("--held has no effect on {table}, which the filter narrows anyway"));
        }
        if !args.logs.held && !listed.iter().any(|table| table.has_owners()) {
            warn(format_args!(
                "{table} names no users, jobs or runs, so it is not narrowed to those that you chose: \
                 add --held for only where and when they ran, or use --table processes"
            ));
        }
    }
    if args.resample.is_some() && !listed.iter().any(|table| table.has_intervals()) {
        warn(format_args!("--resample has no effect: {table} are never merged"));
    }
    if args.table == Some(Table::Gpus) && plan.shape.is_joined() {
        warn("--table has no effect: this layout lists processes with their GPUs");
    }
    if has_idle_zone(plan, args, logs) {
        warn("--timezone has no effect: times in this format are always UTC; .xlsx has local ones");
    }
}

fn has_idle_zone(plan: &ExportPlan, args: &ExportArgs, logs: &Logs) -> bool {
    let zone = args.logs.timezone;
    if zone == Zone::Local || zone.to_string().ends_with("UTC") || zone == Zone::UTC {
        return false;
    }
    let sets_times = matches!(plan.shape, Shape::Xlsx | Shape::NvmlPy);
    let sets_bins = args.resample.is_some() && plan.shape != Shape::Partitions;
    let mut ends = [args.logs.since, args.logs.until].into_iter().flatten();
    let sets_range = ends.any(|end| end.depends_on_the_zone());
    !(sets_times || sets_bins || sets_range || logs.all_files().any(LogFile::is_another_tools))
}
