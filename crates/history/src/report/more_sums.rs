//! The running totals of the figures that are worked out only on request.

use super::amounts::MoreFigures;
use super::exact::{ExactMean, Sum};
use model::rows::ActivityRow;

pub const ACTIVITY_COLUMNS: [&str; 3] = ["duration_s", "sm_active_pct", "tensor_active_pct"];

/// Hours and energy that are priced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub seconds: Sum,
    joules: Sum,
    /// Each second times the price of an hour of its model.
    priced_seconds: Sum,
}

impl Charge {
    pub fn add(&mut self, seconds: Option<f64>, joules: Option<f64>, price: Option<f64>) {
        self.seconds.add(seconds);
        self.joules.add(joules);
        if let (Some(seconds), Some(price)) = (seconds, price) {
            self.priced_seconds.add(Some(seconds * price));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.seconds.merge(other.seconds);
        self.joules.merge(other.joules);
        self.priced_seconds.merge(other.priced_seconds);
    }

    pub fn less(self, part: Self) -> Self {
        Self {
            seconds: self.seconds.less(part.seconds),
            joules: self.joules.less(part.joules),
            priced_seconds: self.priced_seconds.less(part.priced_seconds),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ActivityMeans {
    sm: ExactMean,
    tensor: ExactMean,
}

impl ActivityMeans {
    pub fn add(&mut self, row: &ActivityRow, seconds: Option<f64>) {
        self.sm.add(row.sm_active_pct, seconds);
        self.tensor.add(row.tensor_active_pct, seconds);
    }

    pub fn merge(&mut self, other: Self) {
        self.sm.merge(other.sm);
        self.tensor.merge(other.tensor);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MoreSums {
    pub util: ExactMean,
    pub activity: ActivityMeans,
    pub reservation_rows: u64,
    pub reserved: Sum,
    pub unused: Sum,
    pub down: Sum,
    pub billed: Charge,
    /// The part of `billed` that the GPUs' own rows lack.
    pub billed_while_down: Charge,
    joint_memory_mib: Option<f64>,
    /// Merging leaves it as it is, since peaks do not add up.
    pub peak_gpus: Option<u32>,
}

impl MoreSums {
    pub fn reach_joint_memory(&mut self, mib: Option<f64>) {
        if mib > self.joint_memory_mib {
            self.joint_memory_mib = mib;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.util.merge(other.util);
        self.activity.merge(other.activity);
        self.reservation_rows += other.reservation_rows;
        self.reserved.merge(other.reserved);
        self.unused.merge(other.unused);
        self.down.merge(other.down);
        self.billed.merge(other.billed);
        self.billed_while_down.merge(other.billed_while_down);
        self.reach_joint_memory(other.joint_memory_mib);
    }

    pub fn figures(&self) -> MoreFigures {
        MoreFigures {
            held_hours: None,
            mean_sm_active_pct: self.activity.sm.value(),
            mean_tensor_active_pct: self.activity.tensor.value(),
            peak_gpu_memory_mib: self.joint_memory_mib,
            peak_gpus_in_use: self.peak_gpus.map(f64::from),
            reserved_hours: self.reserved.hours(),
            unused_hours: self.unused.hours(),
            down_hours: self.down.hours(),
            billed_hours: self.billed.seconds.hours(),
            billed_kwh: self.billed.joules.kwh(),
            cost_by_model: self.billed.priced_seconds.hours(),
        }
    }
}
