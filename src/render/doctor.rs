//! `doctor` for people.

use std::collections::BTreeMap;

use crate::analysis::diagnosis::checks::{
    ActivityCheck, CallCost, Diagnosis, GpuDiagnosis, HostStatsCheck,
};

pub fn text(diagnosis: &Diagnosis) -> Vec<String> {
    let Diagnosis { attribution, kernel_log, .. } = diagnosis;
    let driver = match (&diagnosis.driver_fault, &diagnosis.driver_version) {
        (Some(fault), _) => fault.clone(),
        (None, version) => format!(
            "{}, first poll after {}",
            version.as_deref().unwrap_or("-"),
            span(diagnosis.start_s)
        ),
    };
    let counts = format!(
        "{} of {} GPU processes have a known owner",
        attribution.attributed, attribution.processes
    );
    let verdict = match attribution.works {
        Some(true) => format!("works: {counts}"),
        Some(false) => format!("limited: {counts}"),
        None => "untried, since no process is on a GPU".to_owned(),
    };
    let kernel_log = match &kernel_log.error {
        None => format!("{} is readable", kernel_log.path),
        Some(error) => format!("{}: {error}; Xids 79, 119 and 120 will be missed", kernel_log.path),
    };
    let mut lines = vec![
        format!("gpulogd      {} on Linux {}", diagnosis.version, diagnosis.kernel),
        format!("Library      {}", diagnosis.nvml_library),
        format!("Driver       {driver}"),
        format!("Kernel log   {kernel_log}"),
        format!("Attribution  {verdict}"),
    ];
    lines.extend(attribution.limits.iter().map(|limit| format!("             {limit}")));
    lines.extend(host_stats(&diagnosis.host_stats));
    lines.extend(diagnosis.gpus.iter().flat_map(gpu));
    lines.extend(costs(&diagnosis.gpus));
    lines
}

fn host_stats(check: &HostStatsCheck) -> Vec<String> {
    let HostStatsCheck { exit_status, runs, filled_columns, empty_columns } = check;
    let sources: Vec<_> =
        runs.iter().map(|(source, count)| format!("{count} with RAM from {source}")).collect();
    let endings = match exit_status {
        true => "the kernel gives exit statuses",
        false => "exit statuses need Linux 6.15, Slurm's epilog or time --log-dir",
    };
    let (filled, all) = (filled_columns.len(), filled_columns.len() + empty_columns.len());
    let mut lines = vec![
        format!(
            "Runs         {}; {endings}",
            if runs.is_empty() { "none now".to_owned() } else { sources.join(", ") }
        ),
        format!("Host         fills {filled} of {all} columns"),
    ];
    lines.extend(empty_by_reason(empty_columns).iter().map(|line| format!("           {line}")));
    lines
}

fn gpu(gpu: &GpuDiagnosis) -> Vec<String> {
    let [name, uuid] = [&gpu.gpu_name, &gpu.gpu_uuid].map(|text| text.as_deref().unwrap_or("-"));
    let mut lines =
        vec![String::new(), format!("GPU {}  {}  {name}  {uuid}", gpu.gpu_index, gpu.status)];
    if let Some(fault) = &gpu.fault {
        lines.push(format!("  no readings: {fault}"));
        return lines;
    }
    lines.extend(gpu.problems.iter().map(|problem| format!("  NEEDS ATTENTION: {problem}")));
    lines.push(format!(
        "  fills {} of {} columns; energy from: {}; accounting: {}{}",
        gpu.filled_columns.len(),
        gpu.filled_columns.len() + gpu.empty_columns.len(),
        gpu.energy_source.as_deref().unwrap_or("-"),
        if gpu.accounting { "on" } else { "off" },
        gpu.mig_instances.map(|count| format!("; MIG instances: {count}")).unwrap_or_default(),
    ));
    lines.extend(empty_by_reason(&gpu.empty_columns));
    let ActivityCheck { filled_columns, empty_columns, gpm_streaming } = &gpu.activity;
    let streaming = match gpm_streaming {
        Some(true) => "; GPM streaming: on",
        Some(false) => "; GPM streaming: off",
        None => "",
    };
    let (filled, all) = (filled_columns.len(), filled_columns.len() + empty_columns.len());
    lines.push(format!("  activity table: {filled} of {all} figures{streaming}"));
    lines.extend(empty_by_reason(empty_columns));
    lines
}

fn empty_by_reason(columns: &BTreeMap<&str, String>) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (column, why) in columns {
        by_reason.entry(why).or_default().push(column);
    }
    by_reason
        .iter()
        .map(|(why, columns)| format!("  empty: {} ({why})", columns.join(", ")))
        .collect()
}

/// Each call as it went on its slowest GPU.
fn costs(gpus: &[GpuDiagnosis]) -> Vec<String> {
    let mut calls: Vec<&CallCost> = gpus.iter().flat_map(|gpu| &gpu.calls).collect();
    calls.sort_by(|a, b| a.function.cmp(b.function).then(b.median_s.total_cmp(&a.median_s)));
    calls.dedup_by_key(|call| call.function);
    if calls.is_empty() {
        return Vec::new();
    }
    calls.sort_by(|a, b| b.median_s.total_cmp(&a.median_s));
    let line = |name: &str, median: &str, max: &str, note: &str| {
        format!("{name:<42}{median:>10}{max:>10}  {note}").trim_end().to_owned()
    };
    let heading = [String::new(), line("NVML call, on its slowest GPU", "median", "longest", "")];
    let rows = calls.iter().map(|call| {
        line(
            call.function,
            &span(call.median_s),
            &span(call.max_s),
            call.error.as_deref().unwrap_or_default(),
        )
    });
    heading.into_iter().chain(rows).collect()
}

fn span(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}
