//! `gpulogd status --all`: a line for each host of a tree.
//!
//! A host's rows go before its lock file for what the GPUs do, and its lock file before its events
//! for what is wrong with them. Either will do alone, since not every user may read the logs and not
//! every copy has the lock files.

use std::process::ExitCode;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use rayon::prelude::*;

use crate::analysis::top::logged;
use crate::cli::health::StatusArgs;
use crate::cmd::fleet::{Fleet, Host};
use crate::render::status::{self, FleetStatus, HostState, HostStatus};
use model::attention::{self, Attention};
use model::event::{Event, EventKind, Severity};
use model::reading::Status;
use model::state::{GpuState, GpuUsage, RecorderState};
use model::text::known;

/// Enough to tell a host's interval, though some rows were cut short.
pub const INTERVALS: usize = 8;
/// The files of events that all hosts together may read, and the fewest for one: a month's.
const EVENT_FILES: usize = 4000;
const LEAST_EVENT_FILES: usize = 32;
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(5);

pub fn run(mut fleet: Fleet, args: &StatusArgs) -> Result<ExitCode> {
    let (hosts, now) = (fleet.hosts(None, INTERVALS)?, Utc::now());
    let event_files = LEAST_EVENT_FILES.max(EVENT_FILES / hosts.len().max(1));
    let mut hosts: Vec<_> = hosts.par_iter().map(|host| judge(host, now, event_files)).collect();
    hosts.sort_by_key(|host| (host.state, !host.has_an_error()));
    let worst_allowed = if args.strict { HostState::Ok } else { HostState::Attention };
    let has_failed = hosts.iter().any(|host| host.state < worst_allowed);
    crate::cmd::print(args.json, &FleetStatus { hosts }, status::fleet_text)?;
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn judge(host: &Host, now: DateTime<Utc>, event_files: usize) -> HostStatus {
    let (last_row, state) = (host.last_row(), current_state(host));
    let gpus = gpus(host, state);
    let failing: Vec<_> = gpus.iter().filter(|gpu| gpu.status != Status::Ok).collect();
    // What a silent host last knew stays on its line.
    let then = last_row.filter(|_| host.is_silent).unwrap_or(now);
    let events = (state.is_none() || !failing.is_empty())
        .then(|| host.files.open_problems(then, event_files));
    let logged = events.iter().flatten().flat_map(|open| &open.list);
    let (losses, problems): (Vec<_>, Vec<_>) = logged.partition(|entry| is_a_loss(entry));

    let mut attention: Vec<_> = failing.iter().map(|gpu| loss(gpu, &losses)).collect();
    let mut checked_since = None;
    match (state, &events) {
        (Some(state), _) => attention.extend(listed_by(state, then)),
        (None, Some(Ok(open))) => {
            attention.extend(problems.into_iter().cloned());
            checked_since = open.known_since;
        }
        (None, Some(Err(error))) => attention.push(of_host("unreadable", error.to_string())),
        (None, None) => {}
    }
    if let (Err(error), None, false) = (&host.gpus, last_row, matches!(events, Some(Err(_)))) {
        attention.push(of_host("unreadable", error.to_string()));
    }
    if last_row.is_some_and(|time| time - now > CLOCK_TOLERANCE) {
        let message = "its rows are dated in the future: set its clock".to_owned();
        attention.push(of_host("clock_ahead", message));
    }

    let is_running = host.lock.as_ref().is_some_and(|lock| lock.is_running == Some(true));
    let has_no_driver = state.is_some_and(|state| state.driver_fault.is_some());
    let verdict = match last_row {
        None if host.gpus.is_err() && state.is_none() => HostState::Unknown,
        None if is_running && has_no_driver => HostState::Faulty,
        None => HostState::Silent,
        _ if host.is_silent => HostState::Silent,
        _ if has_no_driver || !failing.is_empty() => HostState::Faulty,
        _ if !attention.is_empty() => HostState::Attention,
        _ => HostState::Ok,
    };
    let is_usage_known = verdict != HostState::Silent
        && !gpus.is_empty()
        && gpus.iter().all(|gpu| gpu.usage.is_some() || gpu.status != Status::Ok);
    let count = |usage: GpuUsage| {
        is_usage_known.then(|| gpus.iter().filter(|gpu| gpu.usage == Some(usage)).count())
    };
    HostStatus {
        host: host.files.name.clone(),
        state: verdict,
        last_row,
        last_row_age_s: last_row.map(|time| (now - time).as_seconds_f64().max(0.0)),
        stopped: state.and_then(|state| state.stopped),
        gpu_count: (!gpus.is_empty()).then_some(gpus.len()),
        free_gpu_count: count(GpuUsage::Free),
        idle_gpu_count: count(GpuUsage::Idle),
        busy_gpu_count: count(GpuUsage::Busy),
        attention,
        checked_since,
    }
}

/// What the lock file says, unless the rows have left it behind.
fn current_state(host: &Host) -> Option<&RecorderState> {
    let state = host.state()?;
    let written = state.last_row.max(state.started)?.timestamp_millis();
    let is_behind = host.pulse.is_some_and(|pulse| {
        let leeway = CLOCK_TOLERANCE.num_milliseconds().max(3 * pulse.interval());
        pulse.last_row - written > leeway
    });
    (!is_behind).then_some(state)
}

fn gpus(host: &Host, state: Option<&RecorderState>) -> Vec<GpuState> {
    let told = state.map_or(&[][..], |state| &state.gpus);
    let Some(rows) = host.gpus.as_ref().ok().filter(|rows| rows.len > 0) else {
        return told.to_vec();
    };
    let snapshot = match host.is_silent {
        true => None,
        false => host.files.around(rows.clone(), 1).ok(),
    };
    let snapshot = snapshot.and_then(|rows| logged::snapshot(&host.files.name, &rows));
    let gpu = |(position, row): (usize, _)| {
        let (gpu_index, status) = (logged::index(row), logged::status(row));
        let gpu_uuid = known(row.gpu_uuid());
        let told = told.iter().find(|it| (it.gpu_index, &it.gpu_uuid) == (gpu_index, &gpu_uuid));
        let usage = match &snapshot {
            Some(snapshot) => snapshot.gpus[position].usage,
            None => told.and_then(|it| it.usage),
        };
        let failing_since = told.and_then(|it| it.failing_since);
        GpuState { gpu_index, gpu_uuid, gpu_name: None, status, failing_since, usage }
    };
    logged::last_rows(rows).enumerate().map(gpu).collect()
}

fn is_a_loss(entry: &Attention) -> bool {
    let kinds = [EventKind::GpuLost, EventKind::GpuStalled, EventKind::DriverLost];
    kinds.iter().any(|kind| kind.name() == entry.event)
}

/// The rows say that a GPU does not answer, and the open `losses` may say since when.
fn loss(gpu: &GpuState, losses: &[&Attention]) -> Attention {
    let is_its = |entry: &&&Attention| match (&entry.gpu_uuid, entry.gpu_index) {
        (Some(_), _) => entry.gpu_uuid == gpu.gpu_uuid,
        (None, Some(_)) => entry.gpu_index == gpu.gpu_index,
        (None, None) => true,
    };
    let since = losses.iter().filter(is_its).filter_map(|entry| entry.since).min();
    let is_stalled = gpu.status == Status::Stalled;
    let name = status::gpu_name(gpu.gpu_index, gpu.gpu_uuid.as_deref());
    Attention {
        gpu_index: gpu.gpu_index,
        gpu_uuid: gpu.gpu_uuid.clone(),
        event: if is_stalled { EventKind::GpuStalled } else { EventKind::GpuLost }.name(),
        severity: Severity::Error.name(),
        code: None,
        since: since.into_iter().chain(gpu.failing_since).min(),
        message: format!("{name} has the status {}", gpu.status),
    }
}

fn listed_by(state: &RecorderState, now: DateTime<Utc>) -> Vec<Attention> {
    let mut concerns = state.concerns.clone();
    concerns.iter_mut().for_each(|concerns| concerns.expire(now));
    let mut list = attention::list(&concerns);
    for (port, since) in &state.ports_down {
        let event = Event::of_problem(port.clone());
        list.push(Attention {
            since: Some(*since),
            ..of_host(event.kind().name(), event.to_string())
        });
    }
    let faults = [
        (EventKind::DriverLost, &state.driver_fault),
        (EventKind::WriteFailed, &state.write_fault),
    ];
    for (kind, fault) in faults {
        let Some(message) = fault else { continue };
        let told = state.warnings.iter().rfind(|warning| warning.event == kind.name());
        list.push(Attention {
            severity: Severity::Error.name(),
            since: told.and_then(|warning| warning.timestamp),
            ..of_host(kind.name(), message.clone())
        });
    }
    list
}

fn of_host(event: &'static str, message: String) -> Attention {
    let severity = Severity::Warning.name();
    Attention { gpu_index: None, gpu_uuid: None, event, severity, code: None, since: None, message }
}
