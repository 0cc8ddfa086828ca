//! What the recorder would write of one host in one interval.

use std::ops::Range;

use chrono::{DateTime, Utc};
use fastrand::Rng;
use model::rows::{
    ActivityRow, EventRow, GpuRow, MigRow, ProcessRow, ReservationRow, Rows, RunRow,
};

use super::job::{Demand, Job, Problem, RAM_LIMIT_MIB, Seat};

/// 2026-03-01, in UTC.
const FIRST_SECOND: i64 = 1_772_323_200;
const POWER_LIMIT_W: f64 = 700.0;
const INSTANCE_SHARE: f64 = 3.0 / 7.0;
const CORES_FOR_A_GPU: f64 = 12.0;

pub struct Interval<'a> {
    pub host: &'a str,
    pub has_mig: bool,
    pub seconds: Range<i64>,
}

/// A job on one seat, for some or all of an interval.
struct Visit<'a> {
    job: &'a Job,
    seat: Seat,
    seconds: f64,
    /// The middle of that time.
    now: i64,
    demand: Demand,
}

impl Visit<'_> {
    fn suffers(&self, problem: Problem) -> bool {
        self.job.suffers(problem, self.seat, self.now)
    }

    fn intruder_mib(&self) -> Option<f64> {
        self.job.intruder_mib(self.seat, self.now, self.demand.memory_mib)
    }
}

fn time(second: i64) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(FIRST_SECOND + second, 0)
}

/// A row with the same time and GPU as `$gpu`.
macro_rules! beside {
    ($gpu:expr, $row:ident { $($column:ident: $value:expr,)* }) => {{
        let mut row = $row {
            timestamp: $gpu.timestamp,
            interval_start: $gpu.interval_start,
            host: $gpu.host.clone(),
            gpu_index: $gpu.gpu_index,
            gpu_uuid: $gpu.gpu_uuid.clone(),
            ..Default::default()
        };
        $(row.$column = $value;)*
        row
    }};
}

fn mig_uuid(gpu: &GpuRow, instance: Option<i64>) -> String {
    instance.map(|number| format!("MIG-{}-{number}", &gpu.gpu_uuid[4..])).unwrap_or_default()
}

impl Interval<'_> {
    pub fn measure(&self, jobs: &[Job], random: &mut Rng, out: &mut Rows) {
        let started = &jobs[..jobs.partition_point(|job| job.time.start < self.seconds.end)];
        // The last two rounds.
        let recent = &started[started.len().saturating_sub(12)..];
        for index in 0..4 {
            let visits = self.visits(recent, index, random);
            let gpu = self.gpu(index, &visits, random);
            for visit in &visits {
                self.add_job(&gpu, visit, out);
            }
            if self.has_mig && index == 3 {
                [0, 1].into_iter().for_each(|n| self.add_activity(&gpu, Some(n), &visits, out));
            } else {
                self.add_activity(&gpu, None, &visits, out);
            }
            out.gpus.push(gpu);
        }
        recent.iter().for_each(|job| self.add_run(job, out));
        let has_crashed = |job: &Job| {
            job.problem == Some(Problem::HostCrash) && job.spell.end == self.seconds.start
        };
        if recent.iter().any(has_crashed) {
            out.events.push(self.event(self.seconds.start, "warning", "unclean_shutdown"));
        }
        out.events.sort_by_key(|event| event.timestamp);
    }

    fn event(&self, at: i64, severity: &str, name: &str) -> EventRow {
        let (host, severity, event) = (self.host.into(), severity.into(), name.into());
        EventRow { timestamp: time(at), host, severity, event, ..EventRow::default() }
    }

    fn add_run(&self, job: &Job, out: &mut Rows) {
        let (from, to) =
            (job.time.start.max(self.seconds.start), job.time.end.min(self.seconds.end));
        if from >= to {
            return;
        }
        let (seconds, ram_mib) = ((to - from) as f64, Some(job.ram_mib(from.midpoint(to))));
        let has_ended = job.time.end == to && job.problem != Some(Problem::HostCrash);
        let is_killed = has_ended && job.problem == Some(Problem::OomKill);
        let own = out.processes.iter().filter(|row| row.job == job.name());
        let pids: Vec<_> = own.filter_map(|row| Some(format!("pid:{}", row.pid?))).collect();
        let part_if = |problem| {
            Some(if job.problem == Some(problem) {
                job.between(0.3, 0.7) * seconds
            } else {
                0.01 * seconds
            })
        };
        let (ending, exit_code) = job.ending();
        out.runs.push(RunRow {
            timestamp: time(self.seconds.end),
            interval_start: time(self.seconds.start),
            host: self.host.into(),
            run_id: job.name(),
            user: job.user.into(),
            job: job.name(),
            run_start: time(job.time.start),
            running: Some(i64::from(!has_ended)),
            duration_s: Some(seconds),
            cpu_time_s: Some(seconds * (pids.len() as f64 * job.cpu_pct() / 100.0 + 2.0)),
            pids: pids.join("|"),
            cpu_limit_pct: Some(100.0 * CORES_FOR_A_GPU * job.seats.len() as f64),
            cpu_throttled_s: part_if(Problem::Quota),
            io_wait_s: part_if(Problem::SlowDisk),
            ram_mib,
            ram_max_mib: if is_killed { Some(RAM_LIMIT_MIB) } else { ram_mib },
            ram_limit_mib: Some(RAM_LIMIT_MIB),
            ram_source: "cgroup".into(),
            oom_kill_count: Some(i64::from(is_killed)),
            ending: if has_ended { ending.into() } else { String::new() },
            exit_code: has_ended.then_some(exit_code),
            command: format!("python {}.py", job.user),
            ..RunRow::default()
        });
        if is_killed {
            let event = self.event(to - 1, "warning", "oom_kill");
            out.events.push(EventRow {
                user: job.user.into(),
                job: job.name(),
                code: Some(3),
                ..event
            });
        }
    }

    fn length(&self) -> f64 {
        (self.seconds.end - self.seconds.start) as f64
    }

    fn visits<'a>(&self, jobs: &'a [Job], gpu: i64, random: &mut Rng) -> Vec<Visit<'a>> {
        let mut visits = Vec::new();
        for job in jobs {
            let (from, to) =
                (job.time.start.max(self.seconds.start), job.time.end.min(self.seconds.end));
            let Some(&seat) = job.seats.iter().find(|seat| seat.gpu == gpu && from < to) else {
                continue;
            };
            let now = from.midpoint(to);
            let noise = 0.92 + 0.16 * random.f64();
            let demand =
                if job.opens(seat) { job.demand(seat, now, noise) } else { Demand::default() };
            visits.push(Visit { job, seat, seconds: (to - from) as f64, now, demand });
        }
        visits
    }

    /// The mean over the interval.
    fn mean<'a>(&self, visits: impl Iterator<Item = &'a Visit<'a>>, of: fn(Demand) -> f64) -> f64 {
        visits.map(|visit| of(visit.demand) * visit.seconds).sum::<f64>() / self.length()
    }

    fn gpu(&self, index: i64, visits: &[Visit], random: &mut Rng) -> GpuRow {
        let (seconds, is_mig) = (self.length(), self.has_mig && index == 3);
        let suffering = |problem| visits.iter().find(|visit| visit.suffers(problem));
        let util =
            self.mean(visits.iter(), |demand| demand.util_pct) / if is_mig { 2.0 } else { 1.0 };
        let memories =
            visits.iter().map(|it| it.demand.memory_mib + it.intruder_mib().unwrap_or(0.0));
        let memory: f64 = if is_mig { memories.sum() } else { memories.fold(0.0, f64::max) };
        let work_w =
            self.mean(visits.iter(), |demand| demand.power_w) / if is_mig { 2.0 } else { 1.0 };
        let power_w = (75.0 + work_w).min(POWER_LIMIT_W);
        let capped_s = if power_w > 690.0 { seconds * (0.5 + 0.5 * random.f64()) } else { 0.0 };
        // Healthy GPUs touch their temperature limit now and then.
        let blip_s = if util > 88.0 && random.u32(..500) == 0 { 1.0 } else { 0.0 };
        let hot_s = suffering(Problem::Heat).map_or(blip_s, |_| seconds);
        let mhz = match suffering(Problem::Heat).or(suffering(Problem::LockedClock)) {
            _ if util == 0.0 => 345.0,
            Some(visit) => visit.job.between(1350.0, 690.0),
            None => 1980.0 - 250.0 * capped_s / seconds - 15.0 * index as f64,
        };
        GpuRow {
            timestamp: time(self.seconds.end),
            interval_start: time(self.seconds.start),
            host: self.host.into(),
            gpu_index: Some(index),
            gpu_uuid: format!("GPU-de0000{}-0000-4000-8000-{index:012}", &self.host[5..]),
            gpu_name: "Simulated H100 80GB".into(),
            status: "ok".into(),
            duration_s: Some(seconds),
            memory_used_mib: Some(memory.round()),
            memory_used_max_mib: Some(memory.round()),
            memory_reserved_mib: Some(551.0),
            memory_total_mib: Some(81_559.0),
            gpu_util_pct: if is_mig { None } else { Some(util) },
            memory_util_pct: if is_mig {
                None
            } else {
                Some(self.mean(visits.iter(), |it| it.memory_util_pct))
            },
            power_w: Some(power_w),
            power_limit_w: Some(POWER_LIMIT_W),
            energy_j: Some(power_w * seconds),
            temperature_c: Some(if hot_s > 0.0 { 89 } else { 32 + (util * 0.4) as i64 }),
            sm_clock_mhz: Some(mhz as i64),
            throttled_s: Some(capped_s.max(hot_s)),
            throttle_sw_power_cap_s: Some(capped_s),
            throttle_hw_slowdown_s: Some(0.0),
            throttle_sw_thermal_s: Some(hot_s),
            throttle_hw_thermal_s: Some(0.0),
            throttle_hw_power_brake_s: Some(0.0),
            ecc_corrected: Some(0),
            ecc_uncorrected: Some(0),
            ..GpuRow::default()
        }
    }

    fn add_activity(&self, gpu: &GpuRow, instance: Option<i64>, visits: &[Visit], out: &mut Rows) {
        let here = || visits.iter().filter(|visit| visit.seat.instance == instance);
        let sm_active_pct = self.mean(here(), |demand| demand.sm_active_pct);
        out.activity.push(beside!(
            gpu,
            ActivityRow {
                mig_uuid: mig_uuid(gpu, instance),
                duration_s: gpu.duration_s,
                active_pct: Some(self.mean(here(), |demand| demand.util_pct)),
                sm_active_pct: Some(sm_active_pct),
                tensor_active_pct: Some(self.mean(here(), |demand| demand.tensor_active_pct)),
            }
        ));
        if instance.is_some() {
            let memory = here().map(|visit| visit.demand.memory_mib.round()).fold(0.0, f64::max);
            out.mig.push(beside!(
                gpu,
                MigRow {
                    mig_uuid: mig_uuid(gpu, instance),
                    profile: "3g.40gb".into(),
                    gpu_instance: instance,
                    duration_s: gpu.duration_s,
                    memory_used_mib: Some(memory),
                    memory_used_max_mib: Some(memory),
                    memory_total_mib: Some(40_192.0),
                }
            ));
        }
    }

    fn add_job(&self, gpu: &GpuRow, visit: &Visit, out: &mut Rows) {
        let Visit { job, seat, seconds, demand, .. } = *visit;
        let mut charged_s = seconds * if seat.instance.is_some() { INSTANCE_SHARE } else { 1.0 };
        out.reservations.push(beside!(
            gpu,
            ReservationRow {
                mig_uuid: mig_uuid(gpu, seat.instance),
                owner: job.user.into(),
                job: job.name(),
                duration_s: Some(seconds),
                reserved_time_s: Some(charged_s),
                unused_time_s: Some(if job.opens(seat) { 0.0 } else { charged_s }),
            }
        ));
        if !job.opens(seat) {
            return;
        }
        let process = |pid: i64, user: &str, mib: f64, sm_pct: f64, charged_s: f64| {
            let idle_s = if sm_pct == 0.0 { charged_s } else { 0.0 };
            beside!(
                gpu,
                ProcessRow {
                    mig_uuid: mig_uuid(gpu, seat.instance),
                    pid: Some(pid),
                    process_id: format!("5eed0001-{pid}-{}", job.time.start),
                    user: user.into(),
                    process_name: "python".into(),
                    command: format!("python {user}.py"),
                    kind: "compute".into(),
                    running: Some(i64::from(job.time.end >= self.seconds.end)),
                    duration_s: Some(seconds),
                    gpu_memory_mib: Some(mib.floor()),
                    gpu_memory_max_mib: Some(mib.floor()),
                    sm_util_pct: gpu.gpu_util_pct.and(Some(sm_pct)),
                    gpu_time_s: Some(charged_s),
                    idle_time_s: gpu.gpu_util_pct.and(Some(idle_s)),
                    energy_j: gpu.power_w.map(|watts| watts * charged_s),
                }
            )
        };
        let first_pid = 1000 + job.number % 100_000 * 20 + seat.gpu * 5;
        if let Some(mib) = visit.intruder_mib() {
            charged_s /= 2.0;
            out.processes.push(process(first_pid + 4, "demo-zed", mib, 1.0, charged_s));
        }
        let ranks = job.ranks as f64;
        for pid in first_pid..first_pid + job.ranks {
            let (mib, sm_pct) = (demand.memory_mib / ranks, demand.util_pct / ranks);
            let row = ProcessRow {
                job: job.name(),
                cpu_pct: Some(job.cpu_pct()),
                rss_mib: Some(job.ram_mib(visit.now)),
                ..process(pid, job.user, mib, sm_pct, charged_s / ranks)
            };
            self.add_events(&row, visit, out);
            out.processes.push(row);
        }
    }

    fn add_events(&self, process: &ProcessRow, visit: &Visit, out: &mut Rows) {
        let job = visit.job;
        let mut add = |at: i64, severity: &str, event: &str, code: Option<i64>| {
            if self.seconds.contains(&at) {
                out.events.push(EventRow {
                    gpu_index: process.gpu_index,
                    gpu_uuid: process.gpu_uuid.clone(),
                    mig_uuid: process.mig_uuid.clone(),
                    code,
                    message: format!("{event} with {}", process.command),
                    ..self.event(at, severity, event)
                });
            }
        };
        add(job.time.start, "info", "process_started", None);
        if job.problem == Some(Problem::Xid) && visit.seat == job.seats[0] {
            add(job.time.end - 1, "error", "xid", Some(48));
        }
        if job.problem != Some(Problem::HostCrash) {
            add(job.time.end - 1, "info", "process_ended", None);
        }
    }
}
