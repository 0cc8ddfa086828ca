//! The followed processes over a run, all together.

use std::collections::{BTreeMap, BTreeSet};

use super::process::ProcessOverRun;
use super::report::ProcessPeaks;
use super::share_sums::ShareSums;
use super::span::StepInRun;
use model::census::{Census, Followed, RamTotal, ReapedChild};
use model::moment::Moment;
use model::poll::Poll;
use model::reading::AccountedPeak;
use model::text;
use model::units::Bytes;

/// Each costs a driver call on every GPU, and a build can start thousands.
const MOST_UNLISTED_TO_ACCOUNT: usize = 64;
/// Two peaks this close are taken for the same one.
const SAME_PEAK: Bytes = Bytes::from_mib(1);

pub struct FollowedProcesses {
    /// The root first, then in the order of their discovery.
    all: Vec<ProcessOverRun>,
    /// By PID, the latest to have had it, until an outsider takes it.
    positions: BTreeMap<u32, usize>,
    running: BTreeSet<usize>,
    /// Those that have run at any time since the previous poll.
    since_poll: BTreeSet<usize>,
    /// The highest sums at one moment.
    ram: Option<RamTotal>,
    gpu_memory: Option<Bytes>,
    on_one_gpu: Bytes,
    pub peak_mapped_shared_memory: Bytes,
    /// By GPU.
    shares: BTreeMap<u32, ShareSums>,
}

impl FollowedProcesses {
    pub fn new(root: u32, command: &str) -> Self {
        Self {
            all: vec![ProcessOverRun { pid: root, command: command.into(), ..Default::default() }],
            positions: [(root, 0)].into(),
            running: BTreeSet::new(),
            since_poll: [0].into(),
            ram: None,
            gpu_memory: None,
            on_one_gpu: Bytes(0),
            peak_mapped_shared_memory: Bytes(0),
            shares: BTreeMap::new(),
        }
    }

    pub fn knows(&self, pid: u32) -> bool {
        self.positions.contains_key(&pid)
    }

    pub fn add_census(&mut self, census: &Census) {
        self.running.clear();
        for seen in &census.followed {
            let position = self.find_or_add(seen);
            self.running.insert(position);
            self.all[position].add(seen);
        }
        self.since_poll.extend(&self.running);
        for pid in &census.pids {
            if self.positions.get(pid).is_some_and(|position| !self.running.contains(position)) {
                self.positions.remove(pid);
            }
        }
        self.ram = self.ram.max(census.followed_ram);
        let mapped = census.followed.iter().filter_map(|seen| seen.shared_memory_rss).sum();
        self.peak_mapped_shared_memory = self.peak_mapped_shared_memory.max(mapped);
    }

    fn find_or_add(&mut self, seen: &Followed) -> usize {
        if let Some(&position) = self.positions.get(&seen.pid)
            && self.all[position].start_ticks.is_none_or(|ticks| ticks == seen.start_ticks)
        {
            return position;
        }
        self.positions.insert(seen.pid, self.all.len());
        self.all.push(ProcessOverRun { pid: seen.pid, ..Default::default() });
        self.all.len() - 1
    }

    pub fn add_reaped(&mut self, child: ReapedChild) {
        let position = self.positions.get(&child.pid).copied();
        self.ram = self.ram.max(Some(RamTotal { size: child.peak_rss, may_be_too_high: false }));
        if let Some(position) = position
            && child.is_peak_own
        {
            self.add_last_peak(position, child.peak_rss);
        }
    }

    fn add_last_peak(&mut self, position: usize, rss: Bytes) {
        let is_anothers = self.all.iter().enumerate().any(|(other, process)| {
            other != position
                && process.peak_ram().is_some_and(|peak| peak.0.abs_diff(rss.0) < SAME_PEAK.0)
        });
        if self.all[position].sampled_rss.is_none() || !is_anothers {
            self.all[position].high_water.add(Some(rss), false);
        }
    }

    /// The followed process that the driver means by `pid`.
    pub fn position_of_listed(&self, poll: &Poll, pid: u32) -> Option<usize> {
        if poll.processes.get(&pid).is_some_and(|listed| listed.is_foreign) {
            return None;
        }
        self.positions.get(&pid).copied()
    }

    /// Gives the GPU memory that they hold together at this poll.
    pub fn add_steps(&mut self, poll: &Poll, steps: &[StepInRun<'_>]) -> Option<Bytes> {
        let (mut held, mut has_unknown_size) = (BTreeMap::<usize, Bytes>::new(), false);
        for in_run in steps {
            let mut sums = self.shares.remove(&in_run.gpu_key).unwrap_or_default();
            sums.add_list(in_run);
            let mut on_this_gpu = Bytes(0);
            for (entry, share) in in_run.sample.processes.entries.iter().zip(&in_run.step.shares) {
                let Some(position) = self.position_of_listed(poll, entry.pid) else { continue };
                self.all[position].gpus.entry(in_run.gpu_key).or_default();
                sums.add_share(share, in_run);
                match entry.memory {
                    Some(memory) => {
                        let sum = held.entry(position).or_default();
                        *sum = sum.saturating_add(memory);
                        on_this_gpu = on_this_gpu.saturating_add(memory);
                    }
                    None => has_unknown_size = true,
                }
            }
            self.shares.insert(in_run.gpu_key, sums);
            self.on_one_gpu = self.on_one_gpu.max(on_this_gpu);
        }
        for (&position, &memory) in &held {
            let process = &mut self.all[position];
            process.sampled_gpu_memory = process.sampled_gpu_memory.max(Some(memory));
        }
        let total = held.into_values().reduce(Bytes::saturating_add);
        self.gpu_memory = self.gpu_memory.max(total);
        if has_unknown_size {
            None
        } else if total.is_none() && !steps.is_empty() && poll.has_every_process_list() {
            Some(Bytes(0))
        } else {
            total
        }
    }

    /// Unlike a reading, a record from after the run's end still tells of the run.
    pub fn add_accounting(&mut self, poll: &Poll, started: Moment) {
        for gpu in &poll.gpus {
            let Some(sample) = gpu.sample() else { continue };
            for &AccountedPeak { pid, memory, started_us } in
                sample.accounted_peaks.iter().flatten()
            {
                let Some(position) = self.position_of_listed(poll, pid) else { continue };
                let process = &mut self.all[position];
                let is_recent = started_us >= started.wall.timestamp_micros().unsigned_abs();
                // Otherwise it may be the record of an earlier process with the same PID.
                if is_recent || process.gpus.contains_key(&gpu.key) {
                    let may_be_older = process.predates_run && !is_recent;
                    process.gpus.entry(gpu.key).or_default().add(Some(memory), may_be_older);
                }
            }
        }
    }

    /// Says whether the time since the last call was covered by whole process lists.
    pub fn looked_for(&mut self, was_covered: bool) {
        for position in std::mem::replace(&mut self.since_poll, self.running.clone()) {
            *self.all[position].was_looked_for.get_or_insert(true) &= was_covered;
        }
    }

    /// The root, those that were seen on a GPU, and the latest of the others.
    pub fn pids_to_account(&self) -> Vec<u32> {
        let (mut chosen, others): (Vec<_>, Vec<_>) =
            self.all.iter().partition(|process| process.has_used_gpus());
        chosen.extend(others.into_iter().rev().take(MOST_UNLISTED_TO_ACCOUNT));
        chosen.push(&self.all[0]);
        chosen.into_iter().map(|process| process.pid).collect()
    }

    pub fn gpus_used(&self) -> BTreeSet<u32> {
        self.all.iter().flat_map(|process| process.gpus.keys().copied()).collect()
    }

    pub fn accounted_on(&self, gpu_key: u32) -> Option<Bytes> {
        self.all.iter().filter_map(|process| process.gpus.get(&gpu_key)?.get()).max()
    }

    /// The highest sum at one poll, or one process's peak between polls if that is higher.
    pub fn peak_ram(&self) -> Option<RamTotal> {
        let highest_single = self.all.iter().filter_map(ProcessOverRun::peak_ram).max();
        self.ram.max(highest_single.map(|size| RamTotal { size, may_be_too_high: false }))
    }

    /// The same. It is unknown if a process was on a GPU and its memory is, and it is only 0 if
    /// that is known of every process.
    pub fn peak_gpu_memory(&self) -> Option<Bytes> {
        let highest_single = self.all.iter().filter_map(ProcessOverRun::peak_gpu_memory).max();
        let peak = self.gpu_memory.max(highest_single)?;
        for process in &self.all {
            if process.peak_gpu_memory().is_none() && (process.has_used_gpus() || peak == Bytes(0))
            {
                return None;
            }
        }
        Some(peak)
    }

    /// As far as [`Self::peak_gpu_memory`] is known.
    pub fn peak_on_one_gpu(&self) -> Bytes {
        let accounted = self.gpus_used().into_iter().filter_map(|key| self.accounted_on(key));
        accounted.fold(self.on_one_gpu, Bytes::max)
    }

    /// Whether the driver's accounting gave every peak on every GPU.
    pub fn is_accounted(&self) -> bool {
        self.all.iter().flat_map(|process| process.gpus.values()).all(|peak| peak.get().is_some())
    }

    /// Whether no high-water mark is hidden by a higher one from before the run.
    pub fn is_ram_exact(&self) -> bool {
        self.all.iter().all(|process| !process.high_water.is_hidden(process.sampled_rss))
    }

    pub fn shares_of(&self, gpu_key: u32) -> ShareSums {
        self.shares.get(&gpu_key).copied().unwrap_or_default()
    }

    pub fn root_command(&self) -> &str {
        &self.all[0].command
    }

    pub fn report(&self, with_gpus: bool) -> Vec<ProcessPeaks> {
        let mut peaks = Vec::new();
        for process in &self.all {
            let gpu_memory = if with_gpus { process.peak_gpu_memory() } else { None };
            peaks.push(ProcessPeaks {
                pid: process.pid,
                command: text::known(&process.command),
                peak_gpu_memory_mib: gpu_memory.map(Bytes::mib),
                peak_cpu_memory_mib: process.peak_ram().map(Bytes::mib),
            });
        }
        peaks[1..].sort_by_key(|process| process.pid);
        peaks
    }
}
