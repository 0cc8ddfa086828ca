//! Who runs what on a made-up node, and when.

use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;
use model::rows::{ActivityRow, EventRow, GpuRow, HostRow, ProcessRow, ReservationRow, RunRow};

use crate::{rows, runs};

pub struct Workload {
    user: &'static str,
    name: &'static str,
    arguments: &'static str,
    /// Typical, while it works.
    pub util_pct: f64,
    /// The SMs' activity over the utilization, and the tensor cores' over the SMs'.
    pub intensity: (f64, f64),
    /// The chance that it works in the next spell. The rest is idle holding.
    diligence: f64,
    memory_mib: f64,
    most_processes: usize,
    slurm: bool,
}

#[rustfmt::skip]
const WORKLOADS: [Workload; 6] = [
    Workload { user: "demo-ada", name: "python", arguments: "train.py --config configs/llm-7b.yaml --bf16", util_pct: 96.0, intensity: (0.85, 0.6), diligence: 0.97, memory_mib: 72_000.0, most_processes: 12, slurm: true },
    Workload { user: "demo-ben", name: "gmx_mpi", arguments: "mdrun -deffnm membrane -nb gpu", util_pct: 78.0, intensity: (0.7, 0.0), diligence: 0.95, memory_mib: 14_000.0, most_processes: 12, slurm: true },
    Workload { user: "demo-cho", name: "python", arguments: "-m ipykernel_launcher -f kernel.json", util_pct: 45.0, intensity: (0.3, 0.1), diligence: 0.08, memory_mib: 38_000.0, most_processes: 2, slurm: false },
    Workload { user: "demo-dev", name: "vllm", arguments: "serve demo-model --port 8000", util_pct: 55.0, intensity: (0.5, 0.3), diligence: 0.6, memory_mib: 74_000.0, most_processes: 2, slurm: false },
    Workload { user: "demo-eli", name: "python", arguments: "sweep.py --lr 1e-4,3e-4 --tag \"run b\"", util_pct: 64.0, intensity: (0.4, 0.25), diligence: 0.85, memory_mib: 30_000.0, most_processes: 16, slurm: true },
    Workload { user: "demo-ada", name: "python", arguments: "evaluate.py --split test", util_pct: 70.0, intensity: (0.6, 0.45), diligence: 0.9, memory_mib: 22_000.0, most_processes: 9, slurm: true },
];

/// The Slurm account of each user who has jobs.
const ACCOUNTS: [(&str, &str); 3] =
    [("demo-ada", "demo-language"), ("demo-ben", "demo-chemistry"), ("demo-eli", "demo-language")];
/// After one Slurm job in so many, its user reserves the GPU again and never opens it.
const JOBS_PER_UNUSED_RESERVATION: u64 = 4;

pub struct Job {
    pub workload: &'static Workload,
    /// What stays the same in each of its processes' rows.
    pub processes: Vec<ProcessRow>,
    pub working: bool,
    pub ends: DateTime<Utc>,
    spell_ends: DateTime<Utc>,
}

pub struct Gpu {
    /// What stays the same in each of its rows.
    pub row: GpuRow,
    pub job: Option<Job>,
    /// What stays the same in each row of its reservation, if it has one.
    pub reservation: Option<ReservationRow>,
    pub temperature_c: f64,
    free_until: DateTime<Utc>,
}

#[derive(Default)]
pub struct Rows {
    pub gpus: Vec<GpuRow>,
    pub processes: Vec<ProcessRow>,
    pub activity: Vec<ActivityRow>,
    pub reservations: Vec<ReservationRow>,
    pub runs: Vec<RunRow>,
    pub hosts: Vec<HostRow>,
    pub events: Vec<EventRow>,
}

pub struct Node {
    pub host: String,
    pub random: Rng,
    gpus: Vec<Gpu>,
    last_job: u64,
    last_pid: i64,
    has_short_jobs: bool,
}

impl Node {
    pub fn new(number: u64, gpus: usize, seed: u64, has_short_jobs: bool) -> Self {
        let host = format!("demo-{number:02}");
        let mut random = Rng::with_seed(seed << 20 | number);
        let gpu = |index| Gpu {
            row: rows::gpu_identity(&host, number, index, &mut random),
            job: None,
            reservation: None,
            temperature_c: 33.0,
            free_until: DateTime::<Utc>::MIN_UTC,
        };
        let gpus = (0..gpus as i64).map(gpu).collect();
        Self { host, random, gpus, last_job: number * 100_000, last_pid: 4000, has_short_jobs }
    }

    /// How many rows the recorder now misses: an outage of a few hours, about once in two weeks.
    pub fn outage(&mut self, interval_s: i64) -> i64 {
        let down = self.random.i64(0..14 * 86_400) < interval_s;
        if down { self.random.i64(1800..6 * 3600) / interval_s } else { 0 }
    }

    /// The rows written at `now`. With no `previous` they are the first of a run.
    pub fn interval(&mut self, previous: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Rows {
        let mut out = Rows::default();
        if previous.is_none() {
            out.events = rows::start_up(&self.host, now, self.last_pid > 4000);
        }
        let mut gpus = std::mem::take(&mut self.gpus);
        for gpu in &mut gpus {
            if gpu.job.is_none() && now >= gpu.free_until {
                let job = gpu.job.insert(self.new_job(&gpu.row, now));
                out.events.extend(rows::process_events(job, "process_started", now));
                gpu.reservation = reservation_of(&job.processes[0]);
            }
            if let Some(job) = gpu.job.as_mut().filter(|job| now >= job.spell_ends) {
                job.working = self.random.f64() < job.workload.diligence;
                job.spell_ends = now + TimeDelta::minutes(self.random.i64(10..90));
            }
            rows::measure(gpu, previous.unwrap_or(now), now, &mut self.random, &mut out);
            if let Some(job) = gpu.job.take_if(|job| now >= job.ends) {
                out.events.extend(rows::process_events(&job, "process_ended", now));
                gpu.reservation = gpu.reservation.take().and_then(unused_successor);
                let minutes = if self.has_short_jobs { 0..3 } else { 1..300 };
                gpu.free_until = now + TimeDelta::minutes(self.random.i64(minutes));
            }
        }
        self.gpus = gpus;
        runs::add(&mut out);
        out
    }

    fn new_job(&mut self, gpu: &GpuRow, now: DateTime<Utc>) -> Job {
        let choice = self.random.usize(..WORKLOADS.len());
        let workload = &WORKLOADS[choice];
        self.last_job += 1;
        let (most_processes, minutes, inputs) = match self.has_short_jobs {
            true => (1, 2..10, 20),
            false => (workload.most_processes, 20..1500, 0),
        };
        let count = self.random.usize(1..=most_processes);
        let memory_mib = workload.memory_mib * (0.6 + 0.4 * self.random.f64()) / count as f64;
        let mut shared = ProcessRow {
            host: self.host.clone(),
            gpu_index: gpu.gpu_index,
            gpu_uuid: gpu.gpu_uuid.clone(),
            user: workload.user.into(),
            uid: WORKLOADS.iter().position(|w| w.user == workload.user).map(|n| 2001 + n as i64),
            process_name: workload.name.into(),
            command: format!("{} {}", workload.name, workload.arguments),
            kind: "compute".into(),
            gpu_memory_max_mib: Some(memory_mib.round()),
            process_start: Some(now),
            ..ProcessRow::default()
        };
        for _ in 0..inputs {
            shared.command += &format!(" --input /data/shards/{:016x}.tar", self.random.u64(..));
        }
        if workload.slurm {
            (shared.job, shared.job_step) = (format!("slurm:{}", self.last_job), "step_0".into());
            shared.unit = "slurmstepd.scope".into();
        } else if workload.name == "vllm" {
            shared.container = format!("docker:{:012x}", self.random.u64(..1 << 48));
        } else {
            shared.unit = "jupyter.service".into();
        }
        let process = |_| {
            self.last_pid += self.random.i64(1..40);
            let process_id =
                format!("5eed0001-{}-{}", self.last_pid, now.timestamp() % 100_000_000);
            ProcessRow { pid: Some(self.last_pid), process_id, ..shared.clone() }
        };
        let processes = (0..count).map(process).collect();
        let ends = now + TimeDelta::minutes(self.random.i64(minutes));
        Job { workload, processes, working: true, ends, spell_ends: now }
    }
}

/// None for a process that Slurm did not start.
fn reservation_of(process: &ProcessRow) -> Option<ReservationRow> {
    let (_, account) = ACCOUNTS.into_iter().find(|(user, _)| *user == process.user)?;
    Some(ReservationRow {
        host: process.host.clone(),
        gpu_index: process.gpu_index,
        gpu_uuid: process.gpu_uuid.clone(),
        owner: process.user.clone(),
        uid: process.uid,
        job: process.job.clone(),
        account: account.into(),
        partition: "demo-gpu".into(),
        ..ReservationRow::default()
    })
}

/// It lasts until the GPU's next job.
fn unused_successor(ended: ReservationRow) -> Option<ReservationRow> {
    let number: u64 = ended.job.strip_prefix("slurm:")?.parse().ok()?;
    if !number.is_multiple_of(JOBS_PER_UNUSED_RESERVATION) {
        return None;
    }
    Some(ReservationRow { job: format!("slurm:{}", number + 50_000), ..ended })
}
