//! An explanation for programs. Unknown is `null`, and each item of a list has a line.

use std::io::{self, Write};

use chrono::DateTime;
use serde_json::{Value, json};

use super::advice::advice;
use super::entries::listed_findings;
use super::message::message;
use super::verdict::failing_gpu;
use crate::explain::{Explanation, FailingGpu, Finding, GpuUse, HostUse, Neighbour};
use crate::frames::Gpu;
use crate::runs::Label;
use crate::runs::print::{json_list, json_run};
use model::column::{Cell, Field};
use model::json_line::{json_object, json_row, json_value};
use model::zone::Zone;

type Members = Vec<(&'static str, Value)>;

pub fn json(
    all: &Explanation,
    warnings: &[String],
    zone: Zone,
    out: &mut impl Write,
) -> io::Result<()> {
    let (from, to) = (time(all.span.map(|span| span.start)), time(all.span.map(|span| span.end)));
    write!(out, "{{\"from\": {from}, \"to\": {to}, \"subject\": {}", text(&all.subject))?;
    let mut unchecked: Vec<_> = all.blind_spots.iter().flat_map(|blind| blind.hides()).collect();
    unchecked.retain(|kind| all.findings.iter().all(|finding| finding.kind() != **kind));
    unchecked.sort();
    unchecked.dedup();
    let unchecked: Vec<_> = unchecked.iter().map(|kind| kind.name()).collect();
    write!(out, ",\n \"unchecked\": {}", json!(unchecked))?;
    list("runs", all.runs.iter().map(json_run), out)?;
    list("run_hosts", all.hosts.iter().map(host).map(json_object), out)?;
    list("gpus", all.gpus.iter().map(gpu).map(json_object), out)?;
    list("neighbours", all.neighbours.iter().map(neighbour).map(json_object), out)?;
    list("events", all.events.iter().map(|(event, _)| json_row(event)), out)?;
    list("findings", listed_findings(all).map(|each| json_object(finding(each, zone))), out)?;
    list("hardware", all.failing.iter().map(|each| json_object(failing(each, zone))), out)?;
    list("warnings", warnings.iter().map(|warning| text(warning).to_string()), out)?;
    writeln!(out, "}}")
}

fn list(key: &str, items: impl Iterator<Item = String>, out: &mut impl Write) -> io::Result<()> {
    write!(out, ",\n \"{key}\": ")?;
    json_list(items, out)
}

fn text(text: &str) -> Value {
    json_value(Cell::Text(text))
}

fn time(millis: Option<i64>) -> Value {
    json_value(millis.and_then(DateTime::from_timestamp_millis).cell())
}

/// Rounded, since the last digits of a sum mean nothing.
fn number(value: Option<f64>) -> Value {
    // In two steps, or those digits would decide which way a half goes.
    json!(value.map(|value| ((value * 1e8).round() / 100.0).round() / 1e6))
}

fn place(id: &Gpu) -> Members {
    vec![("host", text(&id.host)), ("gpu_index", json!(id.index)), ("gpu_uuid", text(&id.uuid))]
}

fn owner(run: &Label) -> Members {
    vec![
        ("run_id", text(&run.id)),
        ("user", text(&run.user)),
        ("job", text(&run.job)),
        ("pod", text(&run.pod)),
        ("pid", json!(run.pid)),
    ]
}

fn host(host: &HostUse) -> Members {
    vec![
        ("run_id", text(&host.run.id)),
        ("host", text(&host.host)),
        ("mean_cpu_pct", number(host.usage.cpu_pct.get())),
        ("cpu_limit_pct", number(host.usage.cpu_limit_pct)),
        ("peak_ram_mib", number(host.usage.peak_ram_mib)),
        ("ram_limit_mib", number(host.usage.ram_limit_mib)),
    ]
}

fn gpu(gpu: &GpuUse) -> Members {
    let figures = vec![
        ("gpu_name", text(&gpu.id.model)),
        ("hours", number(gpu.hours())),
        ("mean_util_pct", number(gpu.util_pct.get())),
        ("mean_sm_active_pct", number(gpu.sm_active_pct.get())),
        ("mean_tensor_active_pct", number(gpu.tensor_active_pct.get())),
        ("mean_sm_clock_mhz", number(gpu.sm_clock_mhz.get())),
        ("mean_power_w", number(gpu.power_w.get())),
        ("peak_gpu_memory_mib", number(gpu.peak_memory_mib)),
        ("memory_total_mib", number(gpu.memory_total_mib)),
        ("energy_kwh", number(gpu.energy_kwh())),
        ("throttled_hours", number(gpu.throttled_s.map(|seconds| seconds / 3600.0))),
    ];
    [place(&gpu.id), figures].concat()
}

fn neighbour(neighbour: &Neighbour) -> Members {
    let figures = vec![
        ("peak_gpu_memory_mib", number(neighbour.peak_memory_mib)),
        ("from", time(Some(neighbour.when.start))),
        ("to", time(Some(neighbour.when.end))),
    ];
    [place(&neighbour.gpu), owner(&neighbour.run), figures].concat()
}

fn finding(finding: &Finding, zone: Zone) -> Members {
    let kind =
        vec![("kind", text(finding.kind().name())), ("severity", text(finding.severity().name()))];
    let facts = vec![
        ("mig_uuid", text(&finding.mig_uuid)),
        ("from", time(finding.when.map(|when| when.start))),
        ("to", time(finding.when.map(|when| when.end))),
        ("gpu_hours", number(Some(finding.gpu_hours))),
        ("at_stake_gpu_hours", number(Some(finding.at_stake_gpu_hours))),
        ("open", json!(finding.is_open)),
        ("message", text(&message(finding, zone))),
        ("advice", text(&advice(finding))),
    ];
    [kind, owner(&finding.run.clone().unwrap_or_default()), place(&finding.gpu), facts].concat()
}

fn failing(failing: &FailingGpu, zone: Zone) -> Members {
    let facts = vec![
        ("faults", json!(failing.faults)),
        ("slowed_runs", json!(failing.slowed_runs)),
        ("latest", time(Some(failing.latest))),
        ("message", text(&failing_gpu(failing, zone))),
    ];
    [place(&failing.gpu), facts].concat()
}
