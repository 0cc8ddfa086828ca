//! Some processes and all their descendants, for `time` and for the recorder alike. A descendant
//! stays one when its parent ends.
//!
//! A child that comes and goes between two censuses is never seen, but once its parent has waited
//! for it, its CPU time is in the parent's figure for its descendants. So the family's CPU time is
//! that of the processes which no other member has absorbed.

use std::collections::{BTreeMap, VecDeque};

use crate::probe::host::procfs::{ProcFs, Stat, size_after};
use model::census::{CpuTime, Followed};

pub struct Family {
    proc: ProcFs,
    members: BTreeMap<u32, Member>,
    /// That of the members that have ended, and what members had taken before they were counted.
    ended: CpuSums,
    before: CpuSums,
}

#[derive(Default)]
struct Member {
    /// None until a census has seen it.
    seen: Option<Followed>,
    /// With its descendants', once someone outside the family has waited for it.
    final_cpu_time: Option<CpuTime>,
}

/// Two ways to add up. A parent that does not wait for its children leaves them out of the first.
#[derive(Clone, Copy, Default)]
struct CpuSums {
    with_descendants: CpuTime,
    each_alone: CpuTime,
}

impl CpuSums {
    fn add(&mut self, process: &Followed) {
        self.with_descendants = self.with_descendants + process.cpu_time + process.reaped_cpu_time;
        self.each_alone = self.each_alone + process.cpu_time;
    }
}

impl Family {
    pub fn new(proc: ProcFs) -> Self {
        let (ended, before) = Default::default();
        Self { proc, members: BTreeMap::new(), ended, before }
    }

    /// It is measured from the next census on.
    pub fn add(&mut self, pid: u32) {
        self.members.entry(pid).or_default();
    }

    pub fn has(&self, pid: u32) -> bool {
        self.members.contains_key(&pid)
    }

    /// Leaves out the members that have turned out to start a run of their own, and their descendants.
    pub fn disown(&mut self, is_root: impl Fn(u32) -> bool) {
        let is_below = |pid: &u32| is_root(*pid) || ancestors(&self.members, *pid).any(&is_root);
        for pid in self.members.keys().copied().filter(is_below).collect::<Vec<_>>() {
            self.members.remove(&pid);
        }
    }

    /// Takes the last word on a process, which a census may never have seen.
    pub fn note_reaped(&mut self, pid: u32, with_descendants: CpuTime) {
        self.members.entry(pid).or_default().final_cpu_time = Some(with_descendants);
    }

    /// Measures the members, and takes in the `children` of each. What a process has taken so far
    /// does not count if it `predates` the run, given its PID and its start.
    pub fn census(
        &mut self,
        mut children: impl FnMut(u32) -> Vec<u32>,
        predates: impl Fn(u32, u64) -> bool,
    ) -> Vec<Followed> {
        let earlier = std::mem::take(&mut self.members);
        let mut waiting: VecDeque<_> = earlier.keys().map(|&pid| (pid, false)).collect();
        while let Some((pid, is_child)) = waiting.pop_front() {
            if self.has(pid) {
                continue;
            }
            let Some(stat) = self.proc.stat(pid) else { continue };
            let known = earlier.get(&pid);
            let seen = known.and_then(|member| member.seen.as_ref());
            let is_known = seen.is_some_and(|seen| seen.start_ticks == stat.start_ticks);
            let is_added = known.is_some_and(|it| it.seen.is_none() && it.final_cpu_time.is_none());
            if !is_known && !is_added && !is_child {
                // Its PID is now another's.
                continue;
            }
            let process = Followed {
                predates_run: predates(pid, stat.start_ticks),
                ..measure(&self.proc, pid, &stat)
            };
            if process.predates_run && !is_known {
                self.before.add(&process);
            }
            self.members.insert(pid, Member { seen: Some(process), final_cpu_time: None });
            waiting.extend(children(pid).into_iter().map(|child| (child, true)));
        }
        self.count_the_ended(&earlier);
        self.members.values().filter_map(|member| member.seen.clone()).collect()
    }

    fn count_the_ended(&mut self, earlier: &BTreeMap<u32, Member>) {
        let start = |member: &Member| member.seen.as_ref().map(|seen| seen.start_ticks);
        let has_stayed = |pid: u32| {
            let (then, now) = (&earlier[&pid], self.members.get(&pid));
            now.is_some_and(|now| start(then).is_none_or(|ticks| Some(ticks) == start(now)))
        };
        for (&pid, member) in earlier.iter().filter(|(pid, _)| !has_stayed(**pid)) {
            let mut last = CpuSums::default();
            member.seen.iter().for_each(|seen| last.add(seen));
            let is_absorbed = ancestors(earlier, pid)
                .any(|above| has_stayed(above) || earlier[&above].final_cpu_time.is_some());
            let with_descendants = match member.final_cpu_time {
                Some(cpu_time) => cpu_time,
                None if is_absorbed => CpuTime::default(),
                None => last.with_descendants,
            };
            self.ended.with_descendants = self.ended.with_descendants + with_descendants;
            self.ended.each_alone = self.ended.each_alone + last.each_alone;
        }
    }

    /// As of the latest census.
    pub fn cpu_time(&self) -> CpuTime {
        let mut all = self.ended;
        self.members.values().flat_map(|member| &member.seen).for_each(|seen| all.add(seen));
        let with_descendants = all.with_descendants - self.before.with_descendants;
        let each_alone = all.each_alone - self.before.each_alone;
        std::cmp::max_by_key(each_alone, with_descendants, |time| time.total())
    }
}

/// Those among `members`, nearest first.
fn ancestors(members: &BTreeMap<u32, Member>, pid: u32) -> impl Iterator<Item = u32> {
    let parent = |pid: &u32| {
        let parent = members.get(pid)?.seen.as_ref()?.parent;
        members.contains_key(&parent).then_some(parent)
    };
    // Reused PIDs could make a circle.
    std::iter::successors(parent(&pid), parent).take(members.len())
}

fn measure(proc: &ProcFs, pid: u32, stat: &Stat) -> Followed {
    let directory = proc.directory_of(pid, stat);
    let status = proc.read_text(format!("{directory}/status")).unwrap_or_default();
    Followed {
        pid,
        parent: stat.parent,
        start_ticks: stat.start_ticks,
        has_ended: stat.has_ended(),
        is_fork: stat.is_fork,
        page_faults: stat.page_faults,
        rss: size_after(&status, "VmRSS:"),
        anonymous_rss: size_after(&status, "RssAnon:"),
        shared_memory_rss: size_after(&status, "RssShmem:"),
        high_water: size_after(&status, "VmHWM:"),
        cpu_time: stat.cpu_time,
        reaped_cpu_time: stat.reaped_cpu_time,
        ..Followed::default()
    }
}
