//! A GPU's readings by step of time, and the lines that they make.

use super::Curve;
use super::bins::{Absorb, Bins, Spell, unseen_pause};
use crate::frames::Entry;
use crate::plot::drawing::{Point, Series};
use model::periods::Period;
use model::rows::{ActivityRow, GpuRow, HostRow, RunRow};

#[derive(Clone)]
pub struct BinReadings<const CURVES: usize> {
    pub covered: Spell,
    levels: [Level; CURVES],
}

/// Utilization, memory, power, temperature and clock.
pub type GpuReadings = BinReadings<5>;
/// SM and tensor activity, or a run's CPU and RAM.
pub type PairReadings = BinReadings<2>;

pub type MeanAndPeak = (Curve, Option<f64>, Option<f64>);

/// A run's or a host's CPU and RAM in one row.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_pct: Option<f64>,
    pub cpu_limit_pct: Option<f64>,
    pub ram_mib: Option<f64>,
    pub ram_max_mib: Option<f64>,
    pub ram_limit_mib: Option<f64>,
}

impl Usage {
    pub fn of_host(row: Entry<'_, HostRow>) -> Self {
        let cores = row.cpu_count().map(|count| count as f64);
        Self {
            cpu_pct: row.cpu_util_pct().and_then(|pct| Some(pct * cores?)),
            cpu_limit_pct: cores.map(|cores| cores * 100.0),
            ram_mib: row.ram_used_mib(),
            ram_max_mib: row.ram_used_max_mib(),
            ram_limit_mib: row.ram_total_mib(),
        }
    }

    #[inline]
    pub fn of_run(row: Entry<'_, RunRow>) -> Self {
        let seconds = row.duration_s().filter(|seconds| *seconds > 0.0);
        Self {
            cpu_pct: row.cpu_time_s().zip(seconds).map(|(cpu, seconds)| cpu / seconds * 100.0),
            cpu_limit_pct: row.cpu_limit_pct(),
            ram_mib: row.ram_mib(),
            ram_max_mib: row.ram_max_mib(),
            ram_limit_mib: row.ram_limit_mib(),
        }
    }
}

/// NaN is unknown here, since `min` and `max` pass over it and a fleet has many bins.
#[derive(Clone, Copy)]
struct Level {
    weight: f32,
    mean: f32,
    low: f32,
    peak: f32,
    limit: f32,
}

impl Level {
    #[inline]
    fn new(span: Period, value: Option<f64>, peak: Option<f64>, limit: Option<f64>) -> Self {
        // A first row covers no time, but is better than nothing.
        let weight = (span.millis() as f32).max(1e-3);
        let known = |value: Option<f64>| value.map(|v| v as f32).filter(|v| v.is_finite());
        let mean = known(value).or(known(peak));
        Self {
            weight: if mean.is_some() { weight } else { 0.0 },
            mean: mean.unwrap_or(0.0),
            low: mean.unwrap_or(f32::NAN),
            peak: known(peak).unwrap_or(f32::NAN).max(mean.unwrap_or(f32::NAN)),
            limit: known(limit).unwrap_or(f32::NAN),
        }
    }

    #[inline]
    fn absorb(&mut self, other: Self) {
        if other.weight > 0.0 {
            self.weight += other.weight;
            self.mean += (other.mean - self.mean) * (other.weight / self.weight);
        }
        self.low = self.low.min(other.low);
        self.peak = self.peak.max(other.peak);
        self.limit = self.limit.max(other.limit);
    }
}

impl GpuReadings {
    /// A row's readings over `span`, which is all or a piece of the time that it covers.
    #[inline]
    pub fn of_gpu(row: Entry<'_, GpuRow>, span: Period) -> Self {
        let levels = [
            (row.gpu_util_pct(), row.gpu_util_max_pct(), None),
            (row.memory_used_mib(), row.memory_used_max_mib(), row.memory_total_mib()),
            (row.power_w(), row.power_max_w(), row.power_limit_w()),
            (row.temperature_c().map(|degrees| degrees as f64), None, None),
            (row.sm_clock_mhz().map(|mhz| mhz as f64), None, None),
        ];
        let levels = levels.map(|(value, peak, limit)| Level::new(span, value, peak, limit));
        Self { covered: Spell::throughout(span), levels }
    }

    pub fn unknown(span: Period) -> Self {
        Self { covered: Spell::throughout(span), levels: [Level::new(span, None, None, None); 5] }
    }

    /// With each of these whose mean is known in place of its curve's.
    #[inline]
    pub fn with(mut self, values: &[MeanAndPeak]) -> Self {
        for &(curve, mean, peak) in values.iter().filter(|(_, mean, _)| mean.is_some()) {
            let level = &mut self.levels[curve.position()];
            *level =
                Level { limit: level.limit, ..Level::new(self.covered.span, mean, peak, None) };
        }
        self
    }
}

impl PairReadings {
    pub fn of_activity(row: Entry<'_, ActivityRow>, span: Period) -> Self {
        let values = [row.sm_active_pct(), row.tensor_active_pct()];
        let levels = values.map(|value| Level::new(span, value, None, None));
        Self { covered: Spell::throughout(span), levels }
    }

    pub fn of_usage(usage: Usage, span: Period) -> Self {
        let levels = [
            Level::new(span, usage.cpu_pct, None, usage.cpu_limit_pct),
            Level::new(span, usage.ram_mib, usage.ram_max_mib, usage.ram_limit_mib),
        ];
        Self { covered: Spell::throughout(span), levels }
    }
}

impl<const CURVES: usize> Bins<BinReadings<CURVES>> {
    /// All the bins that share time with `period`, as one.
    pub fn point_within(&self, curve: usize, period: Period) -> Option<Point> {
        let mut within = self.values().filter(|bin| bin.covered.span.overlap(period) > 0).cloned();
        let mut all = within.next()?;
        within.for_each(|bin| all.absorb(bin));
        all.point(curve)
    }
}

impl<const CURVES: usize> BinReadings<CURVES> {
    pub fn point(&self, curve: usize) -> Option<Point> {
        let Level { weight, mean, low, peak, .. } = self.levels[curve];
        if weight > 0.0 { Some(Point { span: self.covered.span, low, mean, peak }) } else { None }
    }
}

impl<const CURVES: usize> Absorb for BinReadings<CURVES> {
    #[inline]
    fn absorb(&mut self, other: Self) {
        self.covered.absorb(other.covered);
        self.levels.iter_mut().zip(other.levels).for_each(|(mine, theirs)| mine.absorb(theirs));
    }
}

pub fn series<const CURVES: usize>(
    bins: &Bins<BinReadings<CURVES>>,
    curve: usize,
    width: i64,
) -> Series {
    let mut series = Series::default();
    let mut joins_until = None;
    for readings in bins.values() {
        let Some(point) = readings.point(curve) else {
            joins_until = None;
            continue;
        };
        match series.lines.last_mut() {
            Some(line) if Some(point.span.start) <= joins_until => line.push(point),
            _ => series.lines.push(vec![point]),
        }
        // A hole inside a step cannot be placed, so the line breaks at the step's end.
        let whole = readings.covered.missing() <= unseen_pause(width);
        joins_until = if whole { Some(point.span.end + unseen_pause(width)) } else { None };
        let limit = readings.levels[curve].limit;
        match series.limits.last_mut() {
            Some((span, last)) if *last == limit => span.end = point.span.end,
            _ if limit > 0.0 => series.limits.push((point.span, limit)),
            _ => {}
        }
    }
    series
}
