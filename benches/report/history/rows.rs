//! What the recorder would write about a made-up GPU and its processes.

use chrono::{DateTime, Utc};
use fastrand::Rng;
use model::rows::{ActivityRow, EventRow, GpuRow, ProcessRow, ReservationRow};
use model::throttle::Reasons;

use crate::cluster::{Gpu, Job, Rows};

const POWER_LIMIT_W: f64 = 700.0;

pub fn gpu_identity(host: &str, host_number: u64, index: i64, random: &mut Rng) -> GpuRow {
    let (model, memory_mib) = match host_number % 4 {
        0 => ("Simulated H200 141GB", 143_771.0),
        _ => ("Simulated H100 80GB", 81_559.0),
    };
    let (head, tail) = (random.u32(..), random.u64(..1 << 48));
    GpuRow {
        host: host.into(),
        gpu_index: Some(index),
        gpu_uuid: format!("GPU-{head:08x}-0000-4000-8000-{tail:012x}"),
        gpu_name: model.into(),
        status: "ok".into(),
        memory_reserved_mib: Some(551.0),
        memory_total_mib: Some(memory_mib),
        encoder_util_pct: Some(0.0),
        decoder_util_pct: Some(0.0),
        power_limit_w: Some(POWER_LIMIT_W),
        energy_source: "counter".into(),
        memory_clock_mhz: Some(2619),
        pstate: Some(0),
        throttle_hw_slowdown_s: Some(0.0),
        throttle_hw_thermal_s: Some(0.0),
        throttle_hw_power_brake_s: Some(0.0),
        ecc_corrected: Some(0),
        ecc_uncorrected: Some(0),
        pci_bus_id: format!("pci:0000:{:02x}:00.0", (0x18 + index * 0x10) % 0x100),
        driver_version: "v550.120".into(),
        ..GpuRow::default()
    }
}

/// Adds the rows of one GPU for one interval.
pub fn measure(
    gpu: &mut Gpu,
    start: DateTime<Utc>,
    end: DateTime<Utc>,
    random: &mut Rng,
    out: &mut Rows,
) {
    let seconds = (end - start).as_seconds_f64();
    let processes = gpu.job.as_ref().map_or(&[][..], |job| &job.processes);
    let typical = gpu.job.as_ref().filter(|job| job.working).map(|job| job.workload.util_pct);
    let util = typical.map_or(0.0, |typical| (typical + 10.0 * (random.f64() - 0.5)).min(100.0));
    let memory = processes.iter().filter_map(|row| row.gpu_memory_max_mib).fold(0.0, |a, b| a + b);
    let resting_w = if processes.is_empty() { 70.0 } else { 115.0 };
    let power = (resting_w + 6.0 * util + 4.0 * random.f64()).min(POWER_LIMIT_W);
    // One slot in each node is badly cooled.
    let warmth = if gpu.row.gpu_index == Some(3) { 0.088 } else { 0.068 };
    gpu.temperature_c += (28.0 + power * warmth - gpu.temperature_c) * 0.4;
    let capped = if power > 690.0 { seconds * random.f64() } else { 0.0 };
    let hot = if gpu.temperature_c > 86.0 { seconds * random.f64() } else { 0.0 };
    let mut reasons = Reasons::default();
    let seen = [
        (util == 0.0, Reasons::IDLE),
        (capped > 0.0, Reasons::SW_POWER_CAP),
        (hot > 0.0, Reasons::SW_THERMAL),
    ];
    seen.into_iter().filter(|(seen, _)| *seen).for_each(|(_, reason)| reasons |= reason);
    let row = GpuRow {
        timestamp: Some(end),
        interval_start: Some(start),
        duration_s: Some(seconds),
        process_count: Some(processes.len() as i64),
        memory_used_mib: Some(memory),
        memory_used_max_mib: Some(memory),
        gpu_util_pct: Some(util),
        gpu_util_max_pct: Some((util * 1.1).ceil().min(100.0)),
        memory_util_pct: Some(util * 0.45),
        power_w: Some(power),
        power_max_w: Some((power * 1.03).min(POWER_LIMIT_W)),
        energy_j: Some((power * seconds * 1000.0).round() / 1000.0),
        temperature_c: Some(gpu.temperature_c as i64),
        memory_temperature_c: Some(gpu.temperature_c as i64 + 5),
        sm_clock_mhz: Some(if reasons.throttling().is_empty() { 1980 } else { 1755 }),
        throttle_reasons: reasons.to_string(),
        throttled_s: Some(capped.max(hot)),
        throttle_sw_power_cap_s: Some(capped),
        throttle_sw_thermal_s: Some(hot),
        ..gpu.row.clone()
    };
    if let Some(job) = &gpu.job {
        out.processes.extend(job.processes.iter().map(|process| share(process, job, &row, random)));
    }
    if seconds > 0.0 {
        let intensity = gpu.job.as_ref().map_or((0.0, 0.0), |job| job.workload.intensity);
        out.activity.push(activity(&row, util, intensity, seconds));
    }
    if let Some(reservation) = &gpu.reservation {
        out.reservations.push(ReservationRow {
            timestamp: row.timestamp,
            interval_start: row.interval_start,
            duration_s: row.duration_s,
            reserved_time_s: row.duration_s,
            unused_time_s: if gpu.job.is_some() { Some(0.0) } else { row.duration_s },
            reserved_energy_j: row.energy_j,
            ..reservation.clone()
        });
    }
    if random.f64() * 86_400.0 * 60.0 < seconds {
        out.events.push(xid(&row, random));
    }
    out.gpus.push(row);
}

fn activity(gpu: &GpuRow, util: f64, (sm, tensor): (f64, f64), seconds: f64) -> ActivityRow {
    let sm_pct = util * sm;
    ActivityRow {
        timestamp: gpu.timestamp,
        interval_start: gpu.interval_start,
        host: gpu.host.clone(),
        gpu_index: gpu.gpu_index,
        gpu_uuid: gpu.gpu_uuid.clone(),
        mig_uuid: String::new(),
        duration_s: Some(seconds),
        active_pct: Some(util),
        sm_active_pct: Some(sm_pct),
        sm_occupancy_pct: Some(sm_pct * 0.3),
        tensor_active_pct: Some(sm_pct * tensor),
        fp64_active_pct: Some(0.0),
        fp32_active_pct: Some(sm_pct * (1.0 - tensor) * 0.2),
        fp16_active_pct: Some(sm_pct * tensor * 0.05),
        dram_active_pct: Some(util * 0.4),
        pcie_rx_mib: Some(util * seconds * 4.0),
        pcie_tx_mib: Some(util * seconds * 0.5),
        nvlink_rx_mib: Some(0.0),
        nvlink_tx_mib: Some(0.0),
    }
}

fn share(process: &ProcessRow, job: &Job, gpu: &GpuRow, random: &mut Rng) -> ProcessRow {
    // Rounded down, so that the shares never add up to more than the whole.
    let part = |whole: Option<f64>| {
        whole.map(|whole| (whole / job.processes.len() as f64 * 1e4).floor() / 1e4)
    };
    ProcessRow {
        timestamp: gpu.timestamp,
        interval_start: gpu.interval_start,
        running: Some(i64::from(gpu.timestamp < Some(job.ends))),
        duration_s: gpu.duration_s,
        gpu_memory_mib: process.gpu_memory_max_mib,
        sm_util_pct: part(gpu.gpu_util_pct),
        gpu_time_s: part(gpu.duration_s),
        idle_time_s: if job.working { Some(0.0) } else { part(gpu.duration_s) },
        energy_j: part(gpu.energy_j),
        device_util_pct: gpu.gpu_util_pct,
        device_power_w: gpu.power_w,
        device_throttle_reasons: gpu.throttle_reasons.clone(),
        rss_mib: Some(3000.0 + 50.0 * random.f64()),
        cpu_pct: Some(if job.working { 95.0 + 10.0 * random.f64() } else { 0.1 }),
        ..process.clone()
    }
}

fn event(
    host: &str,
    at: Option<DateTime<Utc>>,
    severity: &str,
    name: &str,
    message: &str,
) -> EventRow {
    EventRow {
        timestamp: at,
        host: host.into(),
        severity: severity.into(),
        event: name.into(),
        message: message.into(),
        ..EventRow::default()
    }
}

fn xid(gpu: &GpuRow, random: &mut Rng) -> EventRow {
    let (code, severity, message) = match random.u8(..3) {
        0 => (48, "error", "Xid 48: uncorrectable memory error"),
        1 => (31, "warning", "Xid 31: a program used a bad GPU address"),
        _ => (13, "warning", "Xid 13: a program faulted on the GPU"),
    };
    EventRow {
        gpu_index: gpu.gpu_index,
        gpu_uuid: gpu.gpu_uuid.clone(),
        code: Some(code),
        ..event(&gpu.host, gpu.timestamp, severity, "xid", message)
    }
}

pub fn start_up(host: &str, at: DateTime<Utc>, after_outage: bool) -> Vec<EventRow> {
    let started = event(host, Some(at), "info", "started", "simulated history, log format 1");
    let message = "the previous run did not stop cleanly";
    let unclean =
        after_outage.then(|| event(host, Some(at), "warning", "unclean_shutdown", message));
    [started].into_iter().chain(unclean).collect()
}

pub fn process_events(job: &Job, name: &str, at: DateTime<Utc>) -> impl Iterator<Item = EventRow> {
    job.processes.iter().map(move |process| EventRow {
        gpu_index: process.gpu_index,
        gpu_uuid: process.gpu_uuid.clone(),
        pid: process.pid,
        process_id: process.process_id.clone(),
        user: process.user.clone(),
        job: process.job.clone(),
        ..event(&process.host, Some(at), "info", name, &process.command)
    })
}
