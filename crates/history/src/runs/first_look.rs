//! Finds a job or the latest run in long logs, without reading every day of them.
//!
//! A [`clue`] says roughly when to look. The recorder logs an event for each process that comes or
//! goes, and events are a thousandth of the logs, so they serve as an index of jobs. [`around`] then
//! reads the files of that time, and ever more of them until what it found lies well inside. Without
//! a clue it reads everything.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::{DateTime, NaiveDate, Utc};
use model::periods::{DAY, MINUTE, Period};
use model::range::Range;
use model::rows::{RunColumn, RunRow, Table};
use rayon::prelude::*;

use super::{Run, Runs};
use crate::filter::{Filter, ProcessFilter};
use crate::frames::{Extent, Fold, Frame};
use crate::source::{ColumnSet, LogFile, Logs};

/// What was found is whole if the logs that were read go on without it for this long, and a row.
const CLEARANCE: i64 = 15 * MINUTE;
/// Each further reading reaches this many times as far beyond what is known.
const GROWTH: i64 = 4;
/// Later than any row, and safe to add to.
const FOR_EVER: i64 = i64::MAX / 4;

/// Gives `look` some of the logs. It returns its answer and the time that this rests on, or `None`
/// if it needs more to tell. At last it is given them all, and then its answer stands.
pub fn around<T>(
    logs: &Logs,
    clue: Option<Period>,
    look: impl Fn(&Logs) -> Result<(T, Option<Period>)>,
) -> Result<T> {
    let (Some(mut known), Some(starts)) = (clue, file_starts(logs)) else {
        return Ok(look(logs)?.0);
    };
    let (asked, mut reach) = (logs.filter().range, 0);
    loop {
        // A file is read whole, so the range may as well end where files do.
        let wanted = known.widened(CLEARANCE + reach);
        let [before, after] =
            [wanted.start, wanted.end].map(|at| starts.partition_point(|it| *it <= at));
        let since = if before > 1 { Some(starts[before - 1]) } else { None };
        let until = starts.get(after).copied();
        if since.is_none() && until.is_none() {
            return Ok(look(logs)?.0);
        }
        let range =
            Range { since: time(since).max(asked.since), until: time(until).or(asked.until) };
        let filter = Filter { range, ..logs.filter().clone() };
        let part = logs.subset(logs.files_to_read().iter().cloned(), filter);
        let (answer, basis) = look(&part)?;
        if let Some(basis) = basis {
            let needed = basis.widened(CLEARANCE);
            if since.is_none_or(|it| it <= needed.start) && until.is_none_or(|it| it > needed.end) {
                logs.warnings.take_from(&part.warnings);
                return Ok(answer);
            }
            known = known.joined(basis);
        }
        reach = reach.saturating_mul(GROWTH).clamp(DAY / 2, FOR_EVER);
    }
}

/// The runs that the filter chooses, whole, and others of about their time. `read` gives all the
/// runs in a part of the logs.
pub fn chosen_runs(logs: &Logs, read: impl Fn(&Logs) -> Result<Runs>) -> Result<Runs> {
    around(logs, clue(logs)?, |part| {
        let found = read(part)?;
        let span = found.chosen().map(|run| run.span).reduce(Period::joined);
        let basis = span.map(|span| span.widened(found.longest_row));
        Ok((found, basis))
    })
}

fn time(millis: Option<i64>) -> Option<DateTime<Utc>> {
    millis.and_then(DateTime::from_timestamp_millis)
}

/// When the files of `gpus` start, in order. `None` if some file may hold any host or time.
fn file_starts(logs: &Logs) -> Option<Vec<i64>> {
    let mut starts = Vec::new();
    for file in logs.files_to_read() {
        let (start, _) = file.earliest.zip(file.only_host())?;
        if file.may_have(Table::Gpus) {
            starts.push(start.timestamp_millis());
        }
    }
    starts.dedup();
    Some(starts)
}

/// Some of the time of the runs or the jobs that the filter chooses.
pub fn clue(logs: &Logs) -> Result<Option<Period>> {
    let ProcessFilter { runs, jobs, .. } = &logs.filter().processes;
    if !runs.is_empty() {
        return Ok(runs.iter().filter_map(|choice| choice.runs.span()).reduce(Period::joined));
    }
    let Some(span) = time_of_jobs(logs, jobs.iter().cloned().collect())? else { return Ok(None) };
    // The other tasks of an array have other numbers in their events.
    let [since, until] = [span.start - DAY, span.end + 1].map(|at| time(Some(at)));
    let processes =
        ProcessFilter { jobs: jobs.iter().cloned().collect(), ..ProcessFilter::default() };
    let filter = Filter { processes, range: Range { since, until }, ..Filter::default() };
    let files = logs.files_to_read().iter().filter(|file| file.may_have(Table::Runs));
    let is_an_array = logs.subset(files.cloned(), filter).fold(IsAnArray::default)?.0;
    Ok(if is_an_array { None } else { Some(span) })
}

/// The clue to the latest run: the time from the start of the last file on.
pub fn end_of(logs: &Logs) -> Option<Period> {
    Some(Period { start: file_starts(logs)?.last()? + CLEARANCE, end: FOR_EVER })
}

/// The time that it takes to know that a run of `found`, in some of `logs`, is whole and the latest.
pub fn basis_of_latest(logs: &Logs, found: &Runs, run: &Run) -> Result<Option<Period>> {
    let start = found.hosts_of(run).filter_map(|part| part.born).fold(run.span.start, i64::min);
    let basis = Period { start: start - found.longest_row, end: FOR_EVER };
    if !run.label.job.is_empty() {
        // It may have been on a GPU before, and then queued again.
        let events = time_of_jobs(logs, vec![run.label.job.to_string()])?;
        return Ok(events.map(|events| basis.joined(events)));
    }
    // A pod's processes may come and go, and no event names it. Only these tables follow it throughout.
    let is_followed = found.hosts_of(run).any(|part| part.has_own_rows)
        || found.stays_of(run).any(|stay| !stay.reserved.is_empty());
    Ok(if run.label.is_guessed || is_followed { Some(basis) } else { None })
}

/// The time in which the index has them. `None` unless it has each.
fn time_of_jobs(logs: &Logs, jobs: Vec<String>) -> Result<Option<Period>> {
    if jobs.is_empty() || file_starts(logs).is_none() {
        return Ok(None);
    }
    let index = index_of_jobs(logs).into_par_iter();
    let files: Vec<_> = index.filter(|file| file.may_mention(&jobs)).cloned().collect();
    let processes = ProcessFilter { jobs: jobs.into_iter().collect(), ..ProcessFilter::default() };
    let filter = Filter { processes, range: logs.filter().range, ..Filter::default() };
    let index = logs.subset(files, filter);
    let extent =
        index.fold(|| Extent::of(&[Table::Events, Table::Processes, Table::Reservations]))?;
    let has_each = index.filter().processes.flags().iter().all(|flag| flag.unmatched.is_empty());
    Ok(extent.span().filter(|_| has_each && index.warnings().is_empty()))
}

/// The events, and the files that may have a job of which those say nothing: the events may begin
/// late, and a job that only reserves has an event only at its end, and only where `runs` is kept.
fn index_of_jobs(logs: &Logs) -> Vec<&LogFile> {
    fn day_of(file: &LogFile) -> Option<(&str, NaiveDate)> {
        Some((file.only_host()?, file.earliest?.date_naive()))
    }
    let days_of = |table| -> BTreeSet<_> {
        logs.files_to_read().iter().filter(|it| it.may_have(table)).filter_map(day_of).collect()
    };
    let with_runs = days_of(Table::Runs);
    let first_events: BTreeMap<_, _> = days_of(Table::Events).into_iter().rev().collect();
    let last_days: BTreeMap<_, _> = days_of(Table::Reservations).into_iter().collect();
    let is_needed = |file: &&LogFile| {
        let Some(day @ (host, date)) = day_of(file) else { return true };
        let has_events = first_events.get(host).is_some_and(|first| *first <= date);
        let has_endings =
            has_events && with_runs.contains(&day) && last_days.get(host) != Some(&date);
        file.may_have(Table::Events)
            || file.may_have(Table::Processes) && !has_events
            || file.may_have(Table::Reservations) && !has_endings
    };
    logs.files_to_read().iter().filter(is_needed).collect()
}

/// Whether a chosen job has given its number to an array, as one task of each does under Slurm.
#[derive(Default)]
struct IsAnArray(bool);

impl Fold for IsAnArray {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with(&[RunColumn::job, RunColumn::array_task])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for row in frame.chosen::<RunRow>() {
            let array = row.array_task().split_once('_').map(|(array, _)| array);
            self.0 |= array.is_some_and(|array| row.job().ends_with(array));
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.0 |= other.0;
        Ok(())
    }
}
