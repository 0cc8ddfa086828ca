//! Polls into the lines of `watch`: what changed on each GPU, and which process did it.

pub mod lines;

use std::collections::BTreeMap;

use self::lines::{Cause, Jump, PassedPeak, WatchLine, WatchSummary, WatchedProcess};
use super::step::Step;
use model::poll::Poll;
use model::reading::{GpuReading, Sample};
use model::throttle::Reasons;
use model::units::Bytes;

const MOST_CAUSES: usize = 3;

pub struct Watch {
    threshold: Bytes,
    gpus: BTreeMap<u32, WatchedGpu>,
}

#[derive(Default)]
struct WatchedGpu {
    summary: WatchSummary,
    /// Since the previous line.
    throttling: Option<Reasons>,
    /// The most memory in use since the previous line, and who held it if the list could be read.
    highest_between: Option<(Bytes, Option<Vec<WatchedProcess>>)>,
    used: Option<Bytes>,
    /// None if the list could not be read.
    holders: Option<Vec<WatchedProcess>>,
    /// A process leaves the list a moment before its memory is freed, which may be a line later.
    unmarked: Vec<Cause>,
}

impl Watch {
    pub fn new(threshold: Bytes) -> Self {
        Self { threshold, gpus: BTreeMap::new() }
    }

    pub fn add(&mut self, poll: &Poll, steps: &[Step]) -> Vec<WatchLine> {
        poll.gpus.iter().zip(steps).map(|(gpu, step)| self.line(poll, gpu, step)).collect()
    }

    /// For a poll that gets no line of its own.
    pub fn add_between_lines(&mut self, poll: &Poll, steps: &[Step]) {
        for (reading, step) in poll.gpus.iter().zip(steps) {
            let gpu = self.gpus.entry(reading.key).or_default();
            gpu.note(poll, reading, step);
            if let Some(sample) = reading.sample()
                && let Some(memory) = sample.memory
                // On a tie the later one is kept, since a slow list lags behind the memory.
                && gpu.highest_between.as_ref().is_none_or(|(highest, _)| memory.used >= *highest)
            {
                let holders = sample.processes.complete.then(|| holders(poll, sample));
                gpu.highest_between = Some((memory.used, holders));
            }
        }
    }

    fn line(&mut self, poll: &Poll, reading: &GpuReading, step: &Step) -> WatchLine {
        let (sample, threshold_mib) = (reading.sample(), self.threshold.mib());
        let gpu = self.gpus.entry(reading.key).or_default();
        gpu.note(poll, reading, step);
        let memory = sample.and_then(|sample| sample.memory);
        let passed_peak = gpu.take_passed_peak(memory.map(|memory| memory.used), self.threshold);
        let before = std::mem::replace(&mut gpu.used, memory.map(|memory| memory.used));
        let change_mib = before.zip(gpu.used).map(|(before, now)| now.mib() - before.mib());
        let holders = sample.map(|sample| holders(poll, sample)).unwrap_or_default();
        let is_complete = sample.is_some_and(|sample| sample.processes.complete);
        let before = std::mem::replace(&mut gpu.holders, is_complete.then(|| holders.clone()));
        let changes = match before {
            Some(before) if is_complete => Some(changes(&before, &holders)),
            _ => None,
        };
        let earlier = std::mem::replace(&mut gpu.unmarked, changes.unwrap_or_default());
        // A GB10 has no device memory, but its processes have theirs.
        let listed_mib = || gpu.unmarked.iter().filter_map(|cause| cause.change_mib).sum();
        let moved_mib = if memory.is_some() { change_mib.unwrap_or(0.0) } else { listed_mib() };
        let jump = (moved_mib.abs() > threshold_mib).then(|| {
            let latest = std::mem::take(&mut gpu.unmarked);
            let mut candidates = [latest, earlier].into_iter().map(|all| causes(all, moved_mib));
            let causes = candidates.find(|causes| !causes.is_empty()).unwrap_or_default();
            Jump { is_spike: moved_mib > 0.0, causes }
        });
        gpu.unmarked.retain(|it| it.change_mib.is_none_or(|mib| mib.abs() > threshold_mib));
        WatchLine {
            gpu_index: reading.index,
            status: reading.status(),
            memory,
            change_mib,
            util_pct: sample.and_then(|sample| sample.gpu_util_pct),
            power_w: sample.and_then(|sample| sample.power_w),
            temperature_c: sample.and_then(|sample| sample.temperature_c),
            throttling: gpu.throttling.take(),
            jump,
            passed_peak,
            holders,
        }
    }

    pub fn summaries(&self) -> Vec<WatchSummary> {
        let mut summaries: Vec<_> = self.gpus.values().map(|gpu| gpu.summary.clone()).collect();
        summaries.sort_by_key(|summary| summary.gpu_index);
        summaries
    }
}

impl WatchedGpu {
    /// Takes what counts from every poll, whether or not it gets a line.
    fn note(&mut self, poll: &Poll, reading: &GpuReading, step: &Step) {
        if let Some(reasons) = step.throttling {
            *self.throttling.get_or_insert_default() |= reasons;
        }
        let summary = &mut self.summary;
        summary.gpu_index = reading.index;
        let Some(memory) = reading.sample().and_then(|sample| sample.memory) else { return };
        if summary.highest.is_none_or(|(highest, _)| memory.used > highest.used) {
            summary.highest = Some((memory, poll.at.wall));
        }
        summary.last = Some((memory.used, poll.at.steady));
        summary.first = summary.first.or(summary.last);
    }

    fn take_passed_peak(&mut self, now: Option<Bytes>, threshold: Bytes) -> Option<PassedPeak> {
        let (used, holders) = self.highest_between.take()?;
        let before = self.used?;
        if used <= before.max(now.unwrap_or(before)).saturating_add(threshold) {
            return None;
        }
        let changes = match (&self.holders, &holders) {
            (Some(before), Some(at_peak)) => changes(before, at_peak),
            _ => Vec::new(),
        };
        Some(PassedPeak { used, causes: causes(changes, used.mib() - before.mib()) })
    }
}

/// In order of PID. A process in several MIG instances is one holder.
fn holders(poll: &Poll, sample: &Sample) -> Vec<WatchedProcess> {
    let processes = sample.processes.entries.chunk_by(|a, b| a.pid == b.pid);
    let holders = processes.map(|entries| {
        let owner = poll.processes.get(&entries[0].pid).map(|process| &process.owner);
        WatchedProcess {
            pid: entries[0].pid,
            name: owner.map(|owner| owner.name.clone()).unwrap_or_default(),
            user: owner.filter(|it| it.uid.is_some()).map(|it| it.user_label()).unwrap_or_default(),
            memory: entries.iter().map(|entry| entry.memory).sum(),
        }
    });
    holders.collect()
}

fn changes(before: &[WatchedProcess], now: &[WatchedProcess]) -> Vec<Cause> {
    let find =
        |all: &[WatchedProcess], pid| all.binary_search_by_key(&pid, |holder| holder.pid).ok();
    let cause = |holder: &WatchedProcess, is_growth, change_mib| Cause {
        holder: holder.clone(),
        is_growth,
        change_mib,
    };
    let present = now.iter().filter_map(|holder| match find(before, holder.pid) {
        None => Some(cause(holder, true, holder.memory.map(Bytes::mib))),
        Some(position) => {
            let mib = holder.memory?.mib() - before[position].memory?.mib();
            (mib != 0.0).then(|| cause(holder, mib > 0.0, Some(mib)))
        }
    });
    let gone = before.iter().filter(|holder| find(now, holder.pid).is_none());
    present.chain(gone.map(|it| cause(it, false, it.memory.map(|size| -size.mib())))).collect()
}

/// The changes that explain the GPU's, leaving out those that are too small to be blamed.
fn causes(mut changes: Vec<Cause>, change_mib: f64) -> Vec<Cause> {
    let size = |cause: &Cause| cause.change_mib.unwrap_or(change_mib).abs();
    changes.retain(|cause| cause.is_growth == (change_mib > 0.0));
    if changes.iter().map(size).sum::<f64>() < change_mib.abs() / 10.0 {
        return Vec::new();
    }
    changes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let largest = changes.first().map_or(0.0, size);
    changes.into_iter().take_while(|cause| size(cause) >= largest / 4.0).take(MOST_CAUSES).collect()
}
