//! How much of the time that was asked about the rows cover, and which hosts have none in it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use model::block::Name;
use model::periods::Period;
use model::range::Range;
use model::rows::{GpuRow, Table};

use super::exact::{Amount, SECONDS_PER_HOUR, Sum, Total};
use crate::frames::{Fold, Frame, Roster};
use crate::source::ColumnSet;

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
        let asked = self.asked.until.or(self.to)? - self.asked.since.or(self.from)?;
        Some(asked.to_std().unwrap_or_default().max(self.length()?))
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
        ColumnSet::default().with_table(Table::Gpus)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        let rows = frame.table(Table::Gpus);
        if let (Some(_), Some(last)) = (frame.span, rows.iter().max_by_key(|row| row.period.end)) {
            let time = |millis| DateTime::from_timestamp_millis(millis).unwrap_or_default();
            let (last_start, last_end) = (time(last.period.start), time(last.period.end));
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
    each: Vec<GpuTime>,
    most_at_once: usize,
    pub all: GpuTime,
    pub gpus: usize,
    pub hosts: BTreeSet<Name>,
    /// Those that have a GPU with nothing but single readings.
    pub hosts_without_intervals: BTreeSet<Name>,
    /// The host, the hours and the hours passed of a GPU that has been counted twice.
    doubled: Option<(Name, Sum, Period)>,
}

#[derive(Clone, Copy, Default)]
pub struct GpuTime {
    pub rows: u64,
    pub amount: Amount,
    pub span: Option<Period>,
    has_intervals: bool,
}

impl GpuTime {
    /// Rows without times can have a length too.
    pub fn covers_time(&self) -> bool {
        self.has_intervals || self.amount.seconds.is_positive()
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.amount.merge(&other.amount);
        self.span.merge(&other.span);
        self.has_intervals |= other.has_intervals;
    }
}

impl Recorded {
    #[inline]
    pub fn add(&mut self, frame: &Frame<'_>) {
        self.each.resize(frame.roster.gpus().len(), GpuTime::default());
        for row in frame.rows::<GpuRow>() {
            let (amount, span) =
                (Amount::of(row.duration_s(), row.energy_j()), frame.span.and(Some(row.period)));
            self.each[row.gpu].merge(&GpuTime {
                rows: 1,
                amount,
                span,
                has_intervals: row.period.millis() > 0,
            });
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
        let (host, mut places) = (roster.host(), BTreeSet::new());
        for (position, time) in self.each.drain(..).enumerate().filter(|(_, time)| time.rows > 0) {
            self.all.merge(&time);
            self.hosts.insert(host.clone());
            places.insert(roster[position].index.filter(|_| !host.is_empty()).ok_or(position));
            if !time.covers_time() {
                self.hosts_without_intervals.insert(host.clone());
            }
            if let Some(span) =
                time.span.filter(|span| time.amount.seconds.or_zero() > span.seconds() * 1.01 + 1.0)
            {
                self.doubled.get_or_insert((host.clone(), time.amount.seconds, span));
            }
        }
        self.gpus = places.len().max(self.most_at_once);
    }

    pub fn merge(&mut self, other: Self) {
        self.all.merge(&other.all);
        self.gpus += other.gpus;
        self.hosts.extend(other.hosts);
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
