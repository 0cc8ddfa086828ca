//! Sorts the files by host, and reads each host's in time order.
//!
//! The recorder's names and an archive's paths say whose a file is and when it starts, so it is read
//! when its host's turn and its time have come. Any other file may hold anything. Those are read
//! first, and their pieces wait in a spool.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use chrono::DateTime;
use foldhash::HashMap;
use model::block::Name;
use model::periods::{HOUR, Period};
use model::range::Range;
use model::rows::{GpuColumn, GpuRow, Table};
use rayon::prelude::*;

use super::cutter::Cutter;
use super::piece::{self, Piece, Writer};
use super::{Fold, Frame, copies};
use crate::filter::Filter;
use crate::source::{ColumnSet, LogFile, Logs};
use crate::spool::Spool;

/// Each holds about two days of its host's wanted columns.
const MOST_HOSTS_AT_ONCE: usize = 32;
/// So many files are decoded ahead for each core, while the ones before are folded.
const FILES_FOR_A_CORE: usize = 2;
/// No two time zones are further apart.
const WIDEST_ZONES: i64 = 26 * HOUR;

/// Each file with its position among them all.
type Numbered<'a> = (usize, &'a LogFile);

#[derive(Default)]
struct Host<'a> {
    /// Earliest first.
    files: Vec<Numbered<'a>>,
    pieces: Vec<Piece<'a>>,
}

/// One attempt at reading all the files.
pub struct Reading<'a> {
    pub logs: &'a Logs,
    pub columns: ColumnSet,
    pub suspects: Mutex<HashSet<PathBuf>>,
    pub gaps: Mutex<Vec<String>>,
}

/// Ends an attempt that has to be made again with these.
#[derive(Debug, thiserror::Error)]
#[error("more columns are needed")]
pub struct MoreColumns(pub ColumnSet);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Logs {
    /// Reads each host's frames into a fold from `start`, on every core, and merges those.
    ///
    /// A file that proves not to be what its name says, or to hold copies, makes it start again. So
    /// does the first pod, if accounts are wanted, and a process in Parquet whose GPU has no rows.
    pub fn fold<F: Fold>(&self, start: impl Fn() -> F + Sync) -> Result<F> {
        self.fold_hosts(&start, true)
    }

    fn fold_hosts<F: Fold>(&self, start: &(impl Fn() -> F + Sync), adopts: bool) -> Result<F> {
        let mut columns = Cutter::with_columns(start().wanted(), self.filter());
        loop {
            let (suspects, gaps) = Default::default();
            let reading = Reading { logs: self, columns, suspects, gaps };
            let fold = match reading.fold(reading.hosts(adopts)?, start) {
                Ok(fold) => fold,
                Err(error) => {
                    columns =
                        Cutter::with_columns(error.downcast::<MoreColumns>()?.0, self.filter());
                    continue;
                }
            };
            let (mut known, found) = (lock(&self.suspects), lock(&reading.suspects));
            if found.is_subset(&known) {
                self.warnings.gaps(std::mem::take(&mut lock(&reading.gaps)));
                return Ok(fold);
            }
            known.extend(found.iter().cloned());
        }
    }
}

impl<'a> Reading<'a> {
    fn hosts(&self, adopts: bool) -> Result<BTreeMap<Name, Host<'a>>> {
        let (logs, suspects) = (self.logs, lock(&self.logs.suspects).clone());
        let (mut hosts, mut unplaced) = (BTreeMap::<Name, Host>::new(), Vec::new());
        for (number, file) in logs.holding(self.columns).enumerate() {
            match file.only_host() {
                Some(host) if file.earliest.is_some() && !suspects.contains(&file.path) => {
                    hosts.entry(Name::new(host)).or_default().files.push((number, file));
                }
                _ => unplaced.push((number, file)),
            }
        }
        let (spool, usual) = (Spool::default(), copies::with_columns(self.columns));
        let read = |(number, file): Numbered<'a>| {
            let tables = Table::ALL.into_iter().filter(|table| usual.has_table(*table));
            let all = tables.fold(usual, ColumnSet::with_all);
            let columns = if suspects.contains(&file.path) { all } else { usual };
            piece::of_file(logs, (number, file), columns, &spool)
        };
        let pieces = unplaced.into_par_iter().map(read).collect::<Result<Vec<_>>>()?;
        let mut pieces: Vec<_> = pieces.into_iter().flatten().collect();
        if adopts {
            self.adopt(&mut pieces)?;
        }
        let has_hosts = !hosts.is_empty() || pieces.iter().any(|it| !it.place.host.is_empty());
        let has_dates = !hosts.is_empty() || pieces.iter().any(|it| it.place.span.is_some());
        for piece in pieces {
            if let Some(why) = self.obstacle(&piece, has_hosts, has_dates) {
                logs.warnings.loss(&piece.source.file.path, why.to_owned());
            } else if logs.filter().accepts_host(&piece.place.host) {
                hosts.entry(piece.place.host.clone()).or_default().pieces.push(piece);
            } else if piece.place.span.is_none_or(|span| self.is_in_range(span)) {
                logs.filter().tables_in_range[piece.place.table as usize].set();
            }
        }
        Ok(hosts)
    }

    fn is_in_range(&self, span: Period) -> bool {
        let range = self.logs.filter().range.in_millis();
        span.start < range.end && span.end >= range.start
    }

    /// Why its rows have to be left out.
    fn obstacle(&self, piece: &Piece<'_>, has_hosts: bool, has_dates: bool) -> Option<&str> {
        let Piece { place, source, .. } = piece;
        if place.span.is_none() && !self.logs.filter().range.is_all() {
            Some("left out rows that have no times for --since or --until to go by")
        } else if place.span.is_none() && source.file.is_parquet() && has_dates {
            Some("left out rows that have no times, since they may be the dated ones again")
        } else if place.table == Table::Reservations && place.host.is_empty() && has_hosts {
            Some("left out reservations that name no host, nor the UUID of a recorded GPU")
        } else {
            None
        }
    }

    /// Gives rows that have no host, or another tool's name for it, to the host that recorded their
    /// GPU at about that time.
    fn adopt(&self, pieces: &mut [Piece<'a>]) -> Result<()> {
        let foreign = pieces.iter().filter(|piece| !piece.place.uuid.is_empty());
        let span = foreign.filter_map(|piece| piece.place.span).reduce(Period::joined);
        let Some(span) = span.map(|span| span.widened(WIDEST_ZONES)) else { return Ok(()) };
        let [since, until] = [span.start, span.end].map(DateTime::from_timestamp_millis);
        let range = Range { since, until };
        let mut files = self.logs.files_of(Table::Gpus, range)?;
        files.retain(|file| !file.is_another_tools());
        let recorded = self.logs.subset(files, Filter { range, ..Filter::default() });
        let HostsOfGpus(known) = recorded.fold_hosts(&HostsOfGpus::default, false)?;
        for Piece { place, source, .. } in pieces {
            let Some(span) = place.span else { continue };
            let distance = |(_, seen): &(&Name, &Period)| {
                (seen.start - span.end).max(span.start - seen.end).max(0)
            };
            let hosts = known.get(&place.uuid).into_iter().flatten();
            if let Some(nearest) =
                hosts.min_by_key(distance).filter(|it| distance(it) <= WIDEST_ZONES)
            {
                place.is_adrift = source.writer == Writer::AnotherTool && place.host.is_empty();
                place.host = nearest.0.clone();
            }
        }
        Ok(())
    }

    fn fold<F: Fold>(
        &self,
        hosts: BTreeMap<Name, Host<'a>>,
        start: &(impl Fn() -> F + Sync),
    ) -> Result<F> {
        let workers = rayon::current_num_threads().min(MOST_HOSTS_AT_ONCE).min(hosts.len());
        let files_at_once =
            FILES_FOR_A_CORE * (rayon::current_num_threads() / workers.max(1)).min(8);
        let columns = copies::columns_for(self.logs, self.columns);
        let merged = Pairs { count: hosts.len(), waiting: Mutex::default() };
        let (unread, has_failed) =
            (Mutex::new(hosts.into_iter().enumerate()), AtomicBool::new(false));
        let next = || lock(&unread).next().filter(|_| !has_failed.load(Relaxed));
        (0..workers).into_par_iter().try_for_each(|_| {
            while let Some((number, (name, host))) = next() {
                let mut fold = start();
                let read = self.read_host(name, host, columns, files_at_once, &mut fold);
                read.and_then(|()| merged.add(number, fold))
                    .inspect_err(|_| has_failed.store(true, Relaxed))?;
            }
            anyhow::Ok(())
        })?;
        let mut total = start();
        lock(&merged.waiting).drain().try_for_each(|(_, all)| total.merge(all))?;
        Ok(total)
    }

    fn read_host(
        &self,
        name: Name,
        Host { files, mut pieces }: Host<'a>,
        columns: ColumnSet,
        files_at_once: usize,
        fold: &mut dyn Fold,
    ) -> Result<()> {
        let start_of = |file: &LogFile| file.earliest.map_or(0, |time| time.timestamp_millis());
        let read = |&(number, file): &Numbered<'a>| {
            let pieces = piece::of_file(self.logs, (number, file), columns, &Spool::default())?;
            let is_as_named = |Piece { place, .. }: &Piece<'_>| {
                place.host == name && place.span.is_some_and(|span| span.start >= start_of(file))
            };
            if pieces.iter().all(is_as_named) {
                return anyhow::Ok(pieces);
            }
            lock(&self.suspects).insert(file.path.clone());
            Ok(Vec::new())
        };
        let mut cutter = Cutter::new(self, name.clone());
        rayon::in_place_scope_fifo(|scope| {
            let mut started = files.iter().map(|file| {
                let (done, result) = mpsc::channel();
                scope.spawn_fifo(move |_| drop(done.send(read(file))));
                result
            });
            let mut ahead: VecDeque<_> = started.by_ref().take(files_at_once).collect();
            for (_, file) in &files {
                // No file that is still to come has a row before this one.
                cutter.advance(&mut pieces, Some(start_of(file)), fold)?;
                pieces.extend(work_until(&ahead[0])??);
                ahead.pop_front();
                ahead.extend(started.next());
            }
            anyhow::Ok(())
        })?;
        cutter.advance(&mut pieces, None, fold)?;
        cutter.finish(fold)
    }
}

/// Merges the folds of neighbouring hosts in pairs, then those in pairs, and so on. An answer then
/// does not depend on which host is done first, and few folds have to wait.
struct Pairs<F> {
    count: usize,
    /// By their first host and their number of hosts. In the end there is one, of all hosts.
    waiting: Mutex<HashMap<(usize, usize), F>>,
}

impl<F: Fold> Pairs<F> {
    fn add(&self, mut first: usize, mut fold: F) -> Result<()> {
        for size in (0..usize::BITS).map(|round| 1 << round) {
            let (neighbour, mut waiting) = (first ^ size, lock(&self.waiting));
            if let Some(mut later) = waiting.remove(&(neighbour, size)) {
                drop(waiting);
                if neighbour < first {
                    std::mem::swap(&mut fold, &mut later);
                    first = neighbour;
                }
                fold.merge(later)?;
            } else if neighbour < self.count || size >= self.count {
                waiting.insert((first, size), fold);
                break;
            }
        }
        Ok(())
    }
}

/// Takes part in the pool's work, since what it waits for may not have been started.
fn work_until<T>(result: &Receiver<T>) -> Result<T> {
    let mut pause = Duration::ZERO;
    loop {
        match result.recv_timeout(pause) {
            Err(RecvTimeoutError::Timeout) => {}
            ended => return Ok(ended?),
        }
        let is_idle = rayon::yield_now() != Some(rayon::Yield::Executed);
        pause = if is_idle { Duration::from_micros(200) } else { Duration::ZERO };
    }
}

/// By UUID: the hosts that have recorded each GPU, and when.
#[derive(Default)]
struct HostsOfGpus(HashMap<Name, BTreeMap<Name, Period>>);

impl Fold for HostsOfGpus {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with(&[GpuColumn::gpu_uuid])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for row in frame.rows::<GpuRow>() {
            if !frame.host.is_empty() && !row.gpu_uuid().is_empty() && frame.span.is_some() {
                let hosts = self.0.entry(row.gpu_uuid().clone()).or_default();
                hosts.entry(frame.host.clone()).or_insert(row.period).end = row.period.end;
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        other.0.into_iter().for_each(|(uuid, hosts)| self.0.entry(uuid).or_default().extend(hosts));
        Ok(())
    }
}
