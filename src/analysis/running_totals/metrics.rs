//! The latest readings and the totals since the start, as `/metrics` shows them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::activity::ActivityMetrics;
use model::attention::Attention;
use model::moment::Moment;
use model::reading::{Identity, Sample, Status};
use model::state::WriteHealth;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub polled_at: Option<Moment>,
    /// How long after that the readings are stale, as they are while a poll hangs.
    pub fresh_for: Duration,
    pub polls: u64,
    pub driver_time: Duration,
    pub driver_version: Arc<str>,
    pub is_driver_up: bool,
    pub gpus: BTreeMap<u32, GpuMetrics>,
    pub users: BTreeMap<String, UserTotals>,
    pub accounts: BTreeMap<String, AccountTotals>,
    pub oom_kills: Option<u64>,
    pub health: WriteHealth,
    pub attention: Vec<Attention>,
}

#[derive(Clone, Debug)]
pub struct GpuMetrics {
    pub index: Option<u32>,
    pub identity: Arc<Identity>,
    pub status: Status,
    /// With the latest details and health, and without its processes.
    pub sample: Option<Sample>,
    pub process_count: Option<usize>,
    pub spinning_s: Option<f64>,
    pub totals: GpuTotals,
}

/// Unknown until a first value is known.
#[derive(Clone, Debug, Default)]
pub struct GpuTotals {
    pub energy_j: Option<f64>,
    pub throttled_s: Option<f64>,
    /// In the order of [`Reasons::TIMED`](model::throttle::Reasons::TIMED).
    pub throttle_s: [Option<f64>; 5],
    pub idle_held_s: Option<f64>,
    pub activity: ActivityMetrics,
    pub ecc_corrected: Option<u64>,
    pub ecc_uncorrected: Option<u64>,
    pub xids: u64,
    pub last_xid: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AccountTotals {
    pub reserved_time_s: Option<f64>,
    pub unused_time_s: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct UserTotals {
    pub gpu_time_s: Option<f64>,
    pub idle_time_s: Option<f64>,
    pub energy_j: Option<f64>,
}
