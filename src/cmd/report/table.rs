//! The one table that `--by`, `--figures`, `--sort` and `--top` describe.

use super::{figures, remarks};
use crate::cli::report::{ReportArgs, ReportFormat};
use history::report::figure::Figure;
use history::report::prices::Prices;
use history::report::totals::{By, Question, Totals};
use history::source::Logs;
use model::UsageError;

pub fn question(args: &ReportArgs, prices: &Prices, logs: &Logs) -> Result<Question, UsageError> {
    let by = keys(args, logs);
    let of_processes = figures::is_of_processes(&by, logs);
    let usual = match args.format()? {
        ReportFormat::Table => {
            figures::for_people(&by, figures::of_interest(&by, logs), prices, logs)
        }
        _ => figures::for_programs(of_processes, prices),
    };
    Ok(Question { by, figures: figures::chosen(args, usual, of_processes, prices)? })
}

pub fn rank(totals: &mut Totals, args: &ReportArgs, prices: &Prices) {
    if args.sort.is_some() || args.top.is_some() {
        totals.rank(args.sort.unwrap_or(Figure::BilledHours), prices);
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
