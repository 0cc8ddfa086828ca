//! The processes that `time` follows: those that it is given or that match a keyword, and their
//! descendants. The recorder follows a run's with the same [`Family`] and [`SharedRam`].

#[allow(unsafe_code)]
pub mod children;
mod command_lines;
mod family;
mod shared_ram;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::command_lines::{CommandLines, FoundCommand};
pub(super) use self::family::Family;
pub(super) use self::shared_ram::{RamSum, SharedRam};
use super::clock;
use super::host::CommandLine;
use super::host::pool::Urgency;
use super::host::procfs::ProcFs;
use super::rest::RestRule;
use model::census::{Census, CpuTime, Followed, RamTotal};
use model::units::Bytes;

/// A process is likely to `exec` or to rename itself for this long, and is looked at each time.
const YOUTH: Duration = Duration::from_secs(2);
/// About 3% of a core.
const PSS_REST: RestRule = RestRule { factor: 32, savings: Duration::from_secs(6) };
/// Memory that may be counted twice is worth a warning from this part of the total.
const NOTABLE_DOUBT: f64 = 0.1;

/// Any process of the machine.
#[derive(Default)]
struct KnownProcess {
    predates_run: bool,
    seen_at: Duration,
    /// Only of one that is followed or matches.
    command: Arc<str>,
    /// When its command line was last asked for, and whether it was followed then.
    asked: Option<(Duration, bool)>,
}

pub struct Tree {
    proc: ProcFs,
    own_pid: u32,
    /// Whether gpulogd's children, probes apart, are followed.
    adopts: bool,
    has_matched: bool,
    /// A process has been added whose descendants may be anywhere among the known ones.
    has_new_root: bool,
    known: BTreeMap<u32, KnownProcess>,
    /// The starts of those that it was given.
    given: BTreeMap<u32, u64>,
    family: Family,
    command_lines: CommandLines,
    shared_ram: SharedRam,
    /// The highest total so far, or the highest RSS of one process.
    peak_ram: Bytes,
}

impl Tree {
    /// Call it before the run starts: whatever exists now is not the run's doing.
    pub fn new(proc: ProcFs, keywords: Vec<String>, mode: CommandLine) -> Self {
        let older = |pid| (pid, KnownProcess { predates_run: true, ..KnownProcess::default() });
        Self {
            own_pid: proc.own_pid().unwrap_or_else(std::process::id),
            adopts: false,
            has_matched: false,
            has_new_root: false,
            known: proc.pids().into_iter().map(older).collect(),
            given: BTreeMap::new(),
            family: Family::new(proc.clone()),
            command_lines: CommandLines::new(proc.clone(), keywords, mode),
            shared_ram: SharedRam::new(proc.clone()),
            peak_ram: Bytes(0),
            proc,
        }
    }

    /// Follows gpulogd's children from now on. Gives [`Self::child_pid`].
    pub fn follow_child(&mut self, child: u32) -> u32 {
        self.adopts = true;
        self.child_pid(child)
    }

    /// The PID of one of gpulogd's children here, which differs in an outer namespace's `/proc`.
    pub fn child_pid(&self, child: u32) -> u32 {
        if self.own_pid == std::process::id() {
            return child;
        }
        let is_child = |&pid: &u32| {
            self.proc.stat(pid).is_some_and(|stat| stat.parent == self.own_pid)
                && self.proc.innermost_pid(pid) == Some(child)
        };
        self.proc.pids().into_iter().rfind(is_child).unwrap_or(child)
    }

    /// Follows a running process and its descendants. False if there is no such process.
    pub fn follow(&mut self, pid: u32) -> bool {
        let Some(stat) = self.proc.stat(pid) else { return false };
        if !self.known.contains_key(&pid) || pid == self.own_pid || stat.has_ended() {
            return false;
        }
        self.given.insert(pid, stat.start_ticks);
        self.family.add(pid);
        self.has_new_root = true;
        true
    }

    /// Whether a process that it was given has yet to end.
    pub fn is_running(&self, pid: u32) -> bool {
        let stat = self.proc.stat(pid);
        stat.is_some_and(|it| self.given.get(&pid) == Some(&it.start_ticks) && !it.has_ended())
    }

    /// Whether any keyword has matched.
    pub fn has_matched(&self) -> bool {
        self.has_matched
    }

    pub fn predates_run(&self, pid: u32) -> bool {
        self.known.get(&pid).is_some_and(|known| known.predates_run)
    }

    pub fn note_reaped(&mut self, pid: u32, with_descendants: CpuTime) {
        self.family.note_reaped(pid, with_descendants);
    }

    /// `probes` are gpulogd's own children, and `on_gpus` the processes that the latest poll listed.
    pub fn census(&mut self, probes: &[u32], on_gpus: &[u32]) -> Census {
        let (now, pids) = (clock::steady(), self.proc.pids());
        self.known.retain(|pid, _| pids.binary_search(pid).is_ok());
        let new: Vec<_> = pids.iter().copied().filter(|it| !self.known.contains_key(it)).collect();
        for &pid in &new {
            self.known.insert(pid, KnownProcess { seen_at: now, ..KnownProcess::default() });
        }
        let mut followed = self.measure(&new, probes);
        self.read_command_lines(&pids, on_gpus, now);
        if self.has_new_root {
            followed = self.measure(&[], probes);
        }
        for process in &mut followed {
            let known = self.known.get(&process.pid);
            process.command = known.map(|it| Arc::clone(&it.command)).unwrap_or_default();
        }
        let since_start = self.known.iter().filter(|(_, known)| !known.predates_run);
        Census {
            pids_since_start: since_start.map(|(pid, _)| *pid).collect(),
            pids,
            followed_ram: self.ram_of(&followed, now),
            followed,
            cpu_time: self.family.cpu_time(),
            ram: self.proc.ram(),
        }
    }

    /// Only `new` processes can be new descendants, which spares asking every thread for its children.
    fn measure(&mut self, new: &[u32], probes: &[u32]) -> Vec<Followed> {
        let mut children = match std::mem::take(&mut self.has_new_root) {
            true => self.proc.by_parent(self.known.keys().copied()),
            false => self.proc.by_parent(new.iter().copied()),
        };
        let own = children.remove(&self.own_pid).unwrap_or_default();
        if self.adopts && !own.is_empty() {
            let probes: Vec<_> = probes.iter().map(|&probe| self.child_pid(probe)).collect();
            for child in own {
                // An older one is a child of the shell that replaced itself with gpulogd.
                if !probes.contains(&child) && !self.predates_run(child) {
                    self.family.add(child);
                }
            }
        }
        children.values_mut().for_each(|pids| pids.retain(|&pid| pid != self.own_pid));
        self.family.census(
            |pid| children.remove(&pid).unwrap_or_default(),
            |pid, _| self.known.get(&pid).is_some_and(|known| known.predates_run),
        )
    }

    /// A round of PSS that it starts serves a later census.
    fn ram_of(&mut self, followed: &[Followed], now: Duration) -> Option<RamTotal> {
        self.shared_ram.collect(Duration::ZERO, PSS_REST, now);
        let RamSum { resident, mut unreadable, .. } = self.shared_ram.sum(followed);
        let size = resident.saturating_add(unreadable.iter().copied().sum());
        let each_rss = || followed.iter().filter_map(|process| process.rss);
        self.peak_ram = self.peak_ram.max(size).max(each_rss().max()?);
        if each_rss().sum::<Bytes>() > self.peak_ram {
            self.shared_ram.refresh(followed, now);
        }
        // Memory can only be counted twice if two have it.
        unreadable.sort_unstable();
        unreadable.pop();
        let doubtful: Bytes = unreadable.into_iter().sum();
        Some(RamTotal { size, may_be_too_high: doubtful.mib() > size.mib() * NOTABLE_DOUBT })
    }

    /// The outsiders on GPUs and their ancestors. An old process may come to match a keyword by
    /// `exec`, and each poll for which that goes unseen would lose its energy.
    fn candidates(&self, on_gpus: &[u32]) -> BTreeSet<u32> {
        let mut candidates = BTreeSet::new();
        for &pid in on_gpus.iter().filter(|_| self.command_lines.has_keywords()) {
            let mut next = Some(pid);
            while let Some(pid) =
                next.filter(|&pid| !self.family.has(pid) && candidates.insert(pid))
            {
                next = self.proc.stat(pid).map(|stat| stat.parent);
            }
        }
        candidates
    }

    fn read_command_lines(&mut self, pids: &[u32], on_gpus: &[u32], now: Duration) {
        let candidates = self.candidates(on_gpus);
        for (&pid, known) in &mut self.known {
            let is_followed = self.family.has(pid);
            let matters = is_followed || self.command_lines.has_keywords() && pid != self.own_pid;
            // Its command line was not kept while it was an outsider.
            let is_stale =
                known.asked.is_none_or(|(at, was)| now >= at + YOUTH || was != is_followed);
            let is_candidate = candidates.contains(&pid);
            if matters && (is_stale || is_candidate || now < known.seen_at + YOUTH) {
                known.asked = Some((now, is_followed));
                let urgency =
                    if is_followed || is_candidate { Urgency::First } else { Urgency::Last };
                self.command_lines.ask(pid, is_followed, urgency);
            }
        }
        for (pid, FoundCommand { command, is_match }) in self.command_lines.collect(pids) {
            let Some(known) = self.known.get_mut(&pid) else { continue };
            known.command = command.into();
            self.has_matched |= is_match;
            if is_match && !self.family.has(pid) {
                self.family.add(pid);
                self.has_new_root = true;
            }
        }
    }
}
