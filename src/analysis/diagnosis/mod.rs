//! Works out from a few traced polls which columns each GPU fills, and what each call costs.

mod activity;
pub mod checks;
pub mod host;

use std::collections::BTreeMap;

use super::health::HealthMonitor;
use super::interval::Interval;
use super::step::Stepper;
use crate::analysis::diagnosis::checks::{CallCost, GpuDiagnosis};
use model::attention::Concerns;
use model::column::Cell;
use model::poll::Poll;
use model::query::{Call, Query};
use model::reading::GpuReading;
use model::rows::{GpuRow, ProcessRow, Row, Rows};
use model::text;

/// The columns of `processes` that depend on the driver, rather than on `/proc`.
const PROCESS_COLUMNS: [&str; 3] = ["gpu_memory_mib", "sm_util_pct", "idle_time_s"];

/// The columns are judged by the rows that the recorder would write.
pub fn gpus(polls: &[Poll]) -> Vec<GpuDiagnosis> {
    let Some(last) = polls.last() else { return Vec::new() };
    let (mut stepper, mut interval) = (Stepper::default(), Interval::default());
    let mut health = HealthMonitor::default();
    for poll in polls {
        let steps = stepper.advance(poll);
        interval.add(poll, &steps);
        health.add(poll, &steps, &mut Vec::new());
    }
    let (rows, concerns) = (interval.close(last, "doctor"), health.concerns());
    let mut gpus = Vec::new();
    for (gpu, row) in last.gpus.iter().zip(&rows.gpus) {
        let problems = problems(gpu, &concerns);
        gpus.push(GpuDiagnosis { problems, ..diagnose(gpu, row, polls, &rows) });
    }
    gpus
}

fn problems(gpu: &GpuReading, concerns: &[Concerns]) -> Vec<String> {
    let Some(own) = concerns.iter().find(|it| it.gpu_uuid == gpu.identity.uuid) else {
        return Vec::new();
    };
    own.problems.iter().map(|open| format!("{}: {}", open.problem, open.problem.remedy())).collect()
}

fn diagnose(gpu: &GpuReading, row: &GpuRow, polls: &[Poll], rows: &Rows) -> GpuDiagnosis {
    let readings: Vec<_> =
        polls.iter().flat_map(|poll| &poll.gpus).filter(|other| other.key == gpu.key).collect();
    let mut calls: BTreeMap<Query, Vec<&Call>> = BTreeMap::new();
    for call in readings.iter().flat_map(|reading| &reading.calls) {
        calls.entry(call.query).or_default().push(call);
    }
    let (mut filled_columns, mut empty_columns) = (Vec::new(), BTreeMap::new());
    let mut note = |name, is_filled| match is_filled {
        true => filled_columns.push(name),
        false => drop(empty_columns.insert(name, why_empty(name, gpu, &calls))),
    };
    for column in GpuRow::COLUMNS {
        note(column.name, (column.get)(row) != Cell::Unknown);
    }
    let processes: Vec<_> =
        rows.processes.iter().filter(|process| process.gpu_index == row.gpu_index).collect();
    for column in ProcessRow::COLUMNS {
        if PROCESS_COLUMNS.contains(&column.name) && !processes.is_empty() {
            note(
                column.name,
                processes.iter().any(|process| (column.get)(process) != Cell::Unknown),
            );
        }
    }
    GpuDiagnosis {
        gpu_index: gpu.index,
        gpu_uuid: text::known(&gpu.identity.uuid),
        gpu_name: text::known(&gpu.identity.name),
        status: gpu.status(),
        fault: gpu.state.as_ref().err().map(|fault| fault.cause.clone()),
        problems: Vec::new(),
        mig_instances: gpu.sample().and_then(|sample| sample.instances.as_ref()).map(Vec::len),
        energy_source: text::known(&row.energy_source),
        accounting: gpu.sample().is_some_and(|sample| sample.accounted_peaks.is_some()),
        filled_columns,
        empty_columns,
        activity: activity::check(&readings, &calls),
        calls: calls.iter().map(|(query, calls)| cost(*query, calls)).collect(),
    }
}

fn why_empty(column: &str, gpu: &GpuReading, calls: &BTreeMap<Query, Vec<&Call>>) -> String {
    let sample = match &gpu.state {
        Ok(sample) => sample,
        Err(fault) => return fault.cause.clone(),
    };
    let queries = || calls.iter().filter(|(query, _)| query.columns().contains(&column));
    let failure = queries().find_map(|(query, calls)| {
        Some(format!("{}: {}", query.function(), calls.last()?.error.as_ref()?))
    });
    let is_related = |other: &str| {
        other == column || queries().any(|(query, _)| query.columns().contains(&other))
    };
    let impossible = sample.implausible.iter().find(|odd| is_related(&odd.column));
    failure
        .or(impossible.map(|odd| format!("the driver gave {}, which cannot be true", odd.value)))
        .unwrap_or_else(|| {
            match column {
                "memory_reserved_mib" => "this driver counts its reserve as used",
                "sm_util_pct" if sample.instances.is_some() => {
                    "the driver has no process utilization under MIG"
                }
                _ => "the driver gave no value",
            }
            .to_owned()
        })
}

fn cost(query: Query, calls: &[&Call]) -> CallCost {
    let mut times: Vec<_> = calls.iter().map(|call| call.took.as_secs_f64()).collect();
    times.sort_by(f64::total_cmp);
    CallCost {
        function: query.function(),
        calls: times.len(),
        median_s: times[times.len() / 2],
        max_s: times[times.len() - 1],
        error: calls.last().and_then(|call| call.error.clone()),
    }
}
