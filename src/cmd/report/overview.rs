//! Reads the first screen's totals, which the page shows too.

use anyhow::Result;

use super::figures;
use super::totals::{Question, TotalsReader};
use crate::cmd::logs;
use history::report::figure::Figure;
use history::report::prices::Prices;
use history::report::totals::{By, Overview};
use history::report::{Faults, IdleHolders};
use history::source::{LogFile, Logs};
use history::stays::StaysFold;
use model::rows::Table;

/// The reader is also good for the questions that are to follow.
pub fn read(
    logs: &mut Logs,
    prices: &Prices,
    later: &[Question],
) -> Result<(Overview, TotalsReader)> {
    let questions = questions(logs, prices);
    let reader = TotalsReader::prepare(logs, prices, &[&questions[..], later].concat())?;
    let start = || {
        let summaries: Vec<_> = questions.iter().map(|it| reader.start(logs, it)).collect();
        (summaries, IdleHolders::default())
    };
    let (summaries, mut idle_holders, faults);
    if logs.filter().picks_processes() && logs::has_table(logs, Table::Events) {
        // Which events concern the processes is known only once those have been read.
        let stays;
        ((summaries, idle_holders), stays) = logs::fold(logs, || (start(), StaysFold::default()))?;
        logs::follow_stays(logs, stays);
        faults = logs::fold(logs, Faults::default)?;
    } else {
        ((summaries, idle_holders), faults) = logs::fold(logs, || (start(), Faults::default()))?;
    }
    if idle_holders.needs_recount() {
        idle_holders = logs::fold(logs, || idle_holders.recount())?;
    }
    let mut totals = reader.complete(logs, &questions, summaries)?;
    totals.iter_mut().for_each(|totals| figures::drop_blank(totals, prices));
    let (gpus, hosts, owners) = (totals.remove(0), totals.remove(0), totals.remove(0));
    let (idle_holders, faults) = (idle_holders.finish(), faults.finish());
    Ok((Overview { gpus, hosts, owners, idle_holders, faults }, reader))
}

/// By GPU, by host and by owner.
fn questions(logs: &Logs, prices: &Prices) -> [Question; 3] {
    let is_of_processes = |file: &&LogFile| file.tables.contains(&Table::Processes);
    let are_other_tools = logs.all_files().filter(is_of_processes).all(LogFile::is_another_tools);
    // Other tools do not name the users.
    let owners: &[By] = if are_other_tools && logs::has_table(logs, Table::Processes) {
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
