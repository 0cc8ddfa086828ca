//! The rows that the recorder would have written, as far as a sample tells.

use chrono::{DateTime, Utc};

use super::observation::{Measure, Observation, is_graphics};
use model::rows::{GpuRow, ProcessRow, UNKNOWN_USER};
use model::throttle::Reasons;

pub struct SinceLast {
    start: Option<DateTime<Utc>>,
    end: Option<DateTime<Utc>>,
    seconds: Option<f64>,
    joules: Option<f64>,
}

impl SinceLast {
    /// Its energy is the trapezoid of the power at its two ends.
    pub fn new(start: &Observation, end: &Observation, seconds: Option<f64>) -> Self {
        let joules = match (start.values.get(Measure::Power), end.values.get(Measure::Power)) {
            (Some(before), Some(after)) => seconds.map(|seconds| (before + after) / 2.0 * seconds),
            _ => None,
        };
        let Some(end) = end.date_time() else {
            return Self { start: None, end: None, seconds, joules };
        };
        Self { start: Some(start.date_time().unwrap_or(end)), end: Some(end), seconds, joules }
    }
}

fn host_of(observation: &Observation, otherwise: &str) -> String {
    if observation.gpu.host.is_empty() { otherwise } else { &observation.gpu.host }.to_owned()
}

/// With the prefix that gpulogd's own column has.
fn prefixed(prefix: &str, text: &str) -> String {
    if text.is_empty() || text.starts_with(prefix) {
        text.to_owned()
    } else {
        format!("{prefix}{text}")
    }
}

pub fn gpu(observation: &Observation, interval: &SinceLast, host: &str) -> GpuRow {
    let value = |measure| observation.values.get(measure);
    let whole = |measure| value(measure).map(|value| value.round() as i64);
    let capped = value(Measure::PowerCapped).map(|percent| percent / 100.0);
    let under = Reasons::TIMED.map(|reason| {
        let share = match capped {
            Some(share) if reason == Reasons::SW_POWER_CAP => share,
            _ if observation.values.known_reasons.contains(reason) => {
                f64::from(observation.values.reasons.contains(reason))
            }
            _ => return None,
        };
        interval.seconds.map(|seconds| share * seconds)
    });
    let mut reasons = observation.values.reasons;
    if capped > Some(0.0) {
        reasons |= Reasons::SW_POWER_CAP;
    }
    let reasons_known = capped.is_some() || !observation.values.known_reasons.is_empty();
    // nvidia-smi pads the PCI domain to eight digits.
    let bus = observation.gpu.bus.strip_prefix("0000").filter(|rest| rest.find(':') == Some(4));
    GpuRow {
        timestamp: interval.end,
        interval_start: interval.start,
        host: host_of(observation, host),
        gpu_index: observation.gpu.index,
        gpu_uuid: observation.gpu.uuid.to_string(),
        gpu_name: observation.names.gpu.to_string(),
        duration_s: interval.seconds,
        memory_used_mib: value(Measure::MemoryUsed),
        memory_used_max_mib: value(Measure::MemoryUsed),
        memory_reserved_mib: value(Measure::MemoryReserved),
        memory_total_mib: value(Measure::MemoryTotal),
        gpu_util_pct: value(Measure::Util),
        gpu_util_max_pct: value(Measure::Util),
        memory_util_pct: value(Measure::MemoryUtil),
        encoder_util_pct: value(Measure::Encoder),
        decoder_util_pct: value(Measure::Decoder),
        power_w: value(Measure::Power),
        power_max_w: value(Measure::Power),
        power_limit_w: value(Measure::PowerLimit),
        energy_j: interval.joules,
        energy_source: interval.joules.map_or("", |_| "power").to_owned(),
        temperature_c: whole(Measure::Temperature),
        memory_temperature_c: whole(Measure::MemoryTemperature),
        fan_pct: whole(Measure::Fan),
        sm_clock_mhz: whole(Measure::SmClock),
        memory_clock_mhz: whole(Measure::MemoryClock),
        pstate: whole(Measure::Pstate),
        throttle_reasons: if reasons_known { reasons.to_string() } else { String::new() },
        throttled_s: under.into_iter().flatten().reduce(f64::max),
        throttle_sw_power_cap_s: under[0],
        throttle_hw_slowdown_s: under[1],
        throttle_sw_thermal_s: under[2],
        throttle_hw_thermal_s: under[3],
        throttle_hw_power_brake_s: under[4],
        pci_bus_id: prefixed("pci:", &bus.unwrap_or(&observation.gpu.bus).to_lowercase()),
        driver_version: prefixed("v", &observation.names.driver),
        ..GpuRow::default()
    }
}

/// Whether the process was seen to work. Its own utilization tells, else its GPU's.
fn is_working(observation: &Observation) -> Option<bool> {
    let util =
        observation.values.get(Measure::ProcessUtil).or(observation.values.get(Measure::Util));
    let video = [Measure::Encoder, Measure::Decoder].map(|measure| observation.values.get(measure));
    if video.iter().any(|util| *util > Some(0.0)) {
        Some(true)
    } else {
        util.map(|util| util > 0.0)
    }
}

/// The rows of one query. The interval goes to the processes that were there at both its ends, by
/// their memory, or equally if that is unknown.
pub fn processes(
    query: &[Observation],
    previous: &[Observation],
    interval: &SinceLast,
    gpu: Option<&GpuRow>,
    host: &str,
) -> Vec<ProcessRow> {
    let memory = |observation: &Observation| observation.values.get(Measure::ProcessMemory);
    let stayed =
        |observation: &Observation| previous.iter().any(|before| before.pid == observation.pid);
    let is_charged = |observation: &Observation| {
        stayed(observation)
            && (!is_graphics(&observation.names.kind, memory(observation))
                || is_working(observation) == Some(true))
    };
    let charged: Vec<_> = query.iter().filter(|observation| is_charged(observation)).collect();
    let all_memory = charged
        .iter()
        .map(|observation| memory(observation))
        .sum::<Option<f64>>()
        .filter(|all| *all > 0.0);
    let row = |observation: &Observation| {
        let share = match (all_memory, memory(observation)) {
            _ if !is_charged(observation) => 0.0,
            (Some(all), Some(own)) => own / all,
            _ => 1.0 / charged.len() as f64,
        };
        let gpu_time_s = interval.seconds.map(|seconds| seconds * share);
        let (command, user) = (&*observation.names.process, &*observation.names.user);
        let program = command.split(" -").next().and_then(|path| path.rsplit(['/', '\\']).next());
        ProcessRow {
            timestamp: interval.end,
            interval_start: interval.start,
            host: host_of(observation, host),
            gpu_index: observation.gpu.index,
            gpu_uuid: observation.gpu.uuid.to_string(),
            pid: observation.pid,
            user: if user.is_empty() { UNKNOWN_USER } else { user }.to_owned(),
            process_name: program.unwrap_or_default().to_owned(),
            kind: kind(&observation.names.kind),
            running: Some(1),
            duration_s: interval
                .seconds
                .map(|seconds| if stayed(observation) { seconds } else { 0.0 }),
            gpu_memory_mib: memory(observation),
            gpu_memory_max_mib: memory(observation),
            sm_util_pct: observation.values.get(Measure::ProcessUtil),
            gpu_time_s,
            idle_time_s: match is_working(observation) {
                Some(true) => gpu_time_s.and(Some(0.0)),
                Some(false) => gpu_time_s,
                None => None,
            },
            energy_j: gpu.and_then(|gpu| gpu.energy_j).map(|joules| joules * share),
            device_util_pct: gpu.and_then(|gpu| gpu.gpu_util_pct),
            device_power_w: gpu.and_then(|gpu| gpu.power_w),
            device_throttle_reasons: gpu
                .map(|gpu| gpu.throttle_reasons.clone())
                .unwrap_or_default(),
            command: command.to_owned(),
            ..ProcessRow::default()
        }
    };
    query.iter().filter(|observation| observation.pid.is_some()).map(row).collect()
}

/// From `pmon`'s `C`, `G`, `C+G` or `M+C`. The other logs list compute processes only.
fn kind(letters: &str) -> String {
    let kinds = [('C', "compute"), ('G', "graphics"), ('M', "mps")].into_iter();
    let named: Vec<_> =
        kinds.filter(|(letter, _)| letters.contains(*letter)).map(|(_, name)| name).collect();
    if named.is_empty() { "compute".to_owned() } else { named.join("|") }
}
