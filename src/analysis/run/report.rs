//! What `time` reports.

use chrono::{DateTime, Utc};
use serde::Serialize;

/// Its field names are the keys of `time --json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunReport {
    pub label: Option<String>,
    pub command: Option<String>,
    pub host: String,
    pub start_time: DateTime<Utc>,
    pub executed_process_pid: u32,
    pub elapsed_time: f64,
    pub processes: Vec<ProcessPeaks>,
    /// Unknown for a process that gpulogd did not start.
    pub exit_code: Option<u8>,
    pub signal: Option<i32>,
    pub poll_s: f64,
    pub peak_gpu_memory_mib: Option<f64>,
    /// The GPUs that it used.
    pub gpu_count: Option<usize>,
    /// The most that it held on any one of them.
    pub peak_memory_per_gpu_mib: Option<f64>,
    /// Theirs, whoever else was on them.
    pub mean_util_pct: Option<f64>,
    pub gpu_peak_source: Option<PeakSource>,
    /// The time between readings that the driver allowed.
    pub gpu_poll_s: Option<f64>,
    pub peak_cpu_memory_mib: Option<f64>,
    pub cpu_peak_source: Option<PeakSource>,
    pub energy_j: Option<f64>,
    pub co2_kg: Option<f64>,
    pub gpu_time_s: Option<f64>,
    pub idle_time_s: Option<f64>,
    pub user_time_s: Option<f64>,
    pub system_time_s: Option<f64>,
    pub system: SystemPeaks,
    pub gpus: Vec<GpuFigures>,
    pub phases: Vec<PhaseFigures>,
    /// What the figures suggest. Warnings are about the figures themselves.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PeakSource {
    Accounting,
    Kernel,
    Sampled,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProcessPeaks {
    pub pid: u32,
    pub command: Option<String>,
    pub peak_gpu_memory_mib: Option<f64>,
    pub peak_cpu_memory_mib: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct SystemPeaks {
    pub peak_ram_used_mib: Option<f64>,
    pub total_ram_mib: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct GpuFigures {
    pub gpu_index: u32,
    pub gpu_uuid: Option<String>,
    pub gpu_name: Option<String>,
    pub used_by_run: Option<bool>,
    pub peak_memory_used_mib: Option<f64>,
    pub memory_total_mib: Option<f64>,
    pub mean_util_pct: Option<f64>,
    pub mean_sm_active_pct: Option<f64>,
    pub mean_tensor_active_pct: Option<f64>,
    pub energy_j: Option<f64>,
    pub throttled_s: Option<f64>,
    pub throttle_reasons: Option<String>,
    /// Seconds of the run that readings cover.
    pub duration_s: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PhaseFigures {
    pub name: String,
    pub start_s: f64,
    /// Unknown if it was shorter than a poll.
    pub elapsed_s: Option<f64>,
    /// All the energy of the GPUs that the run used at any time.
    pub device_energy_j: Option<f64>,
    pub start_gpu_memory_mib: Option<f64>,
    pub peak_gpu_memory_mib: Option<f64>,
    pub mean_util_pct: Option<f64>,
}
