//! The one table that `--by`, `--figures`, `--sort` and `--top` describe.

use anyhow::Result;

use super::{figures, remarks};
use crate::cli::report::{ReportArgs, ReportFormat};
use crate::cmd::logs;
use history::report::figure::Figure;
use history::report::prices::Prices;
use history::report::totals::{By, NO_PROCESS, Question, Totals};
use history::report::{Report, is_of_processes};
use history::source::Logs;
use model::UsageError;
use model::rows::Table;

pub fn read(args: &ReportArgs, prices: &Prices, logs: &Logs) -> Result<Totals> {
    let question = [question(args, prices, logs)?];
    let mut totals = logs::fold(logs, || Report::new(&question, prices, logs))?.finish()?.remove(0);
    remarks::add(&mut totals, args, logs)?;
    if totals.of_processes && !totals.lines.is_empty() && !logs.has_table(Table::Processes) {
        totals.warnings.push(format!("these logs list no processes: {NO_PROCESS} has it all"));
    }
    if args.format()? == ReportFormat::Table && args.figures.is_empty() && args.sort.is_none() {
        figures::drop_blank(&mut totals);
    }
    rank(&mut totals, args);
    Ok(totals)
}

pub fn question(args: &ReportArgs, prices: &Prices, logs: &Logs) -> Result<Question, UsageError> {
    let by = keys(args, logs);
    let of_processes = is_of_processes(&by, logs);
    let usual = match args.format()? {
        ReportFormat::Table => {
            figures::for_people(&by, figures::of_interest(&by, logs), prices, logs)
        }
        _ => [Figure::basic(of_processes), Figure::implied_by(prices)].concat(),
    };
    Ok(Question { by, figures: figures::chosen(args, usual, of_processes, prices)? })
}

pub fn rank(totals: &mut Totals, args: &ReportArgs) {
    if args.sort.is_some() || args.top.is_some() {
        totals.rank(args.sort.unwrap_or(Figure::BilledHours));
    }
    if let Some(count) = args.top {
        totals.keep_top(count.get());
    }
}

fn keys(args: &ReportArgs, logs: &Logs) -> Vec<By> {
    let mut keys = Vec::new();
    for by in &args.by {
        if !keys.contains(by) {
            keys.push(*by);
        }
    }
    if keys.is_empty() {
        keys.push(if remarks::has_only_processes(logs) { By::Process } else { By::Gpu });
    }
    keys
}
