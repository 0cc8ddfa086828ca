//! The line of a GPU or of a MIG instance.

use super::line::{ScreenLine, Tone, width_of};
use crate::analysis::top::LONGEST_HISTORY;
use crate::analysis::top::snapshot::{DeviceUse, GpuSnapshot, InstanceSnapshot};
use crate::render::live::{brief, fitted_reasons, whole};
use model::reading::Status;
use model::rules::spin::HANG_S;

const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The widths of the columns. Those at 80 columns leave room for the longest state. A narrower
/// screen keeps that room by dropping the history and then the bars, whose widths become 0.
pub struct DeviceColumns {
    screen: usize,
    name: usize,
    bar: usize,
    history: usize,
    has_sm: bool,
    has_temperature: bool,
}

impl DeviceColumns {
    pub fn new(gpus: &[GpuSnapshot], screen: usize) -> Self {
        let instances = gpus.iter().flat_map(|gpu| gpu.instances.iter().flatten());
        let mut devices = gpus.iter().map(|gpu| &gpu.device).chain(instances.map(|it| &it.device));
        let has_sm = devices.any(|device| device.sm_active_pct.is_some());
        let spare = screen.saturating_sub(80);
        let longest_name = gpus.iter().map(|gpu| width_of(model(gpu))).max().unwrap_or(0);
        let missing = usize::saturating_sub(if has_sm { 80 } else { 75 }, screen);
        Self {
            screen,
            name: longest_name.clamp(10, 10 + spare / 4),
            bar: if missing > 8 { 0 } else { (6 + spare / 10).min(20) },
            history: if missing > 0 { 0 } else { (7 + spare / 5).min(LONGEST_HISTORY) },
            has_sm,
            has_temperature: spare >= 16,
        }
    }

    pub fn header(&self) -> ScreenLine {
        let mut line = ScreenLine::of(Tone::Heading, "GPU");
        line.push_left(Tone::Heading, "Name", self.name);
        line.push_left(Tone::Heading, "Util", if self.bar > 0 { self.bar + 5 } else { 4 });
        if self.history > 0 {
            line.push_left(Tone::Heading, "History", self.history);
        }
        if self.has_sm {
            line.push_right(Tone::Heading, "SM", 4);
        }
        if self.bar > 0 {
            line.push_left(Tone::Heading, "Memory", self.bar);
        }
        line.push(Tone::Heading, "Free MiB Power");
        if self.has_temperature {
            line.push(Tone::Heading, "Temp");
        }
        line.push(Tone::Heading, "State");
        line
    }

    pub fn gpu(&self, gpu: &GpuSnapshot) -> ScreenLine {
        let mut line = ScreenLine::default();
        let index = gpu.gpu_index.map_or("-".to_owned(), |index| index.to_string());
        line.push_right(Tone::Heading, &index, 3);
        line.push_left(Tone::Plain, model(gpu), self.name);
        self.push_gauges(&mut line, &gpu.device);
        line.push_right(Tone::Plain, &whole(gpu.power_w, "W"), 5);
        if self.has_temperature {
            line.push_right(Tone::Plain, &whole(gpu.temperature_c.map(f64::from), "C"), 4);
        }
        if gpu.status != Status::Ok {
            line.push(Tone::Bad, gpu.status.name());
            return line;
        }
        match &gpu.instances {
            Some(instances) => {
                let free = instances.iter().filter(|instance| instance.device.free).count();
                let tone = if free > 0 { Tone::Good } else { Tone::Plain };
                line.push(tone, &format!("MIG {free}/{} free", instances.len()));
            }
            None => push_availability(&mut line, &gpu.device, !gpu.processes.is_empty()),
        }
        if let Some(seconds) = gpu.spinning_s {
            // Ranks also wait for each other's checkpoints.
            let tone = if seconds >= HANG_S { Tone::Bad } else { Tone::Warning };
            let at_least = if gpu.may_have_spun_longer { ">" } else { "" };
            line.push(tone, &format!("spinning {at_least}{}", brief(seconds)));
        }
        if let Some(reasons) = gpu.throttling
            && !reasons.is_empty()
        {
            line.push(Tone::Warning, &fitted_reasons(reasons, line.room(self.screen)));
        }
        line
    }

    pub fn instance(&self, instance: &InstanceSnapshot) -> ScreenLine {
        let mut line = ScreenLine::of(Tone::Faint, "MIG");
        line.push_left(Tone::Plain, instance.profile.as_deref().unwrap_or("-"), self.name);
        self.push_gauges(&mut line, &instance.device);
        line.push_left(Tone::Plain, "", if self.has_temperature { 10 } else { 5 });
        push_availability(&mut line, &instance.device, !instance.process_positions.is_empty());
        line
    }

    fn push_gauges(&self, line: &mut ScreenLine, device: &DeviceUse) {
        let util_pct = device.gpu_util_pct.map(f64::from);
        self.push_bar(line, util_pct.map(|pct| pct / 100.0));
        line.push_right(Tone::Plain, &whole(util_pct, "%"), 4);
        if self.history > 0 {
            let recent = &device.history[device.history.len().saturating_sub(self.history)..];
            let history: String = recent.iter().copied().map(level).collect();
            line.push_right(Tone::Gauge, &history, self.history);
        }
        if self.has_sm {
            line.push_right(Tone::Plain, &whole(device.sm_active_pct, "%"), 4);
        }
        let used = match (device.memory_used_mib, device.memory_total_mib) {
            (Some(used), Some(total)) if total > 0.0 => Some(used / total),
            _ => None,
        };
        self.push_bar(line, used);
        line.push_right(Tone::Plain, &whole(device.memory_free_mib, ""), 8);
    }

    /// Blank if the share is unknown, which an empty bar would show as 0.
    fn push_bar(&self, line: &mut ScreenLine, share: Option<f64>) {
        if self.bar == 0 {
            return;
        }
        let Some(share) = share else { return line.push_left(Tone::Gauge, "", self.bar) };
        let filled = (share.clamp(0.0, 1.0) * self.bar as f64).round() as usize;
        line.push(Tone::Gauge, &("■".repeat(filled) + &"·".repeat(self.bar - filled)));
    }
}

/// Says nothing where the processes below say who has it.
fn push_availability(line: &mut ScreenLine, device: &DeviceUse, has_processes: bool) {
    if device.free {
        return line.push(Tone::Good, "free");
    }
    if has_processes {
        return;
    }
    match device.reserved_by.first() {
        Some(holder) => line.push(Tone::Warning, &format!("reserved {}", holder.user)),
        None => line.push(Tone::Warning, "users unknown"),
    }
}

pub fn level(util_pct: Option<u32>) -> char {
    match util_pct {
        None => ' ',
        Some(0) => '_',
        Some(pct) => LEVELS[(pct.min(100) as usize - 1) * LEVELS.len() / 100],
    }
}

/// Its name without the brand.
pub fn model(gpu: &GpuSnapshot) -> &str {
    let name = gpu.gpu_name.as_deref().unwrap_or("-");
    name.trim_start_matches("NVIDIA ").trim_start_matches("GeForce ").trim_start_matches("Tesla ")
}
