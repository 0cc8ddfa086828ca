//! The processes that `time` follows: those that it is given or that match a keyword, and their
//! descendants.

#[allow(unsafe_code)]
pub mod children;
mod command_lines;
mod shared_ram;

use std::collections::BTreeMap;
use std::time::Duration;

use self::command_lines::{CommandLines, FoundCommand};
use self::shared_ram::SharedRam;
use super::clock;
use super::host::CommandLine;
use super::host::procfs::{ProcFs, size_after};
use model::census::{Census, Followed};

/// A process is likely to `exec` or to rename itself for this long, and is looked at each time.
const YOUTH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Followed,
    Outsider,
    /// gpulogd and its probes.
    Own,
}

struct KnownProcess {
    role: Role,
    process: Followed,
    seen_at: Duration,
    /// When its command line was last asked for.
    asked_at: Option<Duration>,
}

impl KnownProcess {
    fn outsider(pid: u32, seen_at: Duration) -> Self {
        let process = Followed { pid, ..Followed::default() };
        Self { role: Role::Outsider, process, seen_at, asked_at: None }
    }

    /// None if the process has gone, or its PID is now another's.
    fn measure(&mut self, proc: &ProcFs) -> Option<Followed> {
        let process = &mut self.process;
        let stat = proc.stat(process.pid)?;
        if process.start_ticks != 0 && process.start_ticks != stat.start_ticks {
            return None;
        }
        (process.start_ticks, process.parent) = (stat.start_ticks, stat.parent);
        (process.cpu_time, process.reaped_cpu_time) = (stat.cpu_time, stat.reaped_cpu_time);
        let directory = proc.directory_of(process.pid, &stat);
        let status = proc.read_text(format!("{directory}/status")).unwrap_or_default();
        process.rss = size_after(&status, "VmRSS:");
        process.anonymous_rss = size_after(&status, "RssAnon:");
        process.high_water = size_after(&status, "VmHWM:");
        Some(process.clone())
    }
}

pub struct Tree {
    proc: ProcFs,
    own_pid: u32,
    /// Whether gpulogd's children, probes apart, are followed.
    adopts: bool,
    has_matched: bool,
    known: BTreeMap<u32, KnownProcess>,
    command_lines: CommandLines,
    shared_ram: SharedRam,
}

impl Tree {
    /// Call it before the run starts: whatever exists now is not the run's doing.
    pub fn new(proc: ProcFs, keywords: Vec<String>, mode: CommandLine, probes: &[u32]) -> Self {
        let own_pid = proc.own_pid().unwrap_or_else(std::process::id);
        let command_lines = CommandLines::new(proc.clone(), keywords, mode);
        let mut tree = Self {
            shared_ram: SharedRam::new(proc.clone()),
            proc,
            own_pid,
            adopts: false,
            has_matched: false,
            known: BTreeMap::new(),
            command_lines,
        };
        let probes: Vec<_> = probes.iter().map(|&probe| tree.child_pid(probe)).collect();
        for pid in tree.proc.pids() {
            let mut known = KnownProcess::outsider(pid, Duration::ZERO);
            known.process.predates_run = true;
            if pid == own_pid || probes.contains(&pid) {
                known.role = Role::Own;
            }
            tree.known.insert(pid, known);
        }
        tree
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
        let (Some(known), Some(stat)) = (self.known.get_mut(&pid), self.proc.stat(pid)) else {
            return false;
        };
        if known.role == Role::Own || stat.has_ended() {
            return false;
        }
        known.role = Role::Followed;
        known.process.start_ticks = stat.start_ticks;
        self.pass_on_descent(self.outsiders(), &[]);
        true
    }

    fn outsiders(&self) -> Vec<u32> {
        let outsiders = self.known.values().filter(|known| known.role == Role::Outsider);
        outsiders.map(|known| known.process.pid).collect()
    }

    /// Whether a followed process has yet to end.
    pub fn is_running(&self, pid: u32) -> bool {
        let (Some(known), Some(stat)) = (self.known.get(&pid), self.proc.stat(pid)) else {
            return false;
        };
        stat.start_ticks == known.process.start_ticks && !stat.has_ended()
    }

    /// Whether any keyword has matched.
    pub fn has_matched(&self) -> bool {
        self.has_matched
    }

    pub fn predates_run(&self, pid: u32) -> bool {
        self.known.get(&pid).is_some_and(|known| known.process.predates_run)
    }

    /// `probes` are gpulogd's own children.
    pub fn census(&mut self, probes: &[u32]) -> Census {
        let (now, pids) = (clock::steady(), self.proc.pids());
        self.known.retain(|pid, _| pids.binary_search(pid).is_ok());
        let new: Vec<_> = pids.iter().copied().filter(|it| !self.known.contains_key(it)).collect();
        for &pid in &new {
            self.known.insert(pid, KnownProcess::outsider(pid, now));
        }
        self.pass_on_descent(new, probes);
        self.read_command_lines(&pids, now);
        let mut census = Census { pids, ..Census::default() };
        for known in self.known.values_mut().filter(|known| known.role == Role::Followed) {
            match known.measure(&self.proc) {
                Some(process) => census.followed.push(process),
                None => known.role = Role::Outsider,
            }
        }
        census.followed_ram = self.shared_ram.total(&census.followed, now);
        let since_start = self.known.values().filter(|known| !known.process.predates_run);
        census.pids_since_start = since_start.map(|known| known.process.pid).collect();
        let meminfo = self.proc.read_text("meminfo").unwrap_or_default();
        census.ram_total = size_after(&meminfo, "MemTotal:");
        if let (Some(total), Some(free)) = (census.ram_total, size_after(&meminfo, "MemAvailable:"))
        {
            census.ram_used = total.checked_sub(free);
        }
        census
    }

    /// Finds the descendants among `pids`. They stay so when their parents end.
    fn pass_on_descent(&mut self, pids: Vec<u32>, probes: &[u32]) {
        if pids.is_empty() {
            return;
        }
        let probes: Vec<_> = probes.iter().map(|&probe| self.child_pid(probe)).collect();
        let mut undecided: Vec<_> =
            pids.into_iter().filter_map(|pid| Some((pid, self.proc.stat(pid)?.parent))).collect();
        // PIDs wrap around, so a child may come before its parent.
        loop {
            let count = undecided.len();
            for (pid, parent) in std::mem::take(&mut undecided) {
                let role = if probes.contains(&pid) {
                    Role::Own
                } else {
                    self.inherited_role(pid, parent)
                };
                if role == Role::Outsider {
                    undecided.push((pid, parent));
                } else if let Some(known) = self.known.get_mut(&pid) {
                    // Its command line was not kept while it was an outsider.
                    (known.role, known.asked_at) = (role, None);
                }
            }
            if undecided.len() == count {
                return;
            }
        }
    }

    fn inherited_role(&self, pid: u32, parent: u32) -> Role {
        if parent == self.own_pid && self.predates_run(pid) {
            // A child of the shell that replaced itself with gpulogd.
            return Role::Outsider;
        }
        if parent == self.own_pid && self.adopts {
            return Role::Followed;
        }
        self.known.get(&parent).map_or(Role::Outsider, |known| known.role)
    }

    fn read_command_lines(&mut self, pids: &[u32], now: Duration) {
        for (&pid, known) in &mut self.known {
            let matters = match known.role {
                Role::Followed => true,
                Role::Outsider => self.command_lines.has_keywords(),
                Role::Own => false,
            };
            let is_stale = known.asked_at.is_none_or(|at| now >= at + YOUTH);
            if matters && (is_stale || now < known.seen_at + YOUTH) {
                known.asked_at = Some(now);
                self.command_lines.ask(pid, known.role != Role::Outsider);
            }
        }
        let mut has_new_match = false;
        for (pid, FoundCommand { command, is_match }) in self.command_lines.collect(pids) {
            let Some(known) = self.known.get_mut(&pid) else { continue };
            known.process.command = command.into();
            self.has_matched |= is_match;
            if is_match && known.role == Role::Outsider {
                (known.role, has_new_match) = (Role::Followed, true);
            }
        }
        if has_new_match {
            self.pass_on_descent(self.outsiders(), &[]);
        }
    }
}
