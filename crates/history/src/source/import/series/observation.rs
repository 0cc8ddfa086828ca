//! What one line of another tool's log says of a GPU or a process, at one moment.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::source::import::cell::unit::Quantity;
use model::rows::Table;
use model::throttle::Reasons;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    MemoryUsed,
    MemoryReserved,
    MemoryTotal,
    Util,
    MemoryUtil,
    Encoder,
    Decoder,
    Power,
    PowerLimit,
    Temperature,
    MemoryTemperature,
    Fan,
    SmClock,
    MemoryClock,
    Pstate,
    /// The share of the time spent at the power limit.
    PowerCapped,
    MemoryFree,
    /// The total or a peak, as `PowerMax` is a limit or a peak.
    MemoryMax,
    PowerMax,
    ProcessMemory,
    ProcessUtil,
}

impl Measure {
    const COUNT: usize = Self::ProcessUtil as usize + 1;

    pub fn quantity(self) -> Quantity {
        match self {
            Self::MemoryUsed
            | Self::MemoryReserved
            | Self::MemoryTotal
            | Self::MemoryFree
            | Self::MemoryMax
            | Self::ProcessMemory => Quantity::Memory,
            Self::Power | Self::PowerLimit | Self::PowerMax => Quantity::Power,
            Self::Temperature | Self::MemoryTemperature => Quantity::Temperature,
            Self::SmClock | Self::MemoryClock => Quantity::Frequency,
            Self::Pstate => Quantity::Count,
            _ => Quantity::Percent,
        }
    }

    /// Whether it goes into no row, and only serves to check the other readings.
    pub fn is_only_a_check(self) -> bool {
        matches!(self, Self::MemoryFree | Self::MemoryMax | Self::PowerMax)
    }

    /// More than this means that the column holds something else.
    pub fn most(self) -> f64 {
        match self.quantity() {
            Quantity::Percent if self != Self::Fan => 100.0,
            Quantity::Memory => 1e7,
            Quantity::Power | Quantity::Frequency => 2e4,
            _ => 300.0,
        }
    }
}

/// Text that most logs leave out. Empty `String`s would do, but glibc's AVX-512 `memcmp` is so slow
/// on their dangling pointers that comparing them took half the time of reading a log.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OptionalText(Option<String>);

impl OptionalText {
    /// Of columns that name the same, the first that is known counts.
    pub fn offer(&mut self, text: impl FnOnce() -> String) {
        if self.0.is_some() {
            return;
        }
        let text = text();
        if !text.is_empty() {
            self.0 = Some(text);
        }
    }
}

impl Deref for OptionalText {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

/// As much as a log says about which GPU a line is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoggedGpu {
    pub host: OptionalText,
    pub index: Option<i64>,
    pub uuid: OptionalText,
    pub bus: OptionalText,
    /// Only where an index is all that names it. Jobs on two nodes may write to one file.
    pub model: OptionalText,
}

impl LoggedGpu {
    pub fn is_anonymous(&self) -> bool {
        self.index.is_none() && self.uuid.is_empty() && self.bus.is_empty()
    }
}

/// The text of a line, which many lines share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Names {
    pub gpu: OptionalText,
    pub serial: OptionalText,
    pub driver: OptionalText,
    pub process: OptionalText,
    pub kind: OptionalText,
    pub user: OptionalText,
}

/// What a line tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum About {
    Gpu,
    Process,
    /// As in `nvml.py`, which repeats the GPU's readings for each process.
    Both,
}

impl About {
    pub fn tables(self) -> Vec<Table> {
        match self {
            Self::Gpu => vec![Table::Gpus],
            Self::Process => vec![Table::Processes],
            Self::Both => vec![Table::Gpus, Table::Processes],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineTime {
    pub instant: DateTime<Utc>,
    /// If not, only the differences between instants mean anything.
    pub dated: bool,
    pub source: TimeSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeSource {
    Stated,
    /// From a line above, such as one from `date`.
    Inherited,
    /// A number with no unit, which is taken for seconds.
    BareNumber,
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub line: u64,
    /// Counts the headers and date lines above it.
    pub block: u32,
    pub about: About,
    pub time: Option<LineTime>,
    pub gpu: Arc<LoggedGpu>,
    pub names: Arc<Names>,
    /// None on the line that `pmon` writes for a GPU with no process.
    pub pid: Option<i64>,
    pub values: Measurements,
    /// Where a log lists them beside their GPU's readings.
    pub processes: Option<Box<[Observation]>>,
}

impl Observation {
    pub fn instant(&self) -> Option<DateTime<Utc>> {
        self.time.map(|time| time.instant)
    }

    /// A process on several GPUs has a line for each, and only the time ties those together.
    pub fn may_repeat_its_pid(&self) -> bool {
        self.about == About::Process && self.gpu.is_anonymous() && self.time.is_some()
    }

    pub fn date_time(&self) -> Option<DateTime<Utc>> {
        let time = self.time?;
        if time.dated { Some(time.instant) } else { None }
    }
}

/// Whether a process of this kind may be on a GPU only to be drawn. Windows lists every window as
/// `C+G`, with no memory.
pub fn is_graphics(kind: &str, memory_mib: Option<f64>) -> bool {
    kind == "G" || kind == "C+G" && memory_mib.is_none()
}

/// An observation, as far as its cells have been read.
#[derive(Default)]
pub struct Draft {
    pub gpu: LoggedGpu,
    pub names: Names,
    pub pid: Option<i64>,
    pub values: Measurements,
}

impl Draft {
    pub fn finish(
        self,
        about: About,
        time: Option<LineTime>,
        line: u64,
        block: u32,
        texts: &mut SharedTexts,
    ) -> Observation {
        let Self { mut gpu, names, pid, values } = self;
        if gpu.index.is_some() && gpu.uuid.is_empty() && gpu.bus.is_empty() {
            gpu.model.clone_from(&names.gpu);
        }
        let (gpu, names) = (share(&mut texts.gpus, gpu), share(&mut texts.names, names));
        Observation { line, block, about, time, gpu, names, pid, values, processes: None }
    }
}

/// One copy of the texts that many lines repeat.
#[derive(Default)]
pub struct SharedTexts {
    gpus: HashSet<Arc<LoggedGpu>>,
    names: HashSet<Arc<Names>>,
}

fn share<T: Eq + Hash>(known: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    const MOST: usize = 4096;
    if let Some(known) = known.get(&value) {
        return Arc::clone(known);
    }
    if known.len() >= MOST {
        known.clear();
    }
    let value = Arc::new(value);
    known.insert(Arc::clone(&value));
    value
}

#[derive(Clone, Debug)]
pub struct Measurements {
    /// NaN stands for unknown here, which halves a log that has to be sorted in memory.
    numbers: [f64; Measure::COUNT],
    pub reasons: Reasons,
    /// The reasons that the line speaks of, active or not.
    pub known_reasons: Reasons,
}

impl Default for Measurements {
    fn default() -> Self {
        Self { numbers: [f64::NAN; _], reasons: Reasons(0), known_reasons: Reasons(0) }
    }
}

impl Measurements {
    pub fn get(&self, measure: Measure) -> Option<f64> {
        let value = self.numbers[measure as usize];
        if value.is_nan() { None } else { Some(value) }
    }

    pub fn forget(&mut self, measure: Measure) {
        self.numbers[measure as usize] = f64::NAN;
    }

    /// Of columns that measure the same, the first that is known counts.
    pub fn offer(&mut self, measure: Measure, value: f64) {
        self.numbers[measure as usize] = self.get(measure).unwrap_or(value);
    }
}
