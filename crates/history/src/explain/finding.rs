//! What a rule has found. Its words are made when it is printed.

use std::sync::Arc;

use super::alarm::{Alarm, AlarmCause};
use super::stay::Workload;
use crate::frames::Gpu;
use model::block::Name;
use model::event::Severity;
use model::periods::Period;

pub struct Finding {
    pub facts: Facts,
    /// `None` where no process was on the GPU.
    pub workload: Option<Workload>,
    pub gpu: Arc<Gpu>,
    pub mig_uuid: Name,
    /// From its first moment to its last.
    pub when: Option<Period>,
    /// How long it lasted on the clock.
    pub seconds: f64,
    /// The same, by the workload's share of the GPU.
    pub gpu_hours: f64,
    /// For time without work: the fault, on any GPU of the run, with which it began.
    pub after_fault: Option<AlarmCause>,
}

pub enum Facts {
    /// The gravest alarm is first.
    Fault {
        alarms: Vec<Alarm>,
        left_then: bool,
    },
    Throttled {
        cause: SlowdownCause,
        mhz: Option<f64>,
        usual_mhz: Option<f64>,
        celsius: Option<i64>,
    },
    Straggler {
        mhz: f64,
        others_mhz: f64,
        is_power_capped: bool,
        /// The others are not its own GPUs, but those of processes that started with it.
        is_among_processes: bool,
    },
    UnusedGpu {
        reserved_s: f64,
        was_opened: bool,
    },
    Idle {
        held_s: f64,
        stretches: usize,
        memory_mib: Option<f64>,
    },
    LowActivity {
        util_pct: f64,
        low_sm_active_pct: Option<f64>,
    },
    Oversized {
        util_pct: f64,
        sm_active_pct: Option<f64>,
        peak_mib: f64,
        total_mib: f64,
    },
    MemoryFull {
        peak_mib: f64,
        total_mib: f64,
        own_mib: Option<f64>,
    },
    MemoryGrowth {
        from_mib: f64,
        to_mib: f64,
        total_mib: Option<f64>,
    },
    /// The one with the most memory is first.
    Neighbour {
        others: Vec<Neighbour>,
        /// With those that are not among `others`.
        count: usize,
    },
    NoData {
        holes: usize,
        /// The last hole began with the workload still there, and ended in an unclean shutdown.
        ends_in_crash: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlowdownCause {
    Heat,
    PowerBrake,
    /// The hardware does not say whether for heat or for power.
    Hardware,
    LoweredPowerLimit {
        from_w: u32,
        to_w: u32,
    },
}

/// Another workload on the same GPU or MIG instance at the same time.
#[derive(Clone)]
pub struct Neighbour {
    pub workload: Workload,
    pub gpu: Arc<Gpu>,
    pub when: Period,
    pub peak_memory_mib: Option<f64>,
}

/// In the order in which they are worth reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FindingKind {
    Fault,
    Straggler,
    Throttled,
    UnusedGpu,
    Idle,
    LowActivity,
    Oversized,
    MemoryGrowth,
    MemoryFull,
    Neighbour,
    NoData,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fault => "fault",
            Self::Straggler => "straggler",
            Self::Throttled => "throttled",
            Self::UnusedGpu => "unused_gpu",
            Self::Idle => "idle",
            Self::LowActivity => "low_activity",
            Self::Oversized => "oversized",
            Self::MemoryGrowth => "memory_growth",
            Self::MemoryFull => "memory_full",
            Self::Neighbour => "neighbour",
            Self::NoData => "no_data",
        }
    }
}

impl Finding {
    pub fn kind(&self) -> FindingKind {
        match self.facts {
            Facts::Fault { .. } => FindingKind::Fault,
            Facts::Throttled { .. } => FindingKind::Throttled,
            Facts::Straggler { .. } => FindingKind::Straggler,
            Facts::UnusedGpu { .. } => FindingKind::UnusedGpu,
            Facts::Idle { .. } => FindingKind::Idle,
            Facts::LowActivity { .. } => FindingKind::LowActivity,
            Facts::Oversized { .. } => FindingKind::Oversized,
            Facts::MemoryFull { .. } => FindingKind::MemoryFull,
            Facts::MemoryGrowth { .. } => FindingKind::MemoryGrowth,
            Facts::Neighbour { .. } => FindingKind::Neighbour,
            Facts::NoData { .. } => FindingKind::NoData,
        }
    }

    pub fn severity(&self) -> Severity {
        match &self.facts {
            // A program's own Xid is only a warning to the machine, but not to the job that it ends.
            Facts::Fault { alarms, left_then: true } if alarms[0].cause.is_a_programs_own() => {
                Severity::Error
            }
            Facts::Fault { alarms, .. } => alarms[0].severity,
            Facts::NoData { ends_in_crash: true, .. } => Severity::Warning,
            Facts::Oversized { .. } | Facts::Neighbour { .. } | Facts::NoData { .. } => {
                Severity::Info
            }
            _ => Severity::Warning,
        }
    }
}
