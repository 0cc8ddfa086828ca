//! The report of `time`, for people.

use std::time::Duration;

use crate::analysis::run::report::{GpuFigures, PeakSource, PhaseFigures, ProcessPeaks, RunReport};
use model::units::show_duration;

/// A script can start thousands. Those that used a GPU are always shown.
const MOST_PROCESSES: usize = 20;
const MOST_PHASES: usize = 40;
const LONGEST_COMMAND: usize = 160;

pub fn text(report: &RunReport) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in
        [summary(report), processes(&report.processes), gpus(&report.gpus), phases(&report.phases)]
    {
        if !paragraph.is_empty() {
            lines.push(String::new());
            lines.extend(paragraph);
        }
    }
    for note in &report.notes {
        lines.extend([String::new(), format!("Note: {note}.")]);
    }
    lines
}

fn summary(report: &RunReport) -> Vec<String> {
    let every =
        |seconds| format!("sampled every {}", show_duration(Duration::from_secs_f64(seconds)));
    let gpu_poll_s = match report.gpu_poll_s {
        Some(seconds) if seconds > report.poll_s * 1.5 => seconds,
        _ => report.poll_s,
    };
    let gpu_source = match report.gpu_peak_source {
        Some(PeakSource::Accounting) => {
            format!(" (the driver's accounting; sums {})", every(gpu_poll_s))
        }
        Some(_) => format!(" ({})", every(gpu_poll_s)),
        None => String::new(),
    };
    let ram_source = match report.cpu_peak_source {
        Some(PeakSource::Sampled) => format!(" ({})", every(report.poll_s)),
        _ => String::new(),
    };
    let estimated = report.energy_j.map_or("", |_| " (estimated share of the GPUs' own)");
    let system = report.system;
    let mut lines = vec![
        format!("Elapsed          {}", elapsed(report.elapsed_time)),
        format!("Exit status      {}", exit_status(report)),
        format!("Peak GPU memory  {}{gpu_source}", mib(report.peak_gpu_memory_mib)),
        format!("Peak RAM         {}{ram_source}", mib(report.peak_cpu_memory_mib)),
        format!("Energy           {}{estimated}", energy(report.energy_j)),
        format!("GPU time         {}", gpu_time(report)),
        format!("CPU time         {}", cpu_time(report)),
        format!("Machine's RAM    peak {}", part(system.peak_ram_used_mib, system.total_ram_mib)),
    ];
    if let Some(kg) = report.co2_kg {
        let amount = if kg < 1.0 { format!("{:.3} g", kg * 1000.0) } else { format!("{kg:.2} kg") };
        lines.insert(5, format!("CO2              {amount}"));
    }
    if let (Some(count @ 2..), Some(peak)) = (report.gpu_count, report.peak_memory_per_gpu_mib) {
        lines.insert(3, format!("Peak on one GPU  {peak:.0} MiB (it used {count} GPUs)"));
    }
    if let Some(label) = &report.label {
        lines.insert(0, format!("Label            {label}"));
    }
    lines
}

fn exit_status(report: &RunReport) -> String {
    match (report.exit_code, report.signal) {
        (Some(code), Some(signal)) => {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
            format!("{code} (ended by {name})")
        }
        (Some(code), None) => code.to_string(),
        (None, _) => "unknown".to_owned(),
    }
}

fn gpu_time(report: &RunReport) -> String {
    match (report.gpu_time_s, report.idle_time_s) {
        (Some(all), Some(idle)) if all > 0.0 => {
            format!("{}, {:.0}% of it idle", elapsed(all), 100.0 * idle / all)
        }
        (all, _) => known(all, elapsed),
    }
}

fn cpu_time(report: &RunReport) -> String {
    let (Some(user), Some(system)) = (report.user_time_s, report.system_time_s) else {
        return "unknown".to_owned();
    };
    let cores = (user + system) / report.elapsed_time.max(f64::EPSILON);
    format!("{user:.2} s user, {system:.2} s system ({cores:.1} cores)")
}

fn processes(all: &[ProcessPeaks]) -> Vec<String> {
    let mut sizes: Vec<_> = all.iter().filter_map(|it| it.peak_cpu_memory_mib).collect();
    sizes.sort_by(|a, b| b.total_cmp(a));
    let largest_left_out = sizes.get(MOST_PROCESSES).copied();
    let mut lines = vec![format!("{:>8}  {:>10}  {:>10}  Command", "PID", "Peak GPU", "Peak RAM")];
    let mut left_out = 0;
    for (position, process) in all.iter().enumerate() {
        let is_shown = position == 0
            || all.len() <= MOST_PROCESSES
            || process.peak_gpu_memory_mib > Some(0.0)
            || process.peak_cpu_memory_mib > largest_left_out;
        if is_shown {
            let command = shortened(process.command.as_deref().unwrap_or("unknown"));
            let (gpu, ram) = (mib(process.peak_gpu_memory_mib), mib(process.peak_cpu_memory_mib));
            lines.push(format!("{:>8}  {gpu:>10}  {ram:>10}  {command}", process.pid));
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        lines.push(format!("{left_out:>8} smaller processes are in --json"));
    }
    lines
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A GPU that the run may have used gets a line of its own too.
fn gpus(all: &[GpuFigures]) -> Vec<String> {
    let (others, own): (Vec<_>, Vec<_>) =
        all.iter().partition(|gpu| gpu.used_by_run == Some(false));
    let mut lines = Vec::new();
    if !own.is_empty() {
        // Most cards cannot give it, and two columns of "unknown" would only take room.
        let has_activity = own.iter().any(|gpu| gpu.mean_sm_active_pct.is_some());
        let titles =
            ["GPU", "Peak memory", "Mean util", "SM active", "Tensor", "Energy", "Throttled"];
        lines.push(gpu_cells(titles, has_activity));
        lines.extend(own.into_iter().map(|figures| gpu(figures, has_activity)));
    }
    if !others.is_empty() {
        let indexes: Vec<_> = others.iter().map(|gpu| gpu.gpu_index.to_string()).collect();
        let util_pct: Option<f64> = others.iter().map(|gpu| gpu.mean_util_pct).sum();
        lines.push(format!(
            "Not used by the run: {} {} (mean util {}, energy {})",
            if others.len() == 1 { "GPU" } else { "GPUs" },
            indexes.join(", "),
            percent(util_pct.map(|sum| sum / others.len() as f64)),
            energy(others.iter().map(|gpu| gpu.energy_j).sum()),
        ));
    }
    lines
}

fn phases(all: &[PhaseFigures]) -> Vec<String> {
    if all.is_empty() {
        return Vec::new();
    }
    let titles =
        ["Start", "Elapsed", "GPU at start", "Peak GPU", "Mean util", "GPUs' energy", "Phase"];
    let mut lines = vec![phase_cells(titles)];
    for phase in all.iter().take(MOST_PHASES) {
        lines.push(phase_cells([
            &format!("{:.2} s", phase.start_s),
            &known(phase.elapsed_s, |seconds| format!("{seconds:.2} s")),
            &mib(phase.start_gpu_memory_mib),
            &mib(phase.peak_gpu_memory_mib),
            &percent(phase.mean_util_pct),
            &energy(phase.device_energy_j),
            &shortened(&phase.name),
        ]));
    }
    if all.iter().any(|phase| phase.elapsed_s.is_none()) {
        lines.push("A phase that is shorter than --poll cannot be measured.".to_owned());
    }
    if all.len() > MOST_PHASES {
        lines.push(format!("{:>8} later phases are in --json", all.len() - MOST_PHASES));
    }
    lines
}

fn phase_cells([start, elapsed, at_start, peak, util, energy, name]: [&str; 7]) -> String {
    format!(
        "{start:>10}  {elapsed:>10}  {at_start:>12}  {peak:>10}  {util:>9}  {energy:>12}  {name}"
    )
}

fn gpu(gpu: &GpuFigures, has_activity: bool) -> String {
    let mut throttled = known(gpu.throttled_s, |seconds| format!("{seconds:.1} s"));
    if let Some(reasons) = gpu.throttle_reasons.as_deref().filter(|&reasons| reasons != "none") {
        throttled += &format!(" ({})", reasons.replace('|', ", "));
    }
    let cells = [
        &gpu.gpu_index.to_string(),
        &part(gpu.peak_memory_used_mib, gpu.memory_total_mib),
        &percent(gpu.mean_util_pct),
        &percent(gpu.mean_sm_active_pct),
        &percent(gpu.mean_tensor_active_pct),
        &energy(gpu.energy_j),
        &throttled,
    ];
    gpu_cells(cells.map(String::as_str), has_activity)
}

fn gpu_cells(cells: [&str; 7], has_activity: bool) -> String {
    let [index, memory, util, sm, tensor, energy, throttled] = cells;
    let activity = if has_activity { format!("  {sm:>9}  {tensor:>7}") } else { String::new() };
    format!("{index:>8}  {memory:>22}  {util:>9}{activity}  {energy:>10}  {throttled}")
}

fn known(value: Option<f64>, show: impl Fn(f64) -> String) -> String {
    value.map_or("unknown".to_owned(), show)
}

fn percent(pct: Option<f64>) -> String {
    known(pct, |pct| format!("{pct:.0}%"))
}

fn mib(size: Option<f64>) -> String {
    known(size, |mib| format!("{mib:.0} MiB"))
}

fn part(used: Option<f64>, total: Option<f64>) -> String {
    match total {
        Some(total) => format!("{} of {total:.0} MiB", known(used, |mib| format!("{mib:.0}"))),
        None => mib(used),
    }
}

fn energy(joules: Option<f64>) -> String {
    known(joules, |joules| match joules {
        ..100.0 => format!("{joules:.1} J"),
        ..1e5 => format!("{joules:.0} J"),
        ..3.6e6 => format!("{:.1} Wh", joules / 3600.0),
        _ => format!("{:.3} kWh", joules / 3.6e6),
    })
}

fn elapsed(seconds: f64) -> String {
    match seconds {
        ..60.0 => format!("{seconds:.2} s"),
        _ => format!("{seconds:.1} s ({})", show_duration(Duration::from_secs_f64(seconds))),
    }
}
