//! Divides one poll's time and energy among the processes on a GPU, so that the parts add up.

use std::collections::BTreeMap;

use model::poll::HostProcesses;
use model::reading::{GpuProcess, InstanceId, Kinds, MigInstance, Sample, Standing, Work};

/// The driver credits all MPS clients' work to this process. The kernel cuts its name short.
const MPS_SERVER: &str = "nvidia-cuda-mps";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    /// None for a process in a MIG instance of unknown size.
    pub gpu_time_s: Option<f64>,
    pub idle_time_s: Option<f64>,
    pub energy_j: Option<f64>,
    /// Its SM utilization, where the driver's figure can be taken as its own.
    pub sm_pct: Option<f64>,
    /// The same for its mean over the sample's `credit_window`.
    pub credited_sm_pct: Option<f64>,
}

/// One share for each of the sample's processes, in the same order.
pub fn divide(
    sample: &Sample,
    owners: &HostProcesses,
    seconds: f64,
    energy_j: Option<f64>,
) -> Vec<Share> {
    let entries = &sample.processes.entries;
    let is_pooled = is_pooled_by_mps(sample, owners);
    let mut groups: BTreeMap<Option<InstanceId>, Sharers> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.is_charged()) {
        groups.entry(entry.instance).or_default().add(entry, is_passed_over(entry, sample));
    }
    let mut shares = Vec::with_capacity(entries.len());
    for entry in entries {
        let work = own_work(entry, is_pooled);
        let mut share = Share { sm_pct: work.map(|work| work.sm_pct), ..Share::default() };
        if !is_pooled {
            share.credited_sm_pct = work.map(|work| work.credited_sm_pct);
        }
        let (time_part, energy_part) = match groups.get(&entry.instance) {
            Some(sharers) if entry.is_charged() => {
                sharers.parts(entry, is_passed_over(entry, sample), is_pooled)
            }
            _ => (0.0, 0.0),
        };
        let fraction = match &sample.instances {
            Some(instances) => fraction(instances, entry.instance),
            None => Some(1.0),
        };
        if let Some(fraction) = fraction {
            let gpu_time_s = fraction * time_part * seconds;
            share.gpu_time_s = Some(gpu_time_s);
            share.idle_time_s =
                is_idle(work, sample).map(|idle| if idle { gpu_time_s } else { 0.0 });
            share.energy_j = energy_j.map(|joules| fraction * energy_part * joules);
        }
        shares.push(share);
    }
    shares
}

/// Whether the driver is crediting the MPS clients' work to their server.
fn is_pooled_by_mps(sample: &Sample, owners: &HostProcesses) -> bool {
    let entries = &sample.processes.entries;
    let is_working_server = |entry: &GpuProcess| {
        let (Some(work), Some(process)) = (entry.work, owners.get(&entry.pid)) else {
            return false;
        };
        let is_between_samples =
            work.standing == Standing::Active && sample.is_idle() != Some(true);
        (work.is_any() || is_between_samples) && process.owner.name.starts_with(MPS_SERVER)
    };
    entries.iter().any(|entry| entry.kinds.contains(Kinds::MPS))
        && entries.iter().any(is_working_server)
}

/// An MPS client without credit may be working through its server, so its work is unknown.
fn own_work(entry: &GpuProcess, is_pooled: bool) -> Option<Work> {
    let work = entry.work?;
    if is_pooled && entry.kinds.contains(Kinds::MPS) && !work.is_any() {
        return None;
    }
    Some(work)
}

fn is_idle(work: Option<Work>, sample: &Sample) -> Option<bool> {
    match work {
        Some(work) if work.is_any() => Some(false),
        Some(work) if work.standing == Standing::Idle => Some(true),
        _ => sample.is_idle(),
    }
}

/// Whether the GPU works, and the driver's samples show that it is not for this process.
fn is_passed_over(entry: &GpuProcess, sample: &Sample) -> bool {
    sample.is_idle() == Some(false) && entry.work.is_some_and(|it| it.standing == Standing::Idle)
}

fn sm_pct(entry: &GpuProcess) -> f64 {
    entry.work.map_or(0.0, |work| work.sm_pct)
}

/// An instance's part of its GPU, scaled down if the driver's sizes come to more than the whole.
fn fraction(instances: &[MigInstance], id: Option<InstanceId>) -> Option<f64> {
    let whole: f64 = instances.iter().filter_map(|instance| instance.fraction).sum();
    Some(instances.iter().find(|instance| Some(instance.id) == id)?.fraction? / whole.max(1.0))
}

/// The charged processes of a GPU or of one MIG instance.
#[derive(Default)]
struct Sharers {
    all: Holdings,
    /// Those that may be doing the GPU's work.
    candidates: Holdings,
    sm_pct: f64,
}

impl Sharers {
    fn add(&mut self, entry: &GpuProcess, is_passed_over: bool) {
        self.all.add(entry);
        if !is_passed_over {
            self.candidates.add(entry);
        }
        self.sm_pct += sm_pct(entry);
    }

    /// A member's parts of the time and of the energy.
    fn parts(&self, entry: &GpuProcess, is_passed_over: bool, is_pooled: bool) -> (f64, f64) {
        let time = self.all.part_of(entry);
        if is_pooled {
            return (time, time);
        }
        if self.sm_pct > 0.0 {
            return (time, sm_pct(entry) / self.sm_pct);
        }
        if self.candidates.count == 0.0 {
            return (time, time);
        }
        (time, if is_passed_over { 0.0 } else { self.candidates.part_of(entry) })
    }
}

/// The GPU memory of some processes.
#[derive(Default)]
struct Holdings {
    count: f64,
    memory_mib: f64,
    is_memory_unknown: bool,
}

impl Holdings {
    fn add(&mut self, entry: &GpuProcess) {
        self.count += 1.0;
        self.memory_mib += entry.memory.unwrap_or_default().mib();
        self.is_memory_unknown |= entry.memory.is_none();
    }

    fn part_of(&self, entry: &GpuProcess) -> f64 {
        if self.is_memory_unknown || self.memory_mib == 0.0 {
            return 1.0 / self.count;
        }
        entry.memory.unwrap_or_default().mib() / self.memory_mib
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use model::poll::{Attribution, HostProcess};
    use model::reading::ProcessList;
    use model::units::Bytes;

    /// Time, idle time and energy out of 1 s and 100 J, for processes of this kind, MiB and SM.
    fn shares(
        util: Option<u32>,
        processes: &[(Kinds, Option<u64>, Option<f64>)],
    ) -> Vec<(f64, Option<f64>, f64)> {
        let entry =
            |(&(kinds, mib, sm), pid): (&(Kinds, Option<u64>, Option<f64>), u32)| GpuProcess {
                pid,
                instance: None,
                kinds,
                memory: mib.map(Bytes::from_mib),
                work: sm.map(|sm_pct| Work { sm_pct, standing: Standing::Idle, ..Work::default() }),
            };
        let entries = processes.iter().zip(1..).map(entry).collect();
        let processes = ProcessList { entries, complete: true, unlisted_work: false };
        let server = Attribution { name: MPS_SERVER.into(), ..Attribution::default() };
        let server = HostProcess { owner: Arc::new(server), ..HostProcess::default() };
        let owners = HostProcesses::from_iter([(1, server)]);
        let shares = divide(
            &Sample { gpu_util_pct: util, processes, ..Sample::default() },
            &owners,
            1.0,
            Some(100.0),
        );
        shares
            .iter()
            .map(|share| (share.gpu_time_s.unwrap(), share.idle_time_s, share.energy_j.unwrap()))
            .collect()
    }

    #[test]
    fn time_goes_by_memory_and_energy_by_work() {
        let both =
            [(Kinds::COMPUTE, Some(100), Some(80.0)), (Kinds::COMPUTE, Some(300), Some(0.0))];
        assert_eq!(shares(Some(80), &both), [(0.25, Some(0.0), 100.0), (0.75, Some(0.75), 0.0)]);
    }

    #[test]
    fn without_memory_or_work_all_is_split_equally() {
        let both = [(Kinds::COMPUTE, None, None), (Kinds::COMPUTE, Some(300), None)];
        assert_eq!(shares(Some(50), &both), [(0.5, Some(0.0), 50.0); 2]);
        assert_eq!(shares(Some(0), &both), [(0.5, Some(0.5), 50.0); 2]);
        assert_eq!(shares(None, &both), [(0.5, None, 50.0); 2]);
    }

    #[test]
    fn a_resting_display_server_is_charged_nothing() {
        let both =
            [(Kinds::GRAPHICS, Some(100), Some(0.0)), (Kinds::COMPUTE, Some(100), Some(0.0))];
        assert_eq!(shares(Some(0), &both), [(0.0, Some(0.0), 0.0), (1.0, Some(1.0), 100.0)]);
    }

    #[test]
    fn mps_clients_are_not_idle_while_their_server_gets_the_credit() {
        let both = [(Kinds::COMPUTE, Some(100), Some(90.0)), (Kinds::MPS, Some(300), Some(0.0))];
        assert_eq!(shares(Some(90), &both), [(0.25, Some(0.0), 25.0), (0.75, Some(0.0), 75.0)]);
    }
}
