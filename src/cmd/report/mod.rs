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

use anyhow::{Context, Result, bail};

use super::{logs, warn};
use crate::cli::report::{ReportArgs, ReportFormat};
use history::output::{Output, cannot_write};
use history::report::print::{self, Screen};
use history::report::totals::Totals;
use history::source::Logs;
use model::UsageError;

pub fn run(args: &ReportArgs) -> Result<ExitCode> {
    let (format, prices) = (args.format()?, args.prices()?);
    if format == ReportFormat::Html && args.shapes_a_table() {
        warn(
            "the page has tables of its own, so --by does not change it, nor do --figures, --sort and --top",
        );
    }
    if format == ReportFormat::Xlsx && args.shapes_a_table() && args.by.is_empty() {
        let remedy = "add --by, which gives the workbook a sheet for them";
        bail!(UsageError(format!("--figures, --sort and --top shape one table: {remedy}")));
    }
    let logs = logs::find(&args.logs)?;
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let mut out = Output::create(path, &logs::inputs(&logs, &args.logs))?;
    let failed = || cannot_write(path);
    let finish = |warnings: &[String]| {
        warnings.iter().for_each(warn);
        logs::finish(&logs, &args.logs)
    };
    // Text has its warnings below it. A page or a workbook is written only once --strict has passed.
    let status;
    match format {
        ReportFormat::Html if out.is_terminal() => {
            bail!(UsageError("a page is for a browser: add -o report.html".to_owned()))
        }
        ReportFormat::Xlsx if out.is_terminal() => {
            bail!(UsageError("a workbook is for a spreadsheet: add -o bill.xlsx".to_owned()))
        }
        ReportFormat::Html => {
            let page = page::read(args, &prices, &logs)?;
            status = logs::finish(&logs, &args.logs)?;
            out.write_all(page.as_bytes()).with_context(failed)?;
        }
        ReportFormat::Xlsx => {
            let bill = workbook::read(args, &prices, &logs)?;
            status = finish(&bill.accounts.warnings)?;
            bill.write(&mut out).with_context(failed)?;
        }
        ReportFormat::Table if !args.shapes_a_table() => {
            let overview = overview::read(args, &prices, &logs)?;
            if !overview.owners.lines.is_empty() || !overview.faults.is_empty() {
                let written = print::overview(&overview, screen(&out), &mut out);
                written.and_then(|()| out.flush()).with_context(failed)?;
            }
            status = finish(&overview.owners.warnings)?;
        }
        ReportFormat::Table | ReportFormat::Csv | ReportFormat::Json => {
            let totals = table::read(args, &prices, &logs)?;
            write(format, &totals, &logs, &mut out).with_context(failed)?;
            status = finish(&totals.warnings)?;
        }
    }
    out.commit().with_context(failed)?;
    Ok(status)
}

fn write(format: ReportFormat, totals: &Totals, logs: &Logs, out: &mut Output) -> io::Result<()> {
    match format {
        ReportFormat::Csv => print::csv(totals, out)?,
        ReportFormat::Json => {
            print::json(totals, &logs::remarks::after_warnings(logs, &totals.warnings), out)?;
        }
        _ if totals.lines.is_empty() => {}
        _ => print::table(totals, out)?,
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
