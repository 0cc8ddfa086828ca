//! What `status --all` and `top DIR` share: which hosts a tree has, and which of them are silent.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use chrono::{DateTime, Utc};
use rayon::prelude::*;

use crate::cli::health::SilenceArgs;
use crate::store::lock::{self, Inspection};
use history::filter::HostPattern;
use history::fleet::{HostFiles, Pulse, RETIRED_AFTER, Tree};
use model::UsageError;
use model::block::Block;
use model::periods::{DAY, SECOND};
use model::state::RecorderState;
use model::units::parse_duration;

const SILENT_AFTER_VARIABLE: &str = "GPULOGD_SILENT_AFTER";
/// The lock file is rewritten at most once a second.
const LEAST_PATIENCE: i64 = 2 * SECOND;
/// A recorder that is seen to run may not have synced its rows to the file server yet.
const PATIENCE_WHILE_LOCKED: i64 = 10 * SECOND;
/// Later rows come from a clock that was once wrong, and must not hide those of today.
const MOST_AHEAD: i64 = DAY;

pub struct Fleet {
    tree: Tree,
    /// All hosts if it is empty.
    patterns: Vec<HostPattern>,
    patience: i64,
}

pub struct Host {
    pub files: HostFiles,
    /// Its latest rows of `gpus`, or why they cannot be read.
    pub gpus: Result<Block>,
    /// Left unread for a moment in the past.
    pub lock: Option<Inspection>,
    /// `None` if nothing that can be read tells of a row.
    pub pulse: Option<Pulse>,
    pub is_silent: bool,
}

impl Fleet {
    pub fn new(dir: PathBuf, patterns: Vec<HostPattern>, args: &SilenceArgs) -> Result<Self> {
        let variable = std::env::var(SILENT_AFTER_VARIABLE).ok().filter(|text| !text.is_empty());
        let silent_after = match (args.silent_after, variable) {
            (Some(given), _) => given,
            (None, Some(text)) => parse_duration(&text).map_err(|expected| {
                UsageError(format!(
                    "invalid value '{text}' for {SILENT_AFTER_VARIABLE}: {expected}"
                ))
            })?,
            (None, None) => Duration::ZERO,
        };
        // As the recorder's own setting may have it.
        let dir = dir.components().take_while(|part| part.as_os_str() != "{host}");
        let tree = Tree::new(&dir.collect::<PathBuf>());
        Ok(Self { tree, patterns, patience: silent_after.as_millis() as i64 })
    }

    pub fn files(&mut self) -> Result<Vec<HostFiles>> {
        let (mut hosts, patterns) = (self.tree.hosts()?, &self.patterns);
        let dir = self.tree.root().display();
        if hosts.is_empty() {
            bail!("{dir} has no files of a recorder: name a directory that has, or a tree of them");
        }
        let names = model::text::list_some(hosts.iter().map(|host| host.name.clone()), 5);
        hosts
            .retain(|host| patterns.is_empty() || patterns.iter().any(|it| it.matches(&host.name)));
        if hosts.is_empty() {
            return Err(anyhow!("--host matches none of the hosts in {dir}, which has {names}"));
        }
        Ok(hosts)
    }

    /// By name, each with `intervals` of its rows, as they are now or were `at` a moment.
    pub fn hosts(&mut self, at: Option<DateTime<Utc>>, intervals: usize) -> Result<Vec<Host>> {
        let files = self.files()?;
        let read = |files| Host::read(files, at, intervals, self.patience);
        let mut hosts: Vec<_> = files.into_par_iter().map(read).collect();
        // Going by the latest row of all, a tree that has died as a whole is still shown.
        let now = at.unwrap_or_else(Utc::now).timestamp_millis();
        let latest = hosts.iter().filter_map(Host::last_seen).max().unwrap_or(now).min(now);
        hosts.retain(|host| host.last_seen().is_none_or(|seen| latest - seen < RETIRED_AFTER));
        Ok(hosts)
    }
}

impl Host {
    fn read(files: HostFiles, at: Option<DateTime<Utc>>, intervals: usize, patience: i64) -> Self {
        // Taken before the files are read, so that a slow reading makes no host silent.
        let now = at.unwrap_or_else(Utc::now).timestamp_millis();
        let (gpus, lock) = match at {
            Some(_) => (files.gpus(now, intervals), None),
            None => {
                let locks =
                    files.lock_dirs().filter_map(|dir| lock::inspect(dir, &files.name).ok());
                let lock = locks.max_by_key(|lock| lock.state.as_ref().map(|state| state.last_row));
                match files.gpus(now + MOST_AHEAD, intervals) {
                    Ok(gpus) if gpus.len == 0 => (files.gpus(i64::MAX, intervals), lock),
                    gpus => (gpus, lock),
                }
            }
        };
        let state = lock.as_ref().and_then(|lock| lock.state.as_ref());
        let told = state.and_then(|state| state.last_row).map(|time| time.timestamp_millis());
        let mut pulse = gpus.as_ref().ok().and_then(Pulse::of).or(told.map(Pulse::at));
        if let (Some(pulse), Some(state)) = (&mut pulse, state)
            && let (Some(due), None) = (state.next_row_due, &state.write_fault)
            && told == Some(pulse.last_row)
        {
            *pulse = pulse.expecting(due.timestamp_millis());
        }
        let is_locked = lock.as_ref().is_some_and(|lock| lock.is_running == Some(true));
        let patience = patience.max(if is_locked { PATIENCE_WHILE_LOCKED } else { LEAST_PATIENCE });
        let is_silent = pulse.is_some_and(|pulse| pulse.is_silent(now, patience));
        Self { files, gpus, lock, pulse, is_silent }
    }

    pub fn state(&self) -> Option<&RecorderState> {
        self.lock.as_ref()?.state.as_ref()
    }

    pub fn last_row(&self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_millis(self.pulse?.last_row)
    }

    /// The last sign of life that there is.
    fn last_seen(&self) -> Option<i64> {
        let is_locked = self.lock.as_ref().is_some_and(|lock| lock.is_running == Some(true));
        let started = || self.state()?.started.filter(|_| !is_locked);
        let changed = || self.files.last_change().filter(|_| self.gpus.is_err());
        Some(self.last_row().or_else(started).or_else(changed)?.timestamp_millis())
    }
}
