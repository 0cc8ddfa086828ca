//! Job files that a missed epilog has left behind, where nothing says outright that the job ended.
//!
//! Jobs can share a GPU, and a job can wait long before it uses one. So a file is taken for a
//! leftover only if it is old and its job shows no sign of life: no cgroup and no GPU process.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, TimeDelta, Utc};

use super::entry::SchedulerEntry;
use model::poll::{Attribution, Poll};
use model::reservation::{Reservation, ReservationHolder, ReservationProblem, Reservations};

/// A job may be this long without a cgroup at its start, or without a process between two steps.
const LONGEST_PAUSE: TimeDelta = TimeDelta::minutes(10);
/// Where cgroups do not tell, the next job's file must be this much newer.
const LEAST_LEAD_WITHOUT_CGROUPS: TimeDelta = TimeDelta::days(1);
/// A Slurm job that has no `start_by` gets this long to have a cgroup.
const LONGEST_WAIT_FOR_CGROUP: TimeDelta = TimeDelta::days(7);

enum Standing {
    Alive {
        at: DateTime<Utc>,
    },
    /// It stays so after the job that showed it has ended.
    Over(ReservationProblem),
}

/// By job, and when its file was written.
#[derive(Default)]
pub struct Leftovers(BTreeMap<(String, DateTime<Utc>), Standing>);

impl Leftovers {
    /// Takes their reservations out of the poll, and says why.
    pub fn remove_from(
        &mut self,
        poll: &mut Poll,
        entries: &[SchedulerEntry],
        problems: &mut BTreeSet<ReservationProblem>,
    ) {
        let (mut earlier, now) = (std::mem::take(&mut self.0), poll.at.wall);
        let mut over = BTreeSet::new();
        for entry in entries.iter().filter(|entry| entry.has_cgroup != Some(true)) {
            let Some(written) = entry.written.filter(|&at| now - at > LONGEST_PAUSE) else {
                continue;
            };
            let key = (entry.holder.job.clone(), written);
            let standing = match earlier.remove(&key) {
                _ if poll.processes.values().any(|it| may_own(&entry.holder, &it.owner)) => {
                    Standing::Alive { at: now }
                }
                Some(Standing::Alive { at }) if now - at <= LONGEST_PAUSE => Standing::Alive { at },
                Some(over @ Standing::Over(_)) => over,
                _ => match why_over(entry, written, entries, poll) {
                    Some(cause) => Standing::Over(problem(entry, written, &cause)),
                    None => continue,
                },
            };
            if let Standing::Over(problem) = &standing {
                problems.insert(problem.clone());
                over.insert(entry.holder.id());
            }
            self.0.insert(key, standing);
        }
        poll.reservations.current.retain(|it| !over.contains(it.holder.id()));
    }
}

/// Where a process does not show its job, its user has to do.
fn may_own(holder: &ReservationHolder, process: &Attribution) -> bool {
    let (job, pod) = (&process.placement.job, &process.placement.pod);
    let has_same_user = holder.uid.is_some() && holder.uid == process.uid;
    holder.owns(job, pod) || has_same_user && !holder.disowns(job, pod)
}

fn why_over(
    entry: &SchedulerEntry,
    written: DateTime<Utc>,
    entries: &[SchedulerEntry],
    poll: &Poll,
) -> Option<String> {
    let lacks_cgroup = entry.has_cgroup == Some(false);
    let is_successor = |next: &&SchedulerEntry| {
        let do_cgroups_tell = lacks_cgroup && next.has_cgroup == Some(true);
        let least_lead = if do_cgroups_tell { LONGEST_PAUSE } else { LEAST_LEAD_WITHOUT_CGROUPS };
        next.written.is_some_and(|later| later - written > least_lead)
            && share_a_device(&entry.holder, &next.holder, &poll.reservations)
    };
    if let Some(next) = entries.iter().find(is_successor) {
        return Some(format!("{} has since been given its GPU", next.holder.id()));
    }
    if lacks_cgroup && entry.start_by.is_none() && poll.at.wall - written > LONGEST_WAIT_FOR_CGROUP
    {
        return Some("it has no cgroup".to_owned());
    }
    None
}

fn share_a_device(one: &ReservationHolder, other: &ReservationHolder, all: &Reservations) -> bool {
    let is_shared = |own: &Reservation| {
        all.covering(own.gpu_key, own.mig_uuid()).any(|it| it.holder.id() == other.id())
    };
    all.current.iter().filter(|it| it.holder.id() == one.id()).any(is_shared)
}

fn problem(entry: &SchedulerEntry, written: DateTime<Utc>, cause: &str) -> ReservationProblem {
    let explanation = format!(
        "{} is not charged, since it began at {}, has no GPU process, and {cause}. Its epilog was \
         probably missed: remove the file",
        entry.holder.id(),
        written.format("%FT%TZ")
    );
    ReservationProblem { path: entry.path.clone(), explanation }
}
