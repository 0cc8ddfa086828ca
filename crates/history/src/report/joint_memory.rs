//! The most memory that some processes held together on one GPU.

use std::collections::HashMap;

use model::periods::{Period, Periods};
use model::rows::ProcessRow;

/// The recorder writes an interval's rows together, so one sum at a time is enough. In a file that
/// was sorted by some other column they lie apart, and then every interval's sum has to be kept.
#[derive(Default)]
pub struct JointMemory {
    peak_mib: Option<f64>,
    open: Option<(Period, f64)>,
    summed: Periods,
    /// Whether an interval came up again after its sum had been closed.
    pub is_scattered: bool,
    /// By the interval's end. Empty unless every sum is kept.
    every_sum: HashMap<i64, f64>,
}

impl JointMemory {
    pub const COLUMNS: [&str; 2] = ["running", "gpu_memory_mib"];

    pub fn add(&mut self, row: &ProcessRow, period: Option<Period>, keeps_every_sum: bool) {
        self.reach(row.gpu_memory_max_mib.or(row.gpu_memory_mib));
        // One that has ended may have made room for another.
        let (Some(period), Some(mib), None | Some(1)) = (period, row.gpu_memory_mib, row.running)
        else {
            return;
        };
        if keeps_every_sum {
            *self.every_sum.entry(period.end).or_default() += mib;
            return;
        }
        match &mut self.open {
            Some((open, sum)) if *open == period => *sum += mib,
            _ => {
                self.close();
                self.is_scattered |= self.summed.meet(period);
                self.summed.add(period);
                self.open = Some((period, mib));
            }
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        other.close();
        self.reach(other.peak_mib);
        self.is_scattered |=
            other.is_scattered || other.summed.iter().any(|it| self.summed.meet(it));
        self.summed.add_all(&other.summed);
        for (end, mib) in other.every_sum {
            *self.every_sum.entry(end).or_default() += mib;
        }
    }

    pub fn peak_mib(mut self) -> Option<f64> {
        self.close();
        self.every_sum.into_values().chain(self.peak_mib).reduce(f64::max)
    }

    fn close(&mut self) {
        let sum = self.open.take().map(|(_, mib)| mib);
        self.reach(sum);
    }

    fn reach(&mut self, mib: Option<f64>) {
        if mib > self.peak_mib {
            self.peak_mib = mib;
        }
    }
}
