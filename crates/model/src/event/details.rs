//! The facts of those events that have several causes or forms.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::severity::Severity;
use crate::file_name::FileName;
use crate::poll::Attribution;
use crate::reservation::ReservationHolder;
use crate::run::{Ending, Exit, OomCause, RunIdentity};
use crate::units::Bytes;

/// A process that an event names. It displays as `python (PID 41)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessLabel {
    pub pid: u32,
    pub owner: Arc<Attribution>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IdleHolder {
    Process { process: ProcessLabel, memory: Option<Bytes> },
    Reservation(Arc<ReservationHolder>),
}

/// Those of one run that were noticed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OomKills {
    pub run: Arc<RunIdentity>,
    pub count: u64,
    /// The PID and the name of the first, if the kernel log gave them.
    pub victim: Option<(u32, String)>,
    pub cause: Option<OomCause>,
    pub limit: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunSummary {
    pub run: Arc<RunIdentity>,
    pub length: Duration,
    pub ending: Option<Ending>,
    pub exit: Option<Exit>,
    pub peak_ram: Option<Bytes>,
    /// On one GPU.
    pub peak_gpu_memory: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The words that follow "stopped", as "after --count rows".
    Ended(String),
    /// A reload named another host or directory.
    Moved { host: String, dir: PathBuf },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ViewLimit {
    KernelLog {
        path: PathBuf,
        error: String,
    },
    NoFileLocks {
        dir: PathBuf,
    },
    ProcessListUnreadable,
    ProcessListReadableAgain,
    ActivityDenied,
    /// What the probe of the host's processes cannot see, in its own words.
    Host {
        severity: Severity,
        explanation: String,
    },
}

impl ViewLimit {
    pub fn severity(&self) -> Severity {
        match self {
            Self::Host { severity, .. } => *severity,
            Self::ProcessListUnreadable | Self::ActivityDenied => Severity::Warning,
            _ => Severity::Info,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Implausibility {
    Value(f64),
    BrokenCounter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GapCause {
    /// gpulogd did not run for this long.
    Paused(Duration),
    /// The poll waited for a driver call that stalled.
    Stalled(Duration),
    /// Recording ended before the last poll was answered.
    Abandoned(Duration),
    Unknown(Duration),
    ClockStepped(TimeDelta),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Repair {
    StartedAnew,
    DiscardedTemporary,
    FinishedCompression,
    DiscardedGzip,
    DiffersFromGzip,
    DeletedEmpty,
    Trimmed(Bytes),
    Failed { error: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteFailure {
    RowsWait { cause: String, room: Bytes },
    Sync { dir: PathBuf, error: String },
    Retention { dir: PathBuf, error: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowLoss {
    /// More than `room` waited to be written.
    Overflow { from: DateTime<Utc>, to: DateTime<Utc>, room: Bytes },
    /// They were still waiting when a reload moved the recording out of `dir`.
    LeftBehind { dir: PathBuf },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    /// The flag of the setting that called for it.
    pub setting: &'static str,
    pub count: usize,
    pub first: FileName,
    pub last: FileName,
    pub size: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookFailure {
    CannotRun { error: String },
    Failed { event: &'static str, status: ExitStatus },
    TimedOut { event: &'static str, after: Duration },
    FellBehind { events: usize },
    CutOffByStop { events: usize },
}
