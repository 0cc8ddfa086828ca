//! `gpulogd explain`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, TimeDelta, Utc};

use super::logs::{self, earlier, remarks};
use super::warn;
use crate::cli::explain::{ExplainArgs, ExplainFormat};
use history::explain::{
    self, Evidence, Exemptions, ExplainFold, Explanation, Hindsight, HostEvents,
    MOST_GPUS_CHARTED_IN_REVIEW, Scope,
};
use history::filter::Filter;
use history::frames::{Extent, Fold};
use history::output::{Output, cannot_write};
use history::runs::{Runs, first_look};
use history::source::{LogFile, Logs};
use model::UsageError;
use model::range::Range;
use model::rows::Table;
use model::text::list_some;

/// How long before a run a fault that is still open is looked for. For a host there is no limit.
const RUNS_LOOK_BACK: TimeDelta = TimeDelta::days(30);

/// What a review lists for people, unless `--min-gpu-hours` is given.
const LEAST_GPU_HOURS: f64 = 1.0;

const MOST_HOSTS_NAMED: usize = 5;

pub fn run(args: &ExplainArgs) -> Result<ExitCode> {
    let format = args.format()?;
    let mut logs = logs::find_whole_runs(&args.logs)?;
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
    let mut explanation = read(&mut logs, &asked, args, &mut remarks)?;
    let is_for_people = explanation.scope == Scope::Review && format != ExplainFormat::Json;
    explanation.least_gpu_hours =
        args.min_gpu_hours.unwrap_or(if is_for_people { LEAST_GPU_HOURS } else { 0.0 });
    if args.hide_others {
        explain::hide_others(&mut explanation);
    }
    remarks.iter().for_each(warn);
    let in_full = || logs.warnings().into_iter().map(|warning| warning.message).collect();
    let on_stderr: Vec<_> = if args.hide_others { remarks::for_others(&logs) } else { in_full() };
    match format {
        ExplainFormat::Json => remarks.extend(on_stderr.clone()),
        _ => remarks.extend(remarks::for_others(&logs)),
    }
    let written = match format {
        ExplainFormat::Text => explain::print::text(&explanation, zone, &mut out),
        ExplainFormat::Json => explain::print::json(&explanation, &remarks, zone, &mut out),
        ExplainFormat::Html => {
            out.write_all(history::page::explanation_page(&explanation, &remarks, zone).as_bytes())
        }
    };
    let written = written.and_then(|()| out.flush());
    on_stderr.iter().for_each(warn);
    let status = logs::apply_strict(&logs, &args.logs);
    // The messages are written also if a pager has stopped reading the review.
    if let (Some(dir), Ok(_)) = (&args.per_user, &status) {
        explanation.least_gpu_hours = args.min_gpu_hours.unwrap_or(LEAST_GPU_HOURS);
        explain::print::letters(explanation, zone, dir)?;
    }
    written.context(cannot_write(path))?;
    let status = status?;
    out.commit().context(cannot_write(path))?;
    Ok(status)
}

fn read(
    logs: &mut Logs,
    asked: &Filter,
    args: &ExplainArgs,
    remarks: &mut Vec<String>,
) -> Result<Explanation> {
    let scope = Scope::of(asked);
    if scope == Scope::Processes {
        let tables = [Table::Processes, Table::Reservations, Table::Runs];
        let extent = first_look::around(logs, first_look::clue(logs)?, |part| {
            let extent = logs::fold(part, || Extent::of(&tables))?;
            let basis = extent.reach();
            Ok((extent, basis))
        })?;
        if extent.hosts.is_empty() {
            remarks.push(remarks::no_rows(logs)?);
            let subject = subject(asked, &Runs::default());
            return Ok(Explanation { scope, subject, ..Explanation::default() });
        }
        remarks.extend(remarks::unmatched_values(logs));
        // The other GPUs are read too, for their clocks.
        logs.narrow(Filter { gpus: Default::default(), ..extent.surroundings(asked) });
    }
    let lists_processes = logs.has_table(Table::Processes);
    let hosts: BTreeSet<_> = logs.files_to_read().iter().filter_map(LogFile::only_host).collect();
    let has_room = scope != Scope::Review || hosts.len() <= MOST_GPUS_CHARTED_IN_REVIEW;
    let is_charted = has_room && args.format()? != ExplainFormat::Json;
    let exemptions = Exemptions::new(&args.exempt);
    let start = || ExplainFold::new(asked, &exemptions, lists_processes, is_charted);
    let seen = logs::fold(logs, start)?.finish();
    let exempt_runs = exemptions.runs(&seen);
    remarks.extend(exemptions.unmatched().iter().map(|it| format!("--exempt {it} matches no run")));
    let (subject, has_undated_rows) = (subject(asked, &seen.runs), seen.runs.has_undated_rows);
    let until = logs::end_asked(&args.logs, asked).map(|until| until.timestamp_millis());
    let known = hindsight(logs, asked, until, &seen)?;
    let begun =
        known.newcomers.iter().map(|(host, at)| format!("{} on {host}", logs.zone().show(*at)));
    if !known.newcomers.is_empty() {
        remarks.push(format!("the logs begin only at {}", list_some(begun, MOST_HOSTS_NAMED)));
    }
    let mut explanation = explain::conclude(seen, known, scope, subject)?;
    explanation.exempt(&exempt_runs);
    if explanation.is_empty() && has_undated_rows {
        let remedy = "log the date and time too, or sum this log up with gpulogd report";
        remarks.push(format!("processes cannot be explained without dates: {remedy}"));
    } else if explanation.gpus.is_empty() && !explanation.runs.is_empty() {
        let remedy = "name the other tables too, or choose whole runs with --run";
        remarks.push(format!("a run matches, but none of its processes on a GPU: {remedy}"));
    } else if explanation.is_empty() && scope == Scope::Processes {
        remarks.push("only display or MPS servers match, and they are not judged".to_owned());
    } else if explanation.gpus.is_empty()
        && explanation.events.is_empty()
        && scope != Scope::Processes
    {
        remarks.push(remarks::no_rows(logs)?);
    } else if scope != Scope::Processes {
        remarks.extend(remarks::unmatched_values(logs));
    }
    Ok(explanation)
}

/// Reads the events from before the rows that were read, and where hosts' logs end.
fn hindsight(
    logs: &Logs,
    asked: &Filter,
    until: Option<i64>,
    seen: &Evidence,
) -> Result<Hindsight> {
    let (scope, read) = (Scope::of(asked), logs.filter());
    let since = asked.range.since.map(|since| since.timestamp_millis());
    let mut known = Hindsight { since, until, ..Hindsight::default() };
    let events_in = |range: Range| -> Result<HostEvents> {
        let filter = Filter { models: Default::default(), ..read.of_everyone(range) };
        logs.subset(logs.files_of(Table::Events, range)?, filter).fold(HostEvents::default)
    };
    if let Some(start) = read.range.since {
        let since = start.checked_sub_signed(RUNS_LOOK_BACK).filter(|_| scope == Scope::Processes);
        let before = Range { since, until: Some(start) };
        known.events = events_in(before)?;
        if scope != Scope::Processes {
            known.absent = earlier::last_rows(logs, read.of_everyone(before), &seen.hosts())?;
        }
        if scope == Scope::Place && until.is_some() {
            known.newcomers = earlier::newcomers(logs, seen.late_hosts(start), &seen.hosts())?;
        }
    }
    // A review has read every host to the end.
    let cut = seen.first_cut(scope, &known.absent, Utc::now().timestamp_millis());
    if let (Some(cut), false) = (cut, scope == Scope::Review) {
        let after = Range { since: DateTime::from_timestamp_millis(cut), until: asked.range.until };
        known.later = earlier::last_rows(
            logs,
            Filter { range: after, ..Filter::default() },
            &BTreeSet::new(),
        )?;
        if read.range.until != asked.range.until {
            known.events.merge(events_in(Range { since: read.range.until, ..after })?)?;
        }
    }
    Ok(known)
}

/// As in `job slurm:4242`, also if that was given as `4242`. A launcher is named by its PID.
fn subject(asked: &Filter, runs: &Runs) -> String {
    let mut flags = asked.processes.flags();
    flags.extend(asked.places());
    let mut parts = Vec::new();
    for flag in flags.iter().filter(|flag| !flag.given.is_empty()) {
        let spelled = |given: &String| {
            let known = runs.chosen().map(|run| &run.label).find_map(|run| match flag.name {
                "run" if *run.id == **given => run.launcher_pid().map(|pid| pid.to_string()),
                "job" | "pod" => {
                    let full = if flag.name == "job" { &run.job } else { &run.pod };
                    (full.split_once(':')?.1 == given).then(|| full.to_string())
                }
                _ => None,
            });
            known.unwrap_or_else(|| given.clone())
        };
        let values: Vec<_> = flag.given.iter().map(spelled).collect();
        let noun = if flag.name == "pid" { "process" } else { flag.name };
        parts.push(format!("{noun} {}", values.join(", ")));
    }
    if parts.is_empty() { "all jobs".to_owned() } else { parts.join(", ") }
}
