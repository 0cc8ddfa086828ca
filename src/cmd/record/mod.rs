//! The recorder: polls on time, and hands each poll to the logbook, until it is told to stop.

mod background;
mod diagnostics;
mod exporter;
mod http;
mod reload;
mod scheduler;
mod service;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use self::background::Background;
pub use self::diagnostics::stderr_is_journal;
use self::exporter::Exporter;
use self::reload::{InForce, NewSettings, Reload, SettingsReader};
use self::scheduler::{Occasion, Scheduler};
use self::service::Service;
use self::signals::{RecorderSignals, Signal};
use super::logbook::Logbook;
use super::poll_loop::{Ending, PollLoop, Polled, Wake};
use crate::analysis::ticks::Ticks;
use crate::cli::settings::RecordArgs;
use crate::config::Config;
use crate::probe::monitor::RELEASE_TIMEOUT;
use crate::probe::unused_pages::UnusedPages;
use crate::probe::{PollOptions, clock};
use model::event::Event;
use model::poll::Poll;
use model::state::RecorderRole;

/// With the logbook's own limits, this keeps a stop within 5 s whatever hangs.
const LAST_POLL_TIMEOUT: Duration = Duration::from_millis(1500);

pub fn run(args: RecordArgs) -> Result<ExitCode> {
    let config = Config::load(&args)?;
    run_with(args, config)
}

/// `args` are only read again at a reload.
pub fn run_with(args: RecordArgs, config: Config) -> Result<ExitCode> {
    let _diagnostics = diagnostics::start()?;
    diagnostics::set_quiet(config.quiet);
    super::block_on(async {
        match Recorder::start(args, config).await? {
            Some(recorder) => recorder.run().await,
            None => Ok(ExitCode::SUCCESS),
        }
    })
}

struct Recorder {
    config: Config,
    signals: RecorderSignals,
    scheduler: Scheduler,
    service: Service,
    polls: PollLoop,
    logbook: Logbook,
    exporter: Option<Exporter>,
    settings_reader: SettingsReader,
    /// A SIGHUP waits for the reload before it.
    is_reload_wanted: bool,
    reload: Option<Reload>,
    first_poll_at: Option<Duration>,
    has_seen_gpus: bool,
    rows: u64,
    latest: Poll,
    unused_pages: UnusedPages,
}

impl Recorder {
    /// None if it is told to stop while the log directory does not answer.
    async fn start(args: RecordArgs, config: Config) -> Result<Option<Self>> {
        let mut signals = RecorderSignals::new()?;
        let exporter = config.listen.map(|at| Exporter::start(at, None)).transpose()?;
        let scheduler = Scheduler::start(&config).await?;
        let for_logbook = config.clone();
        let mut opening = Background::default().run(
            move || {
                let logbook = Logbook::open(&for_logbook, RecorderRole::Recorder)?;
                diagnostics::mention_other_recorders(&for_logbook);
                anyhow::Ok(logbook)
            },
            drop,
        )?;
        let mut is_reload_wanted = false;
        let logbook = loop {
            tokio::select! {
                biased;
                logbook = &mut opening => break logbook??,
                signal = signals.next() => match signal {
                    Signal::Stop(_) => return Ok(None),
                    Signal::Reload => is_reload_wanted = true,
                    Signal::CloseRow => {}
                },
            }
        };
        Ok(Some(Self {
            polls: PollLoop::start(config.monitor.clone(), ticks(&config))?,
            config,
            signals,
            scheduler,
            service: Service::new(),
            logbook,
            exporter,
            settings_reader: SettingsReader::new(args),
            is_reload_wanted,
            reload: None,
            first_poll_at: None,
            has_seen_gpus: false,
            rows: 0,
            latest: Poll::default(),
            unused_pages: UnusedPages::default(),
        }))
    }

    async fn run(mut self) -> Result<ExitCode> {
        if self.config.wait_for_driver {
            // The boot must not wait for the driver.
            self.service.ready();
        }
        let outcome = self.record().await;
        self.service.stopping();
        let released_by = clock::steady() + RELEASE_TIMEOUT;
        self.polls.monitor.stop(Duration::ZERO);
        let reason = outcome.as_ref().map_or("after an error", |reason| reason);
        let unwritten = self.logbook.finish(reason, || self.signals.is_stopping());
        self.polls.monitor.stop(released_by.saturating_sub(clock::steady()));
        if unwritten > 0 {
            // Not returned as an error, whose printing would hang if stderr has stalled too.
            let destination = self.config.destination();
            tracing::error!("{unwritten} rows could not be written to {destination}");
        }
        outcome?;
        // A service that is stopped while its disk fails has stopped as it should. In a pipeline,
        // only the status tells the next step that its input is incomplete.
        let is_loss_excused = self.signals.is_stopping() && self.config.stdout.is_none();
        Ok(if unwritten == 0 || is_loss_excused { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Says why it stopped.
    async fn record(&mut self) -> Result<&'static str> {
        self.request(true);
        let reason = loop {
            if let Some(error) = self.logbook.take_output_error() {
                return Err(error).context("cannot write to standard output");
            }
            if self.is_complete() {
                return Ok("after --count rows");
            }
            let stop_at = self.stop_at().unwrap_or(Duration::MAX);
            let wake_at = stop_at.min(self.service.feed_at().unwrap_or(Duration::MAX));
            tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    Signal::Stop(reason) => break reason,
                    Signal::Reload => self.is_reload_wanted = true,
                    Signal::CloseRow => {
                        self.logbook.cadence.make_due(clock::now());
                        self.request_row_if_due();
                    }
                },
                occasion = self.scheduler.next() => match occasion {
                    Occasion::Row => self.request_row_if_due(),
                    Occasion::Rotation => self.logbook.rotate(),
                },
                settings = self.settings_reader.next() => self.prepare_reload(settings).await,
                wake = self.polls.next(wake_at) => match wake? {
                    Wake::Polled(polled) => {
                        self.on_poll(*polled)?;
                        self.continue_reload();
                        self.request_row_if_due();
                    }
                    _ if clock::steady() >= stop_at => break "after --duration",
                    Wake::Tick => self.on_tick(),
                    Wake::Deadline => self.service.feed(clock::steady()),
                },
            }
            self.begin_reload_if_wanted();
        };
        if self.has_seen_gpus {
            self.close_last_row().await?;
        }
        Ok(reason)
    }

    fn is_complete(&self) -> bool {
        self.config.count.is_some_and(|count| self.rows >= count)
    }

    fn stop_at(&self) -> Option<Duration> {
        Some(self.first_poll_at? + self.config.duration?)
    }

    fn on_tick(&mut self) {
        let now = clock::now();
        self.service.feed(now.steady);
        if self.polls.is_waiting() {
            self.logbook.flush(now);
        }
        self.request(self.logbook.cadence.is_row_due(now));
    }

    fn request(&mut self, closing: bool) {
        let (cadence, now) = (&self.logbook.cadence, clock::now());
        let is_last_row = self.config.count == Some(self.rows + 1) || self.reload.is_some();
        self.polls.request(PollOptions {
            closing,
            is_quick_row: closing && !is_last_row && cadence.is_row_quick(now),
            is_row_near: !closing && cadence.is_row_near(now),
            ..PollOptions::default()
        });
    }

    /// For a row that is not on a tick: its time passed during a slow poll, or it is urgent.
    fn request_row_if_due(&mut self) {
        if !self.latest.gpus.is_empty()
            && !self.is_complete()
            && self.logbook.cadence.is_row_due(clock::now())
        {
            self.request(true);
        }
    }

    fn on_poll(&mut self, polled: Polled) -> Result<()> {
        let (poll, is_first) = (&polled.poll, self.first_poll_at.is_none());
        match &poll.driver_fault {
            Some(fault) if is_first && !self.config.wait_for_driver && !fault.will_pass => {
                return Err(anyhow!(fault.cause.clone()));
            }
            None if !self.has_seen_gpus => {
                let config = &self.config;
                self.polls.monitor.check_selection(
                    &config.monitor.gpus,
                    &config.gpus_origin,
                    poll,
                )?;
                self.has_seen_gpus = true;
                diagnostics::announce(config, poll);
            }
            _ => {}
        }
        if self.logbook.add(&polled) {
            self.rows += 1;
            self.unused_pages.note_row();
            if let Some(reload) = &mut self.reload {
                reload.needs_row = false;
            }
        }
        if let Some(exporter) = &self.exporter {
            exporter.add(poll, &polled.steps, &self.logbook);
        }
        if is_first {
            self.first_poll_at = Some(poll.at.steady);
            self.service.ready();
        }
        self.latest = polled.poll;
        self.unused_pages.release_if_due();
        Ok(())
    }

    async fn close_last_row(&mut self) -> Result<()> {
        let deadline = clock::steady() + LAST_POLL_TIMEOUT;
        let closing = PollOptions { closing: true, ..PollOptions::default() };
        loop {
            match self.polls.end_by(deadline, closing.clone()).await? {
                Ending::Earlier(polled) => self.on_poll(polled)?,
                Ending::Last(polled) | Ending::GivenUp(polled) => return self.on_poll(polled),
            }
        }
    }

    fn begin_reload_if_wanted(&mut self) {
        if !self.is_reload_wanted || self.settings_reader.is_busy() || self.reload.is_some() {
            return;
        }
        self.is_reload_wanted = false;
        self.service.reloading();
        if let Err(error) = self.settings_reader.start(&self.config) {
            self.fail_reload(&error);
        }
    }

    async fn prepare_reload(&mut self, settings: Result<NewSettings>) {
        let in_force = InForce {
            config: &self.config,
            monitor: &self.polls.monitor,
            latest: &self.latest,
            exporter: self.exporter.as_ref(),
        };
        match async { Reload::prepare(settings?, in_force).await }.await {
            Ok(reload) => self.reload = Some(reload),
            Err(error) => self.fail_reload(&error),
        }
        self.continue_reload();
    }

    fn fail_reload(&mut self, error: &anyhow::Error) {
        self.logbook.note(Event::ReloadFailed { error: format!("{error:#}") });
        self.service.ready();
    }

    /// Puts waiting settings in force, if the time has come.
    fn continue_reload(&mut self) {
        if self.polls.is_waiting() {
            return;
        }
        let Some(reload) = self.reload.take() else { return };
        if reload.needs_row && !self.latest.gpus.is_empty() {
            self.reload = Some(reload);
            return self.request(true);
        }
        let NewSettings { config, reopened } = reload.settings;
        if config.listen != self.config.listen {
            self.exporter = reload.exporter;
        }
        self.scheduler = reload.scheduler;
        self.polls.configure(config.monitor.clone(), ticks(&config));
        diagnostics::set_quiet(config.quiet);
        self.logbook.configure(&config, reopened);
        self.config = config;
        self.service.ready();
    }
}

fn ticks(config: &Config) -> Ticks {
    Ticks::for_rows(&config.rows, config.monitor.poll)
}
