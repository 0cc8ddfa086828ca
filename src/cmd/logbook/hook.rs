//! `--on-event`: has a program run for each event, one at a time and errors first, from a thread of
//! its own.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ExitStatus};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use rustix::fs::Access;

use crate::cmd::hook_runner::{self, Outcome, TIMEOUT};
use crate::config::HookSettings;
use model::event::details::HookFailure;
use model::event::{Event, EventKind, Severity};
use model::json_line::json_row;
use model::rows::EventRow;

const PATIENCE_AT_STOP: Duration = Duration::from_millis(200);
const MOST_WAITING: usize = 256;

struct Delivery {
    program: PathBuf,
    /// None only checks that the program can be run.
    event: Option<(EventKind, String)>,
    is_error: bool,
}

#[derive(Default)]
struct Queue {
    /// The errors in their order, and then the others in theirs.
    waiting: VecDeque<Delivery>,
    is_delivering: bool,
    /// Closing it ends the program that is running.
    runner_stdin: Option<ChildStdin>,
    failures: Vec<Event>,
    is_closed: bool,
}

#[derive(Default)]
struct SharedQueue {
    queue: Mutex<Queue>,
    changed: Condvar,
}

pub struct EventHook {
    settings: HookSettings,
    shared: Arc<SharedQueue>,
    /// Events that a full queue has lost, and that have not been told of yet.
    dropped: usize,
}

impl EventHook {
    pub fn start(settings: HookSettings) -> io::Result<Self> {
        let shared = Arc::new(SharedQueue::default());
        let for_thread = Arc::clone(&shared);
        thread::Builder::new().name("on-event".into()).spawn(move || for_thread.deliver_all())?;
        let mut hook = Self { settings: settings.clone(), shared, dropped: 0 };
        hook.configure(settings);
        Ok(hook)
    }

    /// Also has the program looked for, so that a wrong path shows before an event that matters.
    pub fn configure(&mut self, settings: HookSettings) {
        self.settings = settings;
        self.enqueue(None, false);
    }

    pub fn offer(&mut self, event: &Event, row: &EventRow) {
        let severity = event.severity();
        // A failing program would otherwise feed itself.
        if severity >= self.settings.least_severity && event.kind() != EventKind::HookFailed {
            self.enqueue(Some((event.kind(), json_row(row) + "\n")), severity == Severity::Error);
        }
    }

    fn enqueue(&mut self, event: Option<(EventKind, String)>, is_error: bool) {
        let delivery = Delivery { program: self.settings.program.clone(), event, is_error };
        let waiting = &mut self.shared.lock().waiting;
        if is_error {
            waiting.insert(waiting.partition_point(|earlier| earlier.is_error), delivery);
        } else {
            waiting.push_back(delivery);
        }
        if waiting.len() > MOST_WAITING {
            waiting.pop_back();
            self.dropped += 1;
        }
        self.shared.changed.notify_all();
    }

    pub fn take_failures(&mut self) -> Vec<Event> {
        let mut failures = std::mem::take(&mut self.shared.lock().failures);
        if self.dropped > 0 {
            let events = std::mem::take(&mut self.dropped);
            failures.push(self.failed(HookFailure::FellBehind { events }));
        }
        failures
    }

    /// Gives the deliveries under way a moment, and tells of those that it was too short for.
    pub fn prepare_to_stop(&mut self) -> Option<Event> {
        let events = self.shared.settle(PATIENCE_AT_STOP).unfinished();
        (events > 0).then(|| self.failed(HookFailure::CutOffByStop { events }))
    }

    fn failed(&self, failure: HookFailure) -> Event {
        Event::HookFailed { program: self.settings.program.clone(), failure }
    }
}

impl Drop for EventHook {
    fn drop(&mut self) {
        let mut queue = self.shared.settle(PATIENCE_AT_STOP);
        queue.waiting.clear();
        (queue.is_closed, queue.runner_stdin) = (true, None);
        drop(queue);
        self.shared.changed.notify_all();
        drop(self.shared.settle(PATIENCE_AT_STOP / 2));
    }
}

impl Queue {
    fn unfinished(&self) -> usize {
        self.waiting.len() + usize::from(self.is_delivering)
    }
}

impl SharedQueue {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the deliveries to end, for no longer than `patience`.
    fn settle(&self, patience: Duration) -> MutexGuard<'_, Queue> {
        let is_busy = |queue: &mut Queue| queue.unfinished() > 0;
        let waited = self.changed.wait_timeout_while(self.lock(), patience, is_busy);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn deliver_all(&self) {
        while let Some(delivery) = self.next() {
            let failure = self.deliver(&delivery).err();
            let mut queue = self.lock();
            if let Some(failure) = failure {
                queue.failures.push(Event::HookFailed { program: delivery.program, failure });
            }
            (queue.is_delivering, queue.runner_stdin) = (false, None);
            self.changed.notify_all();
        }
    }

    /// None once the queue is closed.
    fn next(&self) -> Option<Delivery> {
        let is_idle = |queue: &mut Queue| queue.waiting.is_empty() && !queue.is_closed;
        let waited = self.changed.wait_while(self.lock(), is_idle);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let delivery = queue.waiting.pop_front()?;
        queue.is_delivering = true;
        Some(delivery)
    }

    fn deliver(&self, delivery: &Delivery) -> Result<(), HookFailure> {
        let cannot_run = |error: io::Error| HookFailure::CannotRun { error: error.to_string() };
        let Some((event, line)) = &delivery.event else {
            return find_executable(&delivery.program).map_err(cannot_run);
        };
        let mut runner = hook_runner::spawn(&delivery.program, line).map_err(cannot_run)?;
        let mut queue = self.lock();
        queue.runner_stdin = runner.stdin.take().filter(|_| !queue.is_closed);
        drop(queue);
        let answer = runner.wait_with_output().map_err(cannot_run)?;
        let event = event.name();
        match serde_json::from_slice(&answer.stdout) {
            Ok(Outcome::Ended { wait_status: 0 }) => Ok(()),
            Ok(Outcome::Ended { wait_status }) => {
                Err(HookFailure::Failed { event, status: ExitStatus::from_raw(wait_status) })
            }
            Ok(Outcome::CannotRun { error }) => Err(HookFailure::CannotRun { error }),
            Ok(Outcome::Killed) => Err(HookFailure::TimedOut { event, after: TIMEOUT }),
            // Someone has killed the runner.
            Err(_) => Err(HookFailure::Failed { event, status: answer.status }),
        }
    }
}

/// Looks where `exec` would.
fn find_executable(program: &Path) -> io::Result<()> {
    let check = |path: &Path| Ok(rustix::fs::access(path, Access::EXEC_OK)?);
    if program.components().count() > 1 {
        return check(program);
    }
    let directories = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    if std::env::split_paths(&directories).any(|dir| check(&dir.join(program)).is_ok()) {
        return Ok(());
    }
    Err(rustix::io::Errno::NOENT.into())
}
