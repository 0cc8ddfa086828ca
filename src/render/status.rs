//! `status` for people.

use std::time::Duration;

use chrono::{DateTime, Local, Utc};

use model::attention::Attention;
use model::event::EventKind;
use model::state::StatusReport;
use model::units::{Bytes, show_duration};

fn local(time: Option<DateTime<Utc>>) -> String {
    time.map_or("-".to_owned(), |time| time.with_timezone(&Local).format("%F %T").to_string())
}

fn device(entry: &Attention) -> String {
    match entry.event == EventKind::SwitchError.name() {
        true => "an NVSwitch".to_owned(),
        false => gpu_name(entry.gpu_index, entry.gpu_uuid.as_deref()),
    }
}

pub fn gpu_name(index: Option<u32>, uuid: Option<&str>) -> String {
    index.map_or_else(|| uuid.unwrap_or("an unlisted GPU").to_owned(), |it| format!("GPU {it}"))
}

fn health(report: &StatusReport) -> String {
    let mut findings = report.problems.clone();
    for entry in &report.attention {
        findings.push(format!("{} needs attention", device(entry)));
    }
    findings.dedup();
    if findings.is_empty() { "ok".to_owned() } else { findings.join("; ") }
}

pub fn text(report: &StatusReport) -> Vec<String> {
    let state = &report.state;
    let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
    let recorder = match (report.running, state.started, state.stopped) {
        (true, ..) => format!(
            "running since {} (PID {})",
            local(state.started),
            or_dash(state.pid.map(|pid| pid.to_string()))
        ),
        (false, None, _) => "not running, and none has recorded here".to_owned(),
        (false, _, Some(_)) => format!("not running; it stopped at {}", local(state.stopped)),
        (false, _, None) => "not running; it was killed, or the power was cut".to_owned(),
    };
    let age = report
        .last_row_age_s
        .map(|age| show_duration(Duration::from_millis((age * 10.0) as u64 * 100)));
    let size = |bytes: Option<u64>| or_dash(bytes.map(|bytes| Bytes(bytes).to_string()));
    let driver_time = state.driver_time_pct.map(|pct| format!(", {pct:.3}% of the time inside it"));
    let mut lines = vec![
        format!("Health    {}", health(report)),
        format!("Recorder  {recorder}"),
        format!("Logs      {}, host {}", report.log_dir, state.host),
        format!(
            "Last row  {}",
            or_dash(age.map(|age| format!("{age} ago, at {}", local(state.last_row))))
        ),
        format!(
            "Disk      {} in {} files, {} free",
            size(report.disk_bytes),
            or_dash(report.files.map(|count| count.to_string())),
            size(report.disk_free_bytes)
        ),
        format!(
            "Driver    {}{}",
            or_dash(state.driver_version.clone()),
            driver_time.unwrap_or_default()
        ),
    ];
    if !state.gpus.is_empty() {
        lines.extend([
            String::new(),
            if report.running { "GPUs" } else { "GPUs, when last seen" }.to_owned(),
        ]);
    }
    lines.extend(state.gpus.iter().map(|gpu| {
        format!(
            "{:>3}  {:<7}  {}  {}",
            or_dash(gpu.gpu_index.map(|index| index.to_string())),
            gpu.status,
            or_dash(gpu.gpu_name.clone()),
            or_dash(gpu.gpu_uuid.clone())
        )
    }));
    if !report.attention.is_empty() {
        lines.extend([String::new(), "Needs attention".to_owned()]);
    }
    for entry in &report.attention {
        let (since, gpu) = (local(entry.since), device(entry));
        lines.push(format!("  {since}  {} on {gpu}: {}", entry.event, entry.message));
    }
    if !state.warnings.is_empty() {
        lines.extend([String::new(), "Recent warnings".to_owned()]);
    }
    lines.extend(state.warnings.iter().map(|warning| {
        let gpu = warning.gpu_index.map(|index| format!(" on GPU {index}")).unwrap_or_default();
        format!("  {}  {}{gpu}: {}", local(warning.timestamp), warning.event, warning.message)
    }));
    lines
}
