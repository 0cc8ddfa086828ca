//! Asks the driver what each process has done since it was last asked.

use std::ops::Range;
use std::time::Duration;

use nvml_wrapper::Device;
use rustix::time::{ClockId, clock_gettime};

use crate::probe::nvml::meter::{Refusals, Visit};
use crate::probe::nvml::raw::{self, WorkSample};
use model::query::Query;

/// The driver keeps its samples for this long.
pub const RING: Duration = Duration::from_secs(10);
/// The driver's own buffer holds about 100 samples, and it may refuse a smaller one.
const LEAST_ROOM: usize = 128;

/// One process's part of an answer.
#[derive(Clone, Copy, Debug)]
pub struct Credit {
    pub pid: u32,
    /// None if the driver's figure cannot be true.
    pub sm_pct: Option<f64>,
    pub video_pct: f64,
}

impl Credit {
    pub fn total_pct(self) -> f64 {
        self.sm_pct.unwrap_or(0.0) + self.video_pct
    }
}

/// Where the previous answer ended.
#[derive(Default)]
pub struct SampleCursor {
    newest_us: u64,
    room: usize,
}

impl SampleCursor {
    /// The new samples of the last `look_back`, in order of PID. None if the call failed.
    pub fn ask(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        device: &Device<'_>,
        look_back: Duration,
        processes: usize,
    ) -> Option<Vec<Credit>> {
        let recent = self.recent_times(look_back);
        let since_us = recent.iter().flatten().map(|range| range.start - 1).min().unwrap_or(0);
        self.room = self.room.max(LEAST_ROOM).max(processes + processes / 2);
        let read = || raw::work_samples(device, since_us, &mut self.room);
        let mut samples = visit.ask(refusals, Query::ProcessUtilization, read).ok()?;
        let is_recent = |at: u64| recent.iter().flatten().any(|range| range.contains(&at));
        samples.retain(|sample| sample.pid != 0 && is_recent(sample.timeStamp));
        if let Some(newest_us) = samples.iter().map(|sample| sample.timeStamp).max() {
            self.newest_us = newest_us;
        }
        samples.sort_unstable_by_key(|sample| sample.pid);
        Some(samples.chunk_by(|a, b| a.pid == b.pid).map(|own| credit(visit, own)).collect())
    }

    /// The times that a new sample can have. `nvml.h` says only "CPU timestamp", so until a first
    /// sample shows which, they may be on the wall clock or the monotonic one.
    fn recent_times(&self, look_back: Duration) -> [Option<Range<u64>>; 2] {
        const YEAR_2001_US: u64 = 1_000_000_000_000_000;
        let monotonic = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        let wall_us = chrono::Utc::now().timestamp_micros().unsigned_abs();
        [wall_us, monotonic.as_micros() as u64].map(|now_us| {
            if self.newest_us != 0 && (self.newest_us > YEAR_2001_US) != (now_us > YEAR_2001_US) {
                return None;
            }
            // The clock can step back, and old samples say nothing of now.
            let cursor_us = if self.newest_us <= now_us { self.newest_us } else { 0 };
            let since_us = cursor_us.max(now_us.saturating_sub(look_back.as_micros() as u64));
            Some(since_us + 1..now_us + 60_000_000)
        })
    }
}

/// One process's entries as one. Impossible ones count only if there are no others.
fn credit(visit: &mut Visit<'_>, samples: &[WorkSample]) -> Credit {
    let mean = |percentage: fn(&WorkSample) -> u32| {
        let possible = || samples.iter().map(percentage).filter(|&pct| pct <= 100);
        match possible().count() {
            0 => None,
            count => Some(possible().map(f64::from).sum::<f64>() / count as f64),
        }
    };
    let sm_pct = mean(|sample| sample.smUtil)
        .or_else(|| visit.at_most("sm_util_pct", f64::from(samples[0].smUtil), 100.0));
    let video_pct =
        mean(|sample| sample.encUtil).unwrap_or(0.0) + mean(|sample| sample.decUtil).unwrap_or(0.0);
    Credit { pid: samples[0].pid, sm_pct, video_pct }
}
