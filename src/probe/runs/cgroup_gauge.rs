//! Measures a job, a pod or a container by its cgroup, so that every worker counts and the page
//! cache does not.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cgroups::{self, Cgroups, Limits, number, text};
use super::gauge::{Gauge, Measurement, Presence, Question};
use crate::probe::host::cgroup;
use crate::probe::host::procfs::{ProcFs, duration_to_ticks, number_after};
use crate::probe::machine::waiting_time;
use crate::probe::reservations::{self, ReservationSources};
use crate::probe::total::Total;
use model::run::{RamSource, RunUsage};
use model::units::Bytes;

pub struct CgroupGauge {
    proc: ProcFs,
    sources: ReservationSources,
    /// Its ID, and then whatever else its cgroup may call it.
    names: Vec<String>,
    /// A cgroup whose processes all started since then counts from 0. None if this run was there
    /// when recording began.
    counted_from_ticks: Option<u64>,
    cgroups: Cgroups,
    has_been_seen: bool,
    start_ticks: Option<u64>,
    limits: Limits,
    pod_name: Option<String>,
    /// Whether it has been looked for by way of a GPU process, by when all its directories exist.
    is_located: bool,
    totals: Totals,
}

/// By the directory that each was read in, since a job's steps come and go.
#[derive(Default)]
struct Totals {
    cpu_time: Total<PathBuf>,
    throttled: Total<PathBuf>,
    cpu_wait: Total<PathBuf>,
    io_wait: Total<PathBuf>,
    oom_kills: Total<PathBuf>,
    ooms: Total<PathBuf>,
}

/// A kill before a cgroup was first seen is this run's only if its processes are at most this old.
const JUST_STARTED: Duration = Duration::from_secs(10);

impl CgroupGauge {
    pub fn new(
        proc: &ProcFs,
        sources: &ReservationSources,
        names: Vec<String>,
        counted_from_ticks: Option<u64>,
    ) -> Self {
        Self {
            proc: proc.clone(),
            sources: sources.clone(),
            names,
            counted_from_ticks,
            cgroups: Cgroups::default(),
            has_been_seen: false,
            start_ticks: None,
            limits: Limits::default(),
            pod_name: None,
            is_located: false,
            totals: Totals::default(),
        }
    }

    /// For cgroups that have been found already, which it counts from its first reading.
    pub fn of(proc: &ProcFs, cgroups: Cgroups) -> Self {
        let limits = cgroups.limits(proc, false, None);
        Self {
            cgroups,
            limits,
            ..Self::new(proc, &ReservationSources::default(), vec![String::new()], None)
        }
    }

    fn is_pod(&self) -> bool {
        self.names[0].starts_with("k8s:")
    }

    fn locate(&mut self, gpu_pids: &[u32]) {
        let of_process = |&pid: &u32| Cgroups::of_process(&self.proc, pid, true);
        let found = gpu_pids.iter().map(of_process).find(|it| !it.directories.is_empty());
        self.cgroups = found.unwrap_or_else(|| Cgroups::search(&self.proc, &self.names));
    }

    fn note_first_sight(&mut self, pids: &[u32], now: Duration) {
        self.start_ticks =
            pids.iter().filter_map(|&pid| Some(self.proc.stat(pid)?.start_ticks)).min();
        let began_since = |from| self.start_ticks.map_or(pids.is_empty(), |ticks| ticks >= from);
        let is_new = self.counted_from_ticks.is_some_and(began_since);
        let is_young = is_new && began_since(duration_to_ticks(now.saturating_sub(JUST_STARTED)));
        let Totals { cpu_time, throttled, cpu_wait, io_wait, oom_kills, ooms } = &mut self.totals;
        for total in [cpu_time, throttled, cpu_wait, io_wait] {
            total.counts_from_zero = is_new;
        }
        (oom_kills.counts_from_zero, ooms.counts_from_zero) = (is_young, is_young);
    }

    pub fn read(&mut self, now: Duration) -> RunUsage {
        let (cgroups, is_pod) = (&self.cgroups, self.is_pod());
        let Totals { cpu_time, throttled, cpu_wait, io_wait, oom_kills, ooms } = &mut self.totals;
        let waited =
            |file| cgroups.find(|it| waiting_time(&text(it, file)?)?.as_micros().try_into().ok());
        let usage = RunUsage {
            at: now,
            pids: None,
            cpu_time: cpu_time.add(cgroups.find(cpu_micros)).map(Duration::from_micros),
            cpu_limit_pct: self.limits.cpu_pct,
            cpu_throttled: throttled
                .add(throttled_micros(cgroups, &self.limits, is_pod))
                .map(Duration::from_micros),
            cpu_wait: cpu_wait.add(waited("cpu.pressure")).map(Duration::from_micros),
            io_wait: io_wait.add(waited("io.pressure")).map(Duration::from_micros),
            ram: cgroups.find(needed_ram).map(|(_, size)| (size, RamSource::Cgroup)),
            ram_limit: self.limits.ram,
            oom_kills: oom_kills.add(kills(cgroups)),
            ooms_at_limit: ooms.add(cgroups.find(|it| number(it, "memory.events", "oom "))),
        };
        // A step that appears from now on has new kills. Another directory's times are the same again.
        (oom_kills.counts_from_zero, ooms.counts_from_zero) = (true, true);
        for total in [cpu_time, throttled, cpu_wait, io_wait] {
            total.counts_from_zero &= total.is_unread();
        }
        usage
    }
}

impl Gauge for CgroupGauge {
    fn measure(&mut self, question: &Question) -> Measurement {
        self.cgroups.directories.retain(|path| path.exists());
        if self.cgroups.directories.is_empty() || !self.is_located && !question.gpu_pids.is_empty()
        {
            self.is_located = !question.gpu_pids.is_empty();
            self.locate(&question.gpu_pids);
        }
        if self.is_pod() && self.pod_name.is_none() && question.is_thorough {
            self.pod_name = reservations::pod_name(&self.sources, &self.proc, &self.names[0]);
        }
        let mut measurement =
            Measurement { pod_name: self.pod_name.clone(), ..Measurement::default() };
        if self.cgroups.directories.is_empty() {
            measurement.usage.at = question.now;
            measurement.presence =
                if self.has_been_seen { Presence::Gone } else { Presence::Unknown };
        } else {
            let mut pids = None;
            if question.is_thorough || !self.has_been_seen {
                pids = self.cgroups.pids();
                self.limits = self.cgroups.limits(&self.proc, self.is_pod(), None);
            }
            if !std::mem::replace(&mut self.has_been_seen, true) {
                self.note_first_sight(pids.as_deref().unwrap_or_default(), question.now);
            }
            let is_empty = pids.as_ref().is_some_and(Vec::is_empty);
            measurement.presence = if is_empty { Presence::Gone } else { Presence::There };
            measurement.usage = RunUsage { pids, ..self.read(question.now) };
        }
        if measurement.presence != Presence::There {
            measurement.exit = reservations::job_ending(&self.sources, &self.names[0]);
        }
        Measurement { start_ticks: self.start_ticks, ..measurement }
    }
}

fn cpu_micros(directory: &Path) -> Option<u64> {
    let of_v1 = || Some(number(directory, "cpuacct.usage", "")? / 1000);
    number(directory, "cpu.stat", "usage_usec ").or_else(of_v1)
}

/// A cgroup counts only the time at its own quota. Kubernetes sets those on a pod's containers.
fn throttled_micros(cgroups: &Cgroups, limits: &Limits, is_pod: bool) -> Option<(PathBuf, u64)> {
    let (own, micros) = cgroups.find(cgroups::throttled)?;
    let containers = if is_pod { cgroup::children(&own) } else { Vec::new() };
    let below =
        containers.iter().filter_map(|it| cgroups::throttled(it)).fold(0, u64::saturating_add);
    match limits.quota_at.as_ref().filter(|at| **at != own) {
        Some(above) if below == 0 => Some((above.clone(), cgroups::throttled(above)?)),
        _ => Some((own, micros.max(below))),
    }
}

/// PyTorch's pinned memory is shared memory, as `/dev/shm` is.
fn needed_ram(directory: &Path) -> Option<Bytes> {
    let stat = text(directory, "memory.stat")?;
    let [anonymous, shared] = match number_after(&stat, "anon ") {
        Some(_) => ["anon ", "shmem "],
        None => ["total_rss ", "total_shmem "],
    };
    Some(Bytes(
        number_after(&stat, anonymous)?.saturating_add(number_after(&stat, shared).unwrap_or(0)),
    ))
}

/// Under cgroup v2 a kill counts in every ancestor too, and under v1 only where the victim was.
fn kills(cgroups: &Cgroups) -> Vec<(PathBuf, u64)> {
    if let Some(all) = cgroups.find(|it| number(it, "memory.events", "oom_kill ")) {
        return vec![all];
    }
    let own = |directory: &Path| number(directory, "memory.oom_control", "oom_kill ");
    let below =
        cgroups.find(own).map(|(path, _)| cgroups::with_descendants(&path)).unwrap_or_default();
    below
        .into_iter()
        .filter_map(|path| Some((own(&path)?, path)))
        .map(|(count, path)| (path, count))
        .collect()
}
