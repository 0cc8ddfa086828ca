//! Keeps a probe process running: notices when it crashes or hangs, and starts another.

use std::process::Child;
use std::time::Duration;

use super::call_board::OpenCall;
use super::child::SHUTDOWN_GRACE;
use super::clock;
use super::link::Link;
use super::strikes::Strikes;
use super::wire::{Reply, Request, Setup, Sweep};
use model::query::{CallFailure, DisabledCall};
use model::reading::{Fault, Status};
use model::units::show_duration;

const INIT_TIMEOUT: Duration = Duration::from_secs(120);
/// A probe that was asked to leave is killed after this long.
const EXIT_TIMEOUT: Duration = SHUTDOWN_GRACE.saturating_add(Duration::from_millis(700));
/// Probes that are stuck in the kernel cannot be killed. No more are started beside this many.
const MOST_LEAVING: usize = 2;
const RECHECK: Duration = Duration::from_millis(250);

pub enum SweepOutcome {
    Swept(Sweep),
    Failed(Fault),
}

/// The wait before a restart: short at first, then doubling while no probe stays healthy.
#[derive(Default)]
struct Backoff {
    failures: u32,
    healthy_since: Option<Duration>,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);
    const LONGEST: Duration = Duration::from_secs(30);
    const FORGIVEN_AFTER: Duration = Duration::from_secs(3);

    fn delay(&self) -> Duration {
        (Self::FIRST * 2u32.pow(self.failures.min(10))).min(Self::LONGEST)
    }

    fn on_healthy(&mut self, now: Duration) {
        if now >= *self.healthy_since.get_or_insert(now) + Self::FORGIVEN_AFTER {
            self.failures = 0;
        }
    }

    fn on_failure(&mut self) -> Duration {
        let delay = self.delay();
        *self = Self { failures: self.failures.saturating_add(1), healthy_since: None };
        delay
    }
}

pub struct Supervisor {
    setup: Setup,
    link: Option<Link>,
    /// With a probe, when its silence counts as a hang. Without, when to start the next.
    deadline: Option<Duration>,
    /// The deadline has passed once. Perhaps gpulogd itself was stopped, so it gets a second look.
    overdue: bool,
    opened: bool,
    ready: bool,
    asked: bool,
    /// The last probe's failure, until the next one is ready.
    fault: Option<Fault>,
    backoff: Backoff,
    no_gpu_since: Option<Duration>,
    leaving: Vec<(Child, Duration)>,
    strikes: Strikes,
    /// The calls that have been switched off since this was last taken.
    pub newly_disabled: Vec<DisabledCall>,
    pub driver_version: std::sync::Arc<str>,
}

impl Supervisor {
    pub fn start(setup: Setup) -> Self {
        let mut supervisor = Self {
            setup,
            link: None,
            deadline: None,
            overdue: false,
            opened: false,
            ready: false,
            asked: false,
            fault: None,
            backoff: Backoff::default(),
            no_gpu_since: None,
            leaving: Vec::new(),
            strikes: Strikes::default(),
            newly_disabled: Vec::new(),
            driver_version: "".into(),
        };
        supervisor.spawn(clock::steady());
        supervisor
    }

    /// Keeps the probe unless it has to load another library. Calls that were off are tried again.
    pub fn configure(&mut self, setup: Setup) {
        self.strikes = Strikes::default();
        let same_library = setup.library == self.setup.library;
        self.setup = setup;
        if !same_library {
            let now = clock::steady();
            self.hang_up(now);
            (self.fault, self.backoff) = (None, Backoff::default());
            self.spawn(now);
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.link.iter().map(Link::pid).chain(self.leaving.iter().map(|(child, _)| child.id()))
    }

    /// Fails at once while there is no driver to ask. Otherwise an [`SweepOutcome`] follows.
    pub fn ask(&mut self, mut request: Request) -> Result<(), Fault> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        request.disabled_calls.clone_from(&self.strikes.disabled);
        // A probe that has died is noticed when its socket is read, after its last words.
        if let Some(link) = &self.link {
            let _ = link.send(&request);
        }
        self.asked = true;
        if self.ready {
            self.expect_reply();
        }
        Ok(())
    }

    /// The probe ends a sweep by itself within this, however its calls stall.
    fn patience(&self) -> Duration {
        self.setup.stall_timeout * 4 + Duration::from_secs(2)
    }

    fn expect_reply(&mut self) {
        self.deadline = if self.asked { Some(clock::steady() + self.patience()) } else { None };
        self.overdue = false;
    }

    /// When [`Self::on_time`] next has something to do.
    pub fn wake_at(&self) -> Option<Duration> {
        if self.leaving.is_empty() {
            return self.deadline;
        }
        let reap_at = clock::steady() + RECHECK;
        Some(self.deadline.map_or(reap_at, |deadline| deadline.min(reap_at)))
    }

    pub fn on_time(&mut self) -> Option<SweepOutcome> {
        let now = clock::steady();
        self.reap(now);
        if now < self.deadline? {
            return None;
        }
        if self.link.is_none() {
            self.spawn(now);
        } else if !std::mem::replace(&mut self.overdue, true) {
            self.deadline = Some(now + Duration::from_secs(1));
        } else {
            self.blame_hung_calls(now);
            let cause = match self.opened {
                true => "the NVIDIA driver hung the probe: check nvidia-smi and dmesg".to_owned(),
                false => format!(
                    "the NVIDIA driver did not start within {}: check nvidia-smi and dmesg",
                    show_duration(INIT_TIMEOUT)
                ),
            };
            return Some(self.fail(Fault::new(Status::Stalled, cause)));
        }
        None
    }

    /// Cancel-safe. None if the probe's message needs no attention.
    pub async fn receive(&mut self) -> Option<SweepOutcome> {
        let Some(link) = &mut self.link else { return std::future::pending().await };
        let cause = match link.receive().await {
            Ok(Reply::Swept(sweep)) => return Some(self.on_sweep(sweep)),
            Ok(Reply::Opened) => {
                (self.opened, self.deadline) = (true, Some(clock::steady() + self.patience()));
                return None;
            }
            Ok(Reply::Ready { driver_version }) => {
                (self.ready, self.fault, self.driver_version) = (true, None, driver_version.into());
                self.expect_reply();
                return None;
            }
            Ok(Reply::Failed(cause)) => cause,
            Err(_) => return Some(self.on_crash()),
        };
        Some(self.fail(Fault::new(Status::Error, cause)))
    }

    fn on_crash(&mut self) -> SweepOutcome {
        // Of calls that were made side by side, the last to begin is the likeliest.
        let Some(call) = self.uncounted_calls().into_iter().max_by_key(|call| call.since) else {
            let cause = "the probe crashed or was killed inside the NVIDIA driver's library: check \
                nvidia-smi and dmesg";
            return self.fail(Fault::new(Status::Error, cause));
        };
        self.blame(call, CallFailure::Crash);
        let cause = format!(
            "the probe crashed in {} on GPU {}: that call is switched off if it keeps doing so",
            call.query.function(),
            call.gpu_index
        );
        self.fail(Fault { will_pass: true, ..Fault::new(Status::Error, cause) })
    }

    fn uncounted_calls(&self) -> Vec<OpenCall> {
        let mut calls = self.link.as_ref().map(Link::open_calls).unwrap_or_default();
        calls.retain(|call| !self.strikes.is_counted(call));
        calls
    }

    /// A GPU also stalls when all its calls are slow, so a call must have taken much of the time.
    fn blame_hung_calls(&mut self, now: Duration) {
        for call in self.uncounted_calls() {
            if now >= call.since + self.setup.stall_timeout / 2 {
                self.blame(call, CallFailure::Hang);
            }
        }
    }

    fn blame(&mut self, call: OpenCall, cause: CallFailure) {
        if let Some(disabled) = self.strikes.add(call, cause) {
            self.newly_disabled.push(disabled);
            // The trouble so far is explained, so the probe starts with a clean record.
            (self.backoff, self.no_gpu_since) = (Backoff::default(), None);
        }
    }

    fn on_sweep(&mut self, sweep: Sweep) -> SweepOutcome {
        let now = sweep.at.steady;
        (self.asked, self.deadline) = (false, None);
        if sweep.gpus.is_empty() && sweep.unselected.is_empty() {
            let cause = "the NVIDIA driver finds no GPU: check nvidia-smi -L, give a container \
                its GPUs with --gpus all, or try gpulogd --demo";
            return self.fail(Fault::new(Status::Lost, cause));
        }
        if sweep.gpus.iter().any(|gpu| gpu.status() == Status::Stalled) {
            self.blame_hung_calls(now);
        }
        if sweep.gpus.iter().any(|gpu| gpu.state.is_ok()) {
            self.backoff.on_healthy(now);
            self.no_gpu_since = None;
            return SweepOutcome::Swept(sweep);
        }
        // With nothing left to lose, a new probe frees stuck threads and lets a reset through.
        let patience = (self.setup.stall_timeout * 2).max(self.backoff.delay());
        if now < *self.no_gpu_since.get_or_insert(now) + patience {
            return SweepOutcome::Swept(sweep);
        }
        let status = sweep.gpus.first().map_or(Status::Lost, |gpu| gpu.status());
        self.fail(Fault::new(status, "no GPU answers, so the driver is being opened again"))
    }

    fn spawn(&mut self, now: Duration) {
        if self.leaving.len() >= MOST_LEAVING {
            self.deadline = Some(now + RECHECK);
            return;
        }
        match Link::spawn(&self.setup) {
            Ok(link) => (self.link, self.deadline) = (Some(link), Some(now + INIT_TIMEOUT)),
            Err(error) => {
                let cause =
                    format!("cannot start the probe process ({error}): /proc must be mounted");
                self.fail(Fault::new(Status::Error, cause));
            }
        }
    }

    fn fail(&mut self, fault: Fault) -> SweepOutcome {
        let now = clock::steady();
        self.hang_up(now);
        self.deadline = Some(now + self.backoff.on_failure());
        self.fault = Some(fault.clone());
        SweepOutcome::Failed(fault)
    }

    pub fn hang_up(&mut self, now: Duration) {
        if let Some(link) = self.link.take() {
            self.leaving.push((link.hang_up(), now + EXIT_TIMEOUT));
        }
        (self.opened, self.ready, self.asked, self.overdue) = (false, false, false, false);
        self.no_gpu_since = None;
    }

    fn reap(&mut self, now: Duration) {
        self.leaving.retain_mut(|(child, kill_at)| {
            if now >= *kill_at {
                let _ = child.kill();
            }
            matches!(child.try_wait(), Ok(None))
        });
    }

    /// Hangs up, and waits for the probes to have released the driver.
    pub fn stop(&mut self, patience: Duration) {
        let started = clock::steady();
        self.hang_up(started);
        while !self.leaving.is_empty() {
            let waited = clock::steady() - started;
            if waited >= patience {
                break;
            }
            std::thread::sleep((waited / 4).clamp(Duration::from_micros(500), RECHECK / 10));
            self.reap(clock::steady());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restarts_slow_down_until_a_probe_stays_healthy() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..8).map(|_| backoff.on_failure().as_secs_f64()).collect();
        assert_eq!(delays, [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]);
        backoff.on_healthy(Duration::from_secs(100));
        assert_eq!(backoff.on_failure(), Backoff::LONGEST, "one good sweep is not enough");
        backoff.on_healthy(Duration::from_secs(200));
        backoff.on_healthy(Duration::from_secs(203));
        assert_eq!(backoff.on_failure(), Backoff::FIRST);
    }
}
