//! The numbers of one line of a report.

use chrono::{DateTime, Utc};

/// Of the GPUs themselves, or of what processes were charged. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub samples: u64,
    /// GPU-hours: those covered by readings, or the processes' shares of them.
    pub hours: Option<f64>,
    pub energy_kwh: Option<f64>,
    /// The highest of one GPU, or of one process on one GPU.
    pub peak_memory_mib: Option<f64>,
    /// Of the processes.
    pub idle_hours: Option<f64>,
    /// The part of `hours` of which it is unknown whether it was idle, as under MIG.
    pub undecided_hours: Option<f64>,
    /// Means are per GPU.
    pub mean_util_pct: Option<f64>,
    /// GPUs only, like the throttling.
    pub mean_power_w: Option<f64>,
    pub throttled_hours: Option<f64>,
    /// In the order of `Reasons::TIMED`. Empty for processes, whose lines are many.
    pub throttled_hours_by_reason: Box<[Option<f64>]>,
    /// The end of the last row.
    pub last_seen: Option<DateTime<Utc>>,
    /// Whether any of its rows is an interval, rather than a single reading.
    pub has_intervals: bool,
    /// Boxed, since a report can have millions of lines and most reports need none of these.
    pub more: Option<Box<MoreFigures>>,
}

/// The figures that are worked out only on request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MoreFigures {
    /// GPUs only: the part of their hours that processes were charged for.
    pub held_hours: Option<f64>,
    pub mean_sm_active_pct: Option<f64>,
    pub mean_tensor_active_pct: Option<f64>,
    pub peak_gpu_memory_mib: Option<f64>,
    pub peak_gpus_in_use: Option<f64>,
    pub reserved_hours: Option<f64>,
    pub unused_hours: Option<f64>,
    /// The part of `reserved_hours` for which the GPU has no readings.
    pub down_hours: Option<f64>,
    pub billed_hours: Option<f64>,
    /// Without the building's overhead.
    pub billed_kwh: Option<f64>,
    /// The billed hours, each at its model's price.
    pub cost_by_model: Option<f64>,
}

impl Figures {
    pub fn more(&self) -> MoreFigures {
        self.more.as_deref().copied().unwrap_or_default()
    }

    /// Single readings log 0 s and 0 J, but the time and the energy around them are not known.
    pub fn forget_sums_of_single_readings(&mut self) {
        if self.has_intervals {
            return;
        }
        let time = [&mut self.hours, &mut self.idle_hours, &mut self.undecided_hours];
        let others = [&mut self.energy_kwh, &mut self.throttled_hours];
        let billed = self.more.iter_mut().flat_map(|more| {
            let MoreFigures { held_hours, billed_hours, billed_kwh, .. } = &mut **more;
            [held_hours, billed_hours, billed_kwh]
        });
        for sum in time.into_iter().chain(others).chain(billed) {
            if *sum == Some(0.0) {
                *sum = None;
            }
        }
    }
}
