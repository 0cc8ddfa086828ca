//! `status` for people: one recorder, or every host of a tree.

use std::time::Duration;

use chrono::{DateTime, Local, Utc};
use serde::Serialize;

use super::live::brief;
use model::attention::Attention;
use model::event::{EventKind, Severity};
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
        (true, ..) if report.is_copy => {
            "not here: this is a copy, and its rows are recent".to_owned()
        }
        (false, _, None) if report.is_copy => {
            "not here: this is a copy, and its rows have stopped".to_owned()
        }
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

/// What `status --all` prints. Its JSON keys are stable.
#[derive(Serialize)]
pub struct FleetStatus {
    /// The worst is first.
    pub hosts: Vec<HostStatus>,
}

#[derive(Serialize)]
pub struct HostStatus {
    pub host: String,
    pub state: HostState,
    pub last_row: Option<DateTime<Utc>>,
    pub last_row_age_s: Option<f64>,
    /// When its recorder ended in good order, where the lock file tells.
    pub stopped: Option<DateTime<Utc>>,
    pub gpu_count: Option<usize>,
    pub free_gpu_count: Option<usize>,
    pub idle_gpu_count: Option<usize>,
    pub busy_gpu_count: Option<usize>,
    pub attention: Vec<Attention>,
    /// Set if a problem that is older than this would have been missed.
    pub checked_since: Option<DateTime<Utc>>,
}

/// The worst is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HostState {
    Silent,
    Faulty,
    /// Neither its logs nor its lock file can be read.
    Unknown,
    Attention,
    Ok,
}

impl HostState {
    fn name(self) -> &'static str {
        match self {
            Self::Silent => "silent",
            Self::Faulty => "faulty",
            Self::Unknown => "unknown",
            Self::Attention => "attention",
            Self::Ok => "ok",
        }
    }
}

impl HostStatus {
    pub fn has_an_error(&self) -> bool {
        self.attention.iter().any(|entry| entry.severity == Severity::Error.name())
    }

    /// Entries of one kind share a phrase, which has the earliest of their times.
    fn findings(&self) -> String {
        let mut phrases = Vec::new();
        match (self.state, self.last_row, self.stopped) {
            (HostState::Silent, _, Some(stopped)) => {
                phrases.push(format!("its recorder was stopped at {}", minute(stopped)));
            }
            (HostState::Silent, Some(row), _) => {
                phrases.push(format!("no rows since {}", minute(row)))
            }
            (HostState::Silent, None, _) => phrases.push("no rows".to_owned()),
            _ => {}
        }
        let mut rest: Vec<_> = self.attention.iter().collect();
        while let Some(&first) = rest.first() {
            let is_alike = |it: &mut &Attention| (it.event, it.code) == (first.event, first.code);
            let alike: Vec<_> = rest.extract_if(.., is_alike).collect();
            let mut phrase = first.event.to_owned();
            phrase.extend(first.code.map(|code| format!(" {code}")));
            let mut gpus: Vec<_> = alike
                .iter()
                .filter_map(|it| {
                    it.gpu_index.map(|index| index.to_string()).or(it.gpu_uuid.clone())
                })
                .collect();
            gpus.dedup();
            if !gpus.is_empty() {
                phrase += &format!(" on GPU {}", gpus.join(","));
            }
            match alike.iter().filter_map(|it| it.since).min() {
                Some(since) => phrase += &format!(" since {}", minute(since)),
                None if gpus.is_empty() => phrase += &format!(": {}", first.message),
                None => {}
            }
            phrases.push(phrase);
        }
        phrases.join("; ")
    }
}

fn minute(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%F %R").to_string()
}

pub fn fleet_text(fleet: &FleetStatus) -> Vec<String> {
    let width = fleet.hosts.iter().map(|host| host.host.chars().count()).fold(4, usize::max);
    let line = |[host, state, age, gpus, free, idle, busy, findings]: [&str; 8]| {
        let figures = format!("{age:>8} {gpus:>4} {free:>4} {idle:>4} {busy:>4}");
        format!("{host:<width$}  {state:<9} {figures}  {findings}").trim_end().to_owned()
    };
    let header = ["Host", "State", "Last row", "GPUs", "Free", "Idle", "Busy", "Needs attention"];
    let mut lines = vec![line(header)];
    for host in &fleet.hosts {
        let counts =
            [host.gpu_count, host.free_gpu_count, host.idle_gpu_count, host.busy_gpu_count];
        let [gpus, free, idle, busy] =
            counts.map(|it| it.map_or("-".to_owned(), |it| it.to_string()));
        let age = host.last_row_age_s.map_or("-".to_owned(), |age| format!("{} ago", brief(age)));
        let (state, findings) = (host.state.name(), host.findings());
        lines.push(line([&host.host, state, &age, &gpus, &free, &idle, &busy, &findings]));
    }
    if let Some(since) = fleet.hosts.iter().filter_map(|host| host.checked_since).max() {
        lines.push(format!(
            "Problems from before {} may be missing: copy the lock files (.gpulogd-HOST.lock) too.",
            minute(since)
        ));
    }
    lines
}
