//! The screen of `top`. Every GPU has its line, and the GPUs share the rest of the height.

mod devices;
pub mod fleet;
mod line;
mod processes;
pub mod terminal;

use chrono::Local;

use self::devices::DeviceColumns;
use self::line::{ScreenLine, Tone};
use self::processes::ProcessColumns;
use crate::analysis::top::snapshot::{
    GpuSnapshot, InstanceSnapshot, MachineUse, ProcessSnapshot, Snapshot,
};
use crate::render::live::whole;
use model::text::list_some;

const MOST_USERS_NAMED: usize = 3;

#[derive(Clone, Copy)]
pub struct ScreenFormat {
    pub width: usize,
    /// None for output that scrolls.
    pub height: Option<usize>,
    pub with_colour: bool,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Driver,
    Demo,
    Logs,
}

/// A line under a GPU's.
#[derive(Clone, Copy)]
enum Detail<'a> {
    Instance(&'a InstanceSnapshot),
    Process(&'a ProcessSnapshot),
}

pub fn screen(snapshot: &Snapshot, warnings: &[String], format: ScreenFormat) -> Vec<String> {
    let (gpus, height) = (&snapshot.gpus, format.height.unwrap_or(usize::MAX));
    let devices = DeviceColumns::new(gpus, format.width);
    let processes = ProcessColumns::new(gpus, format.width);
    let mut lines = vec![title(snapshot, format)];
    lines.extend(warnings.iter().map(|warning| ScreenLine::of(Tone::Warning, warning)));
    lines.push(devices.header());
    let has_processes = gpus.iter().any(|gpu| !gpu.processes.is_empty());
    if has_processes && lines.len() + gpus.len() < height {
        lines.push(processes.header());
    }

    let room = height.saturating_sub(lines.len());
    let shown = if gpus.len() > room { &gpus[..room.saturating_sub(1)] } else { &gpus[..] };
    let details: Vec<_> = shown.iter().map(details_of).collect();
    let allowances = share_lines(&details, room.saturating_sub(gpus.len()));
    for ((gpu, details), allowance) in shown.iter().zip(&details).zip(allowances) {
        lines.push(devices.gpu(gpu));
        let listed =
            if details.len() > allowance { allowance.saturating_sub(1) } else { details.len() };
        for detail in &details[..listed] {
            lines.push(match detail {
                Detail::Instance(instance) => devices.instance(instance),
                Detail::Process(process) => processes.process(process),
            });
        }
        if listed < allowance {
            lines.push(summary(&details[listed..]));
        }
    }
    if shown.len() < gpus.len() {
        let more = gpus.len() - shown.len();
        lines.push(ScreenLine::of(Tone::Faint, &format!("    + {more} GPUs: choose with --gpus")));
    }
    lines.iter().take(height).map(|line| line.to_text(format.width, format.with_colour)).collect()
}

fn title(snapshot: &Snapshot, format: ScreenFormat) -> ScreenLine {
    let (mut free, mut free_instances) = (Vec::new(), 0);
    for gpu in &snapshot.gpus {
        match &gpu.instances {
            Some(instances) => {
                free_instances += instances.iter().filter(|it| it.device.free).count()
            }
            None if gpu.device.free => free.extend(gpu.gpu_index.map(|it| it.to_string())),
            None => {}
        }
    }
    let mut offers = Vec::new();
    if !free.is_empty() {
        offers.push(format!("GPU {}", free.join(",")));
    }
    if free_instances > 0 {
        offers.push(count(free_instances, "MIG instance", "MIG instances"));
    }
    let mut line = ScreenLine::of(Tone::Heading, &snapshot.host);
    if format.source == Source::Demo {
        line.push(Tone::Warning, "(simulated)");
    }
    let time = if format.source == Source::Logs { " %F %T " } else { " %T " };
    line.push(Tone::Plain, &snapshot.timestamp.with_timezone(&Local).format(time).to_string());
    let (tone, offers) = match offers.is_empty() {
        true => (Tone::Plain, "Free: none".to_owned()),
        false => (Tone::Good, format!("Free: {}", offers.join(" and "))),
    };
    let MachineUse { cpu_util_pct, ram_used_mib, ram_total_mib } = snapshot.machine;
    if let (Some(used), Some(total)) = (ram_used_mib, ram_total_mib) {
        let (used, total) = (used / 1024.0, total / 1024.0);
        let machine = format!("CPU {}  RAM {used:.0} of {total:.0} GiB ", whole(cpu_util_pct, "%"));
        if machine.len() + offers.len() + "  q quits".len() <= line.room(format.width) {
            line.push(Tone::Plain, &machine);
        }
    }
    line.push(tone, &offers);
    if format.height.is_some() && format.source != Source::Logs {
        line.push_right(Tone::Faint, "q quits", line.room(format.width));
    }
    line
}

/// Each process follows its MIG instance. Those that have none come first.
fn details_of(gpu: &GpuSnapshot) -> Vec<Detail<'_>> {
    let instances = gpu.instances.as_deref().unwrap_or_default();
    let mut details = Vec::new();
    for (position, process) in gpu.processes.iter().enumerate() {
        if !instances.iter().any(|instance| instance.process_positions.contains(&position)) {
            details.push(Detail::Process(process));
        }
    }
    for instance in instances {
        details.push(Detail::Instance(instance));
        let own = instance.process_positions.iter().map(|&position| &gpu.processes[position]);
        details.extend(own.map(Detail::Process));
    }
    details
}

/// Deals `room` lines out in turn, to the GPUs that can use another.
fn share_lines(details: &[Vec<Detail<'_>>], mut room: usize) -> Vec<usize> {
    let mut allowances = vec![0; details.len()];
    for _ in 0..details.iter().map(Vec::len).max().unwrap_or(0) {
        for (allowance, wanted) in allowances.iter_mut().zip(details) {
            if room > 0 && *allowance < wanted.len() {
                *allowance += 1;
                room -= 1;
            }
        }
    }
    allowances
}

/// Stands for the lines that there is no room for.
fn summary(details: &[Detail<'_>]) -> ScreenLine {
    let (mut instances, mut free, mut process_count, mut users) = (0, 0, 0, Vec::new());
    for detail in details {
        match detail {
            Detail::Instance(instance) => {
                instances += 1;
                free += usize::from(instance.device.free);
            }
            Detail::Process(process) => {
                process_count += 1;
                let user = process.user.as_deref().unwrap_or("an unknown user");
                if !users.contains(&user) {
                    users.push(user);
                }
            }
        }
    }
    let mut parts = Vec::new();
    if instances > 0 {
        parts.push(format!("{} ({free} free)", count(instances, "instance", "instances")));
    }
    if process_count > 0 {
        let users = list_some(users.into_iter().map(str::to_owned), MOST_USERS_NAMED);
        parts.push(format!("{} of {users}", count(process_count, "process", "processes")));
    }
    ScreenLine::of(Tone::Plain, &format!("    + {}", parts.join(", ")))
}

fn count(number: usize, one: &str, several: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { several })
}
