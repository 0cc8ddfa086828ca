//! `gpulogd report -o bill.xlsx`.

use anyhow::Result;

use super::{figures, remarks, table};
use crate::cli::report::ReportArgs;
use crate::cmd::logs;
use history::export::xlsx::BillContents;
use history::report::figure::Figure;
use history::report::labels::Labels;
use history::report::prices::Prices;
use history::report::totals::{By, Question, Totals};
use history::report::{Report, is_of_processes};
use history::source::Logs;
use model::rows::Table;

const SHEETS: [&[By]; 4] =
    [&[By::Account], &[By::User], &[By::Job, By::User, By::Account, By::Model], &[By::Model]];

pub fn read<'a>(args: &ReportArgs, prices: &Prices, logs: &'a Logs) -> Result<BillContents<'a>> {
    let mut questions = SHEETS.map(|by| question(by, prices, logs)).to_vec();
    if args.shapes_a_table() {
        questions.push(table::question(args, prices, logs)?);
    }
    let mut sheets = logs::fold(logs, || Report::new(&questions, prices, logs))?.finish()?;
    remarks::add(&mut sheets[0], args, logs)?;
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
            asked.measure_coverage();
        }
        table::rank(&mut asked, args);
        let is_same =
            |it: &&mut Totals| it.by == asked.by || it.by[0] == By::Job && asked.by == [By::Job];
        match sheets.iter_mut().find(is_same) {
            Some(same) => *same = asked,
            None => sheets.push(asked),
        }
    }
    let warnings = [accounts.warnings.clone(), logs::remarks::for_others(logs)].concat();
    Ok(BillContents { accounts, models, sheets, filter: logs.filter(), warnings })
}

fn question(by: &[By], prices: &Prices, logs: &Logs) -> Question {
    let mut figures = match is_of_processes(by, logs) {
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
