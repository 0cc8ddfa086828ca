//! The running totals of one line.

use chrono::{DateTime, Utc};

use super::amounts::Figures;
use super::exact::{ExactMean, Sum};
use super::more_sums::MoreSums;
use model::rows::{GpuRow, ProcessRow, ReservationRow};

/// What the processes' shares are taken from.
pub const GPU_TOTAL_COLUMNS: [&str; 2] = ["duration_s", "energy_j"];
pub const GPU_READING_COLUMNS: [&str; 5] =
    ["memory_used_mib", "memory_used_max_mib", "gpu_util_pct", "power_w", "throttled_s"];
pub const THROTTLE_COLUMNS: [&str; 5] = [
    "throttle_sw_power_cap_s",
    "throttle_hw_slowdown_s",
    "throttle_sw_thermal_s",
    "throttle_hw_thermal_s",
    "throttle_hw_power_brake_s",
];
pub const PROCESS_COLUMNS: [&str; 4] =
    ["gpu_time_s", "idle_time_s", "energy_j", "gpu_memory_max_mib"];

pub trait Sums: Default + Send {
    fn merge(&mut self, other: &Self);
    fn figures(&self) -> Figures;
}

/// What GPUs and processes both have.
#[derive(Clone, Debug, Default)]
pub struct CommonSums {
    pub samples: u64,
    pub seconds: Sum,
    pub idle_seconds: Sum,
    /// The part of `seconds` whose idle time is unknown.
    pub undecided_seconds: Sum,
    pub joules: Sum,
    pub has_intervals: bool,
    pub peak_mib: Option<f64>,
    pub first: Option<DateTime<Utc>>,
    pub last: Option<DateTime<Utc>>,
    pub more: Option<Box<MoreSums>>,
}

impl CommonSums {
    pub fn more(&self) -> MoreSums {
        self.more.as_deref().copied().unwrap_or_default()
    }

    pub fn more_mut(&mut self) -> &mut MoreSums {
        self.more.get_or_insert_default()
    }

    /// Only its times: the rest is in [`MoreSums`].
    pub fn add_reservation(&mut self, row: &ReservationRow) {
        self.has_intervals = self.has_intervals || row.interval_start != row.timestamp;
        self.reach(None, row.interval_start, row.timestamp);
    }

    #[inline]
    pub fn add(&mut self, row: &ProcessRow) {
        self.samples += 1;
        self.seconds.add(row.gpu_time_s);
        self.idle_seconds.add(row.idle_time_s);
        if row.idle_time_s.is_none() {
            self.undecided_seconds.add(row.gpu_time_s);
        }
        self.has_intervals = self.has_intervals || row.interval_start != row.timestamp;
        self.joules.add(row.energy_j);
        self.reach(
            row.gpu_memory_max_mib.or(row.gpu_memory_mib),
            row.interval_start,
            row.timestamp,
        );
    }

    #[inline]
    pub fn add_gpu(&mut self, row: &GpuRow) {
        let peak = row.memory_used_max_mib.or(row.memory_used_mib);
        self.samples += 1;
        self.seconds.add(row.duration_s);
        self.has_intervals = self.has_intervals || row.interval_start != row.timestamp;
        self.joules.add(row.energy_j);
        self.reach(peak, row.interval_start, row.timestamp);
    }

    /// Rows without times can have a length too.
    pub fn covers_time(&self) -> bool {
        self.has_intervals || self.seconds.is_positive()
    }

    #[inline]
    fn reach(
        &mut self,
        mib: Option<f64>,
        first: Option<DateTime<Utc>>,
        last: Option<DateTime<Utc>>,
    ) {
        if mib > self.peak_mib {
            self.peak_mib = mib;
        }
        if first.is_some() && (self.first.is_none() || first < self.first) {
            self.first = first;
        }
        self.last = self.last.max(last);
    }
}

impl Sums for CommonSums {
    fn merge(&mut self, other: &Self) {
        self.samples += other.samples;
        self.seconds.merge(other.seconds);
        self.idle_seconds.merge(other.idle_seconds);
        self.undecided_seconds.merge(other.undecided_seconds);
        self.joules.merge(other.joules);
        self.has_intervals |= other.has_intervals;
        self.reach(other.peak_mib, other.first, other.last);
        if let Some(more) = &other.more {
            self.more_mut().merge(more);
        }
    }

    fn figures(&self) -> Figures {
        let mut figures = Figures {
            samples: self.samples,
            hours: self.seconds.hours(),
            idle_hours: self.idle_seconds.hours(),
            energy_kwh: self.joules.kwh(),
            peak_memory_mib: self.peak_mib,
            undecided_hours: self.undecided_seconds.hours(),
            last_seen: self.last,
            has_intervals: self.covers_time(),
            ..Figures::default()
        };
        let Some(more) = &self.more else { return figures };
        figures.mean_util_pct = more.util.value();
        figures.more = Some(Box::new(more.figures()));
        if self.samples == 0 && more.unused.is_positive() {
            // It reserved GPUs, and was seen to run nothing.
            for used in [&mut figures.hours, &mut figures.idle_hours, &mut figures.energy_kwh] {
                used.get_or_insert(0.0);
            }
        }
        figures
    }
}

#[derive(Clone, Debug, Default)]
pub struct GpuSums {
    pub usage: CommonSums,
    pub util: ExactMean,
    pub power: ExactMean,
    /// The seconds whose energy is unknown.
    pub unmetered: Sum,
    pub throttled: Sum,
    pub by_reason: [Sum; 5],
}

impl GpuSums {
    #[inline]
    pub fn add(&mut self, row: &GpuRow) {
        self.usage.add_gpu(row);
        self.util.add(row.gpu_util_pct, row.duration_s);
        self.power.add(row.power_w, row.duration_s);
        if row.energy_j.is_none() {
            self.unmetered.add(row.duration_s);
        }
        self.throttled.add(row.throttled_s);
        let by_reason = [
            row.throttle_sw_power_cap_s,
            row.throttle_hw_slowdown_s,
            row.throttle_sw_thermal_s,
            row.throttle_hw_thermal_s,
            row.throttle_hw_power_brake_s,
        ];
        self.by_reason.iter_mut().zip(by_reason).for_each(|(sum, seconds)| sum.add(seconds));
    }
}

impl Sums for GpuSums {
    fn merge(&mut self, other: &Self) {
        self.usage.merge(&other.usage);
        self.util.merge(other.util);
        self.power.merge(other.power);
        self.unmetered.merge(other.unmetered);
        self.throttled.merge(other.throttled);
        self.by_reason.iter_mut().zip(other.by_reason).for_each(|(sum, more)| sum.merge(more));
    }

    fn figures(&self) -> Figures {
        Figures {
            mean_util_pct: self.util.value(),
            mean_power_w: self.power.value(),
            throttled_hours: self.throttled.hours(),
            throttled_hours_by_reason: self.by_reason.map(Sum::hours).into(),
            ..self.usage.figures()
        }
    }
}
