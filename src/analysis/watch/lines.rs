//! What `watch` shows.

use std::time::Duration;

use chrono::{DateTime, Utc};

use model::reading::{Memory, Status};
use model::throttle::Reasons;
use model::units::Bytes;

/// One GPU at one tick.
#[derive(Clone, Debug)]
pub struct WatchLine {
    pub gpu_index: u32,
    pub status: Status,
    pub memory: Option<Memory>,
    /// Since the previous line.
    pub change_mib: Option<f64>,
    pub util_pct: Option<u32>,
    pub power_w: Option<f64>,
    pub temperature_c: Option<u32>,
    /// Any that held the GPU back since the previous line.
    pub throttling: Option<Reasons>,
    pub jump: Option<Jump>,
    pub passed_peak: Option<PassedPeak>,
    pub holders: Vec<WatchedProcess>,
}

/// A change in memory above the threshold.
#[derive(Clone, Debug)]
pub struct Jump {
    pub is_spike: bool,
    /// The largest first.
    pub causes: Vec<Cause>,
}

/// Memory that came and went between two lines, and stood above both by more than the threshold.
#[derive(Clone, Debug)]
pub struct PassedPeak {
    pub used: Bytes,
    pub causes: Vec<Cause>,
}

/// A process on a GPU. Empty text is unknown.
#[derive(Clone, Debug)]
pub struct WatchedProcess {
    pub pid: u32,
    pub name: String,
    pub user: String,
    pub memory: Option<Bytes>,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub holder: WatchedProcess,
    pub is_growth: bool,
    /// Unknown where the driver lists a process without its memory.
    pub change_mib: Option<f64>,
}

/// One GPU's memory over every poll, those between lines included.
#[derive(Clone, Debug, Default)]
pub struct WatchSummary {
    pub gpu_index: u32,
    pub highest: Option<(Memory, DateTime<Utc>)>,
    /// What was in use, and when on the steady clock.
    pub first: Option<(Bytes, Duration)>,
    pub last: Option<(Bytes, Duration)>,
}
