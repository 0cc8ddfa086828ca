//! What became of the machines themselves: when their rows stopped, and which faults stayed open.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::{DateTime, Utc};
use model::block::Name;
use model::event::EventKind::{self, *};
use model::periods::{MINUTE, Period, Periods, SECOND};
use model::rows::{EventRow, Table};

use super::evidence::Evidence;
use super::explanation::Scope;
use crate::fleet::RETIRED_AFTER;
use crate::fleet::problems::{HostEvent, LIFE, Problem, problems};
use crate::frames::{Entry, Fold, Frame, ROW_JITTER};
use crate::report::coverage::EarlierHost;
use crate::source::ColumnSet;

/// A restart of the recorder takes less.
pub const SHORTEST_HOLE: i64 = 30 * SECOND;
/// The events with which a recorder starts lie this close together.
const START_UP: i64 = MINUTE;
/// A host is silent once it has missed three rows and this long, since files take time to arrive.
const PATIENCE: i64 = 5 * MINUTE;
/// By host: the events that start and end a recorder or a lasting fault.
#[derive(Default)]
pub struct HostEvents {
    by_host: BTreeMap<Name, Vec<HostEvent>>,
    /// Of any event of the host that is being read.
    latest: Option<i64>,
}

impl HostEvents {
    pub(super) fn add_event(&mut self, event: Entry<'_, EventRow>) {
        let previous = self.latest.replace(event.period.start);
        if let Some(kept) = HostEvent::of(event.row, previous) {
            self.by_host.entry(event.host().clone()).or_default().push(kept);
        }
    }
}

impl Fold for HostEvents {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with_all(Table::Events)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        frame.rows().for_each(|event| self.add_event(event));
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        for (host, events) in other.by_host {
            let of_host = self.by_host.entry(host).or_default();
            of_host.extend(events);
            of_host.sort_by_key(HostEvent::order);
        }
        Ok(())
    }
}

/// What is known from outside the rows that were read.
#[derive(Default)]
pub struct Hindsight {
    pub events: HostEvents,
    /// The last rows of the hosts that were asked about, and have none in the range.
    pub absent: Vec<EarlierHost>,
    /// The last rows of any hosts that go on after [`Evidence::first_cut`].
    pub later: Vec<EarlierHost>,
    /// Those of [`Evidence::late_hosts`] that have no earlier logs either.
    pub newcomers: BTreeMap<Name, DateTime<Utc>>,
    /// The ends of the range that was asked for, where it has them.
    pub since: Option<i64>,
    pub until: Option<i64>,
}

/// A time in which a host wrote no rows. Unless the recorder crashed and another followed, it lasts
/// to the end of the logs or of the range.
pub struct Silence {
    pub host: Name,
    pub period: Period,
    pub cause: SilenceCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SilenceCause {
    Stopped,
    /// The next recorder found that the last had been killed, or had lost power.
    Crashed,
    Unknown,
}

impl Evidence {
    /// Each recorded host with the time that its rows cover, and its longest row.
    fn recorded(&self) -> BTreeMap<Name, (Periods, i64)> {
        let mut hosts = BTreeMap::<Name, (Periods, i64)>::new();
        for (gpu, device) in self.runs.gpus.all.iter().zip(&self.devices) {
            if device.is_recorded && device.span().is_some() {
                let (rows, longest_row) = hosts.entry(gpu.host.clone()).or_default();
                rows.add_all(&device.covered);
                rows.add_all(&device.down);
                *longest_row = device.longest_row.max(*longest_row);
            }
        }
        hosts
    }

    /// The hosts whose rows begin more than a row after `since`, and when.
    pub fn late_hosts(&self, since: DateTime<Utc>) -> BTreeMap<Name, DateTime<Utc>> {
        let late = self.recorded().into_iter().filter_map(|(host, (rows, longest_row))| {
            let first = DateTime::from_timestamp_millis(rows.span()?.start)?;
            ((first - since).num_milliseconds() > longest_row).then_some((host, first))
        });
        late.collect()
    }

    /// The hosts that had long been silent when the range began, or else by the end of the logs.
    pub(super) fn retired_hosts(&self, known: &Hindsight) -> BTreeSet<Name> {
        let absent =
            known.absent.iter().map(|it| (it.name.clone(), it.last_end.timestamp_millis()));
        let read =
            self.recorded().into_iter().filter_map(|(host, it)| Some((host, it.0.span()?.end)));
        let ends: BTreeMap<_, _> = absent.chain(read).collect();
        // A fleet that has died as a whole is still told of.
        let logs_end = ends.values().copied().max().unwrap_or_default();
        let now = known.since.map_or(logs_end, |since| since.min(logs_end));
        ends.into_iter()
            .filter(|(_, end)| now - end >= RETIRED_AFTER)
            .map(|(host, _)| host)
            .collect()
    }

    /// Where its host's rows end, if they go on without this GPU and no other has replaced it.
    pub(super) fn outlived_until(&self, gpu: usize) -> Option<i64> {
        let device = &self.devices[gpu];
        let own = device.span().filter(|_| device.is_recorded)?;
        let others = self.runs.gpus.of_host(&self.runs.gpus.all[gpu].host);
        let spans: Vec<_> = others.filter_map(|other| self.devices[other].span()).collect();
        let is_replaced = spans.iter().any(|other| other.start >= own.end - ROW_JITTER);
        let end = spans.iter().map(|other| other.end).max()?;
        (!is_replaced && end - own.end > PATIENCE.max(3 * device.longest_row)).then_some(end)
    }

    /// The earliest time at which a host's rows end, if that could matter and `now` is well past it.
    pub fn first_cut(&self, scope: Scope, absent: &[EarlierHost], now: i64) -> Option<i64> {
        let mut ends: Vec<_> = absent.iter().map(|host| host.last_end.timestamp_millis()).collect();
        for (host, (rows, _)) in self.recorded() {
            let end = rows.span()?.end;
            let mut parts = self.runs.chosen().flat_map(|run| self.runs.hosts_of(run));
            if scope != Scope::Processes
                || parts.any(|part| part.host == host && part.was_cut_at(end))
            {
                ends.push(end);
            }
        }
        ends.into_iter().min().filter(|end| now - end > SHORTEST_HOLE)
    }

    /// `events` are all that there are of these hosts.
    pub(super) fn silences(&self, events: &HostEvents, known: &Hindsight) -> Vec<Silence> {
        let mut hosts = self.recorded();
        for host in &known.absent {
            let [start, end] = [host.last_start, host.last_end].map(|it| it.timestamp_millis());
            hosts.insert(host.name.clone(), (Period { start, end }.into(), end - start));
        }
        let later = known.later.iter().map(|host| (&host.name, host.last_end.timestamp_millis()));
        let read = hosts.iter().filter_map(|(host, (rows, _))| Some((host, rows.span()?.end)));
        let ends: Vec<_> = read.chain(later).collect();
        let logs_end = ends.iter().map(|(_, end)| *end).max().unwrap_or_default();
        let horizon = known.until.unwrap_or(logs_end);

        let mut silences = Vec::new();
        for (host, (rows, longest_row)) in &hosts {
            let events = events.by_host.get(host).map_or(&[][..], Vec::as_slice);
            let resumptions = rows.iter().skip(1).map(|next| Some(next.start)).chain([None]);
            for (Period { end: start, .. }, resumed) in rows.iter().zip(resumptions) {
                let is_open = !ends.iter().any(|(name, end)| *name == host && *end > start);
                let is_overdue = is_open && horizon - start > PATIENCE.max(3 * longest_row);
                let is_remembered = known.since.unwrap_or(horizon) - start < RETIRED_AFTER;
                let others_go_on = logs_end - start > PATIENCE;
                let (cause, end) = match fate(events, start, *longest_row) {
                    Some((UncleanShutdown, at)) if resumed.is_none_or(|it| at <= it + START_UP) => {
                        (SilenceCause::Crashed, at)
                    }
                    Some((Stopped, _)) if is_overdue && is_remembered && others_go_on => {
                        (SilenceCause::Stopped, horizon)
                    }
                    None if is_overdue => (SilenceCause::Unknown, horizon),
                    _ => continue,
                };
                if end.min(resumed.unwrap_or(end)) - start >= SHORTEST_HOLE {
                    let (host, period) = (host.clone(), Period { start, end });
                    silences.push(Silence { host, period, cause });
                }
            }
        }
        silences
    }

    pub(super) fn problems(&self, events: &HostEvents) -> Vec<Problem> {
        let mut all: Vec<_> = events.by_host.values().flat_map(|events| problems(events)).collect();
        // A GPU that gives readings again is back, whether or not that event was kept.
        for problem in all.iter_mut().filter(|it| it.until.is_none() && it.alarm.cause.is_a_loss())
        {
            let last_told = problem.repeats.last().copied().unwrap_or(problem.alarm.at);
            for device in &self.devices[self.runs.gpus.named_by(&problem.gpu)] {
                let back = device.covered.iter().find(|it| it.end > last_told + device.longest_row);
                problem.until = problem.until.or(back.map(|back| back.start.max(last_told)));
            }
        }
        all
    }
}

/// What became of the recorder whose rows end at `last_row`, and when that was logged.
fn fate(events: &[HostEvent], last_row: i64, longest_row: i64) -> Option<(EventKind, i64)> {
    let life = || events.iter().filter(|event| LIFE.contains(&event.kind));
    let is_before = |event: &&HostEvent| event.at <= last_row + ROW_JITTER;
    if let Some(stop) = life().rfind(is_before).filter(|event| event.kind == Stopped) {
        return Some((Stopped, stop.at));
    }
    let mut after = life().skip_while(is_before);
    let first = after.next()?;
    let is_unclean =
        |event: &HostEvent| event.kind == UncleanShutdown && event.at - first.at <= START_UP;
    // It outlived its rows, so whatever ended it is not why they stop.
    let lived_on = first
        .previous
        .is_some_and(|at| at > last_row + longest_row + ROW_JITTER && at < first.at - START_UP);
    match first.kind {
        Stopped => Some((Stopped, first.at)),
        _ if !lived_on && (is_unclean(first) || after.next().is_some_and(is_unclean)) => {
            Some((UncleanShutdown, first.at))
        }
        _ => Some((Started, first.at)),
    }
}
