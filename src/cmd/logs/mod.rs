//! What every command that reads logs does around the reading: find them, show progress, warn.

pub mod choose;
pub mod earlier;
mod fresh;
#[allow(unsafe_code)]
mod heap;
mod hints;
pub mod remarks;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{DateTime, TimeDelta, Utc};
use indicatif::{ProgressBar, ProgressStyle};

use super::{log_dir, say, warn};
use crate::cli::logs::LogArgs;
use history::filter::Filter;
use history::frames::Fold;
use history::output::Inputs;
use history::report::coverage::{Coverage, EarlierHost};
use history::source::import::Hints;
use history::source::{Logs, Options, WarningKind, account_map};
use model::UsageError;
use model::block::Name;
use model::range::Range;

/// A run shorter than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(700);
/// A row ends a moment after it is due.
const ROW_DELAY: TimeDelta = TimeDelta::seconds(1);
const REDRAW: Duration = Duration::from_millis(100);

pub fn find(args: &LogArgs) -> Result<Logs> {
    let (paths, options) = paths_and_options(args)?;
    find_with(&paths, options, args)
}

/// As [`find`], for a command that has adjusted what [`paths_and_options`] gave.
pub fn find_with(paths: &[PathBuf], options: Options, args: &LogArgs) -> Result<Logs> {
    if args.picks_runs() {
        catch_up(paths, args);
    }
    let mut logs = Logs::find(paths, options)?;
    if let Some(rows) = choose::rows_at(&logs)? {
        choose::narrow_to(&mut logs, &rows);
    }
    if args.picks_runs() {
        choose::narrow_to_runs(&mut logs, args, None)?;
    }
    Ok(logs)
}

/// As [`find`], for a command that is about runs: `--at` chooses those that were there, whole.
pub fn find_whole_runs(args: &LogArgs) -> Result<Logs> {
    let (paths, options) = paths_and_options(args)?;
    if args.at.is_none() {
        if !args.picks_runs() {
            catch_up(&paths, args);
        }
        return find_with(&paths, options, args);
    }
    let mut logs = Logs::find(&paths, options)?;
    let (at_the_moment, rows) = (logs.filter().clone(), choose::rows_at(&logs)?);
    logs.narrow(Filter { at: None, ..at_the_moment.clone() });
    let has_runs = choose::narrow_to_runs(&mut logs, args, rows.as_ref())?;
    if !has_runs && let Some(rows) = &rows {
        // Only the GPUs' own rows of that moment are left to show.
        logs.narrow(Filter { at: at_the_moment.at, ..logs.filter().clone() });
        choose::narrow_to(&mut logs, rows);
    }
    Ok(logs)
}

/// Only an answer about particular runs would be wrong without the latest, and is worth a long wait.
fn catch_up(paths: &[PathBuf], args: &LogArgs) {
    let users = if args.picks_runs() { choose::users(args) } else { Vec::new() };
    if args.range(Utc::now()).until.is_none() {
        paths.iter().filter(|path| path.is_dir()).for_each(|dir| _ = fresh::catch_up(dir, &users));
    }
}

pub fn paths_and_options(args: &LogArgs) -> Result<(Vec<PathBuf>, Options)> {
    heap::keep_freed_memory();
    let mut filter = args.filter(Utc::now());
    if let Some(path) = &args.account_map {
        filter.account_map = Arc::new(account_map(path)?);
    }
    if filter.range.is_empty() {
        bail!(UsageError("--since must be before --until, which is exclusive".to_owned()));
    }
    let options = Options {
        filter,
        hints: Hints {
            zone: args.timezone,
            columns: args.columns.clone(),
            assume_interval: args.assume_interval,
            assume_gpus: args.assume_gpus.map(usize::from),
            date_order: args.date_order,
            decimal_mark: args.decimal_mark,
        },
        ..Options::default()
    };
    if let Some(hint) = args.paths.iter().find_map(|path| hints::for_missing(path)) {
        bail!(hint);
    }
    if !args.paths.is_empty() {
        return Ok((args.paths.clone(), options));
    }
    let dir = log_dir::for_reading(args.log_dir.as_deref())?;
    say(format_args!("reading {}", dir.display()));
    Ok((vec![dir], options))
}

/// What an output must not replace.
pub fn inputs(logs: &Logs, args: &LogArgs) -> Inputs {
    Inputs::of(logs.all_files().map(|file| &file.path).chain(&args.paths))
}

/// Has `coverage` measured against the range that was asked for, and every host that it concerns.
pub fn cover_the_range(logs: &Logs, args: &LogArgs, coverage: &mut Coverage) -> Result<()> {
    if coverage.gpus == 0 {
        if logs.filter().picks_processes() && logs.filter().range.since.is_some() {
            let present = earlier::hosts_in_range(logs)?;
            if !present.is_empty() {
                coverage.silent = silent_hosts(logs, &present)?;
            }
        }
        return Ok(());
    }
    coverage.asked = Range { until: end_asked(args, logs.filter()), ..logs.filter().range };
    coverage.silent = silent_hosts(logs, &coverage.hosts)?;
    Ok(())
}

/// `--since 7d` asks about the days up to now. After a date, the logs end where they end.
pub fn end_asked(args: &LogArgs, asked: &Filter) -> Option<DateTime<Utc>> {
    let (now, is_relative) = (Utc::now(), args.since.is_some_and(|since| since.is_relative()));
    asked.range.until.or(is_relative.then_some(now)).map(|until| until.min(now))
}

fn silent_hosts(logs: &Logs, present: &BTreeSet<Name>) -> Result<Vec<EarlierHost>> {
    let mut hosts = earlier::hosts(logs, present)?;
    // A host whose last row reaches well into the range was not silent in it.
    hosts.retain(|host| Some(host.last_end - ROW_DELAY) <= logs.filter().range.since);
    Ok(hosts)
}

/// [`Logs::fold`], with a bar on a terminal if it takes long.
pub fn fold<F: Fold>(logs: &Logs, start: impl Fn() -> F + Sync) -> Result<F> {
    if !io::stderr().is_terminal() {
        return logs.fold(start);
    }
    let (before, total_bytes) = (logs.bytes_read(), logs.size(start().wanted()));
    let (working, done) = mpsc::channel::<()>();
    let is_working = move |wait| done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    thread::scope(|scope| {
        let _hung_up_when_done = working;
        scope.spawn(move || {
            if !is_working(PATIENCE) {
                return;
            }
            let style =
                ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left");
            let bar = ProgressBar::new(total_bytes)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
                .with_position(logs.bytes_read() - before);
            while is_working(REDRAW) {
                bar.set_position(logs.bytes_read() - before);
            }
            bar.finish_and_clear();
        });
        logs.fold(start)
    })
}

/// Prints the warnings, and applies `--strict`.
pub fn finish(logs: &Logs, args: &LogArgs) -> Result<ExitCode> {
    logs.warnings().iter().for_each(warn);
    apply_strict(logs, args)
}

pub fn apply_strict(logs: &Logs, args: &LogArgs) -> Result<ExitCode> {
    let warnings = logs.warnings();
    for (kind, what) in [(WarningKind::Loss, "were left out"), (WarningKind::Gap, "are missing")] {
        if args.strict && warnings.iter().any(|warning| warning.kind == kind) {
            bail!("some rows {what}, and --strict is set");
        }
    }
    Ok(ExitCode::SUCCESS)
}
