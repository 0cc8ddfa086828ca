//! A run is what a person started: a job, a pod or a container, and otherwise a GPU process together
//! with its launcher and all their descendants.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::rows::user_label;
use super::units::Bytes;

/// Who and what a run is. Empty text is unknown, and all text is already [clean](super::text::clean).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunIdentity {
    /// The `run_id` cell.
    pub id: String,
    pub uid: Option<u32>,
    pub user: String,
    pub job: String,
    pub array_task: String,
    pub pod: String,
    pub container: String,
    pub name: String,
    pub started: Option<DateTime<Utc>>,
    pub command: String,
    /// The PID and the `process_id` of its launcher, once it has had a GPU process.
    pub launcher: Option<(u32, String)>,
}

impl RunIdentity {
    /// The `user` cell, which is never empty.
    pub fn user_label(&self) -> String {
        user_label(&self.user, self.uid)
    }
}

impl fmt::Display for RunIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => f.write_str(&self.id),
            name => write!(f, "{} ({name})", self.id),
        }
    }
}

/// One run at one poll.
#[derive(Clone, Debug, Default)]
pub struct RunReading {
    /// Differs between two runs that had the same ID, as a job that was requeued has.
    pub serial: u64,
    pub identity: Arc<RunIdentity>,
    /// Its processes that are on a GPU, in order.
    pub gpu_pids: Vec<u32>,
    /// Only at the poll that first has it, since a run is not measured at each.
    pub usage: Option<RunUsage>,
    pub life: Life,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Life {
    #[default]
    Running,
    /// It has ended, and its exit status may yet be learnt.
    Ending,
    /// No later poll has it.
    Ended(Option<Exit>),
}

/// What a run has taken. Times and counts are totals since it was first counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunUsage {
    /// When it was read, on the steady clock.
    pub at: Duration,
    /// All its processes in order, if they were listed.
    pub pids: Option<Vec<u32>>,
    pub cpu_time: Option<Duration>,
    pub cpu_limit_pct: Option<f64>,
    pub cpu_throttled: Option<Duration>,
    pub cpu_wait: Option<Duration>,
    pub io_wait: Option<Duration>,
    pub ram: Option<(Bytes, RamSource)>,
    pub ram_limit: Option<Bytes>,
    pub oom_kills: Option<u64>,
    /// How often it has run into its own limit with nothing left to reclaim.
    pub ooms_at_limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RamSource {
    Cgroup,
    /// The sum over its processes, with each page divided among those that have it.
    Pss,
    /// A lower bound.
    Largest,
}

impl RamSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cgroup => "cgroup",
            Self::Pss => "pss",
            Self::Largest => "largest",
        }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Status(u8),
    Signal(u8),
}

impl Exit {
    /// From the status that `wait` gives.
    pub fn of_wait_status(status: i32) -> Self {
        match status.to_le_bytes() {
            [0, code, ..] => Self::Status(code),
            [signal, ..] => Self::Signal(signal & 0x7f),
        }
    }

    /// As a shell gives it.
    pub fn code(self) -> u8 {
        match self {
            Self::Status(code) => code,
            Self::Signal(number) => number | 0x80,
        }
    }
}

/// What one source has to say of a run's exit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExitNews {
    Known(Exit),
    /// It may yet come.
    Awaited,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Completed,
    Failed,
    Signal,
    OomKill,
}

impl Ending {
    /// The `ending` cell.
    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Signal => "signal",
            Self::OomKill => "oom_kill",
        }
    }

    /// `follows_oom_kill` is whether the kernel has just killed one of the run's processes.
    pub fn of(exit: Option<Exit>, follows_oom_kill: bool) -> Option<Self> {
        match exit {
            Some(Exit::Status(0)) => Some(Self::Completed),
            _ if follows_oom_kill => Some(Self::OomKill),
            Some(Exit::Status(_)) => Some(Self::Failed),
            Some(Exit::Signal(_)) => Some(Self::Signal),
            None => None,
        }
    }
}

/// What ran out when the kernel killed for memory. Its number is the `code` of an `oom_kill`, and is
/// the kernel's own for that constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomCause {
    Host = 0,
    Limit = 3,
}

/// What the kernel's log says of a process that it killed for memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OomVictim {
    pub pid: u32,
    pub name: String,
    pub cause: OomCause,
    /// The job, pod or container that its cgroup names. The kernel often leaves that line out.
    pub run_id: Option<String>,
}
