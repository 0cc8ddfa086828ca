//! The CPU time of the followed processes.
//!
//! A child that comes and goes between two censuses is never seen, but once its parent has waited
//! for it, its time is in the parent's figure for its descendants. So the total is taken from the
//! processes that no followed parent has absorbed.

use model::census::{CpuTime, Followed};

#[derive(Clone, Copy, Default)]
pub struct ProcessCpu {
    own: CpuTime,
    with_descendants: CpuTime,
    /// The same two, as they stood before the run.
    own_before: CpuTime,
    with_descendants_before: CpuTime,
    has_followed_parent: bool,
    is_seen: bool,
}

impl ProcessCpu {
    pub fn add(&mut self, seen: &Followed, has_followed_parent: bool) {
        self.own = seen.cpu_time;
        self.with_descendants = seen.cpu_time + seen.reaped_cpu_time;
        self.has_followed_parent = has_followed_parent;
        if seen.predates_run && !self.is_seen {
            (self.own_before, self.with_descendants_before) = (self.own, self.with_descendants);
        }
        self.is_seen = true;
    }

    /// gpulogd itself has waited for it, and so knows the final figure.
    pub fn reap(&mut self, with_descendants: CpuTime) {
        (self.with_descendants, self.has_followed_parent) = (with_descendants, false);
    }
}

/// Each process comes with whether it is still there. `unseen` is the time of the children that
/// gpulogd reaped without any census having seen them.
pub fn total(processes: impl Iterator<Item = (ProcessCpu, bool)>, unseen: CpuTime) -> CpuTime {
    let (mut whole_trees, mut before, mut each_own) =
        (unseen, CpuTime::default(), CpuTime::default());
    for (process, is_present) in processes {
        if is_present || !process.has_followed_parent {
            whole_trees = whole_trees + process.with_descendants;
        }
        before = before + process.with_descendants_before;
        each_own = each_own + (process.own - process.own_before);
    }
    // A parent that does not wait, or that ended unseen, leaves its children out.
    let whole_trees = whole_trees - before;
    if whole_trees.total() >= each_own.total() { whole_trees } else { each_own }
}
