//! Takes polls, and leaves rows and events in the log files, for `record` and `time --log-dir`.

mod hook;
mod reopened;
mod sink;
mod state;

use std::io;
use std::time::Duration;

use anyhow::Result;

use self::hook::EventHook;
use self::reopened::HURRIED_WAIT;
pub use self::reopened::Reopened;
use self::sink::RowSink;
use self::state::StateKeeper;
use super::poll_loop::Polled;
use crate::analysis::cadence::Cadence;
use crate::analysis::health::HealthMonitor;
use crate::analysis::interval::Interval;
use crate::analysis::journal::Journal;
use crate::config::Config;
use crate::probe::clock;
use crate::probe::host::procfs::ProcFs;
use crate::probe::kmsg::KernelLog;
use crate::store::lock;
use crate::store::write::{IntervalBatches, WriteBatch, WriterTasks};
use model::attention::Concerns;
use model::event::details::{HookFailure, RowLoss, StopReason, ViewLimit};
use model::event::{Event, Occurrence, Severity};
use model::moment::{CautiousClock, Moment};
use model::poll::Poll;
use model::rows::AnyRow;
use model::state::{RecorderRole, RecorderState, WriteHealth};

/// When no one has asked for the stop, compression gets time to finish.
const PATIENT_WAIT: Duration = Duration::from_secs(60);

pub struct Logbook {
    config: Config,
    sink: RowSink,
    pub cadence: Cadence,
    interval: Interval,
    journal: Journal,
    kernel_log: Option<KernelLog>,
    hook: Option<EventHook>,
    state: StateKeeper,
    retention_clock: CautiousClock,
    /// Nothing is written before the first poll, so a failed start leaves no files.
    has_begun: bool,
    events: Vec<Occurrence>,
    rows: IntervalBatches,
    batches: Vec<WriteBatch>,
    tasks: WriterTasks,
}

impl Logbook {
    /// Fails if the directory cannot be written, or another recorder has it.
    pub fn open(config: &Config, role: RecorderRole) -> Result<Self> {
        let now = clock::now();
        let mut journal = Journal::default();
        let mut last_row = None;
        if config.stdout.is_none() {
            let earlier = earlier_state(config);
            last_row = earlier.last_row;
            journal.health = resume_health(config, earlier);
        }
        let mut logbook = Self {
            config: config.clone(),
            sink: RowSink::open(config)?,
            cadence: Cadence::new(config.rows.clone()),
            interval: Interval::default(),
            journal,
            kernel_log: None,
            hook: None,
            state: StateKeeper::new(&config.host, role, now),
            retention_clock: CautiousClock::new(now, last_row),
            has_begun: false,
            events: Vec::new(),
            rows: IntervalBatches::default(),
            batches: Vec::new(),
            tasks: WriterTasks { tidy: true, ..WriterTasks::default() },
        };
        logbook.journal.idle_alert = config.idle_alert;
        logbook.configure_hook();
        if !config.monitor.demo {
            logbook.use_kernel_log(KernelLog::open(&config.kmsg));
        }
        Ok(logbook)
    }

    /// Has the first row start where the last row of `interval` ended.
    pub fn go_on_from(&mut self, interval: Interval) {
        self.interval = interval;
    }

    fn use_kernel_log(&mut self, opened: io::Result<KernelLog>) {
        self.kernel_log = None;
        let path = self.config.kmsg.clone();
        match opened {
            Ok(log) => self.kernel_log = Some(log),
            Err(error) => {
                let limit = ViewLimit::KernelLog { path, error: error.to_string() };
                self.events.push(Event::LimitedView { limit }.at(clock::now().wall));
            }
        }
    }

    fn configure_hook(&mut self) {
        let Some(settings) = self.config.on_event.clone() else {
            self.hook = None;
            return;
        };
        if let Some(hook) = &mut self.hook {
            return hook.configure(settings);
        }
        let program = settings.program.clone();
        match EventHook::start(settings) {
            Ok(hook) => self.hook = Some(hook),
            Err(error) => {
                let failure = HookFailure::CannotRun { error: error.to_string() };
                self.events.push(Event::HookFailed { program, failure }.at(clock::now().wall));
            }
        }
    }

    /// Says whether it wrote a row, which a closing poll does once any GPU is known.
    pub fn add(&mut self, polled: &Polled) -> bool {
        let Polled { poll, steps, limits, .. } = polled;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.events.iter_mut().for_each(|event| event.at = poll.at.wall);
            self.events.insert(0, self.started(poll.at, &poll.driver_version));
        }
        for limit in limits {
            let (severity, explanation) = (limit.severity(), limit.to_string());
            let limit = ViewLimit::Host { severity, explanation };
            self.events.push(Event::LimitedView { limit }.at(poll.at.wall));
        }
        let kernel_xids = self.kernel_log.as_mut().map(KernelLog::read_xids).unwrap_or_default();
        let events = self.journal.add(poll, steps, kernel_xids);
        if events.iter().any(|occurrence| occurrence.event.is_urgent()) {
            self.cadence.hurry();
            self.tasks.sync = true;
        }
        self.events.extend(events);
        let victims = self.kernel_log.as_mut().map(KernelLog::take_oom_victims);
        self.events.extend(self.interval.add_host(poll, victims.as_deref()));
        self.state.add_poll(poll);
        self.state.set_concerns(self.journal.health.concerns());
        if let Some(links) = self.journal.health.take_changed_links() {
            self.state.set_pcie_links(links);
        }
        self.interval.add(poll, steps);
        let writes_row = polled.closes_row() && !poll.gpus.is_empty();
        if writes_row {
            self.close_row(poll);
        }
        self.flush(poll.at);
        writes_row
    }

    fn started(&self, at: Moment, driver: &str) -> Occurrence {
        let driver = if self.config.monitor.demo { "simulated (--demo)" } else { driver };
        Event::Started { driver: driver.to_owned(), settings: self.config.describe() }.at(at.wall)
    }

    fn close_row(&mut self, poll: &Poll) {
        let end = self.interval.close_row_by_row(poll, &self.config.host, &mut |row| {
            if let AnyRow::Gpu(gpu) = row {
                self.state.add_gpu_row(poll, gpu);
            }
            self.rows.push(row);
        });
        self.batches.extend(self.rows.take(end));
        self.tasks.sync |= self.cadence.is_urgent();
        self.cadence.on_row(Moment { wall: end, ..poll.at });
        self.state.add_row(poll.at, self.cadence.row_due());
    }

    pub fn note(&mut self, event: Event) {
        let now = clock::now();
        self.events.push(event.at(now.wall));
        self.flush(now);
    }

    /// For an event from before the next poll, with which it is written.
    pub fn note_earlier(&mut self, occurrence: Occurrence) {
        self.events.push(occurrence);
    }

    /// Hands everything that is ready to the store.
    pub fn flush(&mut self, now: Moment) {
        if !self.has_begun {
            return;
        }
        self.events.extend(self.sink.take_events().into_iter().map(|event| event.at(now.wall)));
        if let Some(hook) = &mut self.hook {
            self.events.extend(self.journal.without_repeats(hook.take_failures(), now));
        }
        let earliest = self.events.iter().map(|occurrence| occurrence.at).min();
        let mut rows = Vec::new();
        for occurrence in std::mem::take(&mut self.events) {
            show(&occurrence);
            self.state.add_event(&occurrence);
            let row = occurrence.row(&self.config.host);
            if let Some(hook) = &mut self.hook {
                hook.offer(&occurrence.event, &row);
            }
            rows.push(row);
        }
        let events = WriteBatch::new(&rows, earliest.unwrap_or(now.wall), now.wall);
        let batches = events.into_iter().chain(self.batches.drain(..)).collect();
        let tasks = WriterTasks {
            state: self.state.take_if_changed(now),
            ..std::mem::take(&mut self.tasks)
        };
        let age_limit = self.config.store.retention.keep.unwrap_or_default();
        self.sink.submit(batches, tasks, self.retention_clock.read(now, age_limit));
    }

    /// Closes the files that the open row will not go to, without waiting for that row.
    pub fn rotate(&mut self) {
        self.tasks.rotate_at = self.cadence.row_opened();
        self.flush(clock::now());
    }

    pub fn configure(&mut self, config: &Config, reopened: Reopened) {
        let Reopened { store: other_store, kernel_log } = reopened;
        let now = clock::now();
        if other_store.is_some() {
            self.state.stop(now);
            let (host, dir) = (config.host.clone(), config.log_dir.clone());
            self.note(Event::Stopped { reason: StopReason::Moved { host, dir } });
        }
        let old = std::mem::replace(&mut self.config, config.clone());
        if let Some(store) = other_store {
            let unwritten =
                std::mem::replace(&mut self.sink, RowSink::Files(store)).close(HURRIED_WAIT);
            self.state.move_to(&config.host);
            self.events.push(self.started(now, self.state.driver_version()));
            if unwritten > 0 {
                let loss = RowLoss::LeftBehind { dir: old.log_dir };
                self.events.push(Event::RowsDropped { rows: unwritten, loss }.at(now.wall));
            }
        }
        if let Some(opened) = kernel_log {
            self.use_kernel_log(opened);
        }
        self.sink.configure(config.store.clone());
        self.cadence.configure(config.rows.clone());
        self.journal.idle_alert = config.idle_alert;
        self.configure_hook();
        self.state.expect_row(self.cadence.row_due().map(|due| due.max(now.wall)));
        self.tasks.tidy = true;
        self.note(Event::Reloaded { settings: config.describe() });
    }

    /// Why standard output takes no more rows.
    pub fn take_output_error(&self) -> Option<io::Error> {
        self.sink.take_error()
    }

    pub fn health(&self) -> WriteHealth {
        WriteHealth { next_row_due: self.cadence.row_due(), ..self.sink.health() }
    }

    /// How long a poll's readings stand before their successors are overdue.
    pub fn fresh_for(&self) -> Duration {
        self.config.monitor.poll + self.config.monitor.stall_timeout
    }

    pub fn concerns(&self) -> Vec<Concerns> {
        self.journal.health.concerns()
    }

    /// Those of all runs since the start, unless no run is measured.
    pub fn oom_kills(&self) -> Option<u64> {
        self.config.monitor.host_stats.then(|| self.interval.oom_kills())
    }

    pub fn latest_xids(&self) -> &[(Option<u32>, Option<u32>)] {
        self.journal.latest_xids()
    }

    /// Logs the stop and closes the files. Says how many rows could not be written.
    pub fn finish(mut self, reason: &str, is_hurried: impl Fn() -> bool) -> u64 {
        let started = clock::now();
        if self.has_begun {
            // If the disk has just cleared, what was dropped meanwhile can still be logged.
            self.tasks.retry = true;
            self.flush(started);
            let patience = || if is_hurried() { HURRIED_WAIT } else { PATIENT_WAIT };
            while !self.sink.settle(HURRIED_WAIT / 10) && clock::now().since(started) < patience() {
            }
            let now = clock::now();
            self.events.extend(self.journal.finish(now));
            self.flush(now);
            if let Some(event) = self.hook.as_mut().and_then(EventHook::prepare_to_stop) {
                self.note(event);
            }
            self.state.stop(now);
            self.note(Event::Stopped { reason: StopReason::Ended(reason.to_owned()) });
        }
        self.sink.close(HURRIED_WAIT)
    }
}

/// Repeats on stderr the events that an operator should not have to look for.
fn show(occurrence: &Occurrence) {
    let event = &occurrence.event;
    if !event.is_for_operator() {
        return;
    }
    let (name, message) = (event.kind().name(), occurrence.message());
    let line = match occurrence.gpu_index {
        Some(index) if !event.names_its_gpu() => format!("{name}: GPU {index}: {message}"),
        _ => format!("{name}: {message}"),
    };
    match event.severity() {
        Severity::Error => tracing::error!("{line}"),
        Severity::Warning => tracing::warn!("{line}"),
        Severity::Info => tracing::info!("{line}"),
    }
}

/// The previous run's. Call it before the lock is taken: reading would release it.
fn earlier_state(config: &Config) -> RecorderState {
    lock::inspect(&config.log_dir, &config.host).ok().and_then(|it| it.state).unwrap_or_default()
}

fn resume_health(config: &Config, earlier: RecorderState) -> HealthMonitor {
    let proc = ProcFs::new(&config.monitor.proc_root);
    HealthMonitor::resume(earlier, proc.boot_id(), proc.boot_time())
}
