//! Merges rows into longer intervals without changing any total.

mod combine;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Datelike, Days, TimeDelta, Utc};
use foldhash::HashMap;
use model::block::{Block, BlockBuilder, View, time_of_micros};
use model::column::Merge;
use model::periods::MINUTE;
use model::rows::{GpuColumn, Table};
use model::zone::Zone;

use self::combine::Combiner;
use crate::frames::{Entry, WHOLE_HOST};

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

/// Makes one row for each subject in each bin, of one host's rows in time order.
pub struct Resampler {
    steps: TimeBins,
    /// By their starts.
    bins: BTreeMap<DateTime<Utc>, Bin>,
    /// The start of the latest row in microseconds, and that of its bin.
    latest: Option<(Option<f64>, DateTime<Utc>)>,
    /// By table: the positions of the columns that are declared as keys.
    keys: [Vec<usize>; Table::COUNT],
}

#[derive(Default)]
struct Bin {
    /// By the GPU's position and the hash of the other keys.
    subjects: HashMap<(usize, u64), Combiner>,
    times: HashMap<usize, GpuTimes>,
    /// The end of its latest row.
    end: i64,
}

impl Resampler {
    pub fn new(steps: TimeBins) -> Self {
        let keys = Table::ALL.map(|table| {
            let columns = table.columns();
            (0..columns.len()).filter(|at| columns[*at].merge == Merge::Key).collect()
        });
        Self { steps, bins: BTreeMap::new(), latest: None, keys }
    }

    pub fn add(&mut self, Entry { row, gpu, period, .. }: Entry<'_>) -> Result<()> {
        let (table, at) = (row.table(), row.table().common());
        let start = row.number_at(at.start).or(row.number_at(at.end));
        let bin = match self.latest {
            Some((latest, bin)) if latest == start => bin,
            _ => {
                let remedy = "cannot resample a log that has no times: leave out --resample";
                self.steps.start_of(start.and_then(time_of_micros).context(remedy)?)
            }
        };
        self.latest = Some((start, bin));
        let bin = self.bins.entry(bin).or_default();
        bin.end = bin.end.max(period.end);
        let subject = subject_of(row, &self.keys[table as usize]);
        bin.subjects.entry((gpu, subject)).or_insert_with(|| Combiner::new(table)).add(row);
        if table == Table::Gpus {
            for gpu in [gpu, WHOLE_HOST] {
                bin.times
                    .entry(gpu)
                    .or_default()
                    .include(row.number_at(at.start), row.number_at(at.end));
            }
        }
        Ok(())
    }

    /// The earliest bin's rows, by table, if no row from `now` on is to join them.
    pub fn take_bin(&mut self, now: Option<i64>) -> Option<[Block; Table::COUNT]> {
        let is_followed = self.bins.len() > 1;
        let first = self.bins.first_entry()?;
        // A row of `activity` may start a little before its frame.
        if now.is_some_and(|now| !is_followed || now < first.get().end + MINUTE) {
            return None;
        }
        let Bin { subjects, times, .. } = first.remove();
        let mut subjects: Vec<_> = subjects.into_iter().collect();
        subjects.sort_by_cached_key(|((gpu, _), subject)| {
            let keys = self.keys[subject.table as usize].iter().map(|at| &subject.cells[*at]);
            let keys = keys.map(|cell| (cell.name.clone(), cell.number.map(|it| it as i64)));
            (keys.collect::<Vec<_>>(), *gpu)
        });
        let mut tables = Table::ALL.map(BlockBuilder::new);
        for ((gpu, _), mut subject) in subjects {
            subject.finish();
            if let (Some(times), false) = (times.get(&gpu), subject.table == Table::Gpus) {
                times.align(&mut subject);
            }
            tables[subject.table as usize]
                .push(|at| subject.cells[at].number, |at| &subject.cells[at].name);
        }
        Some(tables.map(|mut rows| rows.take()))
    }
}

/// What tells a row's subject from the others on the same GPU.
fn subject_of(row: View<'_>, keys: &[usize]) -> u64 {
    let (table, at, hasher) =
        (row.table(), row.table().common(), foldhash::quality::FixedState::default());
    // Another tool's log may name a GPU by its address alone.
    let is_nameless = table == Table::Gpus
        && row.name_at(at.gpu_uuid).is_empty()
        && row.number_at(at.gpu_index).is_none();
    let address = is_nameless.then_some(GpuColumn::pci_bus_id as usize);
    keys.iter().copied().chain(address).fold(table as u64, |hash, at| {
        hasher.hash_one((hash, row.name_at(at).id(), row.integer_at(at)))
    })
}

/// The times of a GPU's rows in one bin, in microseconds. Its rows in the other tables take the
/// same ones, so that the tables still join.
#[derive(Default)]
struct GpuTimes {
    start: Option<f64>,
    end: Option<f64>,
    last_start: Option<f64>,
}

impl GpuTimes {
    fn include(&mut self, start: Option<f64>, end: Option<f64>) {
        (self.start, self.last_start, self.end) = (self.start.or(start), start, end.or(self.end));
    }

    fn align(&self, row: &mut Combiner) {
        const SLACK_SECONDS: f64 = 1.0;
        let at = row.table.common();
        let (start, end) = (row.number_at(at.start), row.number_at(at.end));
        // Where the GPU lacks rows that another table has, its times could not hold that table's.
        let room_s =
            self.start.zip(self.end).map(|(start, end)| (end - start) / 1e6 + SLACK_SECONDS);
        if room_s.is_some() && room_s < row.number_at(at.duration) {
            return;
        }
        // The GPU has a later row, so the process had left by the end.
        if let Some(running) =
            row.cells.get_mut(at.running).filter(|_| end < self.end && end <= self.last_start)
        {
            running.number = Some(0.0);
        }
        row.cells[at.start].number = self.start.or(start);
        row.cells[at.end].number = self.end.or(end);
    }
}
