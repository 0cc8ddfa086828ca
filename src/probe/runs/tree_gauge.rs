//! Measures a run that has no cgroup of its own, by following its launcher's descendants.

use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashSet;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::cgroups::{self, Cgroups, Limits};
use super::gauge::{Gauge, Measurement, Others, Presence, Question};
use super::launcher::Ancestor;
use crate::probe::host::procfs::{ProcFs, Stat, ticks_to_duration};
use crate::probe::rest::RestRule;
use crate::probe::total::Total;
use crate::probe::tree::{Family, SharedRam};
use model::census::{CpuTime, Followed};
use model::run::{RamSource, RunUsage};
use model::units::Bytes;

/// 0.03% of a core for all runs together.
const PSS_REST: RestRule = RestRule { factor: 3000, savings: Duration::from_secs(120) };
/// A slower round of PSS serves the next measurement.
const PSS_PATIENCE: Duration = Duration::from_millis(25);
/// However fast the rows come, so that the savings outlast a run's start.
const SHORTEST_PSS_PAUSE: Duration = Duration::from_millis(500);
/// A parent with more children than this may have waited for anyone.
const MOST_SIBLINGS: usize = 32;
/// The kernel counts CPU time in ticks, and they are not read at one instant.
const CPU_SLACK: Duration = Duration::from_millis(100);

pub struct TreeGauge {
    proc: ProcFs,
    launcher: u32,
    start_ticks: u64,
    /// What a process took before this moment belongs to an earlier recorder's rows.
    counted_from_ticks: u64,
    family: Family,
    last_look: Option<LastLook>,
    shared_ram: SharedRam,
    pss_asked_at: Option<Duration>,
    limits: Limits,
    throttled: Total<PathBuf>,
}

/// The launcher when it was last seen.
struct LastLook {
    at: Duration,
    with_descendants: CpuTime,
    parent: u32,
    /// The CPU time of the children that its parent had waited for by then.
    reaped_by_parent: CpuTime,
    /// Its parent's other children that have done some work, unlike the `tee` after a pipe.
    busy_siblings: Vec<u32>,
    /// How many CPUs its family could well have kept busy since.
    most_cpus: f64,
}

impl TreeGauge {
    pub fn new(proc: &ProcFs, launcher: &Ancestor, counted_from_ticks: u64) -> Self {
        let mut family = Family::new(proc.clone());
        family.add(launcher.pid);
        Self {
            proc: proc.clone(),
            launcher: launcher.pid,
            start_ticks: launcher.stat.start_ticks,
            counted_from_ticks,
            family,
            last_look: None,
            shared_ram: SharedRam::new(proc.clone()),
            pss_asked_at: None,
            limits: Limits::default(),
            throttled: Total::default(),
        }
    }

    /// What the launcher's family took after the last census shows only in its parent, which has
    /// waited for it. That may have waited for others too, so the figure has to be possible.
    fn read_last_word(&mut self, now: Duration) -> Option<()> {
        if self.proc.stat(self.launcher).is_some_and(|it| it.start_ticks == self.start_ticks) {
            return None;
        }
        let (look, before) = (self.last_look.take()?, self.family.cpu_time());
        let all = self.proc.stat(look.parent)?.reaped_cpu_time - look.reaped_by_parent;
        if look.busy_siblings.iter().any(|&pid| self.proc.stat(pid).is_none()) {
            return None;
        }
        let cpus = look.most_cpus.min(self.proc.cpu_ticks()?.cpu_count?.into());
        let most =
            look.with_descendants.total() + (now.saturating_sub(look.at) + CPU_SLACK).mul_f64(cpus);
        let least = look.with_descendants.total().max(before.total()).saturating_sub(CPU_SLACK);
        (least..=most).contains(&all.total()).then(|| self.family.note_reaped(self.launcher, all))
    }

    fn look_at(&self, parent: u32, family: &[Followed], at: Duration) -> Option<LastLook> {
        let reaped_by_parent = self.proc.stat(parent).filter(|_| parent != 1)?.reaped_cpu_time;
        let mut busy_siblings = self.proc.children(parent).unwrap_or_default();
        if busy_siblings.len() > MOST_SIBLINGS {
            return None;
        }
        let mut with_descendants = CpuTime::default();
        for process in family {
            with_descendants = with_descendants + process.cpu_time + process.reaped_cpu_time;
        }
        let own = with_descendants.total();
        let is_busy = |it: Stat| (it.cpu_time + it.reaped_cpu_time).total() > own / 50;
        busy_siblings
            .retain(|&pid| pid != self.launcher && self.proc.stat(pid).is_some_and(is_busy));
        let age = at.saturating_sub(ticks_to_duration(self.start_ticks)).max(CPU_SLACK);
        let most_cpus = (2.0 * own.div_duration_f64(age)).max(family.len() as f64);
        Some(LastLook { at, with_descendants, parent, reaped_by_parent, busy_siblings, most_cpus })
    }

    /// The CPUs that its launcher may use. If those are few, its threads may each be pinned to another.
    fn allowed_cpus(&self, gpu_pids: &[u32]) -> Option<u32> {
        let status = self.proc.read_text(format!("{}/status", self.launcher))?;
        let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
        let count = cgroups::count_cpus(list)?;
        if !self.proc.is_native() || Some(count) >= self.proc.cpu_ticks()?.cpu_count {
            return Some(count);
        }
        let threads =
            gpu_pids.iter().chain([&self.launcher]).flat_map(|&pid| self.proc.threads(pid));
        let of_thread = |id: u32| sched_getaffinity(Some(Pid::from_raw(id.try_into().ok()?)?)).ok();
        let sets: HashSet<_> = threads.filter_map(of_thread).collect();
        let all = (0..CpuSet::MAX_CPU).filter(|&cpu| sets.iter().any(|set| set.is_set(cpu)));
        Some(count.max(all.count() as u32))
    }

    fn census(&mut self, question: &Question) -> Vec<Followed> {
        let Self { proc, launcher, family, counted_from_ticks, .. } = self;
        let Others { roots, by_parent, .. } = &*question.others;
        family.disown(|pid| pid != *launcher && roots.contains(&pid));
        let children = |pid| {
            let mut children = proc.children(pid).unwrap_or_else(|| {
                let everyone = by_parent.get_or_init(|| proc.by_parent(proc.pids()));
                everyone.get(&pid).cloned().unwrap_or_default()
            });
            children.retain(|child| !roots.contains(child));
            children
        };
        family.census(children, |_, start_ticks| start_ticks < *counted_from_ticks)
    }

    fn ram(&mut self, family: &[Followed], question: &Question) -> Option<(Bytes, RamSource)> {
        let (now, rule) = (question.now, PSS_REST.shared_by(question.others.run_count));
        let largest = family.iter().filter_map(Followed::needed_alone).max()?;
        // Only a fork shares its anonymous memory.
        let unshared = family.iter().filter(|it| !it.is_fork).filter_map(|it| it.anonymous_rss);
        let at_least = largest.max(unshared.sum());
        self.shared_ram.collect(Duration::ZERO, rule, now);
        if self.pss_asked_at.is_none_or(|at| now >= at + SHORTEST_PSS_PAUSE) {
            self.pss_asked_at = Some(now);
            self.shared_ram.refresh(family, now);
            self.shared_ram.collect(PSS_PATIENCE, rule, now);
        }
        let sum = self.shared_ram.sum(family);
        Some(match sum.is_read && sum.unreadable.is_empty() {
            true => (sum.needed.max(at_least), RamSource::Pss),
            false => (at_least, RamSource::Largest),
        })
    }
}

impl Gauge for TreeGauge {
    fn measure(&mut self, question: &Question) -> Measurement {
        self.read_last_word(question.now);
        let family = self.census(question);
        let is_launcher =
            |it: &&Followed| (it.pid, it.start_ticks) == (self.launcher, self.start_ticks);
        let launcher = family.iter().find(is_launcher);
        if let Some(launcher) = launcher {
            self.last_look = self.look_at(launcher.parent, &family, question.now);
        }
        let is_running = launcher.is_some_and(|it| !it.has_ended);
        if is_running && question.is_thorough {
            let cgroups = Cgroups::of_process(&self.proc, self.launcher, false);
            self.limits = cgroups.limits(&self.proc, false, self.allowed_cpus(&question.gpu_pids));
        }
        let quota_at = self.limits.quota_at.iter();
        let throttled = self
            .throttled
            .add(quota_at.filter_map(|it| Some((it.clone(), cgroups::throttled(it)?))));
        let pids: Vec<_> = family.iter().filter(|it| !it.has_ended).map(|it| it.pid).collect();
        let presence = match (is_running, pids.is_empty()) {
            (true, _) => Presence::There,
            (false, false) => Presence::Orphans,
            (false, true) => Presence::Gone,
        };
        let usage = RunUsage {
            at: question.now,
            pids: Some(pids),
            cpu_time: Some(self.family.cpu_time().total()),
            cpu_limit_pct: self.limits.cpu_pct,
            cpu_throttled: throttled.map(Duration::from_micros),
            ram: self.ram(&family, question),
            ram_limit: self.limits.ram,
            ..RunUsage::default()
        };
        Measurement {
            usage,
            presence,
            start_ticks: Some(self.start_ticks),
            ..Measurement::default()
        }
    }
}
