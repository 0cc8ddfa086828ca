//! Names, amounts and times inside a sentence.

use crate::explain::usage::RunUsage;
use crate::explain::{AlarmCause, FindingKind};
use crate::frames::Gpu;
use crate::runs::Label;
use crate::words::{clock, shortened};
use model::periods::{MINUTE, Period};
pub use model::rules::ending::show_mib as memory;
use model::zone::Zone;

const LONGEST_NAME: usize = 80;

pub fn name(text: &str) -> String {
    shortened(text, LONGEST_NAME)
}

pub fn gpu(id: &Gpu) -> String {
    let gpu = match id.index {
        Some(index) => format!("GPU {index}"),
        None if id.uuid.is_empty() => "GPU".to_owned(),
        None => shortened(&id.uuid, 13),
    };
    if id.host.is_empty() { gpu } else { format!("{} {gpu}", name(&id.host)) }
}

pub fn host(host: &str) -> String {
    if host.is_empty() { "the host".to_owned() } else { name(host) }
}

/// A GPU, or its host where no one GPU is meant.
pub fn place(id: &Gpu) -> String {
    if id.is_whole_host() { host(&id.host) } else { gpu(id) }
}

pub fn kind(kind: FindingKind) -> String {
    kind.name().replace('_', " ").replace("gpu", "GPU").replace("ram", "RAM")
}

/// As in `Low activity, oversized`.
pub fn title(kinds: &[FindingKind]) -> String {
    capitalized(&kinds.iter().copied().map(kind).collect::<Vec<_>>().join(", "))
}

pub fn run(run: &Label) -> String {
    if !run.job.is_empty() {
        return format!("job {}", name(&run.job));
    }
    if !run.pod.is_empty() {
        return format!("pod {}", name(run.name.or(&run.pod)));
    }
    match (run.pid, &*run.process_name) {
        _ if !run.name.is_empty() => format!("run {}", name(&run.name)),
        (None, _) if run.is_nameless() => "a program".to_owned(),
        (None, _) => format!("run {}", name(run.launcher().unwrap_or(&run.id))),
        (Some(pid), "") => format!("process {pid}"),
        (Some(pid), process) => format!("{} (PID {pid})", name(process)),
    }
}

pub fn run_and_user(of: &Label) -> String {
    if of.has_known_user() {
        format!("{} of {}", run(of), name(&of.user))
    } else if of.is_nameless() {
        "another process".to_owned()
    } else {
        run(of)
    }
}

/// For the start of a sentence that may begin with a program's name, which keeps its case.
pub fn opening(of: &Label) -> String {
    match of.pid {
        Some(pid) if !of.is_scheduled() && of.name.is_empty() && !of.process_name.is_empty() => {
            format!("Process {pid} ({})", name(&of.process_name))
        }
        _ => capitalized(&run(of)),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// As in `a, b and c`.
pub fn listed(mut items: Vec<String>, most: usize) -> String {
    if items.len() > most + 1 {
        let more = items.len() - most;
        items.truncate(most);
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

pub fn length(seconds: f64) -> String {
    match seconds {
        ..1.5 => "1 second".to_owned(),
        ..120.0 => format!("{seconds:.0} seconds"),
        ..7200.0 => format!("{:.0} minutes", seconds / 60.0),
        ..432_000.0 => format!("{:.1} hours", seconds / 3600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
}

/// As in `1.9 of 4 cores`.
pub fn cpu_use(usage: &RunUsage) -> Option<String> {
    let cores = usage.cpu_pct.get()? / 100.0;
    Some(match (usage.cpu_limit_pct, usage.host_cpu_count) {
        (Some(limit), _) => format!("{cores:.1} of {} cores", (limit / 10.0).round() / 10.0),
        (None, Some(all)) => format!("{cores:.1} of the host's {all} cores"),
        (None, None) => format!("{cores:.1} cores"),
    })
}

pub fn ram_use(usage: &RunUsage) -> Option<String> {
    let bound = if usage.is_ram_a_lower_bound || !usage.is_from_runs { "at least " } else { "" };
    let limit = match (usage.ram_limit_mib, usage.host_ram_mib) {
        (Some(limit), _) => format!(" of {}", memory(limit)),
        (None, Some(all)) => format!(" of the host's {}", memory(all)),
        (None, None) => String::new(),
    };
    Some(format!("{bound}{}{limit}", memory(usage.peak_ram_mib?)))
}

pub fn percent(pct: f64) -> String {
    if pct > 0.0 && pct < 1.0 { "under 1%".to_owned() } else { format!("{pct:.0}%") }
}

pub fn instant(zone: Zone, at: i64) -> String {
    clock(zone, at, "%F %T")
}

pub fn minute(zone: Zone, at: i64) -> String {
    clock(zone, at, "%F %R")
}

/// As in `2026-03-01 01:57 to 03:12`.
pub fn period(zone: Zone, period: Period) -> String {
    let (time, rounding) = if period.millis() < 5 * MINUTE { ("%T", 500) } else { ("%R", 30_000) };
    let show = |at: i64, pattern| clock(zone, at + rounding, pattern);
    let [from_day, to_day] = [period.start, period.end].map(|at| show(at, "%F"));
    let [from, to] = [period.start, period.end].map(|at| show(at, time));
    if from_day == to_day {
        format!("{from_day} {from} to {to}")
    } else {
        format!("{from_day} {from} to {to_day} {to}")
    }
}

pub fn alarm(cause: AlarmCause) -> String {
    let words = match cause {
        AlarmCause::Xid(number) => return format!("Xid {number}"),
        AlarmCause::SwitchError(Some(code), _) => return format!("an NVSwitch's SXid {code}"),
        AlarmCause::SwitchError(None, _) => "an error of an NVSwitch",
        AlarmCause::PortDown => "an InfiniBand port down",
        AlarmCause::HostLost => "the loss of a host",
        AlarmCause::XidWithoutNumber => "a driver fault",
        AlarmCause::GpuLost => "a loss of the GPU",
        AlarmCause::GpuStalled => "a stall",
        AlarmCause::DriverLost => "a loss of the driver",
        AlarmCause::UncorrectedMemoryError => "an uncorrected memory error",
        AlarmCause::CorrectedMemoryError => "a corrected memory error",
        AlarmCause::RecoveryNeeded => "a request from the driver for a reset, reboot or drain",
        AlarmCause::MemoryDegraded => "degraded memory",
        AlarmCause::LinkDegraded => "a degraded PCIe or NVLink link",
    };
    words.to_owned()
}
