//! Rows in other programs' formats.
//!
//! [`chunks`] gathers each host's rows, [`merge`] gives them back in time order a batch at a time, and
//! each format's writer streams what it is given.

pub mod chunks;
pub mod csv;
pub mod merge;
pub mod npy;
pub mod nvml_py;
pub mod parquet;
pub mod resample;
pub mod xlsx;

use std::iter;

use anyhow::Result;
use model::block::View;
use model::rows::{GpuRow, ProcessRow, Table};

/// The processes that were computing on one GPU at one time, which is what the tools that
/// gpulogd replaces list.
pub struct Snapshot {
    /// `None` if only a `processes` file was given.
    pub gpu: Option<GpuRow>,
    pub processes: Vec<ProcessRow>,
}

impl Snapshot {
    /// Whether a row belongs in a snapshot. A log that does not say lists only such processes.
    pub fn takes(row: View<'_>) -> bool {
        if row.table() == Table::Gpus {
            return row.period().is_some();
        }
        let process = row.typed::<ProcessRow>();
        let is_listed =
            |kind: &str| ["", "compute", "mps"].iter().any(|k| k.eq_ignore_ascii_case(kind));
        process.kind().split('|').any(is_listed) && process.running() != Some(0)
    }
}

/// Joins the two tables, which are in the order of [`merge::merged`].
pub fn snapshots(
    gpus: impl Iterator<Item = Result<GpuRow>>,
    processes: impl Iterator<Item = Result<ProcessRow>>,
) -> impl Iterator<Item = Result<Snapshot>> {
    macro_rules! place {
        ($row:expr) => {
            ($row.timestamp, &$row.host, $row.gpu_index, &$row.gpu_uuid)
        };
    }
    let (mut gpus, mut processes) = (gpus.peekable(), processes.peekable());
    iter::from_fn(move || {
        Some(processes.next()?.and_then(|first| {
            let (mut gpu, mut others) = (None, Vec::new());
            while let Some(row) =
                gpus.next_if(|it| !it.as_ref().is_ok_and(|it| place!(it) > place!(first)))
            {
                gpu = Some(row?).filter(|it| place!(it) == place!(first));
            }
            // Rows without times were not seen together.
            let is_with_it =
                |it: &ProcessRow| place!(it) == place!(first) && first.timestamp.is_some();
            while let Some(row) = processes.next_if(|it| it.as_ref().is_ok_and(is_with_it)) {
                others.push(row?);
            }
            Ok(Snapshot { gpu, processes: iter::once(first).chain(others).collect() })
        }))
    })
}
