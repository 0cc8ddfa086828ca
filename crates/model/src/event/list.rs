//! Every event, declared once: its facts, its name, its usual severity and its line in the manual.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::details::{
    Deletion, GapCause, HookFailure, IdleHolder, Implausibility, OomKills, ProcessLabel, Repair,
    RowLoss, RunSummary, StopReason, ViewLimit, WriteFailure,
};
use super::problem::Problem;
use super::severity::Severity;
use super::xid::{SwitchError, XidReport};
use crate::file_name::FileName;
use crate::health::PcieLink;
use crate::query::DisabledCall;
use crate::reading::{FailedReading, Identity};
use crate::reservation::ReservationProblem;
use crate::run::RunIdentity;
use crate::units::Bytes;

macro_rules! events {
    ($(
        $(#[doc = $help:literal])+
        $kind:ident $({ $($fact:ident: $type:ty),+ })? = $name:literal, $severity:ident;
    )+) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Event {
            $($(#[doc = $help])+ $kind $({ $($fact: $type),+ })?),+
        }

        /// An event without its facts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum EventKind { $($kind),+ }

        impl Event {
            pub fn kind(&self) -> EventKind {
                match self { $(Self::$kind { .. } => EventKind::$kind),+ }
            }
        }

        impl EventKind {
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            /// The `event` cell.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),+ }
            }

            pub fn usual_severity(self) -> Severity {
                match self { $(Self::$kind => Severity::$severity),+ }
            }

            pub fn help(self) -> &'static str {
                match self { $(Self::$kind => concat!($($help),+).trim_start()),+ }
            }
        }
    };
}

events! {
    /// Recording began. Gives the version, log format, driver and settings.
    Started { driver: String, settings: String } = "started", Info;
    /// Recording ended in good order.
    Stopped { reason: StopReason } = "stopped", Info;
    /// New settings are in force.
    Reloaded { settings: String } = "reloaded", Info;
    /// The new settings were bad, so the old ones stay.
    ReloadFailed { error: String } = "reload_failed", Warning;
    /// Something cannot be seen from here: the kernel log, other users' processes, the host's
    /// PIDs or a GPU's process list. A warning where it leaves cells empty.
    LimitedView { limit: ViewLimit } = "limited_view", Info;
    /// A GPU answered for the first time. Gives its model, PCI address and serial.
    GpuFound { identity: Identity } = "gpu_found", Info;
    /// A GPU fell off the bus, vanished or answers only with errors.
    GpuLost { index: Option<u32>, cause: String } = "gpu_lost", Error;
    /// The calls that read a GPU have not returned within `--stall-timeout`.
    GpuStalled { index: u32, cause: String } = "gpu_stalled", Error;
    /// A lost or stalled GPU answers again.
    GpuRecovered { index: u32, after: Duration } = "gpu_recovered", Info;
    /// The driver went away, or crashed or hung the probe.
    DriverLost { cause: String } = "driver_lost", Error;
    /// The driver answers again.
    DriverRecovered { version: String, after: Duration } = "driver_recovered", Info;
    /// The driver reported a fault. `code` is the Xid, if it has one. The message says what it
    /// means, what to do and who was on the GPU. [Xids](xids.md) gives each one's severity.
    Xid { report: XidReport } = "xid", Error;
    /// An NVSwitch reported a fault. `code` is its [SXid](xids.md#nvswitches). A warning if it is
    /// not fatal.
    SwitchError { error: SwitchError } = "switch_error", Error;
    /// New memory errors. A warning if all were corrected.
    EccError { count: u64, were_corrected: bool } = "ecc_error", Error;
    /// The driver asks for a reset, a reboot or a drain, or the NVLink fabric has failed. A drain
    /// alone, or a recovery of the IMEX domain, is a warning.
    RecoveryNeeded { problem: Problem } = "recovery_needed", Error;
    /// Memory rows or pages wait for repair, or more were given up for uncorrectable errors. An
    /// error if no more can be.
    MemoryDegraded { problem: Problem } = "memory_degraded", Warning;
    /// The PCIe link is narrower or slower than it has been or replays often, or an NVLink or its
    /// fabric is down, has errors or is wrongly configured. Or an InfiniBand port went down.
    LinkDegraded { problem: Problem } = "link_degraded", Warning;
    /// A `recovery_needed`, `memory_degraded` or `link_degraded` has cleared.
    HealthRecovered { problem: Problem } = "health_recovered", Info;
    /// The PCIe link has never had its maximum width or generation, as on many cloud machines. Once
    /// for each GPU.
    LinkLimited { best: PcieLink, max: PcieLink } = "link_limited", Info;
    /// A reading that cannot be true, or a counter that went back, was left out.
    ImplausibleReading { column: String, why: Implausibility } = "implausible_reading", Warning;
    /// A call failed on a GPU that otherwise answers. Names the columns that it leaves without a
    /// reading.
    ReadingFailed { failure: FailedReading } = "reading_failed", Warning;
    /// An optional call kept hanging or crashing, and is no longer made on this GPU.
    ReadingDisabled { call: DisabledCall } = "reading_disabled", Warning;
    /// A process was first seen on a GPU.
    ProcessStarted { process: ProcessLabel } = "process_started", Info;
    /// A process left a GPU. Gives its lifetime, peak memory and energy.
    ProcessEnded {
        process: ProcessLabel, lifetime: Duration, peak: Option<Bytes>, energy_j: Option<f64>
    } = "process_ended", Info;
    /// The kernel killed a process of a run for memory, and `pid` is the one killed. `code` is 3 if
    /// the run reached its limit, 0 if the whole host ran out, and empty if that is unknown.
    OomKill { kills: OomKills } = "oom_kill", Warning;
    /// A run ended. Gives its length, peaks and ending.
    RunEnded { summary: RunSummary } = "run_ended", Info;
    /// A command that `time --log-dir` records has marked a phase. The message is its name.
    Phase { run: Arc<RunIdentity>, name: String } = "phase", Info;
    /// A process has held a GPU idle, or a reservation has gone unused, for `--idle-alert`. Once
    /// per stretch.
    HeldIdle { holder: IdleHolder, lasted: Duration } = "held_idle", Warning;
    /// A GPU has [looked busy and done no work](explain.md#hangs) for 15 minutes, or for
    /// `--idle-alert` if that is shorter. Once per stretch.
    HangSuspected { process: ProcessLabel, lasted: Duration } = "hang_suspected", Warning;
    /// A job or pod has a process on a GPU that it did not reserve.
    UnreservedUse { process: ProcessLabel } = "unreserved_use", Warning;
    /// A scheduler's file, or a GPU that it names, could not be used. Says what is left out.
    ReservationIgnored { problem: ReservationProblem } = "reservation_ignored", Warning;
    /// Time is missing that no other event explains: a poll waited for a stalled call, gpulogd was
    /// stopped, or the machine was suspended. Or the clock stepped.
    Gap { cause: GapCause } = "gap", Warning;
    /// The previous run was killed, or the power was cut.
    UncleanShutdown { last_row: Option<DateTime<Utc>> } = "unclean_shutdown", Warning;
    /// A torn row or a half-made gzip was cleaned up, or a file that vanished was started anew.
    FileRepaired { file: FileName, repair: Repair } = "file_repaired", Warning;
    /// The disk refused or stalled a write, so rows waited in memory.
    WriteFailed { failure: WriteFailure } = "write_failed", Error;
    /// The disk takes rows again.
    WriteRecovered = "write_recovered", Info;
    /// The oldest waiting rows were given up. Gives their number and span.
    RowsDropped { rows: u64, loss: RowLoss } = "rows_dropped", Error;
    /// Retention deleted old files.
    FilesDeleted { deletion: Deletion } = "files_deleted", Info;
    /// The `--on-event` program could not be run, failed, took too long or fell behind.
    HookFailed { program: PathBuf, failure: HookFailure } = "hook_failed", Warning;
}

impl EventKind {
    /// They name no GPU, and yet concern no one else on the host.
    pub const OF_RUNS: [Self; 3] = [Self::OomKill, Self::RunEnded, Self::Phase];
}

impl Event {
    pub fn of_problem(problem: Problem) -> Self {
        use super::problem::HealthSubject::{Pages, RecoveryAction, Repair, Rows};
        match (problem.subject(), &problem) {
            (RecoveryAction, _) | (_, Problem::FabricFailed { .. }) => {
                Self::RecoveryNeeded { problem }
            }
            (Rows | Pages | Repair, _) => Self::MemoryDegraded { problem },
            _ => Self::LinkDegraded { problem },
        }
    }

    /// The usual one of its kind, unless its facts say otherwise.
    pub fn severity(&self) -> Severity {
        match self {
            Self::LimitedView { limit } => limit.severity(),
            Self::Xid { report } => report.meaning().severity(),
            Self::SwitchError { error } => error.severity(),
            Self::EccError { were_corrected: true, .. } => Severity::Warning,
            Self::RecoveryNeeded { problem }
            | Self::MemoryDegraded { problem }
            | Self::LinkDegraded { problem } => problem.severity(),
            _ => self.kind().usual_severity(),
        }
    }

    /// The `code` cell.
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Xid { report } => report.code.number(),
            Self::SwitchError { error } => Some(error.code),
            Self::OomKill { kills } => kills.cause.map(|cause| cause as u32),
            _ => None,
        }
    }

    /// The run that it is about.
    pub fn run(&self) -> Option<&RunIdentity> {
        match self {
            Self::OomKill { kills: OomKills { run, .. } }
            | Self::RunEnded { summary: RunSummary { run, .. } }
            | Self::Phase { run, .. } => Some(run),
            _ => None,
        }
    }

    /// The machine may be about to die, so the open row is closed and synced.
    pub fn is_urgent(&self) -> bool {
        use EventKind::{DriverLost, GpuLost, GpuStalled, SwitchError, Xid};
        self.severity() > Severity::Info
            && matches!(self.kind(), Xid | SwitchError | GpuLost | GpuStalled | DriverLost)
    }

    /// Warnings and errors, and the good news that someone who saw them is waiting for.
    pub fn is_for_operator(&self) -> bool {
        use EventKind::{DriverRecovered, GpuRecovered, HealthRecovered, Reloaded, WriteRecovered};
        self.severity() > Severity::Info
            || matches!(
                self.kind(),
                Reloaded | GpuRecovered | DriverRecovered | HealthRecovered | WriteRecovered
            )
    }
}
