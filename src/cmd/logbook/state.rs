//! Keeps the state that `status` reads, and decides when it is worth writing.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::analysis::top::usage_of;
use model::attention::{self, Concerns};
use model::event::problem::Problem;
use model::event::{Event, Occurrence, Severity};
use model::health::KnownLink;
use model::moment::Moment;
use model::poll::Poll;
use model::reading::{GpuReading, Status};
use model::rows::GpuRow;
use model::state::{GpuState, RecentWarning, RecorderRole, RecorderState};
use model::text;

/// Fast rows are not each worth a write.
const ROWS_EVERY: Duration = Duration::from_secs(1);
const MOST_WARNINGS: usize = 10;

pub struct StateKeeper {
    state: RecorderState,
    started: Moment,
    driver_time: Duration,
    has_changed: bool,
    taken_at: Moment,
}

impl StateKeeper {
    pub fn new(host: &str, role: RecorderRole, now: Moment) -> Self {
        let state = RecorderState {
            host: host.to_owned(),
            pid: Some(std::process::id()),
            role: Some(role),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            started: Some(now.wall),
            ..RecorderState::default()
        };
        Self { state, started: now, driver_time: Duration::ZERO, has_changed: true, taken_at: now }
    }

    pub fn add_poll(&mut self, poll: &Poll) {
        self.driver_time += poll.driver_time;
        let state = &mut self.state;
        let fault = poll.driver_fault.as_ref().map(|fault| &fault.cause);
        if has_same_gpus(state, poll) && state.driver_fault.as_ref() == fault {
            return;
        }
        let gpus = poll.gpus.iter().map(|gpu| GpuState {
            gpu_index: gpu.own_index(),
            gpu_uuid: text::known(&gpu.identity.uuid),
            gpu_name: text::known(&gpu.identity.name),
            status: gpu.status(),
            failing_since: (gpu.status() != Status::Ok).then(|| {
                let earlier = state.gpus.iter().find(|it| is_same_gpu(it, gpu));
                earlier.and_then(|it| it.failing_since).unwrap_or(poll.at.wall)
            }),
            usage: None,
        });
        state.gpus = gpus.collect();
        state.driver_fault = fault.cloned();
        state.driver_version = text::known(&poll.driver_version).or(state.driver_version.take());
        self.has_changed = true;
    }

    /// Their times and counters move at every poll, and can wait for the next row.
    pub fn set_concerns(&mut self, concerns: Vec<Concerns>) {
        self.has_changed |= attention::list(&concerns) != attention::list(&self.state.concerns);
        self.state.concerns = concerns;
    }

    pub fn set_pcie_links(&mut self, links: Vec<KnownLink>) {
        self.state.pcie_links = links;
        self.has_changed = true;
    }

    /// Takes a GPU's row, which `poll` closes.
    pub fn add_gpu_row(&mut self, poll: &Poll, row: &GpuRow) {
        let is_it = |gpu: &GpuReading| {
            gpu.identity.uuid == row.gpu_uuid && gpu.own_index().map(i64::from) == row.gpu_index
        };
        if let Some((gpu, state)) =
            poll.gpus.iter().zip(&mut self.state.gpus).find(|it| is_it(it.0))
        {
            state.usage = usage_of(poll, gpu, row);
        }
    }

    pub fn add_row(&mut self, at: Moment, next_due: Option<DateTime<Utc>>) {
        let is_next_far = next_due.is_some_and(|due| due > at.wall + ROWS_EVERY);
        self.has_changed |= is_next_far || at.since(self.taken_at) >= ROWS_EVERY;
        self.state.next_row_due = next_due;
    }

    pub fn expect_row(&mut self, due: Option<DateTime<Utc>>) {
        self.state.next_row_due = due;
        self.has_changed = true;
    }

    pub fn add_event(&mut self, occurrence: &Occurrence) {
        match &occurrence.event {
            Event::LinkDegraded { problem: port @ Problem::PortDown(_) } => {
                self.state.ports_down.push((port.clone(), occurrence.at));
            }
            Event::HealthRecovered { problem: port @ Problem::PortDown(_) } => {
                self.state.ports_down.retain(|(down, _)| down != port);
                self.has_changed = true;
            }
            _ => {}
        }
        let severity = occurrence.event.severity();
        if severity == Severity::Info {
            return;
        }
        let warnings = &mut self.state.warnings;
        warnings.drain(..warnings.len().saturating_sub(MOST_WARNINGS - 1));
        warnings.push(RecentWarning {
            timestamp: Some(occurrence.at),
            severity: severity.name().to_owned(),
            event: occurrence.event.kind().name().to_owned(),
            gpu_index: occurrence.gpu_index.map(i64::from),
            message: text::clean(&occurrence.public_message()),
        });
        self.has_changed = true;
    }

    pub fn stop(&mut self, now: Moment) {
        self.state.stopped = Some(now.wall);
        self.has_changed = true;
    }

    /// Goes on in another directory or under another name.
    pub fn move_to(&mut self, host: &str) {
        self.state.host = host.to_owned();
        self.state.stopped = None;
        self.has_changed = true;
    }

    pub fn driver_version(&self) -> &str {
        self.state.driver_version.as_deref().unwrap_or_default()
    }

    pub fn take_if_changed(&mut self, now: Moment) -> Option<RecorderState> {
        if !self.has_changed {
            return None;
        }
        self.has_changed = false;
        self.taken_at = now;
        let elapsed = now.since(self.started);
        if elapsed >= ROWS_EVERY && !self.driver_time.is_zero() {
            self.state.driver_time_pct = Some(100.0 * self.driver_time.div_duration_f64(elapsed));
        }
        Some(self.state.clone())
    }
}

fn is_same_gpu(known: &GpuState, gpu: &GpuReading) -> bool {
    match &known.gpu_uuid {
        Some(uuid) => *uuid == gpu.identity.uuid,
        None => known.gpu_index == gpu.own_index(),
    }
}

fn has_same_gpus(state: &RecorderState, poll: &Poll) -> bool {
    let known = state.gpus.iter();
    let known =
        known.map(|gpu| (gpu.gpu_index, gpu.gpu_uuid.as_deref().unwrap_or_default(), gpu.status));
    known
        .eq(poll.gpus.iter().map(|gpu| (gpu.own_index(), gpu.identity.uuid.as_str(), gpu.status())))
}
