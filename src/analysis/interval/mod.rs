//! Folds every poll since the previous row into the next rows.

mod activity;
mod gpu;
mod host;
mod mig;
mod process;
mod reservation;
#[cfg(test)]
mod reservation_tests;
mod rounder;
mod run;
#[cfg(test)]
mod tests;
mod work;

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use self::activity::ActivityFolds;
use self::gpu::GpuFold;
use self::host::HostFold;
use self::mig::MigFolds;
use self::process::ProcessFolds;
use self::reservation::ReservationFolds;
use self::run::RunFolds;
use super::step::Step;
use model::event::Occurrence;
use model::moment::Moment;
use model::poll::Poll;
use model::rows::{AnyRow, GpuRow, HostRow, Row, Rows};
use model::run::OomVictim;

#[derive(Default)]
pub struct Interval {
    previous_row: Option<Moment>,
    /// By key.
    gpus: BTreeMap<u32, Folds>,
    driver_version: String,
    runs: RunFolds,
    host: HostFold,
    previous_poll: Option<Moment>,
}

/// What a running total has gained in the open row. Unknown if the row has no reading of it.
#[derive(Default)]
struct Gain {
    latest: Option<f64>,
    gained: Option<f64>,
}

impl Gain {
    /// Its first reading is where it starts.
    fn add(&mut self, total: Option<f64>) {
        let Some(total) = total else { return };
        let before = self.latest.replace(total).unwrap_or(total);
        *self.gained.get_or_insert(0.0) += (total - before).max(0.0);
    }

    fn add_from_zero(&mut self, total: Option<f64>) {
        self.latest.get_or_insert(0.0);
        self.add(total);
    }

    fn take(&mut self) -> Option<f64> {
        self.gained.take()
    }
}

/// Those of one GPU. Each starts afresh when it has given its rows.
#[derive(Default)]
struct Folds {
    device: GpuFold,
    processes: ProcessFolds,
    mig: MigFolds,
    activity: ActivityFolds,
    reservations: ReservationFolds,
}

impl Interval {
    pub fn add(&mut self, poll: &Poll, steps: &[Step]) {
        for (gpu, step) in poll.gpus.iter().zip(steps) {
            let folds = self.gpus.entry(gpu.key).or_default();
            folds.activity.add(step);
            folds.reservations.add(step);
            let Some(sample) = gpu.sample() else { continue };
            folds.device.add(sample, step);
            folds.processes.add(sample, step, &poll.processes);
            folds.mig.add(sample, step);
        }
        if !poll.driver_version.is_empty()
            && self.driver_version.get(1..) != Some(&poll.driver_version)
        {
            self.driver_version = format!("v{}", poll.driver_version);
        }
    }

    /// Takes the poll's runs and machine, which go on whatever the driver does, and gives their events.
    /// `victims` are those that the kernel has logged since the previous poll, if its log is read.
    pub fn add_host(&mut self, poll: &Poll, victims: Option<&[OomVictim]>) -> Vec<Occurrence> {
        let previous = self.previous_poll.replace(poll.at).filter(|_| poll.paused_for.is_none());
        let Some(machine) = &poll.machine else { return Vec::new() };
        let seconds = previous.map_or(0.0, |previous| poll.at.since(previous).as_secs_f64());
        let mut events = self.runs.add(poll, seconds, victims);
        events.extend(
            self.host.add(machine, seconds).into_iter().map(|event| event.at(poll.at.wall)),
        );
        events
    }

    /// Of all runs, since the start.
    pub fn oom_kills(&self) -> u64 {
        self.runs.oom_kills
    }

    /// Ends the interval at `last`, which must have been added, and starts the next.
    pub fn close(&mut self, last: &Poll, host: &str) -> Rows {
        let mut rows = Rows::default();
        self.close_row_by_row(last, host, &mut |row| rows.push(row));
        rows
    }

    /// As [`Self::close`], but passes each row to `emit` and keeps none. Gives their `timestamp`.
    pub fn close_row_by_row(
        &mut self,
        last: &Poll,
        host: &str,
        emit: &mut impl FnMut(AnyRow<'_>),
    ) -> DateTime<Utc> {
        let mut end = last.at;
        let start = self.previous_row.map_or(end.wall, |previous| {
            if end.wall < previous.wall - TimeDelta::milliseconds(1) {
                // The clock stepped back. The interval is put on the new clock as a whole.
                return end.wall - end.since(previous);
            }
            end.wall = end.wall.max(previous.wall + TimeDelta::milliseconds(1));
            previous.wall
        });
        self.previous_row = Some(end);
        let (timestamp, interval_start) = (Some(end.wall), Some(start));
        let place =
            HostRow { timestamp, interval_start, host: host.to_owned(), ..HostRow::default() };
        self.runs.emit_rows(&place, last, emit);
        if last.machine.is_some() {
            emit(self.host.take_row(place).as_any());
        }
        for gpu in &last.gpus {
            let Folds { device, processes, mig, activity, reservations } =
                self.gpus.entry(gpu.key).or_default();
            let identity = &gpu.identity;
            let row = GpuRow {
                timestamp,
                interval_start,
                host: host.to_owned(),
                gpu_index: gpu.own_index().map(i64::from),
                gpu_uuid: identity.uuid.clone(),
                gpu_name: identity.name.clone(),
                status: gpu.status().name().to_owned(),
                process_count: processes.count(),
                pci_bus_id: match identity.pci_address.as_str() {
                    "" => String::new(),
                    address => ["pci:", address].concat(),
                },
                driver_version: self.driver_version.clone(),
                ..std::mem::take(device).readings()
            };
            mig.emit_rows(&row, processes, emit);
            processes.emit_rows(&row, emit);
            reservations.emit_rows(&row, emit);
            activity.emit_rows(&row, emit);
            emit(row.as_any());
        }
        self.gpus.retain(|key, _| last.gpus.iter().any(|gpu| gpu.key == *key));
        end.wall
    }
}
