//! What the recorder's, the writer's and the tidier's threads share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::backlog::{self, Backlog};
use super::settings::StoreSettings;
use super::tasks::WriterTasks;
use model::event::Event;
use model::event::details::WriteFailure;
use model::file_name::FileName;
use model::rows::Table;
use model::state::WriteHealth;

pub struct StoreState {
    pub settings: Arc<StoreSettings>,
    /// The present as far as the ages of files go, and when the recorder last gave it.
    pub retention_time: (DateTime<Utc>, Instant),
    pub backlog: Backlog,
    pub tasks: WriterTasks,
    /// For the recorder to log.
    pub events: Vec<Event>,
    pub health: WriteHealth,
    pub open_files: BTreeMap<Table, FileName>,
    pub bytes_written: u64,
    pub writer_busy_since: Option<Instant>,
    /// Taken from the backlog, and not yet in their file.
    pub rows_being_written: u64,
    pub tidying: Tidying,
    /// The recorder is waiting for the writer to fall idle.
    pub is_awaited: bool,
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Tidying {
    pub is_wanted: bool,
    pub is_running: bool,
    pub is_cancelled: bool,
    /// Past this many `bytes_written`, the size limit calls for a closed file to shrink or go.
    pub due_after_bytes: Option<u64>,
}

impl Tidying {
    pub fn is_busy(&self) -> bool {
        self.is_wanted || self.is_running
    }
}

impl StoreState {
    pub fn new(settings: StoreSettings, events: Vec<Event>) -> Self {
        Self {
            settings: Arc::new(settings),
            retention_time: (DateTime::<Utc>::MIN_UTC, Instant::now()),
            backlog: Backlog::default(),
            tasks: WriterTasks::default(),
            events,
            health: WriteHealth::default(),
            open_files: BTreeMap::new(),
            bytes_written: 0,
            writer_busy_since: None,
            rows_being_written: 0,
            tidying: Tidying::default(),
            is_awaited: false,
            is_closed: false,
        }
    }

    /// Only the start of a fault is an event, although its cause may change.
    pub fn set_fault(&mut self, cause: String) {
        if self.health.fault.is_none() {
            let failure = WriteFailure::RowsWait { cause: cause.clone(), room: backlog::ROOM };
            self.events.push(Event::WriteFailed { failure });
        }
        self.health.fault = Some(cause);
    }

    pub fn retention_now(&self) -> DateTime<Utc> {
        let (time, given_at) = self.retention_time;
        time + given_at.elapsed()
    }
}

/// The lock is never held across a call to the disk.
pub struct SharedStore {
    pub dir: PathBuf,
    pub host: String,
    state: Mutex<StoreState>,
    pub changed: Condvar,
    /// Apart from `changed`, so that rows do not wake the tidier.
    pub tidying_changed: Condvar,
}

impl SharedStore {
    pub fn new(dir: PathBuf, host: &str, state: StoreState) -> Self {
        Self {
            dir,
            host: host.to_owned(),
            state: Mutex::new(state),
            changed: Condvar::new(),
            tidying_changed: Condvar::new(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, StoreState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn log(&self, event: Event) {
        self.lock().events.push(event);
    }
}

/// Sleeps on `signal` until `condition` is false or `deadline` has come.
pub fn wait_while<'a>(
    signal: &Condvar,
    state: MutexGuard<'a, StoreState>,
    deadline: Option<Instant>,
    condition: impl Fn(&StoreState) -> bool,
) -> MutexGuard<'a, StoreState> {
    let patience = match deadline {
        Some(deadline) => deadline.saturating_duration_since(Instant::now()),
        None => Duration::from_secs(86_400),
    };
    let waited = signal.wait_timeout_while(state, patience, |state| condition(state));
    waited.unwrap_or_else(PoisonError::into_inner).0
}
