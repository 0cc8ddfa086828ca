//! Rows in other programs' formats. Each writer streams the rows in the order that it is given.

pub mod csv;
pub mod npy;
pub mod nvml_py;
pub mod parquet;
pub mod resample;
pub mod xlsx;

use model::rows::{GpuRow, ProcessRow};

/// The processes that were computing on one GPU at one time, which is what the tools that
/// gpulogd replaces list.
pub struct Snapshot {
    /// `None` if only a `processes` file was given.
    pub gpu: Option<GpuRow>,
    pub processes: Vec<ProcessRow>,
}

impl Snapshot {
    /// Whether a row belongs in a snapshot. A log that does not say lists only such processes.
    pub fn lists(process: &ProcessRow) -> bool {
        let is_listed =
            |kind: &str| ["", "compute", "mps"].iter().any(|k| k.eq_ignore_ascii_case(kind));
        let computes = process.kind.split('|').any(is_listed);
        computes && process.running != Some(0)
    }
}
