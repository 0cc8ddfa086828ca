//! Merges rows into longer intervals without changing any total.

mod combine;
#[cfg(test)]
mod tests;

use std::iter;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Datelike, Days, TimeDelta, Utc};

use self::combine::Combiner;
use model::column::{Cell, Field, Merge};
use model::rows::{GpuRow, Place, Row, column};
use model::zone::Zone;

const DAY_MICROS: i64 = 86_400_000_000;

/// The bins that rows are merged in.
#[derive(Clone, Copy, Debug)]
pub struct TimeBins {
    micros: i64,
    zone: Zone,
}

impl TimeBins {
    pub fn new(width: Duration, zone: Zone) -> Self {
        Self { micros: i64::try_from(width.as_micros()).unwrap_or(i64::MAX).max(1), zone }
    }

    pub fn divides_a_day(self) -> bool {
        DAY_MICROS % self.micros == 0
    }

    /// The start of the bin that holds `time`. Bins follow the zone's clocks, so that a day is the
    /// one that `report` means, however long it is.
    pub fn start_of(self, time: DateTime<Utc>) -> DateTime<Utc> {
        let clock = self.zone.at(time).naive_local();
        if self.micros % DAY_MICROS == 0 {
            // Day 1 of the era is a Monday, so weeks start on one.
            let day = i64::from(clock.num_days_from_ce() - 1);
            let into_bin = Days::new(day.rem_euclid(self.micros / DAY_MICROS) as u64);
            return self.zone.start_of(clock.date() - into_bin);
        }
        let into_bin = clock.and_utc().timestamp_micros().rem_euclid(self.micros);
        let into_bin = TimeDelta::microseconds(into_bin);
        // An hour that the clocks repeat is two bins, but lies within one longer bin.
        if self.micros <= DAY_MICROS / 24 {
            time - into_bin
        } else {
            self.zone.first_instant(clock - into_bin)
        }
    }
}

/// What tells a GPU from others: its UUID, or its index if it has none.
pub fn gpu_identity(place: Place<'_>) -> [Cell<'_>; 3] {
    let index = if place.gpu_uuid.is_empty() { place.gpu_index } else { None };
    [Cell::Text(place.host), Cell::Text(place.gpu_uuid), index.map_or(Cell::Unknown, Cell::Integer)]
}

/// What tells a row's subject from the others on the same GPU: the columns declared as keys.
pub fn identity<R: Row>(row: &R) -> impl Iterator<Item = Cell<'_>> {
    let place = row.as_any().place();
    // Another tool's log may name a GPU by its address alone.
    let is_nameless = place.gpu_uuid.is_empty() && place.gpu_index.is_none();
    let address = if is_nameless { row.get(const { column("pci_bus_id") }) } else { Cell::Unknown };
    let keys = R::COLUMNS.iter().filter(|column| column.merge == Merge::Key);
    iter::once(address).chain(keys.map(|column| (column.get)(row)))
}

/// Makes one row for each subject. `rows` are of one GPU and bin, by identity and then by time.
pub fn merge<R: Row>(rows: impl Iterator<Item = Result<R>>) -> impl Iterator<Item = Result<R>> {
    let mut rows = rows.peekable();
    iter::from_fn(move || {
        let first = match rows.next()? {
            Ok(first) => first,
            Err(error) => return Some(Err(error)),
        };
        let mut combiner = Combiner::new(&first);
        let is_same =
            |row: &Result<R>| row.as_ref().is_ok_and(|row| identity(row).eq(identity(&first)));
        while let Some(Ok(row)) = rows.next_if(is_same) {
            combiner.add(&row);
        }
        Some(Ok(combiner.finish()))
    })
}

/// The times of a GPU's rows in one bin. Its rows in the other tables take the same ones, so
/// that the tables still join.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuTimes {
    start: Option<DateTime<Utc>>,
    end: Option<DateTime<Utc>>,
    last_start: Option<DateTime<Utc>>,
}

impl GpuTimes {
    /// Rows come in time order.
    pub fn include(&mut self, row: &GpuRow) {
        self.start = self.start.or(row.interval_start);
        (self.last_start, self.end) = (row.interval_start, row.timestamp.or(self.end));
    }

    pub fn align<R: Row>(self, mut row: R) -> R {
        let Place { start, end, .. } = row.as_any().place();
        if self.is_shorter_than(row.get(R::DURATION).decimal().unwrap_or(0.0)) {
            return row;
        }
        // The GPU has a later row, so the process had left by the end.
        if end < self.end && end <= self.last_start {
            row.set(const { column("running") }, Cell::Integer(0));
        }
        row.set(R::INTERVAL_START, self.start.or(start).cell());
        row.set(R::TIMESTAMP, self.end.or(end).cell());
        row
    }

    /// Where the GPU lacks rows that another table has, its times could not hold that table's.
    fn is_shorter_than(self, seconds: f64) -> bool {
        const SLACK_SECONDS: f64 = 1.0;
        let (Some(start), Some(end)) = (self.start, self.end) else { return false };
        (end - start).as_seconds_f64() + SLACK_SECONDS < seconds
    }
}
