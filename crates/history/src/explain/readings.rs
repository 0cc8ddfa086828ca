//! What a GPU did during one stay, or while no one held it.

use super::memory::raise;
use super::power_limit::{Capped, PowerLimits};
use super::slices::{SliceTotal, Slices};
use crate::frames::Entry;
use crate::frames::ROW_JITTER;
use model::mean::Mean;
use model::periods::{MINUTE, Period, Periods};
use model::rows::GpuRow;

/// A GPU is close to its total from this share of the memory that programs can have.
pub const FULL_SHARE: f64 = 0.95;
/// Below this utilization a GPU counts as idle.
const IDLE_BELOW_PCT: f64 = 0.5;
/// Below this utilization a GPU lowers its clock by choice, so the clock says nothing.
const CLOCK_COUNTS_FROM_PCT: f64 = 10.0;
/// A row that was slowed for this share of its time is more than a blip.
const SUSTAINED_SHARE: f64 = 0.25;

#[derive(Default)]
pub struct Readings {
    pub seconds: f64,
    /// After loading: the busiest of the cores, the video encoder and the decoder.
    pub util_pct: Mean,
    /// The same, over time.
    pub util_curve: UtilCurve,
    /// After loading.
    pub sm_active_pct: Mean,
    pub did_video_work: bool,
    /// Kept only where the processes' own rows do not say.
    pub idle: Periods,
    pub memory_total_mib: Option<f64>,
    /// Everyone's, and only from rows that lie wholly in the stay.
    pub memory_peak_mib: Option<f64>,
    /// The total less the driver's reserve.
    pub memory_usable_mib: Option<f64>,
    pub full_s: f64,
    pub full_span: Option<Period>,
    pub unslowed_clock_mhz: Mean,
    /// Most stays have none.
    pub slowdown: Option<Box<Slowdown>>,
    pub power_limits: PowerLimits,
    /// Kept only for teams with several GPUs.
    pub clocks: Option<Slices<ClockTotal>>,
}

pub struct UtilCurve(pub Slices<UtilTotal>);

impl Default for UtilCurve {
    fn default() -> Self {
        Self(Slices::new(30 * MINUTE, 32))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct UtilTotal {
    pub seconds: f32,
    pub pct_seconds: f32,
}

impl SliceTotal for UtilTotal {
    fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.pct_seconds += other.pct_seconds;
    }
}

/// Time slowed by heat or by the hardware. The power limit is not among the causes.
#[derive(Default)]
pub struct Slowdown {
    pub seconds: f64,
    pub sustained_s: f64,
    pub heat_s: f64,
    pub power_brake_s: f64,
    pub span: Option<Period>,
    pub clock_mhz: Mean,
    pub temperature_c: Option<i64>,
}

/// Each figure times seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockTotal {
    pub seconds: f32,
    mhz: f32,
    util_pct: f32,
    /// At the power limit, and not slowed for another reason.
    power_capped_s: f32,
}

impl ClockTotal {
    pub fn is_power_capped(self) -> bool {
        2.0 * self.power_capped_s >= self.seconds
    }

    pub fn mean_mhz(self) -> f64 {
        f64::from(self.mhz / self.seconds)
    }

    pub fn mean_util_pct(self) -> f64 {
        f64::from(self.util_pct / self.seconds)
    }
}

impl SliceTotal for ClockTotal {
    fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.mhz += other.mhz;
        self.util_pct += other.util_pct;
        self.power_capped_s += other.power_capped_s;
    }
}

/// How a row lies in a stay.
#[derive(Clone, Copy)]
pub struct Overlap {
    /// What the row's readings cover. `None` in a log without dates.
    pub period: Option<Period>,
    pub row_s: f64,
    pub held_s: f64,
    pub after_loading_s: f64,
}

impl Overlap {
    pub fn is_whole(self) -> bool {
        self.held_s >= 0.99 * self.row_s
    }
}

/// The longest of the times that a row gives for heat and for the hardware.
#[inline]
pub fn slowed_s(row: Entry<'_, GpuRow>) -> f64 {
    let hardware = row.throttle_hw_slowdown_s().unwrap_or(0.0);
    heat_s(row).max(hardware).max(row.throttle_hw_power_brake_s().unwrap_or(0.0))
}

#[inline]
fn heat_s(row: Entry<'_, GpuRow>) -> f64 {
    row.throttle_sw_thermal_s().unwrap_or(0.0).max(row.throttle_hw_thermal_s().unwrap_or(0.0))
}

impl Readings {
    /// What concerns every MIG instance of the GPU alike.
    #[inline]
    pub fn add_speed(&mut self, row: Entry<'_, GpuRow>, overlap: Overlap) {
        self.seconds += overlap.held_s;
        // In a row that it shares with the job before or after, only what cannot be theirs.
        let elsewhere_s = overlap.row_s - overlap.held_s;
        let slowed_s = slowed_s(row) - elsewhere_s;
        let clock_mhz = row.sm_clock_mhz().map(|mhz| mhz as f64);
        if slowed_s <= 0.0 {
            if overlap.is_whole() && row.gpu_util_pct() >= Some(CLOCK_COUNTS_FROM_PCT) {
                self.unslowed_clock_mhz.add(clock_mhz, overlap.held_s);
            }
            return;
        }
        let slowdown = self.slowdown.get_or_insert_default();
        slowdown.seconds += slowed_s;
        if slowed_s >= SUSTAINED_SHARE * overlap.row_s {
            slowdown.sustained_s += slowed_s;
        }
        slowdown.heat_s += heat_s(row).min(slowed_s);
        slowdown.power_brake_s += row.throttle_hw_power_brake_s().unwrap_or(0.0).min(slowed_s);
        slowdown.span = Period::around(slowdown.span, overlap.period);
        slowdown.clock_mhz.add(clock_mhz, slowed_s);
        slowdown.temperature_c = slowdown.temperature_c.max(row.temperature_c());
    }

    #[inline]
    pub fn add_clock(&mut self, row: Entry<'_, GpuRow>, period: Period) {
        let (Some(clocks), Some(mhz), Some(util_pct)) =
            (&mut self.clocks, row.sm_clock_mhz(), row.gpu_util_pct())
        else {
            return;
        };
        if util_pct >= CLOCK_COUNTS_FROM_PCT && mhz > 0 {
            let (mhz, util_pct) = (mhz as f32, util_pct as f32);
            let capped_s = (row.throttle_sw_power_cap_s().unwrap_or(0.0) - slowed_s(row)).max(0.0);
            let capped_share = (capped_s / period.seconds()) as f32;
            clocks.add(period, |seconds| ClockTotal {
                seconds,
                mhz: mhz * seconds,
                util_pct: util_pct * seconds,
                power_capped_s: capped_share * seconds,
            });
        }
    }

    #[inline]
    pub fn add_power_limit(&mut self, row: Entry<'_, GpuRow>, period: Period) {
        let Some(limit_w) = row.power_limit_w().filter(|watts| *watts > 0.0) else { return };
        raise(&mut self.power_limits.highest_w, Some(limit_w));
        let is_capped = row.throttle_sw_power_cap_s() > Some(period.seconds() / 2.0);
        if is_capped && slowed_s(row) == 0.0 && row.gpu_util_pct() >= Some(CLOCK_COUNTS_FROM_PCT) {
            let mut clock_mhz = Mean::default();
            clock_mhz.add(row.sm_clock_mhz().map(|mhz| mhz as f64), period.seconds());
            self.power_limits.add_capped(Capped { limit_w, span: period, clock_mhz });
        }
    }

    #[inline]
    pub fn add_load(&mut self, util_pct: Option<f64>, overlap: Overlap, notes_idleness: bool) {
        let Some(util_pct) = util_pct else { return };
        self.util_pct.add(Some(util_pct), overlap.after_loading_s);
        if let Some(period) = overlap.period
            && overlap.after_loading_s >= 0.99 * overlap.row_s
        {
            let total = |seconds| UtilTotal { seconds, pct_seconds: util_pct as f32 * seconds };
            self.util_curve.0.add(period, total);
        }
        if notes_idleness
            && util_pct < IDLE_BELOW_PCT
            && let Some(period) = overlap.period
        {
            self.idle.add_bridging(period, ROW_JITTER);
        }
    }

    #[inline]
    pub fn add_memory(&mut self, memory: MemoryReading, overlap: Overlap) {
        let Some(total_mib) = memory.total_mib.filter(|mib| *mib > 0.0) else { return };
        let usable_mib = total_mib - memory.reserved_mib.unwrap_or(0.0);
        raise(&mut self.memory_total_mib, Some(total_mib));
        raise(&mut self.memory_usable_mib, Some(usable_mib));
        if !overlap.is_whole() {
            return;
        }
        raise(&mut self.memory_peak_mib, memory.peak_mib);
        if memory.peak_mib >= Some(FULL_SHARE * usable_mib) {
            self.full_s += overlap.held_s;
            self.full_span = Period::around(self.full_span, overlap.period);
        }
    }
}

/// Of a GPU or of a MIG instance.
#[derive(Clone, Copy)]
pub struct MemoryReading {
    pub peak_mib: Option<f64>,
    pub reserved_mib: Option<f64>,
    pub total_mib: Option<f64>,
}

impl MemoryReading {
    #[inline]
    pub fn of_gpu(row: Entry<'_, GpuRow>) -> Self {
        Self {
            peak_mib: row.memory_used_max_mib().or(row.memory_used_mib()),
            reserved_mib: row.memory_reserved_mib(),
            total_mib: row.memory_total_mib(),
        }
    }
}
