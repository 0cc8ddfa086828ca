//! What is seen of the processes that are followed, by `time` or as a run.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::time::Duration;

use super::machine::MachineRam;
use super::units::Bytes;

/// One look at the host.
#[derive(Clone, Debug, Default)]
pub struct Census {
    pub followed: Vec<Followed>,
    pub followed_ram: Option<RamTotal>,
    /// Every PID that exists, in order.
    pub pids: Vec<u32>,
    /// Those of them that have started since the run did, in order.
    pub pids_since_start: Vec<u32>,
    /// That of the followed processes so far, those that have ended included.
    pub cpu_time: CpuTime,
    pub ram: MachineRam,
}

#[derive(Clone, Debug, Default)]
pub struct Followed {
    pub pid: u32,
    pub parent: u32,
    /// Differs between two processes that had the same PID.
    pub start_ticks: u64,
    /// It was there before the run, so the peaks that are on record for it may be older too.
    pub predates_run: bool,
    /// It is a zombie.
    pub has_ended: bool,
    /// It has not started a program of its own since it was forked.
    pub is_fork: bool,
    pub page_faults: u64,
    /// Empty until it has been read.
    pub command: Arc<str>,
    pub rss: Option<Bytes>,
    /// The part of `rss` that belongs to no file. Linux gives it from 4.5.
    pub anonymous_rss: Option<Bytes>,
    pub shared_memory_rss: Option<Bytes>,
    pub high_water: Option<Bytes>,
    pub cpu_time: CpuTime,
    /// That of the descendants that it has waited for.
    pub reaped_cpu_time: CpuTime,
}

impl Followed {
    /// Its resident memory without the page cache, where the kernel tells them apart.
    pub fn needed_alone(&self) -> Option<Bytes> {
        let Some(anonymous) = self.anonymous_rss else { return self.rss };
        Some(anonymous.saturating_add(self.shared_memory_rss.unwrap_or_default()))
    }
}

/// The RAM of several processes together, in which what they share counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RamTotal {
    pub size: Bytes,
    /// The kernel would not say what some of them share, and that may matter.
    pub may_be_too_high: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    pub user: Duration,
    pub system: Duration,
}

impl CpuTime {
    pub fn total(self) -> Duration {
        self.user.saturating_add(self.system)
    }
}

impl Add for CpuTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let user = self.user.saturating_add(other.user);
        Self { user, system: self.system.saturating_add(other.system) }
    }
}

impl Sub for CpuTime {
    type Output = Self;

    /// Stops at zero.
    fn sub(self, other: Self) -> Self {
        let user = self.user.saturating_sub(other.user);
        Self { user, system: self.system.saturating_sub(other.system) }
    }
}

/// The kernel's last word on a child that has ended. It covers the descendants that it waited for.
#[derive(Clone, Copy, Debug)]
pub struct ReapedChild {
    pub pid: u32,
    pub peak_rss: Bytes,
    /// Whether that peak can be taken for its own.
    pub is_peak_own: bool,
}

/// A line that the command wrote to start a phase.
#[derive(Clone, Debug)]
pub struct PhaseMark {
    pub name: String,
    /// On the steady clock.
    pub at: Duration,
}
