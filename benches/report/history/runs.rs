//! What the recorder would write about the made-up runs and their host. It follows from the other
//! tables' rows, so it draws no random number.

use std::collections::BTreeMap;

use model::rows::{EventRow, HostRow, ProcessRow, RunRow};

use crate::cluster::Rows;

const CPU_COUNT: i64 = 128;
/// The loaders of a GPU process take this much of its CPU and RAM again.
const LOADERS: f64 = 0.5;
/// One run in so many fails.
const RUNS_PER_FAILURE: i64 = 9;

/// Adds the rows of `runs` and `hosts` to those of one interval.
pub fn add(out: &mut Rows) {
    let Some(gpu) = out.gpus.first() else { return };
    let place = RunRow {
        timestamp: gpu.timestamp,
        interval_start: gpu.interval_start,
        host: gpu.host.clone(),
        duration_s: gpu.duration_s,
        oom_kill_count: Some(0),
        ..RunRow::default()
    };
    let mut by_gpu = BTreeMap::<_, Vec<&ProcessRow>>::new();
    out.processes.iter().for_each(|row| by_gpu.entry(row.gpu_index).or_default().push(row));
    out.runs.extend(by_gpu.values().map(|processes| run(processes, &place)));
    for unused in out.reservations.iter().filter(|row| !by_gpu.contains_key(&row.gpu_index)) {
        let (user, job) = (unused.owner.clone(), unused.job.clone());
        let shell = RunRow {
            run_id: job.clone(),
            user,
            uid: unused.uid,
            job,
            running: Some(1),
            ..place.clone()
        };
        out.runs.push(measured(shell, 2, 0.0, 12.0));
    }
    out.events.extend(out.runs.iter().filter(|run| run.running == Some(0)).map(ended));

    let (seconds, sum) = (gpu.duration_s.unwrap_or(0.0), |of: fn(&RunRow) -> Option<f64>| {
        out.runs.iter().filter_map(of).sum::<f64>()
    });
    let (cpu_time_s, ram_used_mib) =
        (sum(|run| run.cpu_time_s), Some(9000.0 + sum(|run| run.ram_mib)));
    out.hosts.push(HostRow {
        timestamp: gpu.timestamp,
        interval_start: gpu.interval_start,
        host: gpu.host.clone(),
        duration_s: gpu.duration_s,
        cpu_count: Some(CPU_COUNT),
        cpu_util_pct: (seconds > 0.0)
            .then(|| (100.0 * cpu_time_s / seconds / CPU_COUNT as f64).min(100.0)),
        cpu_wait_s: Some(seconds * 0.002),
        io_wait_s: Some(seconds * 0.01),
        ram_used_mib,
        ram_used_max_mib: ram_used_mib,
        ram_total_mib: Some(1_031_000.0),
        swap_used_mib: Some(0.0),
        oom_kill_count: Some(0),
        disk_read_mib: Some(cpu_time_s * 4.0),
        disk_write_mib: Some(cpu_time_s * 0.3),
        net_rx_mib: Some(cpu_time_s * 1.5),
        net_tx_mib: Some(cpu_time_s * 0.1),
        infiniband_rx_mib: Some(cpu_time_s * 20.0),
        infiniband_tx_mib: Some(cpu_time_s * 20.0),
    });
}

fn run(processes: &[&ProcessRow], place: &RunRow) -> RunRow {
    let first = processes[0];
    let pids: Vec<_> =
        processes.iter().filter_map(|row| Some(format!("pid:{}", row.pid?))).collect();
    let group = [&first.job, &first.container].into_iter().find(|name| !name.is_empty());
    let mut row = RunRow {
        run_id: group.cloned().unwrap_or_else(|| format!("run:{}", first.process_id)),
        user: first.user.clone(),
        uid: first.uid,
        job: first.job.clone(),
        container: first.container.clone(),
        run_start: first.process_start,
        running: first.running,
        pids: pids.join("|"),
        command: first.command.clone(),
        ..place.clone()
    };
    if first.running == Some(0) {
        let has_failed = first.pid.is_some_and(|pid| pid % RUNS_PER_FAILURE == 0);
        (row.ending, row.exit_code) =
            (if has_failed { "failed" } else { "completed" }.into(), Some(has_failed.into()));
    }
    let sum = |of: fn(&ProcessRow) -> Option<f64>| {
        processes.iter().filter_map(|row| of(row)).sum::<f64>() * (1.0 + LOADERS)
    };
    measured(row, 1 + 3 * processes.len() as i64, sum(|row| row.cpu_pct), sum(|row| row.rss_mib))
}

fn measured(mut row: RunRow, process_count: i64, cpu_pct: f64, ram_mib: f64) -> RunRow {
    let seconds = row.duration_s.unwrap_or(0.0);
    (row.process_count, row.cpu_time_s) = (Some(process_count), Some(seconds * cpu_pct / 100.0));
    (row.ram_mib, row.ram_max_mib) = (Some(ram_mib.round()), Some(ram_mib.round()));
    row.ram_source = if row.run_id.starts_with("run:") { "pss" } else { "cgroup" }.into();
    if !row.job.is_empty() {
        (row.cpu_limit_pct, row.ram_limit_mib) = (Some(3200.0), Some(122_880.0));
        (row.cpu_throttled_s, row.cpu_wait_s, row.io_wait_s) =
            (Some(0.0), Some(0.0), Some(seconds * 0.004));
    }
    row
}

fn ended(run: &RunRow) -> EventRow {
    EventRow {
        timestamp: run.timestamp,
        host: run.host.clone(),
        severity: "info".into(),
        event: "run_ended".into(),
        user: run.user.clone(),
        job: run.job.clone(),
        message: format!("{} ended: {}", run.run_id, run.ending),
        ..EventRow::default()
    }
}
