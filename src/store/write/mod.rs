//! Writes rows to rotating files. After opening, nothing here waits for the disk unless asked to.

mod backlog;
mod file_mode;
mod files;
mod gzip;
mod interval_batches;
mod printed;
mod repair;
mod retention;
mod segment;
mod settings;
mod shared;
mod span;
mod stream;
mod tasks;
mod tidy;
mod writer;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use rustix::fs::{Access, AtFlags, CWD};

pub use backlog::WriteBatch;
pub use file_mode::FileMode;
pub use interval_batches::IntervalBatches;
pub use printed::Printed;
pub use retention::Retention;
pub use settings::StoreSettings;
pub use stream::RowStream;
pub use tasks::WriterTasks;

use self::files::Files;
use self::shared::{SharedStore, StoreState, wait_while};
use self::writer::Writer;
use super::lock::Lock;
use model::event::Event;
use model::event::details::ViewLimit;
use model::state::WriteHealth;
use model::units::{Bytes, show_duration};

/// A write that takes longer is reported as a stall.
const STALL: Duration = Duration::from_secs(10);

pub struct Store {
    shared: Arc<SharedStore>,
    made_dir: bool,
}

impl Store {
    /// Takes the directory's lock and repairs what the previous run left. No data file is made
    /// until there are rows.
    pub fn open(dir: &Path, host: &str, settings: StoreSettings) -> Result<Self> {
        let made_dir = !dir.exists();
        let unwritable = || {
            format!(
                "cannot write to the log directory {} (fix its permissions, or choose another with --log-dir)",
                dir.display()
            )
        };
        settings.file_mode.create_directories(dir).with_context(unwritable)?;
        rustix::fs::accessat(CWD, dir, Access::WRITE_OK | Access::EXEC_OK, AtFlags::empty())
            .map_err(std::io::Error::from)
            .with_context(unwritable)?;
        let dir = std::path::absolute(dir).with_context(unwritable)?;
        let lock = Lock::acquire(&dir, host)?;
        let events = recover(&dir, host, &lock, settings.file_mode).with_context(unwritable)?;
        let shared = Arc::new(SharedStore::new(dir, host, StoreState::new(settings, events)));
        let writer = Writer::new(Arc::clone(&shared), Files::new(Arc::clone(&shared), lock));
        std::thread::Builder::new().name("write".into()).spawn(move || writer.run())?;
        Ok(Self { shared, made_dir })
    }

    pub fn dir(&self) -> &Path {
        &self.shared.dir
    }

    pub fn configure(&self, settings: StoreSettings) {
        self.shared.lock().settings = Arc::new(settings);
    }

    /// `retention_time` is the present, as far as the ages of files go.
    pub fn submit(
        &self,
        batches: Vec<WriteBatch>,
        tasks: WriterTasks,
        retention_time: DateTime<Utc>,
    ) {
        let mut state = self.shared.lock();
        state.retention_time = (retention_time, Instant::now());
        if batches.is_empty() && tasks.is_empty() {
            return;
        }
        for batch in batches {
            state.backlog.push(batch);
        }
        state.tasks.merge(tasks);
        drop(state);
        self.shared.changed.notify_all();
    }

    pub fn take_events(&self) -> Vec<Event> {
        let mut state = self.shared.lock();
        if state.health.fault.is_none()
            && state.writer_busy_since.is_some_and(|since| since.elapsed() > STALL)
        {
            state.set_fault(format!(
                "the disk of {} has not answered for {}",
                self.dir().display(),
                show_duration(STALL)
            ));
        }
        std::mem::take(&mut state.events)
    }

    pub fn health(&self) -> WriteHealth {
        let state = self.shared.lock();
        let dropping = state.backlog.dropped.as_ref().map_or(0, |dropped| dropped.rows);
        let backlog = Bytes(state.backlog.bytes() as u64);
        WriteHealth {
            backlog,
            rows_dropped: state.health.rows_dropped + dropping,
            ..state.health.clone()
        }
    }

    /// Waits for the writing and tidying under way, so that their events can still be logged.
    /// Says whether it is done.
    pub fn settle(&self, patience: Duration) -> bool {
        let mut state = self.shared.lock();
        state.is_awaited = true;
        let is_busy = |state: &StoreState| {
            let has_rows = !state.backlog.is_empty() && state.health.fault.is_none();
            has_rows
                || !state.tasks.is_empty()
                || state.writer_busy_since.is_some()
                || state.tidying.is_busy()
        };
        !is_busy(&wait_while(&self.shared.changed, state, Some(Instant::now() + patience), is_busy))
    }

    /// Writes and syncs what it can within `patience`, and says how many rows it could not.
    pub fn close(self, patience: Duration) -> u64 {
        let mut state = self.shared.lock();
        state.tasks.close = true;
        self.shared.changed.notify_all();
        let state =
            wait_while(&self.shared.changed, state, Some(Instant::now() + patience), |state| {
                !state.is_closed
            });
        if self.made_dir && state.is_closed && state.health.rows_written == 0 {
            // Left behind, it would hide the service's logs from `report`.
            let _ = fs::remove_dir(self.dir());
        }
        state.backlog.unwritten_rows() + state.rows_being_written
    }
}

fn recover(dir: &Path, host: &str, lock: &Lock, mode: FileMode) -> std::io::Result<Vec<Event>> {
    let previous = lock.previous_state();
    let was_orderly = previous.as_ref().is_some_and(|state| state.stopped.is_some());
    let repairs = repair::repair(dir, host, was_orderly, mode)?;
    let mut events = Vec::new();
    if !lock.is_enforced {
        let limit = ViewLimit::NoFileLocks { dir: dir.to_owned() };
        events.push(Event::LimitedView { limit });
    }
    let was_cut_short = previous.is_some() && !was_orderly;
    if was_cut_short || !repairs.is_empty() {
        let last_row = previous.and_then(|state| state.last_row);
        events.push(Event::UncleanShutdown { last_row });
    }
    events.extend(repairs);
    Ok(events)
}
