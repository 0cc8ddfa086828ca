//! The loop that `record`, `time` and `watch` share: ticks, polls, their steps, and the last poll.

use std::io;
use std::time::Duration;

use crate::analysis::step::{Step, Stepper};
use crate::analysis::ticks::Ticks;
use crate::probe::host::Limit;
use crate::probe::monitor::{Monitor, MonitorSettings};
use crate::probe::{PollOptions, clock};
use model::poll::Poll;

/// A poll, and what follows from it.
pub struct Polled {
    pub poll: Poll,
    pub steps: Vec<Step>,
    /// What this poll has shown that cannot be seen from here.
    pub limits: Vec<Limit>,
    /// What it was asked for. None for a failure of the driver, which comes unasked.
    pub options: Option<PollOptions>,
}

impl Polled {
    pub fn closes_row(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.closing)
    }
}

pub enum Wake {
    Polled(Box<Polled>),
    /// It is time to [request](PollLoop::request) a poll.
    Tick,
    Deadline,
}

/// One poll on the way to the end of a run.
pub enum Ending {
    /// It was under way already, and another follows.
    Earlier(Polled),
    Last(Polled),
    /// It stands in for a last one that the driver did not deliver in time.
    GivenUp(Polled),
}

pub struct PollLoop {
    pub monitor: Monitor,
    stepper: Stepper,
    ticks: Ticks,
    next_tick: Duration,
    under_way: Option<PollOptions>,
}

impl PollLoop {
    /// Starts the probe and does not wait for it.
    pub fn start(settings: MonitorSettings, ticks: Ticks) -> io::Result<Self> {
        let (monitor, next_tick) = (Monitor::start(settings)?, ticks.next_after(clock::now()));
        Ok(Self { monitor, stepper: Stepper::default(), ticks, next_tick, under_way: None })
    }

    /// Applies new settings between two polls.
    pub fn configure(&mut self, settings: MonitorSettings, ticks: Ticks) {
        self.monitor.configure(settings);
        self.next_tick = self.next_tick.min(ticks.next_after(clock::now()));
        self.ticks = ticks;
    }

    /// Forgets the tick that was due next.
    pub fn restart_ticks(&mut self, ticks: Ticks) {
        self.next_tick = ticks.next_after(clock::now());
        self.ticks = ticks;
    }

    pub fn is_waiting(&self) -> bool {
        self.under_way.is_some()
    }

    /// Does nothing while a poll is under way.
    pub fn request(&mut self, options: PollOptions) {
        if !self.is_waiting() {
            self.monitor.request(options.clone());
            self.under_way = Some(options);
        }
    }

    /// Waits for a poll or a tick, until [`clock::steady`] reaches `deadline`. Cancel-safe.
    pub async fn next(&mut self, deadline: Duration) -> io::Result<Wake> {
        if let Some(polled) = self.poll_by(self.next_tick.min(deadline)).await? {
            return Ok(Wake::Polled(Box::new(polled)));
        }
        if deadline < self.next_tick {
            return Ok(Wake::Deadline);
        }
        self.next_tick = self.ticks.next_after(clock::now());
        Ok(Wake::Tick)
    }

    /// Waits for a poll alone. Cancel-safe.
    pub async fn poll_by(&mut self, deadline: Duration) -> io::Result<Option<Polled>> {
        let poll = self.monitor.next(deadline).await?;
        Ok(poll.map(|poll| self.complete(poll)))
    }

    /// Call it until it gives the last poll, which is one that was asked for with `options`.
    pub async fn end_by(&mut self, deadline: Duration, options: PollOptions) -> io::Result<Ending> {
        self.request(options.clone());
        Ok(match self.poll_by(deadline).await? {
            Some(polled) if polled.options.as_ref() == Some(&options) => Ending::Last(polled),
            Some(polled) => Ending::Earlier(polled),
            None => Ending::GivenUp(Polled { options: Some(options), ..self.give_up() }),
        })
    }

    /// Stands in for a poll that there is no more time to wait for.
    pub fn give_up(&mut self) -> Polled {
        let poll = self.monitor.give_up();
        self.complete(poll)
    }

    fn complete(&mut self, poll: Poll) -> Polled {
        let (steps, limits) = (self.stepper.advance(&poll), self.monitor.take_limits());
        Polled { poll, steps, limits, options: self.under_way.take() }
    }
}
