//! How much of the time that was asked about the rows cover, and which hosts have none in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::fold::{ColumnSet, Fold};
use model::range::Range;
use model::rows::{AnyRow, GpuRow};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// The first row's start, and the last row's end.
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    /// Those that have rows, as do `hosts`. Neither is counted under a filter on processes.
    pub gpus: usize,
    pub hosts: BTreeSet<String>,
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
    pub name: String,
    pub gpus: usize,
    pub last_start: DateTime<Utc>,
    pub last_end: DateTime<Utc>,
}

/// Finds each host's last rows.
#[derive(Default)]
pub struct LastRows(BTreeMap<String, LastInterval>);

struct LastInterval {
    start: DateTime<Utc>,
    end: DateTime<Utc>,
    /// By UUID and index. A set, since an export may repeat the recorder's rows.
    gpus: BTreeSet<(String, Option<i64>)>,
}

impl LastRows {
    pub fn finish(self) -> Vec<EarlierHost> {
        let host = |(name, last): (_, LastInterval)| EarlierHost {
            name,
            gpus: last.gpus.len(),
            last_start: last.start,
            last_end: last.end,
        };
        self.0.into_iter().map(host).collect()
    }

    fn include(&mut self, host: &str, mut interval: LastInterval) {
        match self.0.get_mut(host) {
            // A host's GPUs have a row each, all with the same times.
            Some(known) if known.end == interval.end => known.gpus.append(&mut interval.gpus),
            Some(known) if known.end > interval.end => {}
            _ => drop(self.0.insert(host.to_owned(), interval)),
        }
    }
}

impl Fold for LastRows {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with::<GpuRow>(&["host", "gpu_index", "gpu_uuid"])
    }

    fn add(&mut self, row: AnyRow<'_>) {
        if let AnyRow::Gpu(row) = row
            && let (Some(start), Some(end)) = (row.interval_start, row.timestamp)
        {
            let gpus = BTreeSet::from([(row.gpu_uuid.clone(), row.gpu_index)]);
            self.include(&row.host, LastInterval { start, end, gpus });
        }
    }

    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(host, interval)| self.include(&host, interval));
    }
}
