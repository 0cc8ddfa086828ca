//! `/metrics` in Prometheus's text format. An unknown value has no sample.
//!
//! Each page is made from one snapshot, so there is no registry to keep a lost GPU's series alive.

use std::fmt::Write;

use crate::analysis::running_totals::metrics::{AccountTotals, GpuMetrics, Metrics, UserTotals};
use model::activity::{Load, Traffic};
use model::event::EventKind;
use model::health::{FabricState, HealthReading};
use model::moment::Moment;
use model::reading::{Sample, Status};
use model::throttle::Reasons;
use model::units::BYTES_PER_MIB;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type MetricLabels = Vec<(&'static str, String)>;
type Family<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

fn scaled(value: Option<u32>, factor: f64) -> Option<f64> {
    value.map(|value| f64::from(value) * factor)
}

fn ratio(percent: Option<u32>) -> Option<f64> {
    percent.map(|percent| f64::from(percent) / 100.0)
}

const READINGS: [Family<Sample>; 13] = [
    ("gpu_memory_used_bytes", "Device memory in use.", |s| Some(s.memory?.used.0 as f64)),
    ("gpu_memory_reserved_bytes", "Device memory that the driver keeps.", |s| {
        Some(s.memory?.reserved?.0 as f64)
    }),
    ("gpu_memory_total_bytes", "All device memory.", |s| Some(s.memory?.total.0 as f64)),
    ("gpu_utilization_ratio", "Share of the time in which any kernel ran.", |s| {
        ratio(s.gpu_util_pct)
    }),
    ("gpu_memory_utilization_ratio", "Share of the time in which memory was busy.", |s| {
        ratio(s.memory_util_pct)
    }),
    ("gpu_power_watts", "Power draw.", |s| s.power_w),
    ("gpu_power_limit_watts", "Enforced power limit.", |s| s.details?.power_limit_w),
    ("gpu_temperature_celsius", "Core temperature.", |s| scaled(s.temperature_c, 1.0)),
    ("gpu_memory_temperature_celsius", "Memory temperature.", |s| {
        scaled(s.details?.memory_temperature_c, 1.0)
    }),
    ("gpu_fan_speed_ratio", "Target speed of the first fan.", |s| ratio(s.details?.fan_pct)),
    ("gpu_sm_clock_hertz", "SM clock.", |s| scaled(s.sm_clock_mhz, 1e6)),
    ("gpu_memory_clock_hertz", "Memory clock.", |s| scaled(s.details?.memory_clock_mhz, 1e6)),
    ("gpu_performance_state", "From 0 (fastest) to 15.", |s| scaled(s.details?.pstate, 1.0)),
];

const HEALTH_READINGS: [Family<HealthReading>; 6] = [
    ("gpu_recovery_action", "What the driver wants done; 0 is nothing.", |h| {
        Some(h.recovery_action? as f64)
    }),
    ("gpu_fabric_failed", "Whether the GPU has failed to join its NVLink fabric.", |h| {
        Some(matches!(h.fabric?, FabricState::Failed(_)).into())
    }),
    ("gpu_remapped_rows", "Memory rows remapped for uncorrectable errors.", |h| {
        Some(h.remapped_rows.uncorrectable? as f64)
    }),
    ("gpu_pcie_link_generation", "The PCIe link's generation.", |h| {
        Some(h.pcie?.link.generation.into())
    }),
    ("gpu_pcie_link_width", "The PCIe link's lanes.", |h| Some(h.pcie?.link.width.into())),
    ("gpu_nvlinks_up", "NVLinks that are up.", |h| {
        h.nvlinks.iter().filter_map(|link| link.is_up).map(f64::from).reduce(|a, b| a + b)
    }),
];

fn has_fabric(health: &HealthReading) -> bool {
    health.fabric.is_some_and(|state| state != FabricState::Absent)
}

/// A gauge, its help, the event whose problems raise it, and whether a reading can rule those out.
type HealthState = (&'static str, &'static str, EventKind, fn(&HealthReading) -> bool);

const HEALTH_STATES: [HealthState; 3] = [
    (
        "gpu_recovery_needed",
        "Whether the GPU needs a reset, a reboot or a drain.",
        EventKind::RecoveryNeeded,
        |h| h.recovery_action.is_some() || has_fabric(h),
    ),
    ("gpu_memory_degraded", "Whether its memory is degraded.", EventKind::MemoryDegraded, |h| {
        [
            h.remapped_rows.is_pending,
            h.remapped_rows.has_failed,
            h.retired_pages.is_pending,
            h.is_repair_pending,
        ]
        .iter()
        .any(Option::is_some)
    }),
    (
        "gpu_link_degraded",
        "Whether its PCIe link or an NVLink is degraded.",
        EventKind::LinkDegraded,
        |h| h.pcie.is_some() || has_fabric(h) || !h.nvlinks.is_empty(),
    ),
];

const LOADS: [(&str, &str, Load); 8] = [
    ("gpu_active_ratio", "Share of the time with any work.", Load::Active),
    ("gpu_sm_active_ratio", "Share of the SMs that were busy.", Load::SmActive),
    ("gpu_sm_occupancy_ratio", "Share of the warps that the SMs can hold.", Load::SmOccupancy),
    ("gpu_tensor_active_ratio", "Share of the tensor cores' cycles.", Load::Tensor),
    ("gpu_fp64_active_ratio", "Share of the FP64 pipe's cycles.", Load::Fp64),
    ("gpu_fp32_active_ratio", "Share of the FP32 pipe's cycles.", Load::Fp32),
    ("gpu_fp16_active_ratio", "Share of the FP16 pipe's cycles.", Load::Fp16),
    ("gpu_dram_active_ratio", "Share of the memory bandwidth.", Load::Dram),
];

const TRAFFIC: [(&str, &str, Traffic); 4] = [
    ("gpu_pcie_rx_bytes_total", "Data received over PCIe.", Traffic::PcieReceived),
    ("gpu_pcie_tx_bytes_total", "Data sent over PCIe.", Traffic::PcieSent),
    ("gpu_nvlink_rx_bytes_total", "Data received over NVLink.", Traffic::NvLinkReceived),
    ("gpu_nvlink_tx_bytes_total", "Data sent over NVLink.", Traffic::NvLinkSent),
];

const GPU_TOTALS: [Family<GpuMetrics>; 7] = [
    ("gpu_energy_joules_total", "Energy used.", |gpu| gpu.totals.energy_j),
    ("gpu_throttled_seconds_total", "Time throttled for any reason.", |gpu| gpu.totals.throttled_s),
    ("gpu_idle_held_seconds_total", "GPU time charged to idle processes.", |gpu| {
        gpu.totals.idle_held_s
    }),
    ("gpu_ecc_corrected_errors_total", "Corrected memory errors.", |gpu| {
        Some(gpu.totals.ecc_corrected? as f64)
    }),
    ("gpu_ecc_uncorrected_errors_total", "Uncorrected memory errors.", |gpu| {
        Some(gpu.totals.ecc_uncorrected? as f64)
    }),
    ("gpu_xid_errors_total", "Xids reported by the driver.", |gpu| Some(gpu.totals.xids as f64)),
    ("gpu_last_xid", "The number of the latest Xid.", |gpu| scaled(gpu.totals.last_xid, 1.0)),
];

const USER_TOTALS: [Family<UserTotals>; 3] = [
    ("user_gpu_seconds_total", "GPU time charged to the user.", |user| user.gpu_time_s),
    ("user_idle_gpu_seconds_total", "The part of that time spent idle.", |user| user.idle_time_s),
    ("user_energy_joules_total", "Estimated energy charged to the user.", |user| user.energy_j),
];

const ACCOUNT_TOTALS: [Family<AccountTotals>; 2] = [
    ("account_reserved_gpu_seconds_total", "GPU time that the account reserved.", |account| {
        account.reserved_time_s
    }),
    ("account_unused_gpu_seconds_total", "The part of that time with no process.", |account| {
        account.unused_time_s
    }),
];

const OWN: [Family<Metrics>; 8] = [
    ("run_oom_kills_total", "Processes of runs that the kernel killed for memory.", |m| {
        Some(m.oom_kills? as f64)
    }),
    ("driver_up", "Whether the driver answers.", |m| Some(m.is_driver_up.into())),
    ("driver_seconds_total", "Time spent inside the driver.", |m| {
        Some(m.driver_time.as_secs_f64())
    }),
    ("polls_total", "Polls made.", |m| Some(m.polls as f64)),
    ("rows_written_total", "Rows written to all tables.", |m| Some(m.health.rows_written as f64)),
    ("rows_dropped_total", "Rows given up while the disk refused them.", |m| {
        Some(m.health.rows_dropped as f64)
    }),
    ("backlog_bytes", "The size of the rows that wait for the disk.", |m| {
        Some(m.health.backlog.0 as f64)
    }),
    ("last_row_timestamp_seconds", "The time of the latest row written.", |m| {
        Some(m.health.last_row?.timestamp_millis() as f64 / 1000.0)
    }),
];

fn labels(gpu: &GpuMetrics) -> MetricLabels {
    let index = gpu.index.map(|index| index.to_string()).unwrap_or_default();
    vec![("gpu_index", index), ("gpu_uuid", gpu.identity.uuid.clone())]
}

/// A problem stays raised while its GPU gives no readings, but only a reading rules one out.
fn state(is_raised: bool, is_checked: bool) -> Option<f64> {
    if is_raised || is_checked { Some(is_raised.into()) } else { None }
}

fn add_health(page: &mut Exposition, metrics: &Metrics, is_fresh: bool) {
    let mut gpus = Vec::new();
    for gpu in metrics.gpus.values() {
        let reading = match &gpu.sample {
            Some(sample) if is_fresh => sample.health.as_ref(),
            _ => None,
        };
        let own = metrics.attention.iter().filter(|entry| {
            (entry.gpu_index.is_some() || entry.gpu_uuid.is_some())
                && entry.gpu_uuid.as_deref().unwrap_or_default() == gpu.identity.uuid
        });
        gpus.push((labels(gpu), reading, own.map(|entry| entry.event).collect::<Vec<_>>()));
    }
    for (name, help, value) in HEALTH_READINGS {
        let samples =
            gpus.iter().map(|(labels, reading, _)| (labels.clone(), reading.and_then(value)));
        page.family(name, help, samples);
    }
    for (name, help, kind, is_covered) in HEALTH_STATES {
        let samples = gpus.iter().map(|(labels, reading, open)| {
            (labels.clone(), state(open.contains(&kind.name()), reading.is_some_and(is_covered)))
        });
        page.family(name, help, samples);
    }
    let samples = gpus
        .into_iter()
        .map(|(labels, reading, open)| (labels, state(!open.is_empty(), reading.is_some())));
    page.family("gpu_needs_attention", "Whether it has any of those, or a hardware Xid.", samples);
}

pub fn text(metrics: &Metrics, now: Moment) -> String {
    let mut page = Exposition::default();
    let is_fresh = metrics.polled_at.is_some_and(|at| now.since(at) <= metrics.fresh_for);
    let gpus = || metrics.gpus.values();
    let fresh: Vec<_> = if is_fresh { gpus().collect() } else { Vec::new() };
    let with = |gpu, more: MetricLabels| [labels(gpu), more].concat();

    let info = |gpu: &GpuMetrics| {
        vec![
            ("gpu_name", gpu.identity.name.clone()),
            ("pci_bus_id", gpu.identity.pci_address.clone()),
        ]
    };
    page.family(
        "gpu_info",
        "The GPU's model and address.",
        gpus().map(|gpu| (with(gpu, info(gpu)), Some(1.0))),
    );
    let is_up = |gpu: &GpuMetrics| Some((is_fresh && gpu.status == Status::Ok).into());
    page.family(
        "gpu_up",
        "Whether the GPU gives readings.",
        gpus().map(|gpu| (labels(gpu), is_up(gpu))),
    );
    for (name, help, value) in READINGS {
        page.family(
            name,
            help,
            fresh.iter().copied().map(|gpu| (labels(gpu), gpu.sample.as_ref().and_then(value))),
        );
    }
    for (name, help, load) in LOADS {
        let mut samples = Vec::new();
        for gpu in &fresh {
            for span in &gpu.totals.activity.latest {
                let instance = span.instance.iter().map(|it| ("mig_uuid", it.mig_uuid.clone()));
                samples
                    .push((with(gpu, instance.collect()), span.pct(load).map(|pct| pct / 100.0)));
            }
        }
        page.family(name, help, samples);
    }
    for (name, help, traffic) in TRAFFIC {
        let mib = |gpu: &GpuMetrics| gpu.totals.activity.traffic_mib[traffic as usize];
        let bytes = |mib: f64| (mib * BYTES_PER_MIB as f64).round();
        page.family(name, help, gpus().map(|gpu| (labels(gpu), mib(gpu).map(bytes))));
    }
    let processes =
        fresh.iter().copied().map(|gpu| (labels(gpu), gpu.process_count.map(|count| count as f64)));
    page.family("gpu_processes", "Processes on the GPU.", processes);
    let spinning = fresh.iter().copied().map(|gpu| (labels(gpu), gpu.spinning_s));
    page.family(
        "gpu_spinning_seconds",
        "For how long it has looked busy and done no work.",
        spinning,
    );
    add_health(&mut page, metrics, is_fresh);
    for (name, help, value) in GPU_TOTALS {
        page.family(name, help, gpus().map(|gpu| (labels(gpu), value(gpu))));
    }
    let by_reason = gpus().flat_map(|gpu| {
        let reasons = Reasons::TIMED
            .iter()
            .map(move |reason| with(gpu, vec![("reason", reason.to_string())]));
        reasons.zip(gpu.totals.throttle_s)
    });
    page.family("gpu_throttle_reason_seconds_total", "Time throttled for each reason.", by_reason);
    for (name, help, value) in USER_TOTALS {
        page.family(
            name,
            help,
            metrics
                .users
                .iter()
                .map(|(user, totals)| (vec![("user", user.clone())], value(totals))),
        );
    }
    for (name, help, value) in ACCOUNT_TOTALS {
        let labelled =
            |(account, totals): (&String, _)| (vec![("account", account.clone())], value(totals));
        page.family(name, help, metrics.accounts.iter().map(labelled));
    }
    let versions = vec![
        ("version", env!("CARGO_PKG_VERSION").to_owned()),
        ("driver_version", metrics.driver_version.to_string()),
    ];
    page.family("build_info", "The versions of gpulogd and the driver.", [(versions, Some(1.0))]);
    let is_writing = metrics.health.trouble(now.wall).is_none();
    page.family(
        "writing",
        "Whether rows are being written on time.",
        [(Vec::new(), Some(is_writing.into()))],
    );
    for (name, help, value) in OWN {
        page.family(name, help, [(Vec::new(), value(metrics))]);
    }
    page.0
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (MetricLabels, Option<f64>)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let known = samples.into_iter().filter_map(|(labels, value)| Some((labels, value?)));
        for (position, (labels, value)) in known.enumerate() {
            if position == 0 {
                let _ =
                    writeln!(self.0, "# HELP gpulogd_{name} {help}\n# TYPE gpulogd_{name} {kind}");
            }
            let escaped =
                |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let pairs: Vec<_> = labels
                .iter()
                .map(|(label, text)| format!("{label}=\"{}\"", escaped(text)))
                .collect();
            let labels =
                if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
            let _ = writeln!(self.0, "gpulogd_{name}{labels} {value}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_name_cannot_end_its_label() {
        let totals = UserTotals { gpu_time_s: Some(1.5), ..UserTotals::default() };
        let metrics =
            Metrics { users: [("a\"} 9\n\\".to_owned(), totals)].into(), ..Metrics::default() };
        let page = text(&metrics, Moment::default());
        assert!(
            page.contains(r#"gpulogd_user_gpu_seconds_total{user="a\"} 9\n\\"} 1.5"#),
            "{page}"
        );
        assert!(!page.contains("user_energy"), "unknown is not 0");
    }
}
