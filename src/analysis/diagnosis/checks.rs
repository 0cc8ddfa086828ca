//! What `doctor` prints. Its JSON keys are stable.

use std::collections::BTreeMap;

use serde::Serialize;

use model::reading::Status;

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    pub version: &'static str,
    pub kernel: String,
    pub nvml_library: String,
    pub driver_version: Option<String>,
    /// Why the driver cannot be used.
    pub driver_fault: Option<String>,
    /// Starting the probe and the library, and a first poll.
    pub start_s: f64,
    pub gpus: Vec<GpuDiagnosis>,
    pub attribution: AttributionCheck,
    pub kernel_log: KernelLogCheck,
    pub host_stats: HostStatsCheck,
}

/// The tables `runs` and `hosts`.
#[derive(Debug, Default, Serialize)]
pub struct HostStatsCheck {
    /// Whether the kernel tells how another's process ended.
    pub exit_status: bool,
    /// How many of the present runs have each `ram_source`, or `unknown`.
    pub runs: BTreeMap<String, usize>,
    /// Of `hosts`.
    pub filled_columns: Vec<&'static str>,
    /// Each with the reason.
    pub empty_columns: BTreeMap<&'static str, String>,
}

#[derive(Debug, Serialize)]
pub struct GpuDiagnosis {
    pub gpu_index: u32,
    pub gpu_uuid: Option<String>,
    pub gpu_name: Option<String>,
    pub status: Status,
    pub fault: Option<String>,
    /// What one reading of its health shows to be wrong, each with its remedy.
    pub problems: Vec<String>,
    /// Null unless it is in MIG mode.
    pub mig_instances: Option<usize>,
    pub energy_source: Option<String>,
    /// Whether `time` can take peaks from the driver's accounting.
    pub accounting: bool,
    pub filled_columns: Vec<&'static str>,
    /// Each with the reason.
    pub empty_columns: BTreeMap<&'static str, String>,
    pub activity: ActivityCheck,
    pub calls: Vec<CallCost>,
}

/// The figures of the `activity` table.
#[derive(Debug, Default, Serialize)]
pub struct ActivityCheck {
    pub filled_columns: Vec<&'static str>,
    /// Each with the reason.
    pub empty_columns: BTreeMap<&'static str, String>,
    /// The driver's setting, which gpulogd never changes.
    pub gpm_streaming: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct CallCost {
    pub function: &'static str,
    pub calls: usize,
    pub median_s: f64,
    pub max_s: f64,
    pub error: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct AttributionCheck {
    /// Null if there was no process to try it on and nothing speaks against it.
    pub works: Option<bool>,
    pub processes: usize,
    pub attributed: usize,
    pub limits: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct KernelLogCheck {
    pub path: String,
    pub readable: bool,
    pub error: Option<String>,
}
