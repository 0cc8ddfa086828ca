//! `--on-event`: runs a program for each event, one at a time, on a thread of its own.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::fs::Access;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::config::HookSettings;
use crate::render::events::json_row;
use model::event::details::HookFailure;
use model::event::{Event, EventKind};
use model::rows::EventRow;

const TIMEOUT: Duration = Duration::from_secs(10);
const PATIENCE_AT_STOP: Duration = Duration::from_millis(200);
const MOST_WAITING: usize = 256;
const LOOK_EVERY: Duration = Duration::from_millis(10);

struct Delivery {
    program: PathBuf,
    /// None only checks that the program can be run.
    event: Option<(EventKind, String)>,
}

#[derive(Default)]
struct DeliveryState {
    /// The deliveries that wait or run.
    unfinished: AtomicUsize,
    is_stopping: AtomicBool,
}

pub struct EventHook {
    settings: HookSettings,
    queue: mpsc::SyncSender<Delivery>,
    failures: mpsc::Receiver<Event>,
    progress: Arc<DeliveryState>,
    /// Events that found the queue full, and have not been told of yet.
    dropped: usize,
}

impl EventHook {
    pub fn start(settings: HookSettings) -> io::Result<Self> {
        let (queue, deliveries) = mpsc::sync_channel::<Delivery>(MOST_WAITING);
        let (failed, failures) = mpsc::channel();
        let progress = Arc::new(DeliveryState::default());
        let shared = Arc::clone(&progress);
        thread::Builder::new().name("on-event".into()).spawn(move || {
            for delivery in deliveries {
                if let Err(failure) = deliver(&delivery, &shared.is_stopping) {
                    let _ = failed.send(Event::HookFailed { program: delivery.program, failure });
                }
                shared.unfinished.fetch_sub(1, SeqCst);
            }
        })?;
        let mut hook = Self { settings: settings.clone(), queue, failures, progress, dropped: 0 };
        hook.configure(settings);
        Ok(hook)
    }

    /// Also has the program looked for, so that a wrong path shows before an event that matters.
    pub fn configure(&mut self, settings: HookSettings) {
        self.settings = settings;
        self.enqueue(None);
    }

    pub fn offer(&mut self, event: &Event, row: &EventRow) {
        // A failing program would otherwise feed itself.
        if event.severity() >= self.settings.least_severity && event.kind() != EventKind::HookFailed
        {
            self.enqueue(Some((event.kind(), json_row(row) + "\n")));
        }
    }

    fn enqueue(&mut self, event: Option<(EventKind, String)>) {
        self.progress.unfinished.fetch_add(1, SeqCst);
        if self.queue.try_send(Delivery { program: self.settings.program.clone(), event }).is_err()
        {
            self.progress.unfinished.fetch_sub(1, SeqCst);
            self.dropped += 1;
        }
    }

    pub fn take_failures(&mut self) -> Vec<Event> {
        let mut failures: Vec<_> = self.failures.try_iter().collect();
        if self.dropped > 0 {
            let events = std::mem::take(&mut self.dropped);
            failures.push(self.failed(HookFailure::FellBehind { events }));
        }
        failures
    }

    /// Gives the deliveries under way a moment, and tells of those that it was too short for.
    pub fn prepare_to_stop(&mut self) -> Option<Event> {
        let events = self.settle(PATIENCE_AT_STOP);
        (events > 0).then(|| self.failed(HookFailure::CutOffByStop { events }))
    }

    fn failed(&self, failure: HookFailure) -> Event {
        Event::HookFailed { program: self.settings.program.clone(), failure }
    }

    /// Waits for the deliveries under way, and says how many are left.
    fn settle(&self, patience: Duration) -> usize {
        let deadline = Instant::now() + patience;
        loop {
            let unfinished = self.progress.unfinished.load(SeqCst);
            if unfinished == 0 || Instant::now() >= deadline {
                return unfinished;
            }
            thread::sleep(LOOK_EVERY / 5);
        }
    }
}

impl Drop for EventHook {
    /// Ends the running program, which would otherwise be left with no timeout.
    fn drop(&mut self) {
        self.settle(PATIENCE_AT_STOP);
        self.progress.is_stopping.store(true, SeqCst);
        self.settle(PATIENCE_AT_STOP / 2);
    }
}

fn deliver(delivery: &Delivery, is_stopping: &AtomicBool) -> Result<(), HookFailure> {
    let cannot_run = |error: io::Error| HookFailure::CannotRun { error: error.to_string() };
    if is_stopping.load(SeqCst) {
        return Ok(());
    }
    let Some((event, line)) = &delivery.event else {
        return find_executable(&delivery.program).map_err(cannot_run);
    };
    let mut child = Command::new(&delivery.program)
        .stdin(Stdio::piped())
        // The recorder's stdout may be carrying a table.
        .stdout(Stdio::null())
        .env_remove("NOTIFY_SOCKET")
        .process_group(0)
        .spawn()
        .map_err(cannot_run)?;
    if let Some(mut stdin) = child.stdin.take() {
        // A line fits the pipe, so this cannot block. The program need not read it.
        let _ = stdin.write_all(line.as_bytes());
    }
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match child.try_wait().map_err(cannot_run)? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(HookFailure::Failed { event: event.name(), status }),
            None if Instant::now() >= deadline || is_stopping.load(SeqCst) => {
                end_with_its_children(child);
                return Err(HookFailure::TimedOut { event: event.name(), after: TIMEOUT });
            }
            None => thread::sleep(LOOK_EVERY),
        }
    }
}

fn end_with_its_children(mut child: Child) {
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    // It may have left its group.
    let _ = child.kill();
    let _ = child.wait();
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
