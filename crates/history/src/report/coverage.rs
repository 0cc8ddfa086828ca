//! How much of the time that was asked about the rows cover, and which hosts have none in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use model::block::Name;
use model::periods::{MINUTE, Period};
use model::range::Range;
use model::rows::{GpuRow, Table};

use super::exact::{Amount, SECONDS_PER_HOUR, Sum, Total};
use super::keys::ordinal;
use super::lines::model_of;
use super::sums::Sums;
use super::totals::{By, Totals};
use crate::fleet::{self, ROWS_MISSED};
use crate::frames::{Fold, Frame, Roster};
use crate::source::ColumnSet;
use crate::words;

pub const RETIRED_AFTER: TimeDelta = TimeDelta::milliseconds(fleet::RETIRED_AFTER);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// The first row's start, and the last row's end.
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    /// Those that have rows, as do `hosts`. Neither is counted under a filter on processes.
    pub gpus: usize,
    pub hosts: BTreeSet<Name>,
    /// What those GPUs' readings cover.
    pub seconds: Option<f64>,
    /// How many rows that takes.
    pub rows: u64,
    /// An end that is open is the rows' own.
    pub asked: Range,
    /// Hosts that should have rows and have none.
    pub silent: Vec<EarlierHost>,
    /// Those of [`Self::late`] that have no earlier logs either, as after a first install.
    pub newcomers: BTreeMap<Name, DateTime<Utc>>,
    /// Those that have dated rows, by name.
    pub by_host: BTreeMap<Name, HostTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostTime {
    /// The model of each of its GPUs.
    models: Vec<Name>,
    seconds: f64,
    unread_s: f64,
    /// Of a typical row.
    row_length: TimeDelta,
    first_start: DateTime<Utc>,
    last_end: DateTime<Utc>,
}

impl HostTime {
    /// A range may begin and end in the middle of a row.
    fn slack(&self) -> TimeDelta {
        self.row_length.max(TimeDelta::minutes(1)) * 2
    }
}

impl Coverage {
    /// With those of silent hosts. 0 where GPUs are not counted.
    pub fn all_gpus(&self) -> usize {
        if self.gpus == 0 {
            return 0;
        }
        self.gpus + self.silent.iter().map(|host| host.gpus).sum::<usize>()
    }

    /// The GPUs' hours over all that they could have had, from 0 to 1.
    pub fn share(&self) -> Option<f64> {
        let possible = self.length_asked()?.as_secs_f64() * self.all_gpus() as f64;
        if possible == 0.0 {
            return None;
        }
        Some((self.seconds? / possible).min(1.0))
    }

    /// The hosts whose logs stop within the range.
    pub fn stopped(&self) -> impl Iterator<Item = &Name> {
        let end = self.asked.until.or(self.by_host.values().map(|host| host.last_end).max());
        let has_stopped = move |host: &HostTime| {
            let overdue = (host.row_length * ROWS_MISSED as i32).max(TimeDelta::minutes(1));
            end.is_some_and(|end| (overdue..=RETIRED_AFTER).contains(&(end - host.last_end)))
        };
        self.named_hosts().filter(move |(_, host)| has_stopped(host)).map(|(name, _)| name)
    }

    /// The hosts whose rows begin well after the range does, and when.
    pub fn late(&self) -> BTreeMap<Name, DateTime<Utc>> {
        let Some(start) = self.start().filter(|_| self.gpus > 0) else { return BTreeMap::new() };
        let late = self.named_hosts().filter(|(_, host)| host.first_start - start > host.slack());
        late.map(|(name, host)| (name.clone(), host.first_start)).collect()
    }

    /// Each host that lacks rows for some of its time, with the GPU-hours and the share that it
    /// lacks. The most hours come first. A newcomer's time starts with its first row.
    pub fn missing(&self) -> Vec<(&Name, f64, f64)> {
        let (Some(start), Some(length), 1..) = (self.start(), self.length_asked(), self.gpus)
        else {
            return Vec::new();
        };
        let length_s = length.as_secs_f64();
        let whole = |host: &EarlierHost| length_s * host.gpus as f64 / SECONDS_PER_HOUR;
        let silent = self.silent.iter().filter(|host| !host.name.is_empty());
        let mut missing: Vec<_> = silent.map(|host| (&host.name, whole(host), 1.0)).collect();
        for (name, host) in self.named_hosts() {
            let before = self.newcomers.get(name).map_or(TimeDelta::zero(), |first| *first - start);
            let gpus = host.models.len() as f64;
            let possible = (length_s - before.as_seconds_f64()) * gpus;
            let lacked = possible - host.seconds - host.unread_s;
            if lacked > host.slack().as_seconds_f64() * gpus {
                missing.push((name, lacked / SECONDS_PER_HOUR, lacked / possible));
            }
        }
        missing.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
        missing
    }

    /// Each host with the GPU-hours that have rows and no readings. The most hours come first.
    pub fn unread(&self) -> Vec<(&Name, f64)> {
        let hosts = self.named_hosts().filter(|(_, host)| self.gpus > 0 && host.unread_s > 0.0);
        let mut unread: Vec<_> =
            hosts.map(|(name, host)| (name, host.unread_s / SECONDS_PER_HOUR)).collect();
        unread.sort_by(|a, b| b.1.total_cmp(&a.1));
        unread
    }

    fn named_hosts(&self) -> impl Iterator<Item = (&Name, &HostTime)> {
        self.by_host.iter().filter(|(name, _)| !name.is_empty())
    }

    fn start(&self) -> Option<DateTime<Utc>> {
        self.asked.since.or(self.from)
    }

    /// Of a typical row.
    pub fn row_hours(&self) -> Option<f64> {
        // A row ends a moment after it is due.
        Some(self.seconds? / 3600.0 / self.rows.max(1) as f64 * 0.99)
    }

    pub fn has_rows_over_an_hour(&self) -> bool {
        self.row_hours() > Some(1.0)
    }

    /// From the first row to the last.
    pub fn rounded_length(&self) -> Option<Duration> {
        self.length().map(rounded)
    }

    /// The length of the range asked for, if the rows fall visibly short of its ends.
    pub fn longer_length_asked(&self) -> Option<Duration> {
        let (asked, own) = (rounded(self.length_asked()?), self.rounded_length()?);
        if asked > own.mul_f64(1.001) { Some(asked) } else { None }
    }

    fn length(&self) -> Option<Duration> {
        (self.to? - self.from?).to_std().ok()
    }

    /// No less than the rows' own, since the last row may end after the range does.
    fn length_asked(&self) -> Option<Duration> {
        let asked = self.asked.until.or(self.to)? - self.start()?;
        Some(asked.to_std().unwrap_or_default().max(self.length()?))
    }
}

impl Totals {
    /// Gives each line of GPUs the time that they could have had, once its `span` has the range.
    pub fn measure_coverage(&mut self) -> Option<()> {
        let Self { by, span, lines, total, zone, .. } = self;
        let start = span.start()?.timestamp_millis();
        let whole = Period { start, end: start + span.length_asked()?.as_millis() as i64 };
        let of_calendar = |clock: Option<NaiveDateTime>| -> Vec<i32> {
            by.iter().filter_map(|by| ordinal(*by, clock?)).collect()
        };
        let mut seconds = BTreeMap::<_, f64>::new();
        let step = if by.iter().any(|by| by.is_of_calendar()) { 15 * MINUTE } else { i64::MAX / 2 };
        let mut at = whole.start;
        while at < whole.end {
            let next = (at - at.rem_euclid(step) + step).min(whole.end);
            let clock = DateTime::from_timestamp_millis(at).map(|time| zone.at(time).naive_local());
            *seconds.entry(of_calendar(clock)).or_default() +=
                Period { start: at, end: next }.seconds();
            at = next;
        }
        for line in lines {
            let is_its = |key: By, own: &str, other: &str| !by.contains(&key) || own == other;
            let hosts =
                span.by_host.iter().filter(|(name, _)| is_its(By::Host, line.labels.host(), name));
            let models = hosts.flat_map(|(_, host)| &host.models);
            let gpus = match by.iter().find(|by| !by.is_of_calendar()) {
                _ if by.contains(&By::Gpu) => 1,
                None => span.all_gpus(),
                Some(_) => {
                    models.filter(|model| is_its(By::Model, line.labels.model(), model)).count()
                }
            };
            let seconds = seconds.get(&of_calendar(line.labels.clock));
            line.sums.possible = Sum::of(seconds.map(|seconds| seconds * gpus as f64));
        }
        total.possible = Sum::of(Some(whole.seconds() * span.all_gpus() as f64));
        Some(())
    }
}

/// To the minute once it is an hour, since rows are written a moment after they are due.
fn rounded(length: Duration) -> Duration {
    let minutes = (length.as_secs_f64() / 60.0).round() as u64;
    if minutes < 60 { length } else { Duration::from_secs(minutes * 60) }
}

/// A host as its last rows before a range show it.
#[derive(Clone, Debug, PartialEq)]
pub struct EarlierHost {
    pub name: Name,
    pub gpus: usize,
    pub last_start: DateTime<Utc>,
    pub last_end: DateTime<Utc>,
}

/// Finds each host's last rows.
#[derive(Default)]
pub struct LastRows(pub Vec<EarlierHost>);

impl Fold for LastRows {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::of(&[Table::Gpus])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        let rows = frame.table(Table::Gpus);
        if let (Some(_), Some(last)) = (frame.span, rows.iter().max_by_key(|row| row.period.end)) {
            let (last_start, last_end) =
                (words::time(last.period.start), words::time(last.period.end));
            let gpus = rows.iter().filter(|row| row.period.end == last.period.end).count();
            self.0.clear();
            self.0.push(EarlierHost { name: frame.host.clone(), gpus, last_start, last_end });
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.0.extend(other.0);
        self.0.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }
}

/// What the GPUs' rows cover, whatever the keys of a report.
#[derive(Default)]
pub struct Recorded {
    /// Of the host that is being read, by GPU.
    each: Vec<Sums>,
    most_at_once: usize,
    /// The time of its rows without readings, as of a lost GPU.
    unread_s: f64,
    pub all: Sums,
    pub gpus: usize,
    pub hosts: BTreeSet<Name>,
    pub by_host: BTreeMap<Name, HostTime>,
    /// Those that have a GPU with nothing but single readings.
    pub hosts_without_intervals: BTreeSet<Name>,
    /// The host, the hours and the hours passed of a GPU that has been counted twice.
    doubled: Option<(Name, Sum, Period)>,
}

impl Recorded {
    #[inline]
    pub fn add(&mut self, frame: &Frame<'_>) {
        self.each.resize_with(frame.roster.gpus().len(), Sums::default);
        for row in frame.rows::<GpuRow>() {
            let sums = &mut self.each[row.gpu];
            sums.rows += 1;
            sums.used.merge(&Amount::of(row.duration_s(), row.energy_j()));
            sums.reach(frame.span.and(Some(row.period)));
            if row.duration_s() == Some(0.0) {
                self.unread_s += row.period.seconds();
            }
        }
        if frame.table(Table::Gpus).len() > self.most_at_once {
            // A lost GPU goes on having rows, also after another has taken its place.
            let read = frame.rows::<GpuRow>().filter(|row| row.duration_s() > Some(0.0));
            self.most_at_once =
                self.most_at_once.max(read.map(|row| row.gpu).collect::<BTreeSet<_>>().len());
        }
    }

    /// A GPU that has replaced another, under its index, does not make the host any larger.
    pub fn end(&mut self, roster: &Roster) {
        let (host, mut places) = (roster.host(), BTreeMap::new());
        for (position, time) in self.each.drain(..).enumerate().filter(|(_, time)| time.rows > 0) {
            self.all.merge(&time);
            self.hosts.insert(host.clone());
            places.insert(
                roster[position].index.filter(|_| !host.is_empty()).ok_or(position),
                model_of(&roster[position]).clone(),
            );
            if !time.covers_time() {
                self.hosts_without_intervals.insert(host.clone());
            }
            if let Some(span) =
                time.span.filter(|span| time.used.seconds.or_zero() > span.seconds() * 1.01 + 1.0)
            {
                self.doubled.get_or_insert((host.clone(), time.used.seconds, span));
            }
        }
        self.gpus = places.len().max(self.most_at_once);
        let mut models: Vec<_> = places.into_values().collect();
        models.resize(self.gpus, models.last().cloned().unwrap_or_default());
        let Sums { rows, used, span, .. } = self.all;
        if let Some(span) = span {
            let (first_start, last_end) = (words::time(span.start), words::time(span.end));
            let (seconds, unread_s) = (used.seconds.or_zero(), self.unread_s);
            let row_length = TimeDelta::milliseconds(
                (1e3 * (seconds + unread_s) / rows as f64).clamp(0.0, 1e12) as i64,
            );
            let own = HostTime { models, seconds, unread_s, row_length, first_start, last_end };
            self.by_host.insert(host.clone(), own);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.all.merge(&other.all);
        self.gpus += other.gpus;
        self.hosts.extend(other.hosts);
        self.by_host.extend(other.by_host);
        self.hosts_without_intervals.extend(other.hosts_without_intervals);
        self.doubled = self.doubled.take().into_iter().chain(other.doubled).min();
    }

    pub fn overlap_warning(&self) -> Option<String> {
        let (_, seconds, span) = self.doubled.as_ref()?;
        let (hours, passed) = (seconds.hours()?, span.seconds() / SECONDS_PER_HOUR);
        Some(format!(
            "a GPU has {hours:.3} hours of rows within {passed:.3} hours: the clock was set back, or \
             some files hold nearly the same rows"
        ))
    }
}
