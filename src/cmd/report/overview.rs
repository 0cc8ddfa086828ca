//! Reads the first screen's totals, which the page shows too.

use anyhow::Result;
use history::report::figure::Figure;
use history::report::labels::Labels;
use history::report::prices::Prices;
use history::report::totals::{By, Overview, Question, Totals};
use history::report::{Faults, IdleHolders, Report};
use history::source::{LogFile, Logs};
use model::rows::Table;

use super::{figures, remarks};
use crate::cli::report::ReportArgs;
use crate::cmd::logs;

type Folds<'a> = (Report<'a>, (IdleHolders, Faults));

pub fn read(args: &ReportArgs, prices: &Prices, logs: &Logs) -> Result<Overview> {
    let questions = questions(logs, prices);
    let (mut overview, _) = finish(logs::fold(logs, || start(&questions, prices, logs))?)?;
    remarks::add(&mut overview.owners, args, logs)?;
    Ok(overview)
}

/// `questions` begin with those of [`questions`].
pub fn start<'a>(questions: &'a [Question], prices: &'a Prices, logs: &'a Logs) -> Folds<'a> {
    (Report::new(questions, prices, logs), Default::default())
}

/// Also returns the answers to any further questions.
pub fn finish((report, (idle, faults)): Folds<'_>) -> Result<(Overview, Vec<Totals>)> {
    let mut totals = report.finish()?;
    let [gpus, hosts, mut owners] = std::array::from_fn(|_| {
        let mut next = totals.remove(0);
        figures::drop_blank(&mut next);
        next
    });
    if !figures::names_any(&owners, Labels::job) {
        owners.by.retain(|by| *by != By::Job);
    }
    let (idle_holders, faults) = (idle.largest, faults.finish());
    Ok((Overview { gpus, hosts, owners, idle_holders, faults }, totals))
}

/// By GPU, by host and by owner.
pub fn questions(logs: &Logs, prices: &Prices) -> [Question; 3] {
    let is_of_processes = |file: &&LogFile| file.tables.contains(&Table::Processes);
    let are_other_tools = logs.all_files().filter(is_of_processes).all(LogFile::is_another_tools);
    // Other tools do not name the users.
    let owners: &[By] = if are_other_tools && logs.has_table(Table::Processes) {
        &[By::Process]
    } else if logs.filter().picks_processes() {
        &[By::User, By::Job]
    } else {
        &[By::User]
    };
    let ask = |by: &[By], extra| Question {
        by: by.to_vec(),
        figures: figures::for_people(by, extra, prices, logs),
    };
    let reserved: &[Figure] =
        if owners == [By::Process] { &[] } else { &[Figure::Reserved, Figure::Unused] };
    [ask(&[By::Gpu], &[][..]), ask(&[By::Host], &[][..]), ask(owners, reserved)]
}
