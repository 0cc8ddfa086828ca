//! `gpulogd report -o bill.xlsx`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::{figures, remarks, table};
use crate::cli::report::ReportArgs;
use crate::cmd::{logs, warn};
use history::export::xlsx::{BillContents, Workbook};
use history::output::{Output, cannot_write};
use history::report::Report;
use history::report::figure::Figure;
use history::report::labels::Labels;
use history::report::prices::Prices;
use history::report::totals::{By, Question};
use history::source::Logs;
use model::UsageError;
use model::rows::Table;

const SHEETS: [&[By]; 4] =
    [&[By::Account], &[By::User], &[By::Job, By::User, By::Account, By::Model], &[By::Model]];

pub fn run(args: &ReportArgs, prices: &Prices) -> Result<ExitCode> {
    if args.by.is_empty() && args.shapes_a_table() {
        let remedy = "add --by, which gives the workbook a sheet for them";
        bail!(UsageError(format!("--figures, --sort and --top shape one table: {remedy}")));
    }
    let logs = logs::find(&args.logs)?;
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let mut out = Output::create(path, &logs::inputs(&logs, &args.logs))?;
    if out.is_terminal() {
        bail!(UsageError("a workbook is for a spreadsheet: add -o bill.xlsx".to_owned()));
    }
    let mut questions = SHEETS.map(|by| question(by, prices, &logs)).to_vec();
    if args.shapes_a_table() {
        questions.push(table::question(args, prices, &logs)?);
    }
    let mut sheets = logs::fold(&logs, || Report::new(&questions, prices, &logs))?.finish()?;
    remarks::add(&mut sheets[0], args, prices, &logs)?;
    let (accounts, models) = (sheets[0].clone(), sheets[3].clone());
    let asked = sheets.split_off(SHEETS.len()).pop();
    sheets.retain(|sheet| match sheet.by[0] {
        By::Account => figures::names_any(sheet, Labels::account),
        By::Job => figures::names_any(sheet, Labels::job),
        _ => true,
    });
    if let Some(mut asked) = asked {
        asked.span.clone_from(&accounts.span);
        if asked.figures.contains(&Figure::Coverage) {
            asked.measure_coverage(logs.zone());
        }
        table::rank(&mut asked, args, prices);
        match sheets
            .iter_mut()
            .find(|sheet| sheet.by == asked.by || sheet.by[0] == By::Job && asked.by == [By::Job])
        {
            Some(same) => *same = asked,
            None => sheets.push(asked),
        }
    }
    accounts.warnings.iter().for_each(warn);
    let status = logs::finish(&logs, &args.logs)?;

    let warnings = &[accounts.warnings.clone(), logs::remarks::for_others(&logs)].concat();
    let (accounts, models, filter) = (&accounts, &models, logs.filter());
    let bill = BillContents { accounts, models, sheets: &sheets, prices, filter, warnings };
    let workbook = Workbook::new(&std::env::temp_dir(), logs.zone())?;
    let written = workbook.finish_as_bill(&bill, &mut out);
    written.and_then(|()| Ok(out.commit()?)).with_context(|| cannot_write(path))?;
    Ok(status)
}

fn question(by: &[By], prices: &Prices, logs: &Logs) -> Question {
    let mut figures = match figures::is_of_processes(by, logs) {
        true => vec![Figure::GpuHours],
        false => vec![Figure::Hours, Figure::Held],
    };
    figures.extend([Figure::Idle, Figure::Energy]);
    if logs.has_table(Table::Reservations) {
        figures.extend([Figure::Reserved, Figure::Unused]);
    }
    figures.extend(Figure::implied_by(prices));
    Question { by: by.to_vec(), figures }
}
