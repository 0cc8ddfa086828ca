//! How much of the host's processes can be seen from here.

use super::procfs::ProcFs;
use crate::probe::driver_version::is_before;
use model::event::Severity;
use model::poll::Poll;
use model::units::Bytes;

/// The kernel gives its first PID namespace this fixed number.
const HOST_NAMESPACE: &str = "pid:[4026531836]";
/// Every release of gVisor gives this as its kernel's build date.
const GVISOR_BUILD_DATE: &str = "Sun Jan 10 15:06:54 PST 2016";

/// Something that cannot be seen from here. It displays with its remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The driver's PIDs are not those of `/proc`, so nothing is attributed.
    ForeignPids,
    /// The driver lists only this PID namespace's processes.
    OwnNamespaceOnly,
    HiddenProcesses,
    /// A PID stays on a GPU although `/proc` has no such process.
    MissingPid,
    /// The driver lists PID 1, and means something else than `/proc` does.
    PidOne,
    BlockedCommandLines,
}

impl Limit {
    pub fn severity(self) -> Severity {
        match self {
            Self::ForeignPids
            | Self::HiddenProcesses
            | Self::PidOne
            | Self::BlockedCommandLines => Severity::Warning,
            Self::OwnNamespaceOnly | Self::MissingPid => Severity::Info,
        }
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::ForeignPids => "the driver's PIDs belong to another PID namespace than /proc, as in a \
                container, so processes are not attributed: run in the host's (docker run --pid=host)",
            Self::OwnNamespaceOnly => "the driver lists only the processes of this PID namespace: to see \
                all, run in the host's (docker run --pid=host)",
            Self::HiddenProcesses => "/proc hides other users' processes (hidepid), so they are not \
                attributed: run in the group that its gid= option names",
            Self::MissingPid => "the driver lists a PID that /proc does not show, so it is not \
                attributed: it may be hidden, or belong to the host of a container or of WSL",
            Self::BlockedCommandLines => "so many reads of command lines are stuck that new processes \
                have none, though their users and jobs are known: look for processes in state D",
            Self::PidOne => "the driver lists PID 1, which nothing shows to be the process on the GPU, so \
                its use is not attributed: under gVisor all processes are listed that way, and only each \
                GPU's own figures can be had",
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// Whether gpulogd is in a PID namespace. None if `/proc` does not say.
    in_namespace: Option<bool>,
    /// The `/proc` in use is an outer namespace's, taken to be the host's.
    has_outer_proc: bool,
    hides_processes: bool,
    is_gvisor: bool,
}

impl View {
    pub fn of(proc: &ProcFs) -> Self {
        let namespace = std::fs::read_link(proc.root().join("self/ns/pid"));
        let status = proc.read_text("self/status").unwrap_or_default();
        let own_pids =
            status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
        let mounts =
            proc.read_text("self/mounts").or_else(|| proc.read_text("mounts")).unwrap_or_default();
        let is_mounted = proc.root().join("self").exists() || mounts.contains("hidepid=");
        let kernel = proc.read_text("version").unwrap_or_default();
        Self {
            in_namespace: namespace.ok().map(|link| link.as_os_str() != HOST_NAMESPACE),
            has_outer_proc: own_pids.split_whitespace().count() > 1,
            // Process 1 always exists, and is root's.
            hides_processes: is_mounted && proc.read("1/status").is_none(),
            is_gvisor: kernel.contains(GVISOR_BUILD_DATE) || kernel.contains("-gvisor"),
        }
    }

    /// Whether the first process of `/proc` is known to be the host's init.
    pub fn is_host(self) -> bool {
        self.in_namespace == Some(false) || self.has_outer_proc
    }

    pub fn is_gvisor(self) -> bool {
        self.is_gvisor
    }

    fn is_in_namespace(self) -> bool {
        self.in_namespace == Some(true)
    }

    pub fn limits(self, driver: &str) -> Vec<Limit> {
        let mut limits = Vec::new();
        if self.has_foreign_pids(driver) {
            limits.push(Limit::ForeignPids);
        } else if self.is_in_namespace() && !gives_host_pids(driver) {
            limits.push(Limit::OwnNamespaceOnly);
        }
        if self.hides_processes {
            limits.push(Limit::HiddenProcesses);
        }
        limits
    }

    pub fn has_foreign_pids(self, driver: &str) -> bool {
        self.is_in_namespace() && gives_host_pids(driver) != self.has_outer_proc
    }

    /// In a container, some drivers give 0 for a process's memory, or list local PIDs while they
    /// credit work to the host's.
    pub fn blank_untrusted(self, poll: &mut Poll) {
        let driver = &poll.driver_version;
        if !self.is_in_namespace() || gives_host_pids(driver) {
            return;
        }
        let may_give_zero = is_before(driver, 565, 57);
        let may_credit_host_pids = is_before(driver, 570, 86) || self.is_gvisor;
        for sample in poll.gpus.iter_mut().filter_map(|gpu| gpu.state.as_mut().ok()) {
            for entry in &mut sample.processes.entries {
                if may_give_zero && entry.memory == Some(Bytes(0)) {
                    entry.memory = None;
                }
                if may_credit_host_pids && sample.processes.unlisted_work {
                    entry.work = None;
                }
            }
        }
    }
}

fn gives_host_pids(driver: &str) -> bool {
    is_before(driver, 535, 113)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pids_are_foreign_when_the_driver_and_proc_disagree() {
        for (in_namespace, has_outer_proc, driver, expected) in [
            (false, false, "470.82.01", None),
            (true, false, "535.104.05", Some(Limit::ForeignPids)),
            (true, false, "535.113.01", Some(Limit::OwnNamespaceOnly)),
            (true, true, "470.82.01", None),
            (true, true, "550.120", Some(Limit::ForeignPids)),
        ] {
            let view = View { in_namespace: Some(in_namespace), has_outer_proc, ..View::default() };
            assert_eq!(view.limits(driver).pop(), expected, "{view:?} {driver}");
        }
    }
}
