//! What `top` shows. Its JSON keys are stable.

use chrono::{DateTime, Utc};
use serde::Serialize;

use model::reading::Status;
use model::state::GpuUsage;
use model::throttle::Reasons;

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub timestamp: DateTime<Utc>,
    pub host: String,
    #[serde(flatten)]
    pub machine: MachineUse,
    pub gpus: Vec<GpuSnapshot>,
}

/// A host of a tree.
#[derive(Clone, Debug, Serialize)]
pub struct HostSnapshot {
    #[serde(flatten)]
    pub snapshot: Snapshot,
    /// Its rows have stopped, and these are the last.
    pub silent: bool,
}

impl HostSnapshot {
    /// Nothing on a silent host is known to be free.
    pub fn new(mut snapshot: Snapshot, silent: bool) -> Self {
        for gpu in snapshot.gpus.iter_mut().filter(|_| silent) {
            let instances = gpu.instances.iter_mut().flatten().map(|it| &mut it.device);
            for device in instances.chain([&mut gpu.device]) {
                (device.free, device.processes_unknown) = (false, true);
            }
        }
        Self { snapshot, silent }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MachineUse {
    pub cpu_util_pct: Option<f64>,
    pub ram_used_mib: Option<f64>,
    pub ram_total_mib: Option<f64>,
}

/// Of the whole run that a process is in.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunUse {
    pub run_id: Option<String>,
    /// 100 is one core.
    pub run_cpu_pct: Option<f64>,
    pub run_ram_mib: Option<f64>,
    pub run_ram_source: Option<&'static str>,
    #[serde(skip)]
    pub is_lower_bound: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuSnapshot {
    pub gpu_index: Option<u32>,
    pub gpu_uuid: Option<String>,
    pub gpu_name: Option<String>,
    pub status: Status,
    #[serde(flatten)]
    pub device: DeviceUse,
    /// Only from rows, and only for a GPU that answers.
    #[serde(skip)]
    pub usage: Option<GpuUsage>,
    pub power_w: Option<f64>,
    pub temperature_c: Option<u32>,
    /// What has held it back since the previous poll.
    #[serde(serialize_with = "as_cell")]
    pub throttling: Option<Reasons>,
    /// For how long it has been seen to look busy and do no work. None if it does not.
    pub spinning_s: Option<f64>,
    /// It spun in every row that was read.
    #[serde(skip)]
    pub may_have_spun_longer: bool,
    /// Those of its MIG instances too. The one with the most memory is first.
    pub processes: Vec<ProcessSnapshot>,
    /// None outside MIG mode.
    pub instances: Option<Vec<InstanceSnapshot>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InstanceSnapshot {
    pub mig_uuid: Option<String>,
    pub profile: Option<String>,
    pub gpu_instance: u32,
    pub compute_instance: u32,
    #[serde(flatten)]
    pub device: DeviceUse,
    /// Positions in its GPU's `processes`.
    #[serde(skip)]
    pub process_positions: Vec<usize>,
}

/// What a GPU and a MIG instance have in common.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DeviceUse {
    pub free: bool,
    /// It may have processes that the driver's lists do not show.
    pub processes_unknown: bool,
    pub reserved_by: Vec<ReservedBy>,
    pub memory_used_mib: Option<f64>,
    pub memory_free_mib: Option<f64>,
    pub memory_total_mib: Option<f64>,
    pub gpu_util_pct: Option<u32>,
    pub sm_active_pct: Option<f64>,
    /// `gpu_util_pct` at the latest polls, oldest first.
    #[serde(skip)]
    pub history: Vec<Option<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ReservedBy {
    pub user: String,
    pub job: Option<String>,
    pub pod: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProcessSnapshot {
    pub pid: u32,
    pub user: Option<String>,
    pub job: Option<String>,
    pub pod: Option<String>,
    pub name: Option<String>,
    pub command: Option<String>,
    pub kind: &'static str,
    pub mig_uuid: Option<String>,
    pub age_s: Option<f64>,
    pub gpu_memory_mib: Option<f64>,
    pub sm_util_pct: Option<f64>,
    /// How long it has been seen idle without a break.
    pub idle_s: Option<f64>,
    /// It has not been seen working, so it may have been idle for longer than `idle_s`.
    #[serde(skip)]
    pub may_be_idle_longer: bool,
    #[serde(flatten)]
    pub run: RunUse,
}

fn as_cell<S: serde::Serializer>(reasons: &Option<Reasons>, out: S) -> Result<S::Ok, S::Error> {
    reasons.map(|reasons| reasons.to_string()).serialize(out)
}
