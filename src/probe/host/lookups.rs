//! Sends each read that can block to a pool of its own kind, so that a stuck command line or
//! directory server holds up nothing else. It knows which answers the present poll waits for.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::describe::{self, CommandAndJob, ProcAnswer};
use super::pool::{self, Pool, Urgency};
use super::procfs::ProcFs;
use super::usage_gauge::GaugeKind;
use super::view::View;
use super::{CommandLine, users};

/// How long a poll waits, once, to learn about a new process. Slower answers join later polls.
const FIRST_LOOK: Duration = Duration::from_millis(200);
/// It waits up to this long while newcomers' owners keep coming in: a short process may be gone by
/// the next poll. Much longer, and that poll would count as late.
const LONGEST_FIRST_LOOK: Duration = Duration::from_millis(700);

/// A stuck read holds a thread and a descriptor. These and the gauges fit the usual limit of 1,024.
pub const MOST_COMMAND_THREADS: usize = 256;
const MOST_PROCESS_THREADS: usize = 32;
const MOST_USER_THREADS: usize = 8;

pub enum LookupResult {
    Process { pid: u32, answer: ProcAnswer },
    Command { pid: u32, start_ticks: u64, found: CommandAndJob },
    User { uid: u32, name: String },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Awaited {
    Process(u32),
    Command(u32),
    User(u32),
}

pub struct Lookups {
    proc: ProcFs,
    processes: Pool<u32, LookupResult>,
    /// By PID and start, so that a stuck read does not stand in the way of the PID's next process.
    commands: Pool<(u32, u64), LookupResult>,
    users: Pool<u32, LookupResult>,
    findings: Receiver<LookupResult>,
    awaited: BTreeSet<Awaited>,
    wait_began: Instant,
    wait_ends: Instant,
}

impl Lookups {
    pub fn new(proc: ProcFs) -> Self {
        let (sender, findings) = channel();
        Self {
            proc,
            processes: Pool::new(MOST_PROCESS_THREADS, sender.clone()),
            commands: Pool::new(MOST_COMMAND_THREADS, sender.clone()),
            users: Pool::new(MOST_USER_THREADS, sender),
            findings,
            awaited: BTreeSet::new(),
            wait_began: Instant::now(),
            wait_ends: Instant::now(),
        }
    }

    /// Drops what has yet to be read about other PIDs.
    pub fn retain(&self, is_tracked: impl Fn(u32) -> bool) {
        self.processes.retain(&is_tracked);
        self.commands.retain(|(pid, _)| is_tracked(pid));
    }

    /// False if the previous read of the process is still under way. The poll waits for what is
    /// asked with [`Urgency::First`].
    pub fn describe(
        &mut self,
        pid: u32,
        view: View,
        gauge: Option<GaugeKind>,
        urgency: Urgency,
    ) -> bool {
        let proc = self.proc.clone();
        let is_asked = self.processes.enqueue(pid, urgency, move || {
            let answer = describe::process(&proc, view, pid, gauge);
            LookupResult::Process { pid, answer }
        });
        if is_asked && urgency == Urgency::First {
            self.awaited.insert(Awaited::Process(pid));
        }
        is_asked
    }

    /// False if the previous read of the process is still under way.
    pub fn measure(&self, pid: u32) -> bool {
        let proc = self.proc.clone();
        let task = move || LookupResult::Process { pid, answer: describe::vitals(&proc, pid) };
        self.processes.enqueue(pid, Urgency::Last, task)
    }

    pub fn read_command(
        &mut self,
        (pid, start_ticks): (u32, u64),
        mode: CommandLine,
        has_sluid: bool,
        urgency: Urgency,
    ) {
        let proc = self.proc.clone();
        let is_asked = self.commands.enqueue((pid, start_ticks), urgency, move || {
            let found = describe::command_and_job(&proc, pid, mode, has_sluid);
            LookupResult::Command { pid, start_ticks, found }
        });
        if is_asked && urgency == Urgency::First {
            self.awaited.insert(Awaited::Command(pid));
        }
    }

    pub fn name_user(&mut self, uid: u32, urgency: Urgency) {
        let task = move || LookupResult::User { uid, name: users::look_up(uid) };
        if self.users.enqueue(uid, urgency, task) && urgency == Urgency::First {
            self.awaited.insert(Awaited::User(uid));
        }
    }

    pub fn are_commands_blocked(&self) -> bool {
        self.commands.is_blocked(Duration::from_secs(1))
    }

    /// Starts the time that [`Self::next`] may wait.
    pub fn begin_waiting(&mut self) {
        self.wait_began = Instant::now();
        self.wait_ends = self.wait_began + FIRST_LOOK;
    }

    /// Sets the reads going, and gives the next finding. None once all that is awaited has come, or the time is up.
    pub fn next(&mut self) -> Option<LookupResult> {
        loop {
            if let Ok(finding) = self.findings.try_recv() {
                return Some(self.check_off(finding));
            }
            self.processes.set_going();
            self.commands.set_going();
            self.users.set_going();
            if self.awaited.is_empty() || Instant::now() >= self.wait_ends {
                self.awaited.clear();
                return None;
            }
            if let Ok(finding) = self.findings.recv_timeout(pool::PATIENCE) {
                return Some(self.check_off(finding));
            }
        }
    }

    fn check_off(&mut self, finding: LookupResult) -> LookupResult {
        let answered = match finding {
            LookupResult::Process { pid, .. } => Awaited::Process(pid),
            LookupResult::Command { pid, .. } => Awaited::Command(pid),
            LookupResult::User { uid, .. } => Awaited::User(uid),
        };
        if self.awaited.remove(&answered) && matches!(answered, Awaited::Process(_)) {
            self.wait_ends =
                (Instant::now() + FIRST_LOOK).min(self.wait_began + LONGEST_FIRST_LOOK);
        }
        finding
    }
}
