//! One followed process over a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::peak::LifetimePeak;
use model::census::Followed;
use model::units::Bytes;

#[derive(Default)]
pub struct ProcessOverRun {
    pub pid: u32,
    /// None until a census has seen it.
    pub start_ticks: Option<u64>,
    pub predates_run: bool,
    pub command: Arc<str>,
    pub sampled_rss: Option<Bytes>,
    pub high_water: LifetimePeak,
    /// The highest sum over the GPUs at one poll.
    pub sampled_gpu_memory: Option<Bytes>,
    /// Whether every list was read throughout its life, so that being on none means holding nothing.
    pub was_looked_for: Option<bool>,
    /// For each GPU that it used, the driver's accounting.
    pub gpus: BTreeMap<u32, LifetimePeak>,
}

impl ProcessOverRun {
    pub fn add(&mut self, seen: &Followed) {
        self.start_ticks = Some(seen.start_ticks);
        self.predates_run = seen.predates_run;
        if !seen.command.is_empty() {
            self.command = Arc::clone(&seen.command);
        }
        self.sampled_rss = self.sampled_rss.max(seen.rss);
        self.high_water.add(seen.high_water, seen.predates_run);
    }

    pub fn has_used_gpus(&self) -> bool {
        !self.gpus.is_empty()
    }

    pub fn peak_ram(&self) -> Option<Bytes> {
        self.sampled_rss.max(self.high_water.get())
    }

    pub fn peak_gpu_memory(&self) -> Option<Bytes> {
        if !self.has_used_gpus() && self.was_looked_for == Some(true) {
            return Some(Bytes(0));
        }
        let accounted = self.gpus.values().filter_map(|peak| peak.get()).max();
        self.sampled_gpu_memory.max(accounted)
    }
}
