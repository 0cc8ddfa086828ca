//! The reads about one process, which run on a pool's threads.

use std::time::Duration;

use super::procfs::{ProcFs, Stat, number_after, size_after};
use super::usage_gauge::{GaugeKind, UsageGauge};
use super::view::View;
use super::{CommandLine, cgroup, jobs, pid_one};
use crate::probe::clock;
use model::poll::Placement;
use model::units::Bytes;

const MOST_ANCESTORS: usize = 64;
/// The UIDs that a user namespace borrows lie above those of local accounts.
const LOWEST_SUBORDINATE_UID: u32 = 1 << 16;

/// What `/proc` says of a PID.
pub enum ProcAnswer {
    Described(Box<Description>),
    Measured(Vitals),
    Missing,
    /// The process of that number is not the one that the driver means.
    AnotherProcess,
}

/// What changes from second to second.
pub struct Vitals {
    pub at: Duration,
    pub stat: Stat,
    pub rss: Option<Bytes>,
}

/// What billing needs. None of it waits for the process's memory, as the command line does.
pub struct Description {
    pub vitals: Vitals,
    pub uid: Option<u32>,
    /// The user who is charged. It differs from `uid` in a rootless container.
    pub billed_uid: Option<u32>,
    /// None once the process has ended, and so has left its cgroups.
    pub placement: Option<Placement>,
    pub gauge: Option<UsageGauge>,
}

/// What is read from processes' memory, and can block for as long as one of them is stuck.
pub struct CommandAndJob {
    pub mode: CommandLine,
    pub command: Option<String>,
    /// The job by its number, where the cgroup has only a SLUID.
    pub job: Option<String>,
}

pub fn vitals(proc: &ProcFs, pid: u32) -> ProcAnswer {
    let Some(stat) = proc.stat(pid) else { return ProcAnswer::Missing };
    let rss = proc.rss(&proc.directory_of(pid, &stat));
    ProcAnswer::Measured(Vitals { at: clock::steady(), stat, rss })
}

pub fn process(proc: &ProcFs, view: View, pid: u32, gauge: Option<GaugeKind>) -> ProcAnswer {
    // First, so that it cannot belong to a later process than the facts do.
    let gauge = gauge.and_then(|kind| UsageGauge::open(proc, pid, kind));
    let Some(stat) = proc.stat(pid) else { return ProcAnswer::Missing };
    let at = clock::steady();
    if pid == 1 && !pid_one::is_the_listed_process(proc, view, &stat.name) {
        return ProcAnswer::AnotherProcess;
    }
    let directory = proc.directory_of(pid, &stat);
    let status = proc.read_text(format!("{directory}/status")).unwrap_or_default();
    let uid = number_after(&status, "Uid:").and_then(|uid| uid.try_into().ok());
    let rss = proc.rss(&directory).or_else(|| size_after(&status, "VmRSS:"));
    let vitals = Vitals { at, stat, rss };
    let mut description = Description { vitals, uid, billed_uid: uid, placement: None, gauge };
    let has_ended = description.vitals.stat.is_zombie && rss.is_none();
    if !has_ended && let Some(cgroups) = proc.read_text(format!("{directory}/cgroup")) {
        let placement = cgroup::placement(&cgroups);
        if uid.is_some_and(|uid| uid >= LOWEST_SUBORDINATE_UID)
            && let Some(owner) = cgroup::slice_owner(&cgroups)
            && (!placement.container.is_empty() || proc.is_in_user_namespace(&directory))
        {
            description.billed_uid = Some(owner);
        }
        description.placement = Some(placement);
    }
    ProcAnswer::Described(Box::new(description))
}

pub fn command_and_job(
    proc: &ProcFs,
    pid: u32,
    mode: CommandLine,
    has_sluid: bool,
) -> CommandAndJob {
    let mut found = CommandAndJob { mode, command: None, job: None };
    if has_sluid {
        found.job = job_of_ancestors(proc, pid);
    }
    if mode != CommandLine::Off {
        found.command = proc.cmdline(pid).map(|bytes| mode.render(&bytes));
    }
    found
}

/// A SLUID does not hold the job's number, but the step daemon's title does.
fn job_of_ancestors(proc: &ProcFs, pid: u32) -> Option<String> {
    let mut pid = proc.stat(pid)?.parent;
    for _ in 0..MOST_ANCESTORS {
        let stat = proc.stat(pid)?;
        if stat.name.starts_with("slurmstepd") {
            return jobs::in_step_daemon_title(&String::from_utf8_lossy(&proc.cmdline(pid)?));
        }
        pid = stat.parent;
    }
    None
}
