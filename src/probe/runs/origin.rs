//! What a GPU process's ancestors and cgroups say about its run. Any of it can block.

use super::cgroups::Cgroups;
use super::exit_watch::ExitWatch;
use super::launcher::{Ancestor, Lineage};
use crate::probe::host::procfs::ProcFs;
use crate::probe::host::{CommandLine, cgroup, users};
use model::poll::{Attribution, Placement};

pub struct Origin {
    pub launcher: Ancestor,
    /// The launcher's, as `--command-line` allows.
    pub command: String,
    pub label: String,
    /// The launcher's ancestors, one of which may be the launcher of another run.
    pub above: Vec<u32>,
    /// On the process whose exit is the run's.
    pub exit: Option<ExitWatch>,
}

impl Origin {
    /// None if the process has ended.
    pub fn of_gpu_process(proc: &ProcFs, pid: u32, mode: CommandLine) -> Option<Self> {
        let lineage = Lineage::of(proc, pid).filter(|it| !it.processes[0].stat.has_ended())?;
        let own = placement(proc, pid);
        let deciding = match own.group() {
            None => lineage.processes.get(lineage.launcher),
            // One step of a Slurm job may fail, and the job go on.
            Some(_) if !["", "step_batch"].contains(&own.job_step.as_str()) => None,
            // The script of a job, or the first process of a container.
            Some(_) => {
                let is_inside = |it: &&Ancestor| {
                    let its = placement(proc, it.pid);
                    (&its.job, &its.container) == (&own.job, &own.container)
                        && !it.stat.name.starts_with("slurmstepd")
                };
                let highest = lineage.processes.iter().take_while(is_inside).last();
                highest.filter(|it| !own.job.is_empty() || is_first_in_container(proc, it))
            }
        };
        let exit = deciding.and_then(|it| ExitWatch::open(proc, it.pid, it.stat.start_ticks));
        Some(Self::new(lineage, mode, exit))
    }

    /// For the command that this very process has started, with what a poll would say of its owner.
    pub fn of_command(proc: &ProcFs, pid: u32, mode: CommandLine) -> Option<(Self, Attribution)> {
        let origin = Self::new(Lineage { launcher: 0, ..Lineage::of(proc, pid)? }, mode, None);
        let uid = origin.launcher.uid;
        let user = uid.map(users::look_up).unwrap_or_default();
        let placement = placement(proc, origin.launcher.stat.parent);
        Some((origin, Attribution { uid, user, placement, ..Attribution::default() }))
    }

    fn new(lineage: Lineage, mode: CommandLine, exit: Option<ExitWatch>) -> Self {
        let Lineage { mut processes, launcher, label } = lineage;
        let above = processes[launcher + 1..].iter().map(|it| it.pid).collect();
        let launcher = processes.swap_remove(launcher);
        Self { command: mode.render(&launcher.cmdline), launcher, label, above, exit }
    }
}

/// One that `docker exec` has started is not.
fn is_first_in_container(proc: &ProcFs, process: &Ancestor) -> bool {
    let is_older = |pid| proc.stat(pid).is_some_and(|it| it.start_ticks < process.stat.start_ticks);
    let all = || Cgroups::of_process(proc, process.pid, false).pids();
    proc.innermost_pid(process.pid) == Some(1)
        || all().is_some_and(|all| !all.into_iter().any(is_older))
}

fn placement(proc: &ProcFs, pid: u32) -> Placement {
    cgroup::placement(&proc.cgroups(pid))
}
