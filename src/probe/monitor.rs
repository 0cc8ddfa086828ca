//! Turns requests into [`Poll`]s, whatever the driver does. Every live command is built on it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::clock::{self, Wakeup};
use super::demo::Demo;
use super::host::procfs::ProcFs;
use super::host::{CommandLine, Inspector, Limit};
use super::reservations::{ReservationReader, ReservationSettings};
use super::roster::Roster;
use super::runs::RunTracker;
use super::supervisor::{Supervisor, SweepOutcome};
use super::wire::{PollOptions, Request, Setup, Sweep};
use model::UsageError;
use model::moment::Moment;
use model::poll::Poll;
use model::reading::{Fault, Status};
use model::run::Exit;
use model::selection::{GpuChoice, GpuSelection};

/// Long enough for a hung probe to be killed and reaped.
pub const RELEASE_TIMEOUT: Duration = Duration::from_millis(2500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MonitorSettings {
    pub demo: bool,
    pub nvml_library: PathBuf,
    pub proc_root: PathBuf,
    pub gpus: GpuSelection,
    pub command_line: CommandLine,
    pub activity: bool,
    /// Whether runs and the machine are measured.
    pub host_stats: bool,
    pub stall_timeout: Duration,
    pub reservations: ReservationSettings,
    /// How often polls will be requested. A much longer silence is a gap.
    pub poll: Duration,
}

enum Source {
    Driver(Box<Driver>),
    Demo(Box<Demo>),
}

struct Driver {
    supervisor: Supervisor,
    inspector: Inspector,
    reservations: ReservationReader,
    runs: Option<RunTracker>,
}

pub struct Monitor {
    settings: MonitorSettings,
    source: Source,
    roster: Roster,
    alarm: Wakeup,
    /// An answer that needed no waiting.
    at_hand: Option<SweepOutcome>,
    /// How long the next poll may take to be requested. A reload may have shortened `poll` since.
    expected_wait: Duration,
    /// When the previous poll ended, and whether it had readings.
    previous: Option<(Moment, bool)>,
    unselected: Vec<(u32, String)>,
    request_number: u64,
}

impl Monitor {
    /// Starts the probe and does not wait for it. Needs a tokio runtime.
    pub fn start(settings: MonitorSettings) -> io::Result<Self> {
        let source = match settings.demo {
            true => Source::Demo(Box::new(Demo::new(clock::now(), settings.command_line))),
            false => Source::Driver(Box::new(Driver {
                supervisor: Supervisor::start(setup(&settings)),
                inspector: Inspector::new(&settings.proc_root, settings.command_line),
                reservations: ReservationReader::new(&settings.reservations, &settings.proc_root),
                runs: run_tracker(&settings),
            })),
        };
        let mut roster = Roster::default();
        roster.select(settings.gpus.clone());
        let alarm = Wakeup::new()?;
        Ok(Self {
            expected_wait: settings.poll,
            settings,
            source,
            roster,
            alarm,
            at_hand: None,
            previous: None,
            unselected: Vec::new(),
            request_number: 0,
        })
    }

    /// Applies new settings between two polls. `demo` stays as it was.
    pub fn configure(&mut self, settings: MonitorSettings) {
        let old = std::mem::replace(&mut self.settings, settings);
        let new = &self.settings;
        self.expected_wait = self.expected_wait.max(new.poll);
        if new.gpus != old.gpus {
            self.roster.select(new.gpus.clone());
        }
        match &mut self.source {
            Source::Driver(driver) => {
                driver.supervisor.configure(setup(new));
                driver.inspector.configure(&new.proc_root, new.command_line);
                driver.reservations.configure(&new.reservations, &new.proc_root);
                match &mut driver.runs {
                    Some(runs) if new.host_stats && new.proc_root == old.proc_root => {
                        runs.configure(new.command_line, &new.reservations.sources);
                    }
                    runs => *runs = run_tracker(new),
                }
            }
            Source::Demo(demo) => demo.command_line = new.command_line,
        }
    }

    /// Asks for a poll. [`Self::next`] must deliver it before another is asked for.
    pub fn request(&mut self, options: PollOptions) {
        let (gpus, activity) = (self.roster.selection.clone(), self.settings.activity);
        self.request_number += 1;
        self.at_hand = match &mut self.source {
            Source::Demo(demo) => {
                Some(SweepOutcome::Swept(demo.sweep(clock::now(), &gpus, activity)))
            }
            Source::Driver(driver) => {
                driver.reservations.request();
                driver.runs.iter_mut().for_each(|runs| runs.request(&options));
                let (number, stall_timeout) = (self.request_number, self.settings.stall_timeout);
                let request = Request {
                    number,
                    activity,
                    gpus,
                    stall_timeout,
                    options,
                    ..Request::default()
                };
                driver.supervisor.ask(request).err().map(SweepOutcome::Failed)
            }
        };
    }

    /// The next poll, or none once [`clock::steady`] reaches `wake_at`. A failure of the driver
    /// is a poll too, and comes unasked. Cancel-safe.
    pub async fn next(&mut self, wake_at: Duration) -> io::Result<Option<Poll>> {
        while self.at_hand.is_none() {
            let Source::Driver(driver) = &mut self.source else {
                return self.alarm.until(wake_at).await.map(|()| None);
            };
            let supervisor = &mut driver.supervisor;
            let deadline = supervisor.wake_at().map_or(wake_at, |own| own.min(wake_at));
            self.at_hand = tokio::select! {
                biased;
                answer = supervisor.receive() => answer,
                rung = self.alarm.until(deadline) => {
                    rung?;
                    let answer = supervisor.on_time();
                    if answer.is_none() && deadline == wake_at {
                        return Ok(None);
                    }
                    answer
                }
            };
        }
        Ok(self.at_hand.take().map(|answer| self.deliver(answer)))
    }

    /// Stands in for a poll that there is no more time to wait for.
    pub fn give_up(&mut self) -> Poll {
        let fault = Fault::new(Status::Stalled, "the NVIDIA driver has not answered");
        Poll { was_abandoned: true, ..self.deliver(SweepOutcome::Failed(fault)) }
    }

    fn deliver(&mut self, answer: SweepOutcome) -> Poll {
        let mut poll = match answer {
            SweepOutcome::Swept(sweep) => self.complete(sweep),
            SweepOutcome::Failed(fault) => {
                let gpus = self.roster.without_driver(&fault);
                Poll { at: clock::now(), gpus, driver_fault: Some(fault), ..Poll::default() }
            }
        };
        if poll.step.is_none() && self.previous.is_some() {
            // Tells the probe to measure no span across the hole.
            self.request_number += 1;
        }
        match &mut self.source {
            Source::Driver(driver) => {
                driver.reservations.add_to(&mut poll, &self.unselected);
                driver
                    .runs
                    .iter_mut()
                    .for_each(|runs| runs.add_to(&mut poll, driver.inspector.boot()));
            }
            Source::Demo(demo) if self.settings.host_stats => demo.runs.add_to(&mut poll),
            Source::Demo(_) => {}
        }
        self.previous = Some((poll.at, poll.driver_fault.is_none()));
        self.expected_wait = self.settings.poll;
        poll
    }

    fn complete(&mut self, sweep: Sweep) -> Poll {
        let Sweep { at, took, driver_time, stalled, gpus, unselected } = sweep;
        self.unselected = unselected;
        let gpus = self.roster.complete(gpus);
        let mut poll = Poll { at, driver_time, has_stalled: stalled, gpus, ..Poll::default() };
        if let Some((previous, had_readings)) = self.previous
            && !stalled
        {
            let step = at.since(previous);
            let lateness = step.saturating_sub(self.expected_wait + took);
            if lateness > self.expected_wait.clamp(Duration::from_secs(1), Duration::from_secs(5)) {
                poll.paused_for = Some(step);
            } else if had_readings {
                poll.step = Some(step);
            }
        }
        match &mut self.source {
            Source::Demo(demo) => demo.attribute(&mut poll),
            Source::Driver(driver) => {
                poll.driver_version = Arc::clone(&driver.supervisor.driver_version);
                poll.disabled_calls = std::mem::take(&mut driver.supervisor.newly_disabled);
                driver.inspector.attribute(&mut poll);
            }
        }
        poll
    }

    /// Refuses an entry of `gpus` that matches none of the latest poll's GPUs, selected or not.
    /// `origin` says where the setting came from.
    pub fn check_selection(
        &self,
        gpus: &GpuSelection,
        origin: &str,
        latest: &Poll,
    ) -> Result<(), UsageError> {
        let selected = latest.gpus.iter().map(|gpu| (gpu.index, gpu.identity.uuid.as_str()));
        let mut all: Vec<_> =
            selected.chain(self.unselected.iter().map(|(index, uuid)| (*index, &**uuid))).collect();
        all.sort_unstable();
        // A GPU that has not answered yet may be the one.
        let could_be = |choice: &GpuChoice, &(index, uuid): &(u32, &str)| {
            choice.matches(Some(index), uuid)
                || uuid.is_empty() && matches!(choice, GpuChoice::Uuid(_))
        };
        let stray = gpus.0.iter().find(|choice| !all.iter().any(|gpu| could_be(choice, gpu)));
        let Some(choice) = stray else { return Ok(()) };
        if all.is_empty() {
            return Ok(());
        }
        let name = |&(index, uuid): &(u32, &str)| match uuid {
            "" => index.to_string(),
            _ => format!("{index} ({uuid})"),
        };
        let known: Vec<_> = all.iter().map(name).collect();
        Err(UsageError(format!(
            "invalid value '{choice}' for {origin}: no GPU matches it; expected one of {}",
            known.join(", ")
        )))
    }

    /// What cannot be seen from here, as it is found out. Each limit is given once.
    pub fn take_limits(&mut self) -> Vec<Limit> {
        match &mut self.source {
            Source::Driver(driver) => driver.inspector.take_limits(),
            Source::Demo(_) => Vec::new(),
        }
    }

    /// Makes a run of the command that this process has just started.
    pub fn follow_command(&mut self, pid: u32) {
        if let Source::Driver(driver) = &mut self.source {
            driver
                .runs
                .iter_mut()
                .for_each(|runs| runs.follow_command(pid, driver.inspector.boot()));
        }
    }

    /// The next poll has that run's end.
    pub fn end_command(&mut self, exit: Exit) {
        if let Source::Driver(driver) = &mut self.source {
            driver.runs.iter_mut().for_each(|runs| runs.end_command(exit));
        }
    }

    /// The probe processes that are children of this one. Only the monitor may reap them.
    pub fn probe_pids(&self) -> Vec<u32> {
        match &self.source {
            Source::Driver(driver) => driver.supervisor.pids().collect(),
            Source::Demo(_) => Vec::new(),
        }
    }

    /// Releases the driver, waiting up to `patience`. A probe that is slower ends by itself.
    pub fn stop(&mut self, patience: Duration) {
        if let Source::Driver(driver) = &mut self.source {
            driver.supervisor.stop(patience);
        }
    }
}

fn run_tracker(settings: &MonitorSettings) -> Option<RunTracker> {
    let (proc, sources) = (ProcFs::new(&settings.proc_root), settings.reservations.sources.clone());
    settings.host_stats.then(|| RunTracker::new(proc, settings.command_line, sources))
}

fn setup(settings: &MonitorSettings) -> Setup {
    Setup { library: settings.nvml_library.clone().into(), stall_timeout: settings.stall_timeout }
}
