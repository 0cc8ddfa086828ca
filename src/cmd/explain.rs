//! `gpulogd explain`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use chrono::Utc;

use super::logs::{self, remarks};
use super::warn;
use crate::cli::explain::{ExplainArgs, ExplainFormat};
use history::explain::{self, DevicesFold, EventHistory, Explanation, JoinPlan, Scope, StaysFold};
use history::filter::Filter;
use history::frames::Extent;
use history::output::{Output, cannot_write};
use history::source::Logs;
use model::UsageError;
use model::periods::Period;
use model::rows::Table;

pub fn run(args: &ExplainArgs) -> Result<ExitCode> {
    let format = args.format()?;
    let mut logs = logs::find(&args.logs)?;
    let (asked, zone) = (logs.filter().clone(), logs.zone());
    if args.hide_others && !asked.picks_processes() {
        let flags = remarks::PROCESS_FLAGS;
        bail!(UsageError(format!("--hide-others needs to know who is not other: add {flags}")));
    }
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let mut out = Output::create(path, &logs::inputs(&logs, &args.logs))?;
    if format == ExplainFormat::Html && out.is_terminal() {
        bail!(UsageError("a page is for a browser: add -o explain.html".to_owned()));
    }
    let mut remarks = remarks::idle_flags(&logs, &args.logs);
    let mut explanation = read(&mut logs, &asked, &mut remarks)?;
    if args.hide_others {
        explain::hide_others(&mut explanation);
    }
    remarks.iter().for_each(warn);
    match format == ExplainFormat::Json && !args.hide_others {
        true => remarks.extend(logs.warnings().into_iter().map(|warning| warning.message)),
        false => remarks.extend(remarks::for_others(&logs)),
    }
    let written = match format {
        ExplainFormat::Text => explain::print::text(&explanation, zone, &mut out),
        ExplainFormat::Json => explain::print::json(&explanation, &remarks, zone, &mut out),
        ExplainFormat::Html => {
            out.write_all(history::page::explanation_page(&explanation, &remarks, zone).as_bytes())
        }
    };
    written.and_then(|()| out.flush()).context(cannot_write(path))?;
    let status = logs::finish(&logs, &args.logs)?;
    out.commit().context(cannot_write(path))?;
    Ok(status)
}

fn read(logs: &mut Logs, asked: &Filter, remarks: &mut Vec<String>) -> Result<Explanation> {
    let scope = Scope::of(asked);
    if scope == Scope::Processes {
        let extent = logs::fold(logs, Extent::of_processes_and_reservations)?;
        if extent.hosts.is_empty() {
            remarks.push(remarks::no_rows(logs)?);
            return Ok(Explanation::new(scope, subject(asked, &[])));
        }
        remarks.extend(remarks::unmatched_values(logs));
        // The other GPUs are read too, for their clocks.
        logs.narrow(Filter { gpus: Default::default(), ..extent.surroundings(asked) });
    }
    let lists_processes = logs.has_table(Table::Processes);
    let stays = logs::fold(logs, || StaysFold::new(asked, lists_processes))?.finish();
    let plan = JoinPlan::new(&stays, scope);
    let devices = logs::fold(logs, || DevicesFold::new(&plan))?;
    let subject = subject(asked, &stays.chosen_jobs_and_pods());
    let history =
        if scope == Scope::Review { EventHistory::default() } else { history(logs, asked)? };
    let explanation = explain::conclude(devices, history, subject, closed_range(asked));
    if explanation.is_empty() && stays.has_undated_rows {
        let remedy = "log the date and time too, or sum this log up with gpulogd report";
        remarks.push(format!("processes cannot be explained without dates: {remedy}"));
    } else if explanation.is_empty() && scope == Scope::Processes {
        remarks.push("only display or MPS servers match, and they are not judged".to_owned());
    } else if explanation.is_empty() {
        remarks.push(remarks::no_rows(logs)?);
    } else if scope != Scope::Processes {
        remarks.extend(remarks::unmatched_values(logs));
    }
    Ok(explanation)
}

fn history(logs: &Logs, asked: &Filter) -> Result<EventHistory> {
    let filter = EventHistory::filter(logs.filter(), asked);
    logs.subset(logs.files_of(Table::Events, filter.range)?, filter).fold(EventHistory::default)
}

/// As in `job slurm:4242`. `logged` has the full spelling of what may have been given as `4242`.
fn subject(asked: &Filter, logged: &[&str]) -> String {
    let mut flags = asked.processes.flags();
    flags.extend(asked.places());
    let mut parts = Vec::new();
    for flag in flags.iter().filter(|flag| !flag.given.is_empty()) {
        let mut values = Vec::new();
        for given in &flag.given {
            let is_it = |full: &&&str| full.split_once(':').is_some_and(|(_, id)| id == given);
            match logged.iter().find(is_it) {
                Some(full) if matches!(flag.name, "job" | "pod") => values.push(*full),
                _ => values.push(given.as_str()),
            }
        }
        let noun = if flag.name == "pid" { "process" } else { flag.name };
        parts.push(format!("{noun} {}", values.join(", ")));
    }
    if parts.is_empty() { "all jobs".to_owned() } else { parts.join(", ") }
}

fn closed_range(asked: &Filter) -> Option<Period> {
    let (since, until) = (asked.range.since?, asked.range.until?.min(Utc::now()));
    Some(Period { start: since.timestamp_millis(), end: until.timestamp_millis() })
}
