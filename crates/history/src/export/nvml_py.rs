//! The CSV of the `nvml.py` script.

use std::io::Write;

use anyhow::Result;

use super::Snapshot;
use model::column::{Cell, Field, Kind};
use model::csv_line::CsvWriter;
use model::rows::{GpuRow, ProcessRow};
use model::zone::Zone;

const HEADER: [&str; 8] = [
    "time_stamp",
    "gpu_uuid",
    "pid",
    "used_gpu_memory_MiB",
    "used_power_W",
    "GPU_Util_%",
    "sw_power_cap",
    "hw_slowdown",
];

pub fn write(
    out: impl Write,
    zone: Zone,
    snapshots: impl Iterator<Item = Result<Snapshot>>,
) -> Result<()> {
    let mut writer = CsvWriter::new(out);
    writer.header(HEADER)?;
    for snapshot in snapshots {
        let Snapshot { gpu, processes } = snapshot?;
        for process in &processes {
            match process.timestamp {
                Some(time) => writer.formatted(zone.at(time).format("%Y-%m-%d %H:%M:%S%.6f")),
                None => writer.cell(Cell::Unknown, Kind::Time),
            }
            for cell in cells(gpu.as_ref(), process) {
                writer.cell(cell, Kind::Text);
            }
            writer.end_line()?;
        }
    }
    Ok(writer.finish()?)
}

fn cells<'a>(gpu: Option<&GpuRow>, process: &'a ProcessRow) -> [Cell<'a>; 7] {
    let whole =
        |value: Option<f64>| value.map_or(Cell::Unknown, |v| Cell::Integer(v.round() as i64));
    let flag = |reason: &str, seconds: fn(&GpuRow) -> Option<f64>| {
        let on = match gpu {
            Some(gpu) => is_on(reason, &gpu.throttle_reasons, seconds(gpu), gpu.duration_s),
            None => is_on_for_process(reason, process),
        };
        on.map_or(Cell::Unknown, |on| Cell::Text(if on { "ON" } else { "OFF" }))
    };
    [
        process.gpu_uuid.cell(),
        process.pid.cell(),
        whole(process.gpu_memory_mib),
        whole(gpu.and_then(|gpu| gpu.power_w).or(process.device_power_w)),
        whole(gpu.and_then(|gpu| gpu.gpu_util_pct).or(process.device_util_pct)),
        flag("sw_power_cap", |gpu| gpu.throttle_sw_power_cap_s),
        flag("hw_slowdown", |gpu| gpu.throttle_hw_slowdown_s),
    ]
}

/// Whether a reason held for at least half of the interval, or at the instant of a single reading.
fn is_on(reason: &str, reasons: &str, seconds: Option<f64>, duration: Option<f64>) -> Option<bool> {
    match duration {
        Some(duration) if duration > 0.0 => Some(seconds? * 2.0 >= duration),
        Some(_) => seconds.and(was_seen(reason, reasons)),
        None => was_seen(reason, reasons),
    }
}

/// A process's row says whether a reason was seen, but not for how long.
fn is_on_for_process(reason: &str, process: &ProcessRow) -> Option<bool> {
    let seen = was_seen(reason, &process.device_throttle_reasons)?;
    let is_single_reading = process.interval_start == process.timestamp;
    if seen && !is_single_reading { None } else { Some(seen) }
}

fn was_seen(reason: &str, reasons: &str) -> Option<bool> {
    if reasons.is_empty() {
        return None;
    }
    Some(reasons.split('|').any(|name| name == reason))
}
