//! The first readings that turn `--at`, `--run` and `--last` into a filter on rows.

use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{DateTime, TimeDelta, Utc};

use super::fold;
use crate::cli::logs::LogArgs;
use crate::probe::host::users;
use history::filter::{Filter, RunChoice, RunSet};
use history::frames::Extent;
use history::runs::{Run, Runs, RunsFold, first_look};
use history::source::Logs;
use model::UsageError;
use model::range::Range;
use model::rows::{Table, user_label};

/// How far before a moment its row is looked for: as long as the recorder's rows can be, and then
/// as long as resampled ones.
const LONGEST_ROWS: [TimeDelta; 2] = [TimeDelta::hours(25), TimeDelta::days(32)];

/// The runs that the filter chooses, whole, and others of about their time. One that was on a GPU
/// which is asked for has its other GPUs too.
pub fn runs(logs: &Logs) -> Result<Runs> {
    first_look::chosen_runs(logs, |part| runs_in(part, logs))
}

/// Everyone's runs in a `part` of the logs.
fn runs_in(part: &Logs, logs: &Logs) -> Result<Runs> {
    let (asked, lists_processes) = (logs.filter(), logs.has_table(Table::Processes));
    let all_gpus = Filter { gpus: Default::default(), ..part.filter().clone() };
    let whole = part.subset(part.files_to_read().to_vec(), all_gpus);
    Ok(fold(&whole, || RunsFold::new(asked, lists_processes))?.finish())
}

/// Everyone's runs, back to the latest that `--last` means.
fn latest_runs(logs: &Logs, args: &LogArgs) -> Result<Runs> {
    let names = users(args);
    first_look::around(logs, first_look::end_of(logs), |part| {
        let found = runs_in(part, logs)?;
        let is_own = |run: &&Run| names.iter().any(|name| **name == *run.label.user);
        let basis = match found.chosen().rfind(is_own) {
            Some(run) if !std::ptr::eq(part, logs) => {
                first_look::basis_of_latest(logs, &found, run)?
            }
            _ => None,
        };
        Ok((found, basis))
    })
}

/// The rows that cover the filter's moment, if it has one.
pub fn rows_at(logs: &Logs) -> Result<Option<Extent>> {
    let Some(at) = logs.filter().at.and_then(DateTime::from_timestamp_millis) else {
        return Ok(None);
    };
    let table = if logs.has_table(Table::Gpus) { Table::Gpus } else { Table::Processes };
    let mut rows = Extent::of(&[table]);
    for longest in LONGEST_ROWS {
        let range =
            Range { since: Some(at - longest), until: Some(at + TimeDelta::milliseconds(1)) };
        let filter = Filter { at: logs.filter().at, ..logs.filter().of_everyone(range) };
        let filter = Filter { gpus: Default::default(), models: Default::default(), ..filter };
        rows = logs.subset(logs.files_of(table, range)?, filter).fold(|| Extent::of(&[table]))?;
        if rows.span().is_some() {
            break;
        }
    }
    Ok(Some(rows))
}

/// Narrows the range to those rows or, if there are none, to the moment itself.
pub fn narrow_to(logs: &mut Logs, rows: &Extent) {
    let at = logs.filter().at.unwrap_or_default();
    let (since, until) = rows.span().map_or((at, at + 1), |span| (span.start, span.end));
    let [since, until] = [since, until].map(DateTime::from_timestamp_millis);
    logs.narrow(Filter { range: Range { since, until }, ..logs.filter().clone() });
}

/// Has the filter choose the runs that `--run` and `--last` mean, among those that were there in
/// the rows `at`. Returns false if that leaves none.
pub fn narrow_to_runs(logs: &mut Logs, args: &LogArgs, at: Option<&Extent>) -> Result<bool> {
    if !logs.has_table(Table::Processes) && !logs.has_table(Table::Reservations) {
        if args.picks_runs() {
            let flag = if args.last { "--last" } else { "--run" };
            bail!(UsageError(format!(
                "these logs list no processes, so no runs: leave out {flag}"
            )));
        }
        return Ok(false);
    }
    let is_only_last = args.last && args.run.is_empty() && at.is_none();
    let all = if is_only_last { latest_runs(logs, args)? } else { runs(logs)? };
    let is_wanted = |run: &&Run| run.is_chosen && at.is_none_or(|rows| all.was_there(run, rows));
    let mut values = Vec::new();
    for given in &args.run {
        // A label may hold commas.
        match all.called(given.trim()) {
            whole if !whole.is_empty() => values.push((given.trim(), whole)),
            _ => values.extend(given.split(',').map(str::trim).map(|it| (it, all.called(it)))),
        }
    }
    let mut chosen: Vec<_> = all.all.iter().filter(is_wanted).collect();
    if !args.run.is_empty() {
        let named = || values.iter().flat_map(|(_, runs)| runs);
        chosen.retain(|run| named().any(|it| it.label.key == run.label.key));
    }
    if args.last {
        chosen = vec![latest(&chosen, &all, args)?];
    }
    let is_any = !chosen.is_empty();
    let moment = args.range(Utc::now()).since.map(|at| format!("at {}", logs.zone().show(at)));
    match &chosen[..] {
        _ if !args.last && !args.run.is_empty() => {}
        [only] => values = vec![(only.label.name.or(&only.label.id), chosen)],
        [] => {}
        _ => values = vec![(moment.as_deref().unwrap_or_default(), chosen)],
    }

    let mut filter = logs.filter().clone();
    let choice = |(name, mut runs): (&str, Vec<&Run>)| {
        runs.retain(|run| at.is_none_or(|rows| all.was_there(run, rows)));
        RunChoice { name: name.to_owned(), runs: Arc::new(RunSet::of(&all, runs, filter.is_live)) }
    };
    filter.processes.runs = values.into_iter().map(choice).collect();
    logs.narrow(filter);
    Ok(is_any)
}

/// Those of `--user`, or else whoever asks, by name and by number.
pub fn users(args: &LogArgs) -> Vec<String> {
    if !args.user.is_empty() {
        return args.user.clone();
    }
    let uid = rustix::process::getuid().as_raw();
    vec![user_label(&users::look_up(uid), Some(uid)), user_label("", Some(uid))]
}

/// Of `--user`, or else of whoever asks. Other tools' logs name no users.
fn latest<'a>(chosen: &[&'a Run], all: &Runs, args: &LogArgs) -> Result<&'a Run> {
    let own_names = users(args);
    let takes_anyones =
        !args.user.is_empty() || !all.all.iter().any(|it| it.label.has_known_user());
    let is_own = |run: &&&Run| takes_anyones || own_names.iter().any(|it| **it == *run.label.user);
    match (chosen.iter().rfind(is_own), chosen.last()) {
        (Some(run), _) => Ok(run),
        (None, Some(others)) => bail!(
            "--last finds no run of {} in these logs: for another's, add --user {}",
            own_names[0],
            others.label.user
        ),
        (None, None) if all.all.is_empty() => bail!(
            "--last finds no run, since nothing has run on a GPU in these logs or in that range"
        ),
        (None, None) => {
            bail!("--last finds no run that passes the other filters: gpulogd runs lists them all")
        }
    }
}
