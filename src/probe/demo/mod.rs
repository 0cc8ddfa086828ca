//! Simulated GPUs and jobs for `--demo`. They take the driver's place and feed the same pipeline.

mod jobs;
mod reservations;
mod runs;

use std::sync::Arc;
use std::time::Duration;

use self::jobs::{DemoJob, JOBS, uid_of};
use self::runs::DemoRuns;
use super::host::CommandLine;
use super::wire::Sweep;
use model::activity::{ActivitySpan, SHORTEST_SPAN};
use model::moment::Moment;
use model::poll::{Attribution, HostProcess, Poll, Usage};
use model::reading::{
    Details, GpuProcess, GpuReading, Identity, Kinds, Memory, ProcessList, Sample, Standing, Work,
};
use model::selection::GpuSelection;
use model::throttle::Reasons;
use model::units::Bytes;

const GPUS: u32 = 4;
const IDLE_WATTS: f64 = 70.0;
const LIMIT_WATTS: f64 = 700.0;
/// Above the largest PID that Linux gives, so never a real process's.
const FIRST_PID: u32 = 5_000_000;

/// The first two GPUs train, and the others run lighter work that hardly uses the tensor cores.
fn activity(gpu: u32, sample: &Sample, length: Duration) -> ActivitySpan {
    let (loads_pct, mib_per_s) = match gpu {
        0 | 1 => ([100.0, 88.0, 24.0, 59.0, 0.0, 4.0, 0.0, 37.0], [900.0, 120.0, 9000.0, 9000.0]),
        _ => ([100.0, 45.0, 15.0, 12.0, 0.0, 9.0, 1.0, 30.0], [400.0, 60.0, 0.0, 0.0]),
    };
    let busy = f64::from(sample.gpu_util_pct.unwrap_or(0)) / 100.0;
    ActivitySpan {
        instance: None,
        length,
        load_pct: loads_pct.map(|pct| Some(pct * busy)),
        traffic_mib: mib_per_s.map(|rate| Some(rate * busy * length.as_secs_f64())),
    }
}

/// One of a job's processes, at one moment.
struct Running {
    job: &'static DemoJob,
    run: u32,
    age: f64,
    gpu: u32,
    pid: u32,
}

pub struct Demo {
    started: Moment,
    pub command_line: CommandLine,
    pub runs: DemoRuns,
    previous: Duration,
    span_started: Duration,
    temperatures: [f64; GPUS as usize],
    energy_j: [f64; GPUS as usize],
}

impl Demo {
    pub fn new(started: Moment, command_line: CommandLine) -> Self {
        let (temperatures, energy_j) = ([58.0, 89.0, 44.0, 41.0], [0.0; GPUS as usize]);
        Self {
            started,
            command_line,
            runs: DemoRuns::default(),
            previous: started.steady,
            span_started: started.steady,
            temperatures,
            energy_j,
        }
    }

    fn running(&self, at: Moment) -> impl Iterator<Item = Running> + use<> {
        let elapsed = at.since(self.started).as_secs_f64();
        JOBS.iter().zip(0..).flat_map(move |(job, number)| {
            let (run, age) = job.run_and_age(elapsed);
            let pid = move |gpu| FIRST_PID + run % 10_000 * 100 + number * 10 + gpu;
            job.gpus.iter().filter(move |_| age < job.runs).map(move |&gpu| Running {
                job,
                run,
                age,
                gpu,
                pid: pid(gpu),
            })
        })
    }

    pub fn sweep(&mut self, at: Moment, selection: &GpuSelection, with_activity: bool) -> Sweep {
        let step = at.steady.saturating_sub(std::mem::replace(&mut self.previous, at.steady));
        let (mut gpus, others): (Vec<_>, Vec<_>) = (0..GPUS)
            .map(|index| self.read(index, at, step.as_secs_f64()))
            .partition(|gpu| selection.matches(Some(gpu.index), &gpu.identity.uuid));
        let length = at.steady.saturating_sub(self.span_started);
        if with_activity && length >= SHORTEST_SPAN {
            self.span_started = at.steady;
            for gpu in &mut gpus {
                if let Ok(sample) = &mut gpu.state {
                    sample.activity.spans.push(activity(gpu.index, sample, length));
                }
            }
        }
        let unselected = others.iter().map(|gpu| (gpu.index, gpu.identity.uuid.clone())).collect();
        Sweep { at, gpus, unselected, ..Sweep::default() }
    }

    fn read(&mut self, index: u32, at: Moment, step: f64) -> GpuReading {
        let process = |running: Running| {
            let (mib, sm_pct) = (running.job.load)(running.age);
            let memory = Bytes::from_mib(mib as u64);
            let standing = if sm_pct.round() > 0.0 { Standing::Active } else { Standing::Idle };
            let work = Work { sm_pct: sm_pct.round(), standing, ..Work::default() };
            GpuProcess {
                pid: running.pid,
                instance: None,
                kinds: Kinds::COMPUTE,
                memory: Some(memory),
                work: Some(work),
            }
        };
        let mut entries: Vec<_> =
            self.running(at).filter(|running| running.gpu == index).map(process).collect();
        entries.sort_by_key(|entry| entry.pid);
        let util = entries
            .iter()
            .filter_map(|entry| entry.work)
            .fold(0.0, |sum, work| sum + work.sm_pct)
            .min(100.0);
        let wanted_watts = IDLE_WATTS + 6.5 * util;
        let power_w = wanted_watts.min(LIMIT_WATTS);
        // The second GPU is badly cooled.
        let settles_at = 28.0 + power_w * if index == 1 { 0.1 } else { 0.066 };
        let (temperature, energy_j) =
            (&mut self.temperatures[index as usize], &mut self.energy_j[index as usize]);
        *temperature += (settles_at - *temperature) * (1.0 - (-step / 8.0).exp());
        *energy_j += power_w * step;
        let reasons = match () {
            () if util == 0.0 => Reasons::IDLE,
            () if *temperature > 88.0 => Reasons::SW_THERMAL,
            () if wanted_watts > LIMIT_WATTS => Reasons::SW_POWER_CAP,
            () => Reasons::default(),
        };
        let used = entries.iter().filter_map(|entry| entry.memory).sum();
        let sample = Sample {
            memory: Some(Memory {
                used,
                reserved: Some(Bytes::from_mib(480)),
                total: Bytes::from_mib(81_920),
            }),
            gpu_util_pct: Some(util as u32),
            memory_util_pct: Some((util * 0.6) as u32),
            encoder_util_pct: Some(0),
            decoder_util_pct: Some(0),
            power_w: Some(power_w),
            energy_counter_mj: Some((*energy_j * 1000.0) as u64),
            temperature_c: Some(*temperature as u32),
            sm_clock_mhz: Some(if reasons.throttling().is_empty() { 1980 } else { 1590 }),
            reasons: Some(reasons),
            details: Some(Details {
                power_limit_w: Some(LIMIT_WATTS),
                memory_temperature_c: Some(*temperature as u32 + 4),
                fan_pct: None,
                memory_clock_mhz: Some(2619),
                pstate: Some(0),
                ecc_corrected: Some(0),
                ecc_uncorrected: Some(0),
            }),
            processes: ProcessList { entries, complete: true, unlisted_work: false },
            ..Sample::default()
        };
        let identity = Identity {
            uuid: format!("GPU-de000000-0000-4000-8000-{index:012}"),
            name: "Simulated GPU 80GB".into(),
            serial: String::new(),
            minor: Some(index),
            pci_address: format!("0000:{:02x}:00.0", 0x10 + index),
        };
        GpuReading::new(index, Arc::new(identity), Ok(sample))
    }

    pub fn attribute(&self, poll: &mut Poll) {
        let describe = |Running { job, run, age, pid, .. }| {
            let since_demo = f64::from(run) * job.period - job.head_start;
            let started = self.started.wall + chrono::TimeDelta::seconds(since_demo as i64);
            let owner = Attribution {
                process_id: format!("de000000-{pid}-{}", started.timestamp()),
                started: Some(started),
                name: "python".into(),
                command: self.command_line.render(job.command.replace(' ', "\0").as_bytes()),
                uid: uid_of(job.user),
                user: job.user.into(),
                placement: (job.placement)(run),
            };
            let (mib, sm_pct) = (job.load)(age);
            let usage = Usage {
                rss: Some(Bytes::from_mib(900 + mib as u64 / 16)),
                cpu_pct: Some(sm_pct * 1.5),
            };
            (
                pid,
                HostProcess {
                    serial: u64::from(run) << 32 | u64::from(pid),
                    owner: Arc::new(owner),
                    is_foreign: false,
                    usage,
                },
            )
        };
        poll.processes = self.running(poll.at).map(describe).collect();
        let elapsed = poll.at.since(self.started).as_secs_f64();
        reservations::add_to(poll, elapsed);
    }
}
