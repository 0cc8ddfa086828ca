//! What a GPU did during one stay, or while no one held it.

use super::slices::Slices;
use crate::frames::{Entry, ROW_JITTER};
use crate::plot::bins::Absorb;
use crate::runs::raise;
use model::mean::Mean;
use model::periods::{Period, Periods, SECOND};
use model::rows::GpuRow;
use model::rules::ending::{FULL_SHARE, Fullness, MemoryWatch};
use model::rules::spin::LONGEST_UNKNOWN_S;

/// Below this utilization a GPU counts as idle.
const IDLE_BELOW_PCT: f64 = 0.5;
/// Below this utilization a GPU lowers its clock by choice, so the clock says nothing.
const CLOCK_COUNTS_FROM_PCT: f64 = 10.0;
/// A row that was slowed for this share of its time is more than a blip.
const SUSTAINED_SHARE: f64 = 0.25;

/// Memory is judged in no more slices than this, which smooths over the steps of a long run.
pub const MOST_LEVELS: i64 = 120;

#[derive(Default)]
pub struct Readings {
    pub seconds: f64,
    /// After loading: the busiest of the cores, the video encoder and the decoder. Spinning is 0.
    pub util_pct: Mean,
    /// After loading.
    pub sm_active_pct: Mean,
    pub did_video_work: bool,
    /// Kept only where the processes' own rows do not say.
    pub idle: Periods,
    pub spinning: Periods,
    pub spinning_power_w: Mean,
    pub knows_spinning: bool,
    pub watch: MemoryWatch,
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
    pub highest_limit_w: Option<f64>,
    pub capped: Option<Box<Capped>>,
    pub slices: Slices<Totals>,
}

/// Each figure times seconds.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// From the rows after loading.
    pub util_s: f32,
    pub util_pct: f32,
    /// That of its own processes.
    mib: f32,
    pub clock: ClockTotal,
}

impl Absorb for Totals {
    #[inline]
    fn absorb(&mut self, other: Self) {
        self.util_s += other.util_s;
        self.util_pct += other.util_pct;
        self.mib += other.mib;
        self.clock.seconds += other.clock.seconds;
        self.clock.mhz += other.clock.mhz;
        self.clock.util_pct += other.clock.util_pct;
        self.clock.power_capped_s += other.clock.power_capped_s;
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

/// Time at the lowest power limit that held the GPU back.
pub struct Capped {
    pub limit_w: f64,
    pub span: Period,
    pub clock_mhz: Mean,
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
        let (Some(mhz), Some(util_pct)) = (row.sm_clock_mhz(), row.gpu_util_pct()) else { return };
        if util_pct >= CLOCK_COUNTS_FROM_PCT && mhz > 0 {
            let (mhz, util_pct) = (mhz as f32, util_pct as f32);
            let capped_s = (row.throttle_sw_power_cap_s().unwrap_or(0.0) - slowed_s(row)).max(0.0);
            let capped_share = (capped_s / period.seconds()) as f32;
            let clock = |seconds| ClockTotal {
                seconds,
                mhz: mhz * seconds,
                util_pct: util_pct * seconds,
                power_capped_s: capped_share * seconds,
            };
            self.slices
                .add(period, |seconds| Totals { clock: clock(seconds), ..Totals::default() });
        }
    }

    #[inline]
    pub fn add_power_limit(&mut self, row: Entry<'_, GpuRow>, period: Period) {
        let Some(limit_w) = row.power_limit_w().filter(|watts| *watts > 0.0) else { return };
        raise(&mut self.highest_limit_w, Some(limit_w));
        let is_capped = row.throttle_sw_power_cap_s() > Some(period.seconds() / 2.0);
        if is_capped && slowed_s(row) == 0.0 && row.gpu_util_pct() >= Some(CLOCK_COUNTS_FROM_PCT) {
            self.capped.take_if(|known| known.limit_w > limit_w);
            let first = || Box::new(Capped { limit_w, span: period, clock_mhz: Mean::default() });
            let capped = self.capped.get_or_insert_with(first);
            if capped.limit_w == limit_w {
                capped.span = capped.span.joined(period);
                capped.clock_mhz.add(row.sm_clock_mhz().map(|mhz| mhz as f64), period.seconds());
            }
        }
    }

    pub fn lowest_limit_w(&self) -> Option<f64> {
        self.capped.as_ref().map(|capped| capped.limit_w).or(self.highest_limit_w)
    }

    #[inline]
    pub fn add_load(&mut self, util_pct: Option<f64>, overlap: Overlap, notes_idleness: bool) {
        let Some(util_pct) = util_pct else { return };
        self.util_pct.add(Some(util_pct), overlap.after_loading_s);
        if let Some(period) = overlap.period
            && overlap.after_loading_s >= 0.99 * overlap.row_s
        {
            let pct = util_pct as f32;
            self.slices.add(period, |util_s| Totals {
                util_s,
                util_pct: pct * util_s,
                ..Totals::default()
            });
        }
        if notes_idleness
            && util_pct < IDLE_BELOW_PCT
            && let Some(period) = overlap.period
        {
            self.idle.add_bridging(period, ROW_JITTER);
        }
    }

    /// Takes the place of its load and its clock. `goes_on` is whether the stretch began earlier.
    pub fn add_spin(
        &mut self,
        row: Entry<'_, GpuRow>,
        period: Period,
        overlap: Overlap,
        goes_on: bool,
    ) {
        let gap = if goes_on { LONGEST_UNKNOWN_S as i64 * SECOND } else { 0 };
        self.spinning.add_bridging(period, gap);
        self.spinning_power_w.add(row.power_w(), period.seconds());
        self.add_load(Some(0.0), overlap, false);
    }

    /// Comes after the GPU's own row.
    #[inline]
    pub fn add_sm_activity(&mut self, pct: Option<f64>, overlap: Overlap) {
        let has_spun = overlap.period.is_some_and(|period| self.spinning.meet(period));
        self.sm_active_pct
            .add(pct.map(|pct| if has_spun { 0.0 } else { pct }), overlap.after_loading_s);
    }

    #[inline]
    pub fn add_held_memory(&mut self, period: Period, mib: Option<f64>) {
        if let Some(mib) = mib {
            self.slices
                .add(period, |seconds| Totals { mib: seconds * mib as f32, ..Totals::default() });
        }
    }

    #[inline]
    pub fn add_memory(&mut self, memory: Fullness, overlap: Overlap) {
        let usable_mib = memory.total_mib - memory.reserved_mib;
        raise(&mut self.memory_total_mib, Some(memory.total_mib));
        raise(&mut self.memory_usable_mib, Some(usable_mib));
        if !overlap.is_whole() || memory.used_mib == 0.0 {
            return;
        }
        raise(&mut self.memory_peak_mib, Some(memory.used_mib));
        if memory.used_mib >= FULL_SHARE * usable_mib {
            self.full_s += overlap.held_s;
            self.full_span = Period::around(self.full_span, overlap.period);
        }
    }

    /// The mean MiB of its own processes in each slice that is mostly within `held`.
    pub fn memory_levels(&self, held: &Periods) -> Vec<(Period, f64)> {
        let mut levels = Vec::new();
        for (slice, totals) in self.slices.at_most(MOST_LEVELS).iter() {
            let millis = held.millis_within(slice);
            if totals.mib > 0.0 && 2 * millis >= slice.millis() {
                levels.push((slice, f64::from(totals.mib) * 1e3 / millis as f64));
            }
        }
        levels
    }

    /// The mean over the slices that are wholly within `periods`.
    pub fn util_within(&self, periods: &Periods) -> Option<f64> {
        let mut sum = Totals::default();
        for (slice, totals) in self.slices.iter() {
            if periods.millis_within(slice) == slice.millis() {
                sum.absorb(*totals);
            }
        }
        if sum.util_s > 0.0 { Some(f64::from(sum.util_pct / sum.util_s)) } else { None }
    }
}
