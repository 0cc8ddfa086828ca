//! History thinned for drawing. Instants are milliseconds since the epoch.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Curve;
use crate::frames::Gpu;
use model::block::Name;
use model::periods::Period;
use model::rows::EventRow;

/// How much of the history a drawing keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    /// The most points in a line.
    pub points: usize,
    /// The most bars among one GPU's holders.
    pub holdings: usize,
    /// The most cells in a host's row of the heat map.
    pub cells: usize,
}

pub struct Timeline {
    pub span: Period,
    /// The time that one point of a line stands for.
    pub step: i64,
    pub hosts: Vec<Host>,
}

impl Timeline {
    /// Leaves each GPU its utilization, memory, power and temperature.
    pub fn keep_main_charts(&mut self) {
        for gpu in self.hosts.iter_mut().flat_map(|host| &mut host.gpus) {
            for curve in [Curve::Clock, Curve::Sm, Curve::Tensor] {
                gpu.series[curve as usize] = Series::default();
            }
        }
    }
}

pub struct Host {
    pub name: Name,
    /// Its GPUs' mean utilization, wherever that is known.
    pub heat: Vec<(Period, f32)>,
    /// Those of the host and of all its GPUs.
    pub faults: Vec<FaultMark>,
    pub gpus: Vec<GpuTimeline>,
}

#[derive(Default)]
pub struct GpuTimeline {
    pub id: Gpu,
    /// In the order of [`Curve::ALL`].
    pub series: [Series; Curve::ALL.len()],
    /// Where there are readings, so that no holder means no process.
    pub recorded: Vec<Period>,
    /// Where processes that the filter leaves out had it open.
    pub others: Vec<Period>,
    pub shades: Vec<(Period, Shade)>,
    pub faults: Vec<FaultMark>,
    pub holdings: Vec<Holding>,
}

impl GpuTimeline {
    pub fn series(&self, curve: Curve) -> &Series {
        &self.series[curve as usize]
    }
}

#[derive(Clone, Default)]
pub struct Series {
    /// Unbroken stretches, with a gap in the data between any two.
    pub lines: Vec<Vec<Point>>,
    /// The total memory or the power limit, for as long as each value held.
    pub limits: Vec<(Period, f32)>,
}

impl Series {
    pub fn peak(&self) -> Option<f32> {
        self.lines.iter().flatten().map(|point| point.peak).reduce(f32::max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub span: Period,
    pub low: f32,
    pub mean: f32,
    pub peak: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Shade {
    /// For less than half the time.
    PartlyThrottled,
    Throttled,
    /// Stalled, lost or failing.
    Down,
    /// Singled out by whoever draws the chart, as for a finding.
    Marked,
}

/// The faults of one step of time: the gravest of them, and how many there were.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultMark {
    pub at: i64,
    pub is_error: bool,
    pub label: String,
    pub count: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Holder {
    pub pid: Option<i64>,
    pub user: Name,
    pub job: Name,
    /// Its name, or its command line if those are shown.
    pub process: Name,
}

impl Holder {
    /// Whether they are the same program in the same job, as its workers are.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.user, &self.job, &self.process) == (&other.user, &other.job, &other.process)
    }
}

/// A stretch of time in which a process had a GPU open.
#[derive(Clone, Debug)]
pub struct Holding {
    pub span: Period,
    pub holder: Arc<Holder>,
    /// It stands for several processes that are alike.
    pub several: bool,
    /// It stands for unlike processes too, which there is no room to draw.
    pub with_others: bool,
    /// It did no work for at least half of the time.
    pub idle: bool,
    /// Holders that overlap share the height: this is number `lane` of `lanes`.
    pub lane: usize,
    pub lanes: usize,
}

/// How many events there were, and the latest of them, newest first.
#[derive(Default)]
pub struct Events {
    pub count: u64,
    pub latest: VecDeque<EventRow>,
}

/// What a page calls a process: its command line if that may be shown, else its bare name.
pub fn process_label<'a>(name: &'a str, command: &'a str, show_commands: bool) -> &'a str {
    if show_commands {
        return if command.is_empty() { name } else { command };
    }
    /// The kernel's names are no longer than this. They may hold spaces, but no arguments.
    const KERNEL_NAME_BYTES: usize = 15;
    let has_path_or_option = name.contains(['/', '\\', '=']) || name.contains(" -");
    if name.len() <= KERNEL_NAME_BYTES && !has_path_or_option {
        return name;
    }
    // Other tools log a path, or a whole command line.
    let program = name.split_whitespace().next().unwrap_or("");
    let is_path = program.starts_with(['/', '.', '~']) || program.contains(":\\");
    if is_path { program.rsplit(['/', '\\']).next().unwrap_or(program) } else { program }
}
