//! The blocking look-ups about a process. Each finding is sent as soon as it is made.

use std::time::Duration;

use nix::unistd::{Uid, User};

use super::procfs::{ProcFs, Stat, UsageGauge, number_after, size_after};
use super::{CommandLine, cgroup};
use crate::model::poll::Placement;
use crate::model::text;
use crate::model::units::Bytes;
use crate::probe::clock;

const MOST_ANCESTORS: usize = 64;

pub struct Basics {
    pub at: Duration,
    pub stat: Stat,
    pub uid: Option<u32>,
    pub rss: Option<Bytes>,
    pub gauge: Option<UsageGauge>,
}

pub enum Finding {
    Basics(Basics),
    Placement(Placement),
    /// The last finding about a process that exists. Zombies have no command.
    Command(Option<String>),
    /// The only finding about one that does not.
    Missing,
}

pub fn process(
    proc: &ProcFs,
    pid: u32,
    mode: CommandLine,
    with_gauge: bool,
    send: impl Fn(Finding),
) {
    let gauge = with_gauge.then(|| UsageGauge::open(proc, pid)).flatten();
    let Some(stat) = proc.stat(pid) else { return send(Finding::Missing) };
    let at = clock::steady();
    let parent = stat.parent;
    let status = proc.read_text(format!("{pid}/status")).unwrap_or_default();
    let uid = number_after(&status, "Uid:").and_then(|uid| uid.try_into().ok());
    let rss = proc.rss(pid).or_else(|| size_after(&status, "VmRSS:"));
    let is_zombie = stat.is_zombie;
    send(Finding::Basics(Basics { at, stat, uid, rss, gauge }));
    // A zombie has left its cgroups, which must not erase what is known.
    if let Some(cgroup) = proc.read_text(format!("{pid}/cgroup")).filter(|_| !is_zombie) {
        let mut placement = cgroup::placement(&cgroup);
        if placement.job.strip_prefix("slurm:").is_some_and(cgroup::is_sluid) {
            placement.job = job_of_ancestors(proc, parent).unwrap_or(placement.job);
        }
        send(Finding::Placement(placement));
    }
    let cmdline = (mode != CommandLine::Off).then(|| proc.cmdline(pid)).flatten();
    send(Finding::Command(
        cmdline.filter(|bytes| !bytes.is_empty()).map(|bytes| mode.render(&bytes)),
    ));
}

/// A SLUID does not hold the job's number, but the step daemon's title does.
fn job_of_ancestors(proc: &ProcFs, mut pid: u32) -> Option<String> {
    for _ in 0..MOST_ANCESTORS {
        let stat = proc.stat(pid)?;
        if stat.name.starts_with("slurmstepd") {
            return cgroup::job_in_title(&String::from_utf8_lossy(&proc.cmdline(pid)?));
        }
        pid = stat.parent;
    }
    None
}

/// Empty if there is no such user. It may ask a directory server.
pub fn user_name(uid: u32) -> String {
    let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
    user.map(|user| text::clean(&user.name)).unwrap_or_default()
}
