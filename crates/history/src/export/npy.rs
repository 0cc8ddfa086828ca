//! The array of the `smonitor` tool, as a NumPy file.

use std::io::Write;

use anyhow::{Result, ensure};

use super::Snapshot;
use model::rows::{GpuRow, ProcessRow};
use model::units::BYTES_PER_MIB;

const COLUMNS: usize = 8;
const UNKNOWN: u64 = u64::MAX;

/// The header comes first and holds the shape, so the number of processes is needed beforehand.
pub fn write(
    mut out: impl Write,
    processes: u64,
    snapshots: impl Iterator<Item = Result<Snapshot>>,
) -> Result<()> {
    out.write_all(&header(processes))?;
    let mut written = 0;
    for snapshot in snapshots {
        let Snapshot { gpu, processes } = snapshot?;
        for process in &processes {
            let cells = cells(gpu.as_ref(), process, processes.len());
            out.write_all(cells.map(|cell| cell.unwrap_or(UNKNOWN).to_le_bytes()).as_flattened())?;
            written += 1;
        }
    }
    ensure!(written == processes, "the array has {written} rows instead of {processes}");
    Ok(())
}

/// Version 1.0 of the format: the magic string, a length and a dictionary, padded to 64 bytes.
fn header(rows: u64) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    const LENGTH: u16 = 128 - MAGIC.len() as u16 - 2;
    let fields =
        format!("{{'descr': '<u8', 'fortran_order': False, 'shape': ({rows}, {COLUMNS}), }}");
    let padded = format!("{fields:0$}\n", usize::from(LENGTH) - 1);
    [MAGIC, &LENGTH.to_le_bytes(), padded.as_bytes()].concat()
}

fn cells(gpu: Option<&GpuRow>, process: &ProcessRow, count: usize) -> [Option<u64>; COLUMNS] {
    let whole = |value: Option<i64>| u64::try_from(value?).ok();
    let total = gpu.and_then(|gpu| bytes(gpu.memory_total_mib?));
    // Where the reserve is unknown, the driver has left it in the used figure.
    let used =
        gpu.and_then(|gpu| bytes(gpu.memory_used_mib? + gpu.memory_reserved_mib.unwrap_or(0.0)));
    let free = match (total, used) {
        (Some(total), Some(used)) => Some(total.saturating_sub(used)),
        _ => None,
    };
    [
        whole(process.timestamp.map(|time| time.timestamp_micros())),
        whole(process.gpu_index.or(gpu.and_then(|gpu| gpu.gpu_index))),
        free,
        total,
        used,
        whole(process.pid),
        process.gpu_memory_mib.and_then(bytes),
        // Without times, there is no telling which processes were there together.
        if process.timestamp.is_some() { Some(count as u64) } else { None },
    ]
}

/// Four decimals of a MiB are exact to 53 bytes, and two such figures to 105. Drivers count in
/// pages, so a figure that near to a page's edge is put back on it.
fn bytes(mib: f64) -> Option<u64> {
    const PAGE: f64 = 4096.0;
    const ROUNDING: f64 = 105.0;
    if mib < 0.0 || mib.is_nan() {
        return None;
    }
    let bytes = mib * BYTES_PER_MIB as f64;
    let edge = (bytes / PAGE).round() * PAGE;
    Some(if (bytes - edge).abs() <= ROUNDING { edge } else { bytes.round() } as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_of_pages_survives_the_logs_rounding() {
        assert_eq!(bytes(1024.0039), Some((1 << 30) + 4096));
        assert_eq!(bytes(0.001), Some(1049));
        assert_eq!(bytes(-1.0), None);
    }
}
