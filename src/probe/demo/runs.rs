//! The demo's runs, and its machine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use model::machine::{CpuTicks, MachineCounters, MachineRam, MachineReading};
use model::poll::{HostProcess, Poll};
use model::run::{Exit, Life, RamSource, RunIdentity, RunReading, RunUsage};
use model::units::Bytes;

const CPU_COUNT: u32 = 32;
/// Each GPU process has this many loaders, which take as much CPU again and half as much RAM.
const LOADERS: u32 = 4;
const JOB_CPU_LIMIT_PCT: f64 = 800.0;
const JOB_RAM_LIMIT: Bytes = Bytes::from_mib(65_536);

#[derive(Default)]
pub struct DemoRuns {
    /// By ID, as of the previous poll.
    runs: BTreeMap<String, RunReading>,
    last_serial: u64,
    elapsed: Duration,
    cpu_time: Duration,
}

impl DemoRuns {
    pub fn add_to(&mut self, poll: &mut Poll) {
        let (step, mut earlier) = (poll.step.unwrap_or_default(), std::mem::take(&mut self.runs));
        let mut processes: Vec<_> = poll.processes.iter().collect();
        processes.sort_by_key(|(pid, _)| **pid);
        for (&pid, process) in processes {
            let launcher = format!("run:{}", process.owner.process_id);
            let run =
                self.run(process.owner.placement.group().unwrap_or(&launcher), &mut earlier, poll);
            if run.gpu_pids.is_empty() {
                run.identity = Arc::new(identity(&run.identity.id, pid, process));
            }
            run.gpu_pids.push(pid);
            let cpu_time = step.mul_f64(process.usage.cpu_pct.unwrap_or(0.0) / 50.0);
            let usage = run.usage.get_or_insert_default();
            usage
                .pids
                .get_or_insert_default()
                .extend((0..=LOADERS).map(|loader| pid + loader * 1_000_000));
            usage.cpu_time = Some(usage.cpu_time.unwrap_or_default() + cpu_time);
            usage
                .ram
                .iter_mut()
                .for_each(|(size, _)| size.0 += process.usage.rss.map_or(0, |it| it.0 * 3 / 2));
            self.cpu_time += cpu_time;
        }
        for reservation in &poll.reservations.current {
            let (holder, run) =
                (&reservation.holder, self.run(reservation.holder.id(), &mut earlier, poll));
            let identity = Arc::make_mut(&mut run.identity);
            (identity.uid, identity.user, identity.job) =
                (holder.uid, holder.user.clone(), holder.job.clone());
        }
        let ended = |run| RunReading {
            life: Life::Ended(Some(Exit::Status(0))),
            gpu_pids: Vec::new(),
            ..run
        };
        poll.runs = earlier.into_values().map(ended).chain(self.runs.values().cloned()).collect();
        self.elapsed += step;
        poll.machine = Some(self.machine());
    }

    fn run(
        &mut self,
        id: &str,
        earlier: &mut BTreeMap<String, RunReading>,
        poll: &Poll,
    ) -> &mut RunReading {
        self.runs.entry(id.to_owned()).or_insert_with(|| {
            let run = earlier.remove(id).unwrap_or_else(|| {
                self.last_serial += 1;
                let identity = RunIdentity {
                    id: id.to_owned(),
                    started: Some(poll.at.wall),
                    ..RunIdentity::default()
                };
                RunReading {
                    serial: self.last_serial,
                    identity: Arc::new(identity),
                    ..RunReading::default()
                }
            });
            let is_job = id.starts_with("slurm:");
            let source = if id.starts_with("run:") { RamSource::Pss } else { RamSource::Cgroup };
            let usage = RunUsage {
                at: poll.at.steady,
                pids: Some(Vec::new()),
                cpu_time: Some(run.usage.and_then(|usage| usage.cpu_time).unwrap_or_default()),
                cpu_limit_pct: is_job.then_some(JOB_CPU_LIMIT_PCT),
                ram: Some((Bytes::from_mib(40), source)),
                ram_limit: is_job.then_some(JOB_RAM_LIMIT),
                oom_kills: Some(0),
                ..RunUsage::default()
            };
            RunReading { gpu_pids: Vec::new(), usage: Some(usage), ..run }
        })
    }

    fn machine(&self) -> MachineReading {
        let of_runs = self.runs.values().filter_map(|run| Some(run.usage.as_ref()?.ram?.0));
        let ram = MachineRam {
            used: Some(of_runs.chain([Bytes::from_mib(6000)]).sum()),
            total: Some(Bytes::from_mib(262_144)),
            swap_used: Some(Bytes(0)),
            shared: None,
        };
        let (busy, all) =
            (self.cpu_time.as_millis() as u64, (self.elapsed * CPU_COUNT).as_millis() as u64);
        let at = |mib_per_s: [u64; 2]| {
            mib_per_s.map(|rate| Bytes((rate << 10) * self.elapsed.as_millis() as u64))
        };
        let counters = MachineCounters {
            cpu: Some(CpuTicks { cpu_count: Some(CPU_COUNT), busy, all }),
            cpu_wait: Some(self.elapsed / 200),
            io_wait: Some(self.elapsed / 50),
            oom_kills: Some(0),
            disks: Some(at([180, 12])),
            network: Some(at([40, 3])),
        };
        MachineReading { ram: Some(ram), counters: Some(counters), infiniband: None }
    }
}

fn identity(id: &str, pid: u32, process: &HostProcess) -> RunIdentity {
    let owner = &process.owner;
    RunIdentity {
        id: id.to_owned(),
        uid: owner.uid,
        user: owner.user.clone(),
        job: owner.placement.job.clone(),
        container: owner.placement.container.clone(),
        started: owner.started,
        command: owner.command.clone(),
        launcher: Some((pid, owner.process_id.clone())),
        ..RunIdentity::default()
    }
}
