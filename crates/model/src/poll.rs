//! One look at the whole machine: every GPU, and what the host knows of their processes.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::machine::MachineReading;
use super::moment::Moment;
use super::query::DisabledCall;
use super::reading::{Fault, GpuReading};
use super::reservation::Reservations;
use super::rows::user_label;
use super::run::RunReading;
use super::units::Bytes;

#[derive(Clone, Debug, Default)]
pub struct Poll {
    pub at: Moment,
    /// The time since the previous poll that this one's readings stand for: none at the first
    /// poll, or after a stall, a stop or a suspend.
    pub step: Option<Duration>,
    /// Set if `step` is none because gpulogd did not run.
    pub paused_for: Option<Duration>,
    /// Set if `step` is none because the poll waited for a driver call that stalled.
    pub has_stalled: bool,
    /// The run ended before the driver had answered, which may only have been slow.
    pub was_abandoned: bool,
    /// Time spent inside the driver.
    pub driver_time: Duration,
    /// As `550.120`; empty if unknown.
    pub driver_version: Arc<str>,
    /// Why there is no driver to ask. The known GPUs are still listed, without readings.
    pub driver_fault: Option<Fault>,
    /// In order of index.
    pub gpus: Vec<GpuReading>,
    /// The optional calls that have been switched off since the last poll with readings.
    pub disabled_calls: Vec<DisabledCall>,
    /// Of every process on a GPU.
    pub processes: HostProcesses,
    /// The driver's lists leave out the processes of other PID namespaces than gpulogd's.
    pub lists_own_namespace_only: bool,
    pub reservations: Reservations,
    /// Empty and none with `--host-stats off`.
    pub runs: Vec<RunReading>,
    pub machine: Option<MachineReading>,
}

impl Poll {
    /// Whether a process that is on none of the lists is on no GPU.
    pub fn has_every_process_list(&self) -> bool {
        self.gpus.iter().all(|gpu| gpu.sample().is_some_and(|sample| sample.processes.complete))
    }
}

/// By PID.
pub type HostProcesses = foldhash::HashMap<u32, HostProcess>;

#[derive(Clone, Debug, Default)]
pub struct HostProcess {
    /// Differs between two processes that had the same PID.
    pub serial: u64,
    pub owner: Arc<Attribution>,
    /// Its PID is the driver's alone, and says nothing of the process that has that number here.
    pub is_foreign: bool,
    /// The latest reading, which may be up to a second old.
    pub usage: Usage,
}

/// Whose a process is. Empty text is unknown, and all text is already [clean](super::text::clean).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attribution {
    pub process_id: String,
    pub started: Option<DateTime<Utc>>,
    pub name: String,
    pub command: String,
    pub uid: Option<u32>,
    pub user: String,
    pub placement: Placement,
}

impl Attribution {
    /// The `user` cell, which is never empty.
    pub fn user_label(&self) -> String {
        user_label(&self.user, self.uid)
    }
}

/// What a process's cgroup tells, as the cells of the same names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub job: String,
    pub job_step: String,
    pub container: String,
    pub pod: String,
    pub unit: String,
}

impl Placement {
    /// Its job, pod or container, which is then its run.
    pub fn group(&self) -> Option<&str> {
        [&self.job, &self.pod, &self.container]
            .into_iter()
            .find(|it| !it.is_empty())
            .map(|it| &**it)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub rss: Option<Bytes>,
    /// Between the last two readings; 100 is one core.
    pub cpu_pct: Option<f64>,
}
