//! The scrolling table of `watch`. Without a marker, a line fits 80 columns.

use std::time::Duration;

use chrono::{DateTime, Local, Utc};

use super::live::{fitted_reasons, whole};
use crate::analysis::watch::lines::{Cause, WatchLine, WatchSummary, WatchedProcess};
use model::reading::{GpuReading, Memory, Status};
use model::units::show_duration;

const WIDTH: usize = 80;

pub struct WatchTable {
    time_format: &'static str,
    time_width: usize,
    with_processes: bool,
    with_colour: bool,
}

impl WatchTable {
    pub fn new(interval: Duration, with_processes: bool, with_colour: bool) -> Self {
        let (time_format, time_width) =
            if interval.subsec_nanos() == 0 { ("%T", 8) } else { ("%T%.3f", 12) };
        Self { time_format, time_width, with_processes, with_colour }
    }

    pub fn header(&self) -> String {
        let titles = ["GPU", "Used MiB", "Total", "Mem", "Change", "Util", "Power", "Temp"];
        self.paint("1", &format!("{} Throttling", self.cells("Time", titles.map(String::from))))
    }

    fn cells(&self, time: &str, cells: [String; 8]) -> String {
        let widths = [3, 8, 6, 4, 7, 4, 5, 4];
        let cells = cells.iter().zip(widths).map(|(cell, width)| format!(" {cell:>width$}"));
        format!("{time:<0$}{1} ", self.time_width, cells.collect::<String>())
    }

    pub fn lines(&self, at: DateTime<Utc>, line: &WatchLine) -> Vec<String> {
        let memory = line.memory;
        let cells = [
            line.gpu_index.to_string(),
            whole(memory.map(|memory| memory.used.mib()), ""),
            whole(memory.map(|memory| memory.total.mib()), ""),
            whole(memory.and_then(percent), "%"),
            line.change_mib.map_or("-".to_owned(), signed),
            whole(line.util_pct.map(f64::from), "%"),
            whole(line.power_w, "W"),
            whole(line.temperature_c.map(f64::from), "C"),
        ];
        let mut text = self.cells(&self.time(at), cells);
        let room = WIDTH.saturating_sub(text.len() + 1);
        let state = match (line.status, line.throttling) {
            (Status::Ok, None) => Some("-".to_owned()),
            (Status::Ok, Some(none)) if none.is_empty() => None,
            (Status::Ok, Some(reasons)) => Some(self.paint("33", &fitted_reasons(reasons, room))),
            (status, _) => Some(self.paint("1;31", status.name())),
        };
        let marker = line.jump.as_ref().map(|jump| {
            let word = if jump.is_spike {
                self.paint("1;35", "SPIKE")
            } else {
                self.paint("1;36", "DROP")
            };
            format!("{word} {}", blame(&jump.causes))
        });
        let passed = line.passed_peak.as_ref().map(|peak| {
            let word = self.paint("1;35", "PEAK");
            format!("{word} {:.0} MiB between lines, {}", peak.used.mib(), blame(&peak.causes))
        });
        state.into_iter().chain(marker).chain(passed).for_each(|part| text.extend([" ", &part]));
        let mut lines = vec![text.trim_end().to_owned()];
        if self.with_processes {
            lines.extend(line.holders.iter().map(|holder| self.holder(holder)));
        }
        lines
    }

    fn holder(&self, holder: &WatchedProcess) -> String {
        let memory = whole(holder.memory.map(|memory| memory.mib()), "");
        let (name, user) = (cut(&holder.name, 16), cut(&holder.user, 18));
        format!("{memory:>0$}  PID {1} {name} ({user})", self.time_width + 13, holder.pid)
    }

    pub fn peak(&self, summary: &WatchSummary) -> String {
        let highest = summary.highest.map_or("-".to_owned(), |(memory, at)| {
            let (used, total) = (memory.used.mib(), memory.total.mib());
            let percent = whole(percent(memory), "%");
            format!("{used:.0} of {total:.0} MiB ({percent}) at {}", self.time(at))
        });
        format!("Peak of GPU {}: {highest}", summary.gpu_index)
    }

    fn time(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&Local).format(self.time_format).to_string()
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.with_colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

pub fn title(gpu: &GpuReading, is_demo: bool) -> String {
    let label = if is_demo { " (demo)" } else { "" };
    format!("GPU {}: {}{label}", gpu.index, cut(&gpu.identity.name, 60))
}

pub fn net_change(summary: &WatchSummary) -> String {
    let change = match (summary.first, summary.last) {
        (Some((first, from)), Some((last, to))) => {
            let (first, last) = (first.mib(), last.mib());
            let length = Duration::from_secs(to.saturating_sub(from).as_secs_f64().round() as u64);
            let length =
                show_duration(if length.is_zero() { to.saturating_sub(from) } else { length });
            format!("{} MiB in {length}, from {first:.0} to {last:.0}", signed(last - first))
        }
        _ => "-".to_owned(),
    };
    format!("Net change of GPU {}: {change}", summary.gpu_index)
}

fn signed(mib: f64) -> String {
    if mib.abs() <= 0.5 { "0".to_owned() } else { format!("{mib:+.0}") }
}

fn percent(memory: Memory) -> Option<f64> {
    (memory.total.0 > 0).then(|| 100.0 * memory.used.mib() / memory.total.mib())
}

fn blame(causes: &[Cause]) -> String {
    let describe = |cause: &Cause| {
        let WatchedProcess { pid, name, user, .. } = &cause.holder;
        let change = cause.change_mib.map(|mib| format!(" {} MiB", signed(mib)));
        format!("PID {pid} {} ({}){}", cut(name, 64), cut(user, 64), change.unwrap_or_default())
    };
    match causes {
        [] => "by no listed process".to_owned(),
        causes => causes.iter().map(describe).collect::<Vec<_>>().join(", "),
    }
}

/// Counts bytes, since no character is wider on a terminal than it is long in UTF-8.
fn cut(text: &str, most_bytes: usize) -> String {
    match text.len() {
        0 => "-".to_owned(),
        length if length <= most_bytes => text.to_owned(),
        _ => {
            let end = (0..most_bytes).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            format!("{}~", &text[..end])
        }
    }
}
