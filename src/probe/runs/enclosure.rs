//! What happens around a command of `time` while it runs: in the cgroup that holds it, or else on
//! its host. Either may hold more than the command.

use std::time::Duration;

use super::cgroup_gauge::CgroupGauge;
use super::cgroups::Cgroups;
use crate::probe::host::procfs::ProcFs;
use crate::probe::machine::oom_kills;
use model::run::RunUsage;

pub struct Enclosure {
    proc: ProcFs,
    gauge: CgroupGauge,
    /// Whether it is a job, a pod or a container, rather than something like a login session.
    is_a_run: bool,
    host_kills: Option<u64>,
}

impl Enclosure {
    /// Starts to count.
    pub fn of(proc: ProcFs, pid: u32) -> Self {
        let mut cgroups = Cgroups::of_process(&proc, pid, true);
        let is_a_run = !cgroups.directories.is_empty();
        if !is_a_run {
            cgroups = Cgroups::of_process(&proc, pid, false);
        }
        let mut gauge = CgroupGauge::of(&proc, cgroups);
        gauge.read(Duration::ZERO);
        Self { host_kills: oom_kills(&proc), proc, gauge, is_a_run }
    }

    /// What has been counted. A kill anywhere on the host counts only if the command `was_killed`.
    pub fn finish(mut self, was_killed: bool) -> RunUsage {
        let mut usage = self.gauge.read(Duration::ZERO);
        if !self.is_a_run {
            (usage.cpu_wait, usage.io_wait) = (None, None);
        }
        if let (None, true, Some(before)) = (usage.oom_kills, was_killed, self.host_kills) {
            usage.oom_kills = oom_kills(&self.proc).map(|now| now.saturating_sub(before));
        }
        usage
    }
}
