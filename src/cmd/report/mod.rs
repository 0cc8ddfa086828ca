//! `gpulogd report`.

mod figures;
mod overview;
mod page;
mod remarks;
mod table;
mod workbook;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::logs;
use crate::cli::report::{ReportArgs, ReportFormat};
use history::output::{Inputs, Output, cannot_write};
use history::report::Report;
use history::report::prices::Prices;
use history::report::print::{self, Screen};
use history::report::totals::{NO_PROCESS, Overview, Totals};
use history::source::Logs;
use model::rows::Table;

pub fn run(args: &ReportArgs) -> Result<ExitCode> {
    let (format, prices) = (args.format()?, args.prices()?);
    if format == ReportFormat::Html {
        if args.shapes_a_table() {
            super::warn(
                "the page has tables of its own, so --by does not change it, nor do --figures, --sort and --top",
            );
        }
        return page::run(args, &prices);
    }
    if format == ReportFormat::Xlsx {
        return workbook::run(args, &prices);
    }
    let logs = logs::find(&args.logs)?;
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let inputs = match args.output {
        Some(_) => logs::inputs(&logs, &args.logs),
        // Standard output is not compared with the inputs, which spares a look at each.
        None => Inputs::default(),
    };
    let mut out = Output::create(path, &inputs)?;
    let answer = read(args, format, &prices, &logs)?;
    write(format, &prices, &answer, &logs, &mut out).context(cannot_write(path))?;
    answer.warnings().iter().for_each(super::warn);
    let status = logs::finish(&logs, &args.logs)?;
    out.commit().context(cannot_write(path))?;
    Ok(status)
}

enum Answer {
    Overview(Box<Overview>),
    Totals(Box<Totals>),
}

impl Answer {
    /// Those that concern no one file.
    fn warnings(&self) -> &[String] {
        match self {
            Self::Overview(overview) => &overview.owners.warnings,
            Self::Totals(totals) => &totals.warnings,
        }
    }
}

fn read(args: &ReportArgs, format: ReportFormat, prices: &Prices, logs: &Logs) -> Result<Answer> {
    if format == ReportFormat::Table && !args.shapes_a_table() {
        let questions = overview::questions(logs, prices);
        let folds = logs::fold(logs, || overview::start(&questions, prices, logs))?;
        let (mut overview, _) = overview::finish(folds, prices)?;
        remarks::add(&mut overview.owners, args, prices, logs)?;
        let is_blank = overview.owners.lines.is_empty() && overview.faults.is_empty();
        return Ok(match is_blank {
            true => Answer::Totals(overview.owners.into()),
            false => Answer::Overview(overview.into()),
        });
    }
    let question = [table::question(args, prices, logs)?];
    let mut totals = logs::fold(logs, || Report::new(&question, prices, logs))?.finish()?.remove(0);
    remarks::add(&mut totals, args, prices, logs)?;
    if totals.of_processes && !totals.lines.is_empty() && !logs.has_table(Table::Processes) {
        totals.warnings.push(format!("these logs list no processes: {NO_PROCESS} has it all"));
    }
    if format == ReportFormat::Table && args.figures.is_empty() && args.sort.is_none() {
        figures::drop_blank(&mut totals, prices);
    }
    table::rank(&mut totals, args, prices);
    Ok(Answer::Totals(totals.into()))
}

fn write(
    format: ReportFormat,
    prices: &Prices,
    answer: &Answer,
    logs: &Logs,
    out: &mut Output,
) -> io::Result<()> {
    match (answer, format) {
        (Answer::Overview(overview), _) => {
            print::overview(overview, prices, logs.zone(), screen(out), out)?
        }
        (Answer::Totals(totals), ReportFormat::Csv) => print::csv(totals, prices, out)?,
        (Answer::Totals(totals), ReportFormat::Json) => {
            let of_files = logs.warnings().into_iter().map(|warning| warning.to_string());
            let warnings: Vec<_> = of_files.chain(totals.warnings.clone()).collect();
            print::json(totals, prices, &warnings, logs.zone(), out)?;
        }
        (Answer::Totals(totals), _) if totals.lines.is_empty() => {}
        (Answer::Totals(totals), _) => print::table(totals, prices, logs.zone(), out)?,
    }
    out.flush()
}

/// The terminal, if that is where the report goes.
fn screen(out: &Output) -> Screen {
    match rustix::termios::tcgetwinsize(io::stdout()) {
        Ok(size) if out.is_terminal() && size.ws_row > 0 && size.ws_col > 0 => {
            // The prompt takes a line.
            Screen { lines: usize::from(size.ws_row) - 1, width: size.ws_col.into() }
        }
        _ => Screen::USUAL,
    }
}
