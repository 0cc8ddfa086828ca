//! What a reader of a report has to know, so as not to be misled by it.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::cli::report::{ReportArgs, ReportFormat};
use crate::cmd::logs::{self, earlier, remarks};
use history::report::figure::Figure;
use history::report::prices::Bill;
use history::report::totals::{By, Totals};
use history::source::{LogFile, Logs};
use model::block::Name;
use model::rows::Table;
use model::text::list_some;

/// Measures the coverage against the range asked for, and adds the warnings.
pub fn add(totals: &mut Totals, args: &ReportArgs, logs: &Logs) -> Result<()> {
    logs::cover_the_range(logs, &args.logs, &mut totals.span)?;
    // Only a bill tells of them, and finding them looks through all the older files.
    if totals.prices.is_set() || args.format()? == ReportFormat::Xlsx {
        totals.span.newcomers = earlier::newcomers(logs, totals.span.late(), &totals.span.hosts)?;
    }
    if totals.figures.contains(&Figure::Coverage) {
        totals.measure_coverage();
    }
    let mut warnings = idle_flags(args, logs)?;
    if totals.lines.is_empty() {
        warnings.push(why_empty(totals, logs)?);
    } else {
        warnings.extend(remarks::unmatched_values(logs));
        warnings.extend(unpriced_energy(totals));
        warnings.extend(on_the_bill(totals, args, logs));
    }
    if totals.by.contains(&By::Hour) && totals.span.has_rows_over_an_hour() {
        warnings.push(
            "these rows last over an hour, and each counts in the hour in which it starts: for \
             --by hour, use logs that have not been resampled"
                .to_owned(),
        );
    }
    if !totals.span.silent.is_empty() {
        warnings.push(remarks::silent_hosts(logs, &totals.span.silent));
    }
    if !totals.hosts_without_intervals.is_empty()
        && !logs.all_files().all(LogFile::is_another_tools)
    {
        warnings.push(single_readings(&totals.hosts_without_intervals));
    }
    totals.warnings.extend(warnings);
    Ok(())
}

fn idle_flags(args: &ReportArgs, logs: &Logs) -> Result<Vec<String>> {
    let mut warnings = remarks::idle_flags(logs, &args.logs);
    if args.logs.held && logs.filter().picks_processes() {
        let remedy = "for the GPUs' own readings, use export --table gpus --held";
        warnings.push(format!("--held has no effect on a report, which gives shares: {remedy}"));
    }
    if args.show_commands && args.format()? != ReportFormat::Html {
        warnings.push("--show-commands has no effect: it is for --format html".to_owned());
    }
    let is_by_account = args.by.contains(&By::Account) || !args.logs.account.is_empty();
    let is_text = !matches!(args.format()?, ReportFormat::Html | ReportFormat::Xlsx);
    if args.logs.account_map.is_some() && !is_by_account && is_text {
        warnings.push("--account-map has no effect without --by account or --account".to_owned());
    }
    Ok(warnings)
}

fn on_the_bill(totals: &Totals, args: &ReportArgs, logs: &Logs) -> Vec<String> {
    let (prices, mut warnings) = (&totals.prices, Vec::new());
    let (filter, has_reservations) =
        (&logs.filter().processes, logs.has_table(Table::Reservations));
    if prices.bill == Bill::Reserved && !has_reservations {
        warnings
            .push("these logs have no reservations, so --bill reserved prices only use".to_owned());
    } else if prices.bill == Bill::Reserved
        && !(filter.pids.is_empty() && filter.commands.is_empty())
    {
        let remedy = "choose by --job, --user or --account";
        warnings.push(format!("--pid and --command leave reservations off the bill: {remedy}"));
    }
    if args.by.contains(&By::Account) && !has_reservations && logs.filter().account_map.is_empty() {
        let remedy = "give each user one with --account-map";
        warnings.push(format!("these logs have no reservations, and so no accounts: {remedy}"));
    }
    let uses_energy = prices.uses_energy() || totals.figures.contains(&Figure::BilledEnergy);
    if prices.pue.is_some() && !uses_energy {
        warnings.push("--pue has no effect without --price-per-kwh or --co2-per-kwh".to_owned());
    }
    warnings
}

pub fn has_only_processes(logs: &Logs) -> bool {
    logs.has_table(Table::Processes) && !logs.has_table(Table::Gpus)
}

fn why_empty(totals: &Totals, logs: &Logs) -> Result<String> {
    if !totals.of_processes && has_only_processes(logs) {
        let remedy = "try --by process";
        return Ok(format!("these logs hold processes, and no readings of the GPUs: {remedy}"));
    }
    remarks::no_rows(logs)
}

fn single_readings(hosts: &BTreeSet<Name>) -> String {
    const MOST_NAMED: usize = 10;
    let whose = match list_some(hosts.iter().map(|host| host.to_string()), MOST_NAMED) {
        names if names.is_empty() => names,
        names => format!(" of {names}"),
    };
    format!(
        "the rows{whose} are single readings, so their hours and energy are unknown: if gpulogd has \
         just started, wait for the end of its first interval; if it is run with --count 1, leave \
         gpulogd running instead"
    )
}

fn unpriced_energy(totals: &Totals) -> Option<String> {
    let (hours, prices) = (totals.unmetered_hours?, &totals.prices);
    if !prices.uses_energy() || hours < 0.001 || prices.billed_kwh(&totals.total).is_none() {
        return None;
    }
    Some(format!(
        "{hours:.3} GPU-hours have no energy reading, so energy, its cost and its CO2 are too low"
    ))
}
