//! The screen of `top DIR`: a cell for each GPU of each host, or else each host's own screen.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, Utc};

use super::devices::{level, model};
use super::line::{ScreenLine, Tone, width_of};
use super::{ScreenFormat, count, screen};
use crate::analysis::top::snapshot::{GpuSnapshot, HostSnapshot};
use model::reading::{Kinds, Status};
use model::rules::spin::HANG_S;
use model::state::GpuUsage;

/// A host with more GPUs goes on in another block.
const GPUS_IN_BLOCK: usize = 8;
/// A higher index is no guide to where a GPU's cell goes.
const MOST_SLOTS: usize = 64;
const LONGEST_NAME: usize = 24;
const WIDEST_CELL: usize = 24;
/// A mark and five letters. Rather than go below this, the screen scrolls.
const NARROWEST_CELL: usize = 6;
const LEGEND: &str = "▁▄█ busy  _ idle  · reserved  ! spinning";
const KEYS: &str = "←→ PgUp PgDn time  End now  q quits";

pub struct FleetView<'a> {
    pub hosts: &'a [HostSnapshot],
    pub warnings: &'a [String],
    pub time: DateTime<Utc>,
    pub is_past: bool,
    /// Each host gets the screen of the live view.
    pub is_detailed: bool,
}

/// Up to [`GPUS_IN_BLOCK`] GPUs of one host.
struct Block {
    name: String,
    cells: Vec<(Tone, String)>,
    /// Stands in for the cells of a silent host.
    silence: Option<String>,
}

impl FleetView<'_> {
    /// `scroll` is how many lines are passed over. It is cut back to what there is to pass over.
    pub fn screen(&self, format: ScreenFormat, scroll: &mut usize) -> Vec<String> {
        let text = |line: &ScreenLine| line.to_text(format.width, format.with_colour);
        let mut top = match self.is_detailed {
            true if format.height.is_none() => Vec::new(),
            true => vec![self.clock()],
            false => vec![self.title(), self.offers()],
        };
        top.extend(self.warnings.iter().map(|warning| ScreenLine::of(Tone::Warning, warning)));
        let mut lines: Vec<_> = top.iter().map(text).collect();
        let room = format.height.map(|height| height.saturating_sub(lines.len() + 1));
        let mut body: Vec<_> = match self.is_detailed {
            true => self.details(ScreenFormat { height: room, ..format }),
            false => grid(&self.blocks(), format.width, room).iter().map(text).collect(),
        };
        let Some(mut room) = room else {
            lines.extend(body);
            lines.extend((!self.is_detailed).then(|| text(&ScreenLine::of(Tone::Faint, LEGEND))));
            return lines;
        };
        // The GPUs' numbers stay in view.
        if !self.is_detailed && (1..body.len()).contains(&room) {
            lines.push(body.remove(0));
            room -= 1;
        }
        *scroll = body.len().saturating_sub(room).min(*scroll);
        let below = body.len().saturating_sub(*scroll + room);
        lines.extend(
            body.into_iter().skip(*scroll).chain(std::iter::repeat(String::new())).take(room),
        );
        let keys = match (*scroll, below) {
            (0, 0) if self.is_detailed => KEYS.to_owned(),
            (0, 0) => format!("{LEGEND}  {KEYS}"),
            (above, _) => format!("↑ {above} and ↓ {below} more lines  {KEYS}"),
        };
        lines.push(text(&ScreenLine::of(Tone::Faint, &keys)));
        lines
    }

    fn clock(&self) -> ScreenLine {
        let time = self.time.with_timezone(&Local).format("%F %T");
        match self.is_past {
            true => ScreenLine::of(Tone::Warning, &format!("At {time}")),
            false => ScreenLine::of(Tone::Heading, &format!("Now {time}")),
        }
    }

    fn answering(&self) -> impl Iterator<Item = &GpuSnapshot> {
        self.hosts.iter().filter(|host| !host.silent).flat_map(|host| &host.snapshot.gpus)
    }

    fn title(&self) -> ScreenLine {
        let with = |usage| self.answering().filter(|gpu| gpu.usage == usage).count();
        let [busy, idle, free] =
            [GpuUsage::Busy, GpuUsage::Idle, GpuUsage::Free].map(Some).map(with);
        let mut line = self.clock();
        line.push(Tone::Plain, &format!(" GPUs: {busy} busy, {idle} idle, {free} free "));
        if let failing @ 1.. = with(None) {
            line.push(Tone::Bad, &format!("{failing} faulty "));
        }
        if let silent @ 1.. = self.hosts.iter().filter(|host| host.silent).count() {
            line.push(Tone::Bad, &count(silent, "silent host", "silent hosts"));
        }
        line
    }

    /// How many of each model are free. The cells say where.
    fn offers(&self) -> ScreenLine {
        let mut free = BTreeMap::<String, usize>::new();
        for gpu in self.answering() {
            if gpu.instances.is_none() && gpu.device.free {
                *free.entry(model(gpu).to_owned()).or_default() += 1;
            }
            for instance in gpu.instances.iter().flatten().filter(|it| it.device.free) {
                let profile = instance.profile.as_deref().unwrap_or("instance");
                *free.entry(format!("MIG {profile}")).or_default() += 1;
            }
        }
        let offers: Vec<_> =
            free.iter().map(|(what, number)| format!("{number} × {what}")).collect();
        match offers.is_empty() {
            true => ScreenLine::of(Tone::Plain, "Free: none"),
            false => ScreenLine::of(Tone::Good, &format!("Free: {}", offers.join(", "))),
        }
    }

    fn details(&self, format: ScreenFormat) -> Vec<String> {
        // One host is fitted to the screen, and several scroll.
        let format =
            ScreenFormat { height: format.height.filter(|_| self.hosts.len() == 1), ..format };
        let of_host = |host: &HostSnapshot| {
            let warning =
                host.silent.then(|| format!("{}: these are its last rows", silence(host)));
            screen(&host.snapshot, warning.as_slice(), format)
        };
        self.hosts.iter().map(of_host).collect::<Vec<_>>().join(&String::new())
    }

    fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        for host in self.hosts {
            let name = self.short_name(&host.snapshot.host);
            if host.silent {
                let silence = Some(silence(host));
                blocks.push(Block { name: name.to_owned(), cells: Vec::new(), silence });
                continue;
            }
            let (mut cells, mut gpus) = (Vec::new(), Vec::from_iter(&host.snapshot.gpus));
            gpus.sort_by_key(|gpu| gpu.gpu_index.unwrap_or(u32::MAX));
            for gpu in gpus {
                let slot = gpu.gpu_index.map(|index| index as usize).filter(|it| *it < MOST_SLOTS);
                cells.resize(slot.unwrap_or(0).max(cells.len()), (Tone::Plain, String::new()));
                cells.push(cell(gpu));
            }
            for (number, cells) in cells.chunks(GPUS_IN_BLOCK).enumerate() {
                let name = match number * GPUS_IN_BLOCK {
                    0 => name.to_owned(),
                    first => format!("  +{first}"),
                };
                blocks.push(Block { name, cells: cells.to_vec(), silence: None });
            }
        }
        blocks
    }

    /// Without its domain, unless that tells it from another host.
    fn short_name<'a>(&self, name: &'a str) -> &'a str {
        let Some((short, _)) = name.split_once('.') else { return name };
        let is_alike = |host: &&HostSnapshot| host.snapshot.host.split('.').next() == Some(short);
        if self.hosts.iter().filter(is_alike).count() == 1 { short } else { name }
    }
}

fn silence(host: &HostSnapshot) -> String {
    format!("silent since {}", host.snapshot.timestamp.with_timezone(&Local).format("%F %R"))
}

/// Who has a GPU, after a mark for what it is doing.
fn cell(gpu: &GpuSnapshot) -> (Tone, String) {
    if gpu.status != Status::Ok {
        return (Tone::Bad, gpu.status.name().to_owned());
    }
    let instances = gpu.instances.as_deref().unwrap_or_default();
    let users = gpu.processes.iter().filter(|process| process.kind != Kinds::GRAPHICS.name());
    let users: Vec<_> = users.map(|process| process.user.as_deref().unwrap_or("?")).collect();
    let devices = instances.iter().map(|it| &it.device).chain([&gpu.device]);
    let owners = devices.flat_map(|device| &device.reserved_by).map(|holder| holder.user.as_str());
    let mut names = Vec::new();
    for name in users.iter().copied().chain(owners) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let who = names.join(",");
    let free = instances.iter().filter(|instance| instance.device.free).count();
    if free > 0 {
        return (
            Tone::Good,
            format!("{free}/{} free {who}", instances.len()).trim_end().to_owned(),
        );
    }
    if gpu.device.free {
        return (Tone::Good, "free".to_owned());
    }
    let (tone, mark) = match (gpu.usage, gpu.spinning_s) {
        (_, Some(HANG_S..)) => (Tone::Bad, '!'),
        (_, Some(_)) => (Tone::Warning, '!'),
        (Some(GpuUsage::Busy), _) => {
            (Tone::Plain, level(gpu.device.gpu_util_pct.map(|it| it.max(1))))
        }
        _ if users.is_empty() && !gpu.device.processes_unknown => (Tone::Warning, '·'),
        _ => (Tone::Warning, '_'),
    };
    (tone, format!("{mark}{}", if who.is_empty() { "?" } else { &who }))
}

/// A line for each block if that fits in `room`, and else as many on a line as it takes.
fn grid(blocks: &[Block], width: usize, room: Option<usize>) -> Vec<ScreenLine> {
    let name_width =
        blocks.iter().map(|it| width_of(&it.name)).fold(4, usize::max).min(LONGEST_NAME);
    let cells = blocks.iter().flat_map(|block| &block.cells);
    let longest = cells.map(|(_, text)| width_of(text)).fold(NARROWEST_CELL, usize::max);
    let slots = blocks.iter().map(|block| block.cells.len()).fold(1, usize::max);
    let widest = (width.saturating_sub(name_width) / slots).saturating_sub(1);
    let widest = widest.clamp(1, longest.min(WIDEST_CELL));

    let room = room.unwrap_or(usize::MAX);
    if blocks.len() > room {
        for cell_width in (NARROWEST_CELL.min(widest)..=widest).rev() {
            let lines = packed(blocks, name_width, cell_width, width);
            if lines.len() <= room {
                return lines;
            }
        }
    }
    let mut header = ScreenLine::default();
    header.push_left(Tone::Heading, "Host", name_width);
    (0..slots).for_each(|slot| header.push_left(Tone::Heading, &format!("GPU {slot}"), widest));
    let header = (blocks.len() != room).then_some(header);
    let line = |block: &Block| {
        let mut line = ScreenLine::default();
        block.push_to(&mut line, name_width, widest, None);
        line
    };
    header.into_iter().chain(blocks.iter().map(line)).collect()
}

fn packed(blocks: &[Block], name_width: usize, cell_width: usize, width: usize) -> Vec<ScreenLine> {
    let mut lines: Vec<ScreenLine> = Vec::new();
    // So that the columns stay in line, a silent host takes as much room as the one before it.
    let mut slots = 1;
    for block in blocks {
        slots = if block.silence.is_some() { slots } else { block.cells.len() };
        let cells_width = slots * (cell_width + 1) - 1;
        if lines.last().is_none_or(|line| line.room(width) <= name_width + cells_width) {
            lines.push(ScreenLine::default());
        }
        let last = lines.len() - 1;
        block.push_to(&mut lines[last], name_width, cell_width, Some(cells_width));
    }
    lines
}

impl Block {
    /// `room` is what its cells would take, if another block may follow.
    fn push_to(
        &self,
        line: &mut ScreenLine,
        name_width: usize,
        cell_width: usize,
        room: Option<usize>,
    ) {
        line.push_left(Tone::Heading, &self.name, name_width);
        match (&self.silence, room) {
            (Some(text), None) => line.push(Tone::Bad, text),
            (Some(text), Some(room)) => {
                line.push_left(Tone::Bad, if text.len() <= room { text } else { "silent" }, room);
            }
            (None, _) => {
                self.cells.iter().for_each(|(tone, text)| line.push_left(*tone, text, cell_width))
            }
        }
    }
}
