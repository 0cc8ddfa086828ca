//! Each process's SM and video utilization, joined onto the process list.

use std::ops::Range;
use std::time::Duration;

use nvml_wrapper::Device;
use rustix::time::{ClockId, clock_gettime};

use super::meter::{Refusals, Visit};
use super::pacing::{Budget, Need, Pace};
use super::raw::{self, WorkSample};
use crate::model::query::Query;
use crate::model::reading::{Sample, Work};

/// The driver samples less often than a fast poll asks, so its last word stands this long.
const HOLD: Duration = Duration::from_secs(2);
/// The driver's own buffer holds about 100 samples, and it may refuse a smaller one.
const LEAST_ROOM: usize = 128;

#[derive(Default)]
pub struct WorkReader {
    pace: Pace,
    room: usize,
    cursor_us: u64,
    /// Whether the last call was answered.
    answered: bool,
    /// The latest samples by PID, and when they came.
    latest: Vec<(u32, Work)>,
    latest_at: Duration,
    /// The PIDs that were listed at the last call. It says nothing of others.
    asked_about: Vec<u32>,
}

impl WorkReader {
    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        budget: &mut Budget,
        device: &Device<'_>,
        sample: &mut Sample,
    ) {
        let video =
            [sample.encoder_util_pct, sample.decoder_util_pct].into_iter().flatten().sum::<u32>();
        let busy = sample.gpu_util_pct != Some(0) || video > 0;
        let list = &mut sample.processes;
        if list.entries.is_empty() {
            return;
        }
        let newcomer = self.latest.is_empty()
            || list.entries.iter().any(|entry| !self.was_asked_about(entry.pid));
        let mut fresh = false;
        if budget.allows(&self.pace, Need::Utilization { busy, newcomer }) {
            fresh = self.ask(visit, refusals, budget, device, list.entries.len());
            self.asked_about.clear();
            self.asked_about.extend(list.entries.iter().map(|entry| entry.pid));
        }
        if !busy && !fresh {
            self.latest.clear();
        }
        if !self.answered || busy && self.latest.is_empty() {
            return;
        }
        for entry in &mut list.entries {
            let sampled = self.latest.binary_search_by_key(&entry.pid, |(pid, _)| *pid).ok();
            entry.work = match sampled {
                Some(position) => Some(self.latest[position].1),
                None => (!busy || self.was_asked_about(entry.pid)).then(Work::default),
            };
        }
        let is_listed = |pid| list.entries.binary_search_by_key(&pid, |entry| entry.pid).is_ok();
        list.unlisted_work =
            self.latest.iter().any(|&(pid, work)| work.is_any() && !is_listed(pid));
        // An impossible percentage is unknown, which differs from having no sample.
        for entry in &mut list.entries {
            entry.work = entry
                .work
                .filter(|work| visit.at_most("sm_util_pct", work.sm_pct, 100.0).is_some());
        }
    }

    fn was_asked_about(&self, pid: u32) -> bool {
        self.asked_about.binary_search(&pid).is_ok()
    }

    /// Says whether new samples came.
    fn ask(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        budget: &mut Budget,
        device: &Device<'_>,
        processes: usize,
    ) -> bool {
        let window = self.pace.age(budget.now).clamp(HOLD, Duration::from_secs(15));
        let recent = recent_times(window, self.cursor_us);
        let since_us = recent.iter().flatten().map(|range| range.start - 1).min().unwrap_or(0);
        self.room = self.room.max(LEAST_ROOM).max(processes + processes / 2);
        let before = visit.meter.total;
        let read = || raw::work_samples(device, since_us, &mut self.room);
        let samples = visit.ask(refusals, Query::ProcessUtilization, read);
        budget.charge(&mut self.pace, visit.meter.total - before);
        self.answered = samples.is_ok();
        let mut samples = samples.unwrap_or_default();
        let is_recent = |at: u64| recent.iter().flatten().any(|range| range.contains(&at));
        samples.retain(|sample| sample.pid != 0 && is_recent(sample.timeStamp));
        let Some(newest) = samples.iter().map(|sample| sample.timeStamp).max() else {
            if budget.now.saturating_sub(self.latest_at) > HOLD {
                self.latest.clear();
            }
            return false;
        };
        samples.sort_unstable_by_key(|sample| sample.pid);
        self.latest = samples.chunk_by(|a, b| a.pid == b.pid).map(mean).collect();
        (self.cursor_us, self.latest_at) = (newest, budget.now);
        true
    }
}

/// The times that a new sample can have. `nvml.h` says only "CPU timestamp", so until a first sample
/// shows which, they may be on the wall clock or the monotonic one.
fn recent_times(window: Duration, cursor_us: u64) -> [Option<Range<u64>>; 2] {
    const YEAR_2001_US: u64 = 1_000_000_000_000_000;
    let monotonic = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let wall_us = chrono::Utc::now().timestamp_micros().unsigned_abs();
    [wall_us, monotonic.as_micros() as u64].map(|now_us| {
        let may_be_its_clock =
            cursor_us == 0 || (cursor_us > YEAR_2001_US) == (now_us > YEAR_2001_US);
        // The clock can step back, and old samples say nothing of now.
        let cursor_us = if cursor_us <= now_us { cursor_us } else { 0 };
        let since_us = cursor_us.max(now_us.saturating_sub(window.as_micros() as u64));
        may_be_its_clock.then_some(since_us + 1..now_us + 60_000_000)
    })
}

/// One process's samples as one. Impossible ones count only if there are no others.
fn mean(samples: &[WorkSample]) -> (u32, Work) {
    let possible = || samples.iter().filter(|sample| sample.smUtil <= 100);
    let sm_pct = match possible().count() {
        0 => f64::from(samples[0].smUtil),
        count => possible().map(|sample| f64::from(sample.smUtil)).sum::<f64>() / count as f64,
    };
    let used = |pct| (1..=100).contains(&pct);
    let video = samples.iter().any(|sample| used(sample.encUtil) || used(sample.decUtil));
    (samples[0].pid, Work { sm_pct, video })
}
