//! Waits for a `--log-dir` in which another `time` records, as in a parallel sweep. That one records
//! every run of the machine, but only until its own has ended.

use crate::analysis::interval::Interval;
use crate::cmd::logbook::Logbook;
use crate::cmd::poll_loop::Polled;
use crate::config::Config;
use crate::store::lock;
use model::state::RecorderRole;

pub struct Standby {
    config: Config,
    /// Its rows are dropped, so that what the other has recorded is not counted again.
    interval: Interval,
    /// The other had gone before the next poll began, so rows may start at that poll.
    pub is_next: bool,
}

impl Standby {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), interval: Interval::default(), is_next: false }
    }

    /// Gives the logbook for the polls after this one, once the directory is free.
    pub fn add(&mut self, Polled { poll, steps, .. }: &Polled) -> Option<Logbook> {
        self.interval.add_host(poll, None);
        self.interval.add(poll, steps);
        self.interval.close_row_by_row(poll, &self.config.host, &mut |_| {});
        if !std::mem::take(&mut self.is_next) {
            self.is_next = self.is_free();
            return None;
        }
        let mut logbook = Logbook::open(&self.config, RecorderRole::Time).ok()?;
        logbook.go_on_from(std::mem::take(&mut self.interval));
        Some(logbook)
    }

    /// A recorder that has stopped may be restarting, and keeps its place.
    fn is_free(&self) -> bool {
        lock::inspect(&self.config.log_dir, &self.config.host).is_ok_and(|found| {
            let role = found.state.and_then(|state| state.role);
            found.is_running == Some(false) && role != Some(RecorderRole::Recorder)
        })
    }
}
