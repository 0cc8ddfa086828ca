//! `gpulogd report`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::logs;
use crate::analysis::summary::{OverviewFold, Summary};
use crate::cli::report::{Format, ReportArgs};
use crate::model::file_name::Table;
use crate::model::totals::{By, Overview, Prices, Totals};
use crate::render::report;
use crate::store::read::{LogFile, Logs};

pub fn run(args: &ReportArgs) -> Result<ExitCode> {
    if args.format == Format::Html {
        bail!("the page is not built yet");
    }
    let logs = logs::find(&args.logs)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let remarks = write(args, &logs, &mut out)?;
    out.flush()?;
    remarks.iter().for_each(|remark| logs::say(&format!("warning: {remark}")));
    logs::finish(&logs, &args.logs)
}

/// Returns the warnings that concern no one file.
fn write(args: &ReportArgs, logs: &Logs, out: &mut impl Write) -> Result<Vec<String>> {
    let prices = Prices { per_kwh: args.price_per_kwh, per_gpu_hour: args.price_per_gpu_hour };
    if args.format == Format::Table && args.by.is_empty() {
        let overview = overview(logs)?;
        if overview.owners.lines.is_empty() && overview.faults.is_empty() {
            return Ok(vec![why_empty(logs, &overview.owners)?]);
        }
        report::overview(&overview, &prices, logs.zone(), out)?;
        return Ok(overview.owners.warnings);
    }
    let by = keys(args, logs);
    let mut totals = logs::fold(logs, || Summary::new(&by, logs.zone(), logs.filter()))?.finish();
    if totals.lines.is_empty() {
        totals.warnings.push(why_empty(logs, &totals)?);
    }
    match args.format {
        Format::Csv => report::csv(&totals, &prices, out)?,
        Format::Json => {
            let of_files = logs.warnings().into_iter().map(|warning| warning.to_string());
            let warnings: Vec<_> = of_files.chain(totals.warnings.clone()).collect();
            report::json(&totals, &prices, &warnings, out)?;
        }
        _ if totals.lines.is_empty() => {}
        _ => report::table(&totals, &prices, logs.zone(), out)?,
    }
    Ok(totals.warnings)
}

fn has(logs: &Logs, table: Table) -> bool {
    logs.all_files().any(|file| file.tables.contains(&table))
}

fn keys(args: &ReportArgs, logs: &Logs) -> Vec<By> {
    let is_first = |(position, by): &(usize, &By)| !args.by[..*position].contains(by);
    match args.by.iter().enumerate().filter(is_first).map(|(_, by)| *by).collect::<Vec<_>>() {
        by if !by.is_empty() => by,
        _ if has(logs, Table::Processes) && !has(logs, Table::Gpus) => vec![By::Process],
        _ => vec![By::Gpu],
    }
}

/// The first screen's totals, which the page shows too.
pub fn overview(logs: &Logs) -> Result<Overview> {
    let owners: &[By] = if logs.all_files().all(LogFile::is_another_tools) {
        &[By::Process]
    } else if logs.filter().picks_processes() {
        &[By::User, By::Job]
    } else {
        &[By::User]
    };
    let mut fold = logs::fold(logs, || OverviewFold::new(owners, logs.zone(), logs.filter()))?;
    if fold.idle_holders.needs_recount() {
        fold.idle_holders = logs::fold(logs, || fold.idle_holders.recount())?;
    }
    Ok(fold.finish())
}

fn why_empty(logs: &Logs, totals: &Totals) -> Result<String> {
    if !totals.of_processes && !has(logs, Table::Gpus) && has(logs, Table::Processes) {
        return Ok(
            "these logs hold processes, and no readings of the GPUs: try --by process".to_owned()
        );
    }
    logs::no_rows(logs)
}
