//! One line of another tool's log.

use std::ops::Deref;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::model::throttle::Reasons;
use crate::store::read::cell::unit::Quantity;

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
    ProcessMemory,
    ProcessUtil,
}

impl Measure {
    const COUNT: usize = Self::ProcessUtil as usize + 1;

    pub fn quantity(self) -> Quantity {
        match self {
            Self::MemoryUsed | Self::MemoryReserved | Self::MemoryTotal | Self::ProcessMemory => {
                Quantity::Memory
            }
            Self::Power | Self::PowerLimit => Quantity::Power,
            Self::Temperature | Self::MemoryTemperature => Quantity::Temperature,
            Self::SmClock | Self::MemoryClock => Quantity::Frequency,
            Self::Pstate => Quantity::Count,
            _ => Quantity::Percent,
        }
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
pub struct Label(Option<String>);

impl Label {
    /// Of columns that name the same, the first that is known counts.
    pub fn offer(&mut self, text: impl FnOnce() -> String) {
        self.0 = self.0.take().or_else(|| Some(text()).filter(|text| !text.is_empty()));
    }
}

impl Deref for Label {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

/// As much as a log says about which GPU a line is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuId {
    pub host: Label,
    pub index: Option<i64>,
    pub uuid: Label,
    pub bus: Label,
}

impl GpuId {
    pub fn is_anonymous(&self) -> bool {
        self.index.is_none() && self.uuid.is_empty() && self.bus.is_empty()
    }
}

/// The text of a line, which many lines share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Names {
    pub gpu: Label,
    pub serial: Label,
    pub driver: Label,
    pub process: Label,
    pub kind: Label,
    pub user: Label,
}

/// What a line tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Gpu,
    Process,
    /// As in `nvml.py`, which repeats the GPU's readings for each process.
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    pub instant: DateTime<Utc>,
    /// If not, only the differences between instants mean anything.
    pub dated: bool,
    /// Whether it came from a line above, such as one from `date`.
    pub inherited: bool,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub line: u64,
    /// Counts the headers and date lines above it.
    pub block: u32,
    pub subject: Subject,
    pub time: Option<Time>,
    pub gpu: Arc<GpuId>,
    pub names: Arc<Names>,
    /// None on the line that `pmon` writes for a GPU with no process.
    pub pid: Option<i64>,
    pub reasons: Reasons,
    /// The reasons that the line speaks of, active or not.
    pub known_reasons: Reasons,
    pub values: Values,
}

impl Sample {
    pub fn instant(&self) -> Option<DateTime<Utc>> {
        self.time.map(|time| time.instant)
    }

    /// A process on several GPUs has a line for each, and only the time ties those together.
    pub fn may_repeat_its_pid(&self) -> bool {
        self.subject == Subject::Process && self.gpu.is_anonymous() && self.time.is_some()
    }

    pub fn date_time(&self) -> Option<DateTime<Utc>> {
        self.time.filter(|time| time.dated).map(|time| time.instant)
    }
}

/// NaN stands for unknown here, which halves a log that has to be sorted in memory.
#[derive(Clone, Debug)]
pub struct Values([f64; Measure::COUNT]);

impl Default for Values {
    fn default() -> Self {
        Self([f64::NAN; Measure::COUNT])
    }
}

impl Values {
    pub fn get(&self, measure: Measure) -> Option<f64> {
        Some(self.0[measure as usize]).filter(|value| !value.is_nan())
    }

    /// Of columns that measure the same, the first that is known counts.
    pub fn offer(&mut self, measure: Measure, value: f64) {
        self.0[measure as usize] = self.get(measure).unwrap_or(value);
    }
}
