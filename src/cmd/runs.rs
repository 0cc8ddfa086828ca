//! `gpulogd runs`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::logs::{self, remarks};
use super::{say, warn};
use crate::cli::events::EventsFormat;
use crate::cli::runs::RunsArgs;
use history::filter::Filter;
use history::runs::{RunsFold, first_look, print};
use model::rows::Table;

pub fn run(args: &RunsArgs) -> Result<ExitCode> {
    let mut logs = logs::find_whole_runs(&args.logs)?;
    let (asked, lists_processes) = (logs.filter().clone(), logs.has_table(Table::Processes));
    // A run that was on one of the GPUs asked for is listed with all that it had.
    logs.narrow(Filter { gpus: Default::default(), ..asked.clone() });
    let runs = first_look::chosen_runs(&logs, |part| {
        Ok(logs::fold(part, || RunsFold::new(&asked, lists_processes))?.finish())
    })?;
    logs.narrow(asked.clone());
    let listed: Vec<_> = runs.chosen().map(|run| runs.summary(run)).collect();

    let mut remarks = remarks::idle_flags(&logs, &args.logs);
    if runs.has_undated_rows {
        remarks.push("rows without dates belong to no run: gpulogd report sums them up".to_owned());
    } else if !listed.is_empty() {
        remarks.extend(remarks::unmatched_values(&logs));
    } else if asked.takes_all() {
        say("nothing has run on a GPU in these logs");
    } else {
        remarks.push(remarks::no_rows(&logs)?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        EventsFormat::Table => print::table(&listed, logs.zone(), &mut out)?,
        EventsFormat::Csv => print::csv(&listed, &mut out)?,
        EventsFormat::Json => {
            print::json(&listed, &remarks::after_warnings(&logs, &remarks), &mut out)?;
        }
    }
    out.flush()?;
    remarks.iter().for_each(warn);
    logs::finish(&logs, &args.logs)
}
