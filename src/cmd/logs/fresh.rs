//! A run that has just begun or ended is in no row until the interval closes, which may take a
//! minute. So a question about runs first has the recorder close it, or waits for that.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use rustix::process::{Pid, Signal, kill_process};

use crate::cmd::lock_holder::LockHolder;
use crate::cmd::{log_dir, say};
use crate::probe::host::procfs::ProcFs;
use crate::store::lock;
use history::filter::{Filter, HostPattern};
use history::frames::{Fold, Frame};
use history::source::{ColumnSet, Logs, Options};
use model::block::Name;
use model::event::EventKind;
use model::range::Range;
use model::rows::{EventColumn, EventRow, GpuRow, ProcessColumn, ProcessRow, Table};
use model::state::RecorderRole;

/// A row that is due this soon is waited for, so that short intervals stay as they are.
const SOON: TimeDelta = TimeDelta::seconds(2);
/// How long a row may take to reach its files.
const PATIENCE: Duration = Duration::from_secs(5);
/// The longest wait for a recorder that is someone else's.
const LONGEST_WAIT: TimeDelta = TimeDelta::seconds(60);
const LOOK_BACK: TimeDelta = TimeDelta::minutes(10);

/// Does nothing unless this host's recorder is writing to `dir`. One that cannot be asked is waited
/// for only on behalf of `users`. Whatever fails here, the logs are still read as they are.
pub fn catch_up(dir: &Path, users: &[String]) -> Option<()> {
    let asked_at = Utc::now();
    let (dir, host) = log_dir::recording_in(dir)?;
    let state = || lock::inspect(&dir, &host).ok().filter(|it| it.is_running == Some(true))?.state;
    let (last_row, due) = state().and_then(|state| state.last_row.zip(state.next_row_due))?;
    let since = last_row - LOOK_BACK.max((due - last_row) * 2);
    let behind = Unwritten::in_logs(&dir, &host, since).ok()?.users();
    if behind.is_empty() {
        return None;
    }
    let mut wait = (due - asked_at).max(TimeDelta::zero());
    let concerns_users = behind.iter().any(|user| users.iter().any(|it| **it == **user));
    let longest_wait = if concerns_users { LONGEST_WAIT } else { SOON };
    if wait > SOON && ask_for_a_row(&dir, &host).is_some() {
        wait = TimeDelta::zero();
    } else if wait > longest_wait {
        say(format_args!(
            "the last {} s are not in the logs yet",
            (asked_at - last_row).num_seconds()
        ));
        return None;
    } else if wait > SOON {
        say(format_args!("waiting {} s for the recorder's next row", wait.num_seconds()));
    }
    let deadline = Instant::now() + wait.to_std().ok()? + PATIENCE;
    // The state may be caught half written, so only the deadline ends the wait early.
    while state().and_then(|state| state.last_row) < Some(asked_at) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    Some(())
}

/// `None` unless the lock's holder is a recorder that this user may signal.
fn ask_for_a_row(dir: &Path, host: &str) -> Option<()> {
    let holder = LockHolder::of(dir, host).filter(|it| it.role == RecorderRole::Recorder)?;
    // The signal would end a recorder of an earlier release, which may still be running.
    let status = ProcFs::own().read_text(format!("{}/status", holder.pid)).unwrap_or_default();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?;
    if u64::from_str_radix(caught.trim(), 16).ok()? & (1 << (Signal::USR1.as_raw() - 1)) == 0 {
        return None;
    }
    kill_process(Pid::from_raw(holder.pid.try_into().ok()?)?, Signal::USR1).ok()
}

/// What has happened to processes since one host's last row.
#[derive(Default)]
struct Unwritten {
    last_row: i64,
    /// Those that were running in that row, each with its user.
    running: Vec<(i64, Name)>,
    /// The users of those that have come or gone since.
    changed: Vec<Name>,
}

impl Unwritten {
    fn in_logs(dir: &Path, host: &str, since: DateTime<Utc>) -> Result<Self> {
        let hosts = [HostPattern::exactly(host)].into_iter().collect();
        let filter =
            Filter { range: Range { since: Some(since), until: None }, hosts, ..Filter::default() };
        Logs::find(&[dir.to_owned()], Options { filter, ..Options::default() })?.fold(Self::default)
    }

    fn users(mut self) -> Vec<Name> {
        // The recorder may not have noticed yet.
        let is_gone = |pid: i64| pid.try_into().is_ok_and(|pid| ProcFs::own().stat(pid).is_none());
        self.changed.extend(
            self.running.into_iter().filter(|(pid, _)| is_gone(*pid)).map(|(_, user)| user),
        );
        self.changed
    }
}

impl Fold for Unwritten {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default()
            .with_table(Table::Gpus)
            .with(&[ProcessColumn::pid, ProcessColumn::user, ProcessColumn::running])
            .with(&[EventColumn::event, EventColumn::user])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        if let Some(row) = frame.rows::<GpuRow>().last() {
            let running = frame.rows::<ProcessRow>().filter(|row| row.running() != Some(0));
            let running = running.filter_map(|row| Some((row.pid()?, row.user().clone())));
            *self =
                Self { last_row: row.period.end, running: running.collect(), changed: Vec::new() };
        }
        let kinds = [EventKind::ProcessStarted, EventKind::ProcessEnded, EventKind::RunEnded];
        for event in frame.rows::<EventRow>().filter(|event| event.period.start > self.last_row) {
            if kinds.into_iter().any(|kind| event.is(kind)) {
                self.changed.push(event.user().clone());
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.running.extend(other.running);
        self.changed.extend(other.changed);
        Ok(())
    }
}
