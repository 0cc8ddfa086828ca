//! What a rule has found. Its words are made when it is printed.

use std::sync::Arc;

use super::alarm::{Alarm, AlarmCause};
use super::hosts::SilenceCause;
use crate::frames::Gpu;
use crate::runs::Label;
use model::block::Name;
use model::event::Severity;
use model::periods::Period;
use model::rules::ending::{Fullness, Outcome, RamShortage};
use model::rules::waiting::Bottleneck;

#[derive(Clone)]
pub struct Finding {
    pub facts: Facts,
    /// With its own process on this GPU. `None` where it concerns no run.
    pub run: Option<Label>,
    /// It has only a host where the finding is about no one GPU.
    pub gpu: Arc<Gpu>,
    pub mig_uuid: Name,
    /// From its first moment to its last.
    pub when: Option<Period>,
    /// How long it lasted on the clock.
    pub seconds: f64,
    /// The same, by the run's share of the GPU.
    pub gpu_hours: f64,
    /// The part of those that the user could have saved, and that no other finding has.
    pub at_stake_gpu_hours: f64,
    /// For time without work: the fault, anywhere in the run, with which it began.
    pub after_fault: Option<AlarmCause>,
    /// It is about a host or a GPU, and had not cleared by the end of the range.
    pub is_open: bool,
}

#[derive(Clone)]
pub enum Facts {
    HostLost {
        cause: SilenceCause,
        /// The run went on working on its other hosts.
        is_survived: bool,
    },
    OutOfRam {
        count: i64,
        shortage: RamShortage,
        ended_then: bool,
    },
    OutOfMemory {
        memory: Fullness,
        /// Set if others had taken much of it. Empty if the logs do not list them.
        others: Option<Vec<Neighbour>>,
        outcome: Option<Outcome>,
    },
    Crashed {
        outcome: Outcome,
        /// Set if its GPUs had spun until then, for as long as a collective takes to time out.
        waited_s: Option<f64>,
    },
    Hang {
        stretches: usize,
        power_w: Option<f64>,
        is_from_the_start: bool,
        end: HangEnd,
        /// The rank that stands out, which may be this one.
        awaited: Option<Box<Neighbour>>,
    },
    Starved {
        util_pct: f64,
        bottleneck: Bottleneck,
    },
    RamGrowth {
        from_mib: f64,
        to_mib: f64,
        /// Its own, or else all the host's RAM.
        limit_mib: Option<f64>,
        has_ended: bool,
        is_grave: bool,
    },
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
        /// Set if it spun for much of that time.
        spinning_s: Option<f64>,
        has_pauses: bool,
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
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HangEnd {
    WentOn,
    Left,
    /// The logs end first.
    Unseen,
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

/// Another run on the same GPU or MIG instance at the same time.
#[derive(Clone)]
pub struct Neighbour {
    pub run: Label,
    pub gpu: Arc<Gpu>,
    pub when: Period,
    pub peak_memory_mib: Option<f64>,
}

macro_rules! kinds {
    ($($kind:ident = $name:literal,)+) => {
        /// In the order in which they are worth reading.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum FindingKind { $($kind),+ }

        impl FindingKind {
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),+ }
            }
        }

        impl Facts {
            fn kind(&self) -> FindingKind {
                match self { $(Self::$kind { .. } => FindingKind::$kind),+ }
            }
        }
    };
}

kinds! {
    HostLost = "host_lost",
    Fault = "fault",
    OutOfRam = "out_of_ram",
    OutOfMemory = "out_of_memory",
    Crashed = "crashed",
    Hang = "hang",
    Straggler = "straggler",
    Throttled = "throttled",
    UnusedGpu = "unused_gpu",
    Idle = "idle",
    Starved = "starved",
    LowActivity = "low_activity",
    Oversized = "oversized",
    MemoryGrowth = "memory_growth",
    RamGrowth = "ram_growth",
    MemoryFull = "memory_full",
    Neighbour = "neighbour",
    NoData = "no_data",
}

impl Finding {
    /// One about a whole host, which concerns no run and no GPU's hours.
    pub fn of_host(facts: Facts, host: &Name, when: Period) -> Self {
        Self {
            facts,
            run: None,
            gpu: Arc::new(Gpu { host: host.clone(), ..Gpu::default() }),
            mig_uuid: Name::default(),
            when: Some(when),
            seconds: when.seconds(),
            gpu_hours: 0.0,
            at_stake_gpu_hours: 0.0,
            after_fault: None,
            is_open: false,
        }
    }

    pub fn kind(&self) -> FindingKind {
        match self.facts {
            Facts::HostLost { cause: SilenceCause::Stopped, .. } => FindingKind::NoData,
            _ => self.facts.kind(),
        }
    }

    /// Whether the administrator should hear of it, whoever's run it met and however briefly.
    pub fn is_about_the_machines(&self) -> bool {
        match &self.facts {
            Facts::Fault { alarms, .. } => self.is_open || !alarms[0].cause.is_a_programs_own(),
            Facts::HostLost { .. } | Facts::Throttled { .. } | Facts::Straggler { .. } => true,
            _ => false,
        }
    }

    pub fn is_hung_in_its_last_row(&self) -> bool {
        matches!(self.facts, Facts::Hang { end: HangEnd::Unseen, .. })
    }

    /// Whether it says why its run ended.
    pub fn tells_the_ending(&self) -> bool {
        match self.facts {
            Facts::HostLost { is_survived: true, .. } => false,
            Facts::HostLost { .. } | Facts::OutOfMemory { .. } | Facts::Crashed { .. } => {
                self.run.is_some()
            }
            Facts::Fault { left_then: has_ended, .. }
            | Facts::OutOfRam { ended_then: has_ended, .. } => has_ended,
            Facts::Hang { end, .. } => end == HangEnd::Left,
            _ => false,
        }
    }

    pub fn severity(&self) -> Severity {
        match &self.facts {
            // A program's own Xid is only a warning to the machine, but not to the job that it ends.
            Facts::Fault { alarms, left_then: true } if alarms[0].cause.is_a_programs_own() => {
                Severity::Error
            }
            Facts::Fault { alarms, .. } => alarms[0].severity,
            Facts::HostLost { cause: SilenceCause::Stopped, .. }
            | Facts::RamGrowth { is_grave: false, .. }
            | Facts::Oversized { .. }
            | Facts::MemoryFull { .. }
            | Facts::Neighbour { .. }
            | Facts::NoData { .. } => Severity::Info,
            Facts::HostLost { .. }
            | Facts::OutOfRam { .. }
            | Facts::Crashed { .. }
            | Facts::OutOfMemory { outcome: Some(_), .. } => Severity::Error,
            _ => Severity::Warning,
        }
    }
}
