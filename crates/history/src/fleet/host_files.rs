//! One host's files, and what the latest of them say.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use model::attention::{Attention, LISTED_FOR};
use model::block::Block;
use model::event::{EventKind, SEE_THE_LOGS, Severity, bare_xid};
use model::file_name::FileName;
use model::rows::{EventRow, Table};
use model::text::known;

use super::problems::{FOUND_AGAIN_WITHIN, HostEvent, problems};
use crate::explain::{Alarm, AlarmCause};
use crate::source::tail::{self, Window};

/// Rows are sought in no more files than this, however few each has.
const MOST_FILES: usize = 64;

#[derive(Clone, Default)]
pub struct HostFiles {
    pub name: String,
    pub(super) places: Vec<Arc<Place>>,
    /// Why a directory of its name could not be listed.
    pub(super) unlisted: Option<String>,
}

/// What one directory has of one host.
#[derive(Default)]
pub(super) struct Place {
    pub dir: PathBuf,
    pub has_lock: bool,
    /// Without their host.
    pub files: Vec<FileName>,
}

/// Some intervals of a host, oldest first. Only `gpus`, `processes` and `activity` go far back.
pub struct LatestRows {
    pub gpus: Block,
    pub processes: Block,
    pub reservations: Block,
    pub activity: Block,
    pub mig: Block,
    pub runs: Block,
    pub hosts: Block,
}

pub struct OpenProblems {
    /// They name no one.
    pub list: Vec<Attention>,
    /// Set if older events were left unread, and may tell of more.
    pub known_since: Option<DateTime<Utc>>,
}

impl HostFiles {
    /// The directories that have a lock file of its recorder.
    pub fn lock_dirs(&self) -> impl Iterator<Item = &Path> {
        self.places.iter().filter(|place| place.has_lock).map(|place| place.dir.as_path())
    }

    /// When its latest file of `gpus` was last changed, which even those who may not read it can see.
    pub fn last_change(&self) -> Option<DateTime<Utc>> {
        let (_, path) = self.files(Table::Gpus, i64::MAX).next()?;
        Some(fs::metadata(path).ok()?.modified().ok()?.into())
    }

    /// The files that start by `until`, each with its start. The latest is first.
    fn files(&self, table: Table, until: i64) -> impl Iterator<Item = (DateTime<Utc>, PathBuf)> {
        let mut found = Vec::new();
        for place in &self.places {
            let of_table = place.files.iter().filter(|file| file.table == table);
            let started = of_table.filter(|file| file.start.timestamp_millis() <= until);
            found.extend(started.map(|file| ((file.start, file.sequence), file, &place.dir)));
        }
        found.sort_unstable_by_key(|(order, ..)| *order);
        let path = |file: &FileName, dir: &Path| {
            dir.join(FileName { host: self.name.clone(), ..file.clone() }.to_string())
        };
        std::iter::from_fn(move || {
            let (order, file, dir) = found.pop()?;
            let mut best = path(file, dir);
            // Of two copies of a file, the one that was changed last has the most rows.
            let modified = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
            while let Some((_, file, dir)) = found.pop_if(|other| other.0 == order) {
                best = std::cmp::max_by_key(best, path(file, dir), |path| modified(path));
            }
            Some((order.0, best))
        })
    }

    fn rows(&self, table: Table, window: Window) -> Result<Block> {
        let mut found = VecDeque::<tail::Interval>::new();
        for (start, path) in self.files(table, window.until).take(MOST_FILES) {
            let count = window.count - found.len();
            for interval in tail::intervals(&path, Window { count, ..window })?.into_iter().rev() {
                if found.front().is_none_or(|later| interval.end < later.end) {
                    found.push_front(interval);
                }
            }
            if found.len() == window.count || start.timestamp_millis() < window.since {
                break;
            }
        }
        let lines = found.iter().flat_map(|it| it.lines.split(|byte| *byte == b'\n'));
        Ok(tail::decode(table, lines.collect()))
    }

    /// The last `count` intervals of `gpus` that start by `until`.
    pub fn gpus(&self, until: i64, count: usize) -> Result<Block> {
        if let (Some(why), true) = (&self.unlisted, self.places.is_empty()) {
            bail!("{why}");
        }
        self.rows(Table::Gpus, Window { since: i64::MIN, until, count })
    }

    /// Adds the other tables' rows of the same intervals, but of no more than `most`.
    pub fn around(&self, gpus: Block, most: usize) -> Result<LatestRows> {
        let periods: Vec<_> = gpus.intervals().filter_map(|(period, _)| period).collect();
        let rows = |table, count: usize| match &periods[periods.len().saturating_sub(count)..] {
            [] => Ok(Block::new(table)),
            wanted @ [first, ..] => {
                let (since, until) = (first.end, wanted[wanted.len() - 1].start);
                // `gpus` is written last, so the others may be an interval ahead.
                self.rows(table, Window { since, until, count: wanted.len() + 1 })
            }
        };
        Ok(LatestRows {
            processes: rows(Table::Processes, most)?,
            reservations: rows(Table::Reservations, 2)?,
            activity: rows(Table::Activity, most)?,
            mig: rows(Table::Mig, 1)?,
            runs: rows(Table::Runs, 2)?,
            hosts: rows(Table::Hosts, 1)?,
            gpus,
        })
    }

    /// What its events leave open at `now`.
    ///
    /// A recorder tells of every problem anew when it starts. So this reads back to a start that no
    /// open problem may be older than, but through no more than `most_files`.
    pub fn open_problems(&self, now: DateTime<Utc>, most_files: usize) -> Result<OpenProblems> {
        let xid_kinds = [EventKind::Xid, EventKind::SwitchError];
        let kinds: Vec<_> = HostEvent::kinds().chain(xid_kinds).collect();
        let (mut events, mut xids) = (Vec::new(), Vec::<EventRow>::new());
        let mut files = self.files(Table::Events, i64::MAX).enumerate().peekable();
        let mut known_since = None;
        while let Some((number, (start, path))) = files.next() {
            for event in tail::events(&path, &kinds)?.rows().map(|row| row.typed()) {
                match HostEvent::of(event, None) {
                    Some(event) => events.push(event),
                    None => xids.push(event.to_row()),
                }
            }
            events.sort_by_key(HostEvent::order);
            let first_start = events.iter().find(|event| event.kind == EventKind::Started);
            let is_enough = first_start.is_some_and(|started| {
                let mut open = problems(&events).into_iter().filter(|it| it.until.is_none());
                open.all(|problem| problem.alarm.at > started.at + FOUND_AGAIN_WITHIN)
            });
            if is_enough && now - start >= LISTED_FOR {
                break;
            }
            if number + 1 >= most_files && files.peek().is_some() {
                known_since = first_start.is_none().then_some(start);
                break;
            }
        }
        let mut list = Vec::new();
        for problem in problems(&events).into_iter().filter(|it| it.until.is_none()) {
            let told = events.iter().find(|event| {
                Alarm::of(&event.row).is_some_and(|it| it.cause == problem.alarm.cause)
            });
            list.extend(told.map(|told| Attention {
                gpu_index: problem.gpu.index.and_then(|index| index.try_into().ok()),
                gpu_uuid: known(&problem.gpu.uuid),
                event: told.kind.name(),
                severity: problem.alarm.severity.name(),
                code: None,
                since: DateTime::from_timestamp_millis(problem.alarm.at),
                message: problem.message,
            }));
        }
        xids.retain(|xid| xid.timestamp > Some(now - LISTED_FOR));
        xids.sort_by_key(|xid| xid.timestamp);
        for xid in xids.iter().filter_map(lasting_xid) {
            let is_it = |it: &Attention| *it == Attention { since: it.since, ..xid.clone() };
            if !list.iter().any(is_it) {
                list.push(xid);
            }
        }
        Ok(OpenProblems { list, known_since })
    }
}

/// An Xid or SXid that leaves its device unwell. Its own message may name people.
fn lasting_xid(event: &EventRow) -> Option<Attention> {
    let alarm = Alarm::of(event).filter(|alarm| alarm.severity == Severity::Error)?;
    let (kind, message) = match alarm.cause {
        AlarmCause::Xid(code) if alarm.cause.xid_meaning()?.needs_attention() => {
            (EventKind::Xid, bare_xid(code))
        }
        AlarmCause::SwitchError(..) => (EventKind::SwitchError, SEE_THE_LOGS.to_owned()),
        _ => return None,
    };
    Some(Attention {
        gpu_index: event.gpu_index.and_then(|index| index.try_into().ok()),
        gpu_uuid: known(&event.gpu_uuid),
        event: kind.name(),
        severity: alarm.severity.name(),
        code: event.code.and_then(|code| code.try_into().ok()),
        since: event.timestamp,
        message,
    })
}
