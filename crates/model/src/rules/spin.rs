//! A GPU that looks busy and does no work.
//!
//! A rank that waits in a collective polls a flag in a small kernel. That reads as full utilization,
//! but moves no memory, does no arithmetic and draws little power.

use crate::block::View;
use crate::periods::MINUTE;
use crate::rows::{ActivityRow, GpuRow};

/// Short rows do not each have a row of `activity`.
pub const ACTIVITY_HOLDS_FOR: i64 = MINUTE;

/// Spinning for this long on end is a hang. Ranks wait for a checkpoint for nearly as long.
pub const HANG_S: f64 = 15.0 * 60.0;

/// A run that fails after spinning for this long probably met the timeout of a collective. PyTorch's
/// is ten minutes, of which the first and the last row may each hide one.
pub const TIMEOUT_S: f64 = 8.0 * 60.0;

pub const TIMEOUT_ADVICE: &str = "A collective probably timed out. The first error in its output \
    names it; look at what the rank that did not join it was doing.";

pub const HANG_ADVICE: &str = "A GPU spins while it waits for another rank. End the run if it is \
    still there. To find where it waits, use `py-spy dump` or NCCL_DEBUG=INFO, and give collectives \
    a timeout.";

pub const WAITING_RANKS_ADVICE: &str = "Find what one rank does alone while the others wait, such as \
    saving a checkpoint or evaluating. Do it less often, in the background, or on all ranks.";

/// Whether spinning took so much of some time that it is waste, however hard the GPU worked in
/// between. The rows in which it starts and stops do not count, so less than half is enough.
pub fn is_much(spun_s: f64, all_s: f64) -> bool {
    spun_s >= 0.4 * all_s
}

const LEAST_UTIL_PCT: f64 = 95.0;
const MOST_MEMORY_PCT: f64 = 1.0;
/// This little of the memory's bandwidth outweighs what `memory_util_pct` says.
const QUIET_DRAM_PCT: f64 = 0.1;
/// Power alone would accuse sound training, which can stay at a third of the limit.
const MOST_POWER_SHARE: f64 = 0.5;
/// Any kernel at full clocks can draw this much, which is most of the limit of a card such as the T4.
const AWAKE_W: f64 = 50.0;
const MOST_AWAKE_SHARE: f64 = 0.75;
/// A collective takes an SM for each of its channels, and no more.
const MOST_SM_ACTIVE_PCT: f64 = 50.0;
const MOST_TENSOR_PCT: f64 = 0.5;
const MOST_ARITHMETIC_PCT: f64 = 2.0;
/// The video engines count as working from this utilization.
pub const VIDEO_WORK_PCT: f64 = 5.0;

/// Readings are smoothed over this long, so that polls and short rows are judged as minutes are.
const SMOOTHED_S: f64 = 60.0;
/// After this long without a verdict, work may have gone unseen.
pub const LONGEST_UNKNOWN_S: f64 = 120.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub util_pct: Option<f64>,
    pub memory_util_pct: Option<f64>,
    pub power_w: Option<f64>,
    pub power_limit_w: Option<f64>,
    /// Of the busier video engine.
    pub video_pct: Option<f64>,
    pub activity: Activity,
}

/// Only some GPUs have these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub sm_pct: Option<f64>,
    pub tensor_pct: Option<f64>,
    pub dram_pct: Option<f64>,
    /// Of the FP64, FP32 and FP16 pipes.
    pub arithmetic_pct: [Option<f64>; 3],
}

impl Activity {
    #[inline]
    pub fn of_row(row: View<'_, ActivityRow>) -> Self {
        Self {
            sm_pct: row.sm_active_pct(),
            tensor_pct: row.tensor_active_pct(),
            dram_pct: row.dram_active_pct(),
            arithmetic_pct: [row.fp64_active_pct(), row.fp32_active_pct(), row.fp16_active_pct()],
        }
    }
}

/// Of the busier video engine.
#[inline]
pub fn video_pct(row: View<'_, GpuRow>) -> f64 {
    row.encoder_util_pct().unwrap_or(0.0).max(row.decoder_util_pct().unwrap_or(0.0))
}

impl Gauges {
    #[inline]
    pub fn of_row(row: View<'_, GpuRow>, activity: Activity) -> Self {
        Self {
            util_pct: row.gpu_util_pct(),
            memory_util_pct: row.memory_util_pct(),
            power_w: row.power_w(),
            power_limit_w: row.power_limit_w(),
            video_pct: Some(video_pct(row)),
            activity,
        }
    }

    /// `None` if the readings do not tell.
    #[inline]
    pub fn spins(&self) -> Option<bool> {
        let Activity { sm_pct, tensor_pct, dram_pct, arithmetic_pct } = self.activity;
        if self.util_pct? < LEAST_UTIL_PCT {
            return Some(false);
        }
        let is_dram_quiet = dram_pct.is_some_and(|pct| pct <= QUIET_DRAM_PCT);
        let moves_memory = dram_pct > Some(MOST_MEMORY_PCT)
            || self.memory_util_pct > Some(MOST_MEMORY_PCT) && !is_dram_quiet;
        let computes = sm_pct >= Some(MOST_SM_ACTIVE_PCT)
            || self.video_pct >= Some(VIDEO_WORK_PCT)
            || tensor_pct >= Some(MOST_TENSOR_PCT)
            || arithmetic_pct.iter().any(|pct| *pct >= Some(MOST_ARITHMETIC_PCT));
        if moves_memory || computes {
            return Some(false);
        }
        // Power only stands in for these, and misleads where the limit was lowered.
        if sm_pct.is_some() && tensor_pct.is_some() {
            return Some(true);
        }
        if self.draws_little()? { self.memory_util_pct.and(Some(true)) } else { Some(false) }
    }

    fn draws_little(&self) -> Option<bool> {
        let limit_w = self.power_limit_w.filter(|watts| *watts > 0.0)?;
        let most_w = AWAKE_W.clamp(MOST_POWER_SHARE * limit_w, MOST_AWAKE_SHARE * limit_w);
        Some(self.power_w? < most_w)
    }

    /// These with `weight`, and the `earlier` ones with the rest.
    fn after(mut self, earlier: &Self, weight: f64) -> Self {
        let pairs = [
            (&mut self.util_pct, earlier.util_pct),
            (&mut self.memory_util_pct, earlier.memory_util_pct),
            (&mut self.power_w, earlier.power_w),
        ];
        for (now, before) in pairs {
            if let (Some(now), Some(before)) = (now, before) {
                *now += (before - *now) * (1.0 - weight);
            }
        }
        self
    }
}

/// Follows one GPU through its stretches of spinning.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpinMeter {
    /// Over the end of the present stretch, if there is one.
    means: Option<Gauges>,
    seconds: f64,
    unknown_s: f64,
}

impl SpinMeter {
    /// Takes readings that stand for `seconds`, and returns whether the GPU spun in them.
    #[inline]
    pub fn add(&mut self, mut now: Gauges, seconds: f64) -> Option<bool> {
        if let (Some(earlier), true) = (&self.means, self.seconds > 0.0) {
            now = now.after(earlier, (seconds / (self.seconds + seconds).min(SMOOTHED_S)).min(1.0));
        }
        let spins = now.spins();
        match spins {
            Some(true) => {
                *self = Self { means: Some(now), seconds: self.seconds + seconds, unknown_s: 0.0 }
            }
            None if self.unknown_s + seconds <= LONGEST_UNKNOWN_S => self.unknown_s += seconds,
            _ => *self = Self::default(),
        }
        spins
    }

    /// The length of the present stretch.
    pub fn seconds(&self) -> f64 {
        self.seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_poll_does_not_end_a_stretch_and_a_few_seconds_of_work_do() {
        let with_memory = |pct| Gauges {
            util_pct: Some(100.0),
            memory_util_pct: Some(pct),
            power_w: Some(100.0),
            power_limit_w: Some(400.0),
            ..Gauges::default()
        };
        let mut meter = SpinMeter::default();
        for pct in [vec![0.0; 100], vec![30.0], vec![0.0; 99]].concat() {
            meter.add(with_memory(pct), 1.0);
        }
        assert_eq!(meter.seconds(), 200.0);
        let at_work = [(); 3].map(|()| meter.add(with_memory(30.0), 1.0));
        assert_eq!((at_work[2], meter.seconds()), (Some(false), 0.0));
    }
}
