//! The thread that takes rows to the disk, so that a stalled disk stalls nothing else.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::backlog::{self, Dropped};
use super::files::Files;
use super::shared::{SharedStore, StoreState, wait_while};
use super::tasks::WriterTasks;
use super::tidy::{Tidier, is_disk_full};
use model::event::Event;
use model::event::details::RowLoss;
use model::rows::Table;
use model::state::RecorderState;

/// Rows are synced at most this often, and so at most this long after they were written.
const SYNC_EVERY: Duration = Duration::from_secs(8);
const RETRY_EVERY: Duration = Duration::from_millis(500);

pub struct Writer {
    shared: Arc<SharedStore>,
    files: Files,
    tidier: Tidier,
    /// Kept to be published again when the last row or the fault changes.
    recorder_state: Option<RecorderState>,
    /// Set while the disk refuses rows.
    retry_at: Option<Instant>,
    synced_at: Option<Instant>,
    is_synced: bool,
}

impl Writer {
    pub fn new(shared: Arc<SharedStore>, files: Files) -> Self {
        let tidier = Tidier::new(Arc::clone(&shared));
        Self {
            shared,
            files,
            tidier,
            recorder_state: None,
            retry_at: None,
            synced_at: None,
            is_synced: true,
        }
    }

    pub fn run(mut self) {
        loop {
            let tasks = self.wait_for_work();
            let was_failing = self.is_failing();
            if tasks.close || tasks.retry || self.retry_at.is_none_or(has_come) {
                self.try_to_write();
            }
            if let Some(at) = tasks.rotate_at
                && !self.is_failing()
            {
                let settings = Arc::clone(&self.shared.lock().settings);
                self.files.close_expired(at, &settings);
            }
            if tasks.state.is_some() || was_failing != self.is_failing() {
                self.publish(tasks.state);
            }
            if std::mem::take(&mut self.files.has_rotated)
                || tasks.tidy
                || self.has_outgrown_limit()
            {
                self.tidier.request();
            }
            if tasks.sync || tasks.close || self.sync_at().is_some_and(has_come) {
                self.files.sync();
                self.synced_at = Some(Instant::now());
                self.is_synced = true;
            }
            if tasks.close {
                return self.finish();
            }
        }
    }

    fn is_failing(&self) -> bool {
        self.retry_at.is_some()
    }

    fn has_outgrown_limit(&self) -> bool {
        let state = self.shared.lock();
        state.tidying.due_after_bytes.is_some_and(|due| state.bytes_written > due)
    }

    fn sync_at(&self) -> Option<Instant> {
        if self.is_synced {
            return None;
        }
        Some(self.synced_at.map_or_else(Instant::now, |at| at + SYNC_EVERY))
    }

    fn wait_for_work(&self) -> WriterTasks {
        let mut state = self.shared.lock();
        state.writer_busy_since = None;
        if state.is_awaited {
            self.shared.changed.notify_all();
        }
        let is_idle = |state: &StoreState| {
            state.tasks.is_empty() && (state.backlog.is_empty() || self.is_failing())
        };
        let deadline = self.sync_at().into_iter().chain(self.retry_at).min();
        state = wait_while(&self.shared.changed, state, deadline, is_idle);
        state.writer_busy_since = Some(Instant::now());
        std::mem::take(&mut state.tasks)
    }

    /// A failure sets retention going. If the disk is still full after that, the open files are
    /// closed: retention spares them, and with no row being written they would never rotate.
    fn try_to_write(&mut self) {
        let state = self.shared.lock();
        let (written_before, was_tidying) = (state.bytes_written, state.tidying.is_busy());
        drop(state);
        let Err(error) = self.write_backlog() else {
            self.retry_at = None;
            return;
        };
        let mut state = self.shared.lock();
        state.set_fault(format!("cannot write in {}: {error:#}", self.shared.dir.display()));
        let is_new_failure = !self.is_failing() || state.bytes_written > written_before;
        let may_delete = state.settings.retention.may_delete();
        drop(state);
        let is_full = error.downcast_ref::<io::Error>().is_some_and(|it| is_disk_full(it.kind()));
        if is_new_failure {
            self.tidier.request();
        } else if may_delete && !was_tidying && is_full {
            self.files.close_all();
        }
        self.retry_at = Some(Instant::now() + RETRY_EVERY);
    }

    /// Stops at the first batch that the disk refuses, which stays first in the backlog.
    fn write_backlog(&mut self) -> Result<()> {
        let mut state = self.shared.lock();
        while let Some(batch) = state.backlog.pop() {
            let settings = Arc::clone(&state.settings);
            state.writer_busy_since = Some(Instant::now());
            state.rows_being_written = batch.rows;
            let interval = state.backlog.interval_from(&batch);
            drop(state);
            self.files.make_room_for(&interval, &settings);
            let result = self.files.append(&batch, &settings);
            state = self.shared.lock();
            state.rows_being_written = 0;
            if result.is_err() {
                state.backlog.put_back(batch);
                return result;
            }
            self.is_synced = false;
            if batch.table == Table::Gpus {
                state.health.last_row = Some(batch.end);
            }
            state.health.rows_written += batch.rows;
            state.bytes_written += batch.lines.len() as u64;
        }
        if let Some(Dropped { rows, from, to }) = state.backlog.dropped.take() {
            state.health.rows_dropped += rows;
            let loss = RowLoss::Overflow { from, to, room: backlog::ROOM };
            state.events.push(Event::RowsDropped { rows, loss });
        }
        if state.health.fault.take().is_some() {
            state.events.push(Event::WriteRecovered);
        }
        Ok(())
    }

    fn publish(&mut self, newer: Option<RecorderState>) {
        if newer.is_some() {
            self.recorder_state = newer;
        }
        let Some(published) = &mut self.recorder_state else { return };
        let health = self.shared.lock().health.clone();
        published.last_row = health.last_row;
        published.write_fault = health.fault;
        // The rows' own failure is what gets reported.
        if self.files.keep_lock().is_ok() {
            let _ = self.files.lock.publish(published);
        }
    }

    fn finish(self) {
        match self.recorder_state {
            Some(_) => drop(self.files.lock.sync()),
            None => self.files.lock.discard_if_unused(),
        }
        self.tidier.cancel();
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_all();
    }
}

fn has_come(time: Instant) -> bool {
    Instant::now() >= time
}
