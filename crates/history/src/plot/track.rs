//! The time series of one GPU, or of one run on a host. Every chart and sparkline is drawn from one.

use std::sync::Arc;

use model::block::Name;
use model::periods::Period;
use model::rows::{ActivityColumn, ActivityRow, GpuColumn, GpuRow, ProcessRow, RunRow, Table};

use super::bins::{Bins, NARROWEST, Spell, wider_than};
use super::curve::Curve;
use super::drawing::{FaultMark, Holder, Point, process_label};
use super::holders::{HeldShare, Shares};
use super::readings::{GpuReadings, MeanAndPeak, PairReadings, Usage};
use crate::frames::{Entry, Gpu};
use crate::source::ColumnSet;

/// How many holders a track remembers, so that their bins share one copy.
const RECENT: usize = 16;

#[derive(Clone)]
pub struct Track {
    pub(super) gpu: Gpu,
    pub(super) span: Option<Period>,
    /// Of every bin. It grows with the span.
    pub(super) width: i64,
    most_bins: usize,
    pub(super) readings: Bins<GpuReadings>,
    pub(super) activity: Bins<PairReadings>,
    /// The CPU and RAM of a run on one host.
    pub(super) run: Bins<PairReadings>,
    pub(super) throttled: Bins<Spell>,
    pub(super) down: Bins<Spell>,
    pub(super) shares: Bins<Shares>,
    /// The processes that the filter leaves out.
    pub(super) others: Bins<Spell>,
    pub(super) faults: Bins<FaultMark>,
    /// Each with the name and the command that it was made from.
    recent: Vec<(Arc<Holder>, [Name; 2])>,
}

/// Whether a GPU answered at the end of a row, and the part of the row that its readings cover.
#[inline]
pub fn readings_of(row: Entry<'_, GpuRow>) -> (bool, Period) {
    let answers = row.status().is_empty() || row.status().eq_ignore_ascii_case("ok");
    let seconds = if answers { row.duration_s() } else { row.duration_s().or(Some(0.0)) };
    (answers, row.period.part(seconds, answers))
}

impl Default for Track {
    /// With enough bins for one chart.
    fn default() -> Self {
        Self::new(600)
    }
}

impl Track {
    pub fn new(most_bins: usize) -> Self {
        let (gpu, span, readings, activity, throttled, down, shares, others, faults, recent) =
            Default::default();
        Self {
            gpu,
            span,
            width: NARROWEST,
            most_bins,
            readings,
            activity,
            run: Bins::default(),
            throttled,
            down,
            shares,
            others,
            faults,
            recent,
        }
    }

    /// Adds the columns of the GPUs' readings, their activity and their faults.
    pub(super) fn with_columns(wanted: ColumnSet) -> ColumnSet {
        use {ActivityColumn as A, GpuColumn as G};
        wanted
            .with(&[G::status, G::duration_s, G::throttled_s])
            .with(&[G::gpu_util_pct, G::gpu_util_max_pct, G::temperature_c, G::sm_clock_mhz])
            .with(&[G::memory_used_mib, G::memory_used_max_mib, G::memory_total_mib])
            .with(&[G::power_w, G::power_max_w, G::power_limit_w])
            .with(&[A::duration_s, A::sm_active_pct, A::tensor_active_pct])
            .with_all(Table::Events)
    }

    /// `throttled_s` is the time to shade. Those of `better` that are known take the place of the
    /// row's own readings.
    #[inline]
    pub fn add_gpu(
        &mut self,
        row: Entry<'_, GpuRow>,
        throttled_s: Option<f64>,
        better: &[MeanAndPeak],
    ) {
        let (width, (answers, span)) = (self.make_room(row.period), readings_of(row));
        self.readings.spread(span, width, |piece, _| GpuReadings::of_gpu(row, piece).with(better));
        if !answers {
            self.down.spread(Period { start: span.end, ..row.period }, width, |piece, _| {
                Spell::throughout(piece)
            });
        }
        if let Some(seconds) = throttled_s.filter(|seconds| *seconds > 0.0) {
            self.throttled.spread(span, width, |span, fraction| Spell {
                span,
                seconds: seconds as f32 * fraction,
            });
        }
    }

    /// What some processes or a MIG instance, rather than a whole GPU, had.
    pub fn add_own(&mut self, span: Period, memory_mib: Option<f64>, util_pct: Option<f64>) {
        let width = self.make_room(span);
        let known = [(Curve::Memory, memory_mib, None), (Curve::Utilization, util_pct, None)];
        self.readings.spread(span, width, |piece, _| GpuReadings::unknown(piece).with(&known));
    }

    /// Under MIG the instances' rows share the bins, so the line is their mean.
    #[inline]
    pub fn add_activity(&mut self, row: Entry<'_, ActivityRow>, span: Period) {
        let width = self.make_room(span);
        self.activity.spread(span, width, |piece, _| PairReadings::of_activity(row, piece));
    }

    /// A run's CPU and RAM, over the `span` in which it ran.
    pub fn add_run(&mut self, row: Entry<'_, RunRow>, span: Period) {
        if row.duration_s() > Some(0.0) {
            let mut usage = Usage::of_run(row);
            // Its first row also has the CPU time from before it had a GPU.
            let began_earlier = row.run_start().is_some() && row.run_start() < row.interval_start();
            if began_earlier && self.run.values().next().is_none() {
                usage.cpu_pct = None;
            }
            self.add_usage(usage, span);
        }
    }

    pub fn add_usage(&mut self, usage: Usage, span: Period) {
        let width = self.make_room(span);
        self.run.spread(span, width, |piece, _| PairReadings::of_usage(usage, piece));
    }

    /// Adds another's readings, shades and faults. Where both have a bin, its line is their mean.
    pub(super) fn merge(&mut self, other: &Self) {
        let Some(span) = other.span else { return };
        self.most_bins = self.most_bins.max(other.most_bins);
        self.make_room(span);
        self.widen_to(other.width);
        self.readings.gather(&other.readings, self.width);
        self.activity.gather(&other.activity, self.width);
        self.run.gather(&other.run, self.width);
        self.throttled.gather(&other.throttled, self.width);
        self.down.gather(&other.down, self.width);
        self.faults.gather(&other.faults, self.width);
    }

    pub(super) fn has(&self, curve: Curve) -> bool {
        self.readings.values().any(|bin| bin.point(curve.position()).is_some())
    }

    /// Whether it has more than faults.
    pub(super) fn has_readings(&self) -> bool {
        self.readings.values().next().is_some() || self.run.values().next().is_some()
    }

    #[inline]
    pub(super) fn add_process(&mut self, row: Entry<'_, ProcessRow>, commands: bool, span: Period) {
        let width = self.make_room(span);
        if !row.is_chosen {
            return self.others.spread(span, width, |piece, _| Spell::throughout(piece));
        }
        let position = self.holder(row, commands);
        let holder = &self.recent[position].0;
        let held = row.gpu_time_s().map_or(Spell::throughout(span).seconds, |s| s as f32);
        self.shares.spread(span, width, |span, fraction| HeldShare {
            holder: holder.clone(),
            held: Spell { span, seconds: held * fraction },
            idle_seconds: row.idle_time_s().map_or(0.0, |idle| idle as f32 * fraction),
            with_others: false,
        });
    }

    pub(super) fn add_fault(&mut self, fault: FaultMark) {
        let width = self.make_room(Period::at(fault.at));
        self.faults.add(fault.at, width, fault);
    }

    /// All of a curve's bins that share time with `period`, as one.
    pub fn point_within(&self, curve: Curve, period: Period) -> Option<Point> {
        match curve {
            Curve::Sm | Curve::Tensor => self.activity.point_within(curve.position(), period),
            Curve::Cpu | Curve::Ram => self.run.point_within(curve.position(), period),
            _ => self.readings.point_within(curve.position(), period),
        }
    }

    /// Its position among the recent ones.
    #[inline]
    fn holder(&mut self, row: Entry<'_, ProcessRow>, commands: bool) -> usize {
        let (name, command) = (row.process_name(), row.command());
        let who = (row.pid(), row.user(), row.job());
        let is_it = |(it, names): &(Arc<Holder>, [Name; 2])| {
            (it.pid, &it.user, &it.job) == who && names.each_ref() == [name, command]
        };
        if let Some(position) = self.recent.iter().position(is_it) {
            return position;
        }
        let process = Name::new(process_label(name, command, commands));
        let holder = Arc::new(Holder {
            pid: row.pid(),
            user: row.user().clone(),
            job: row.job().clone(),
            process,
        });
        self.recent.truncate(RECENT - 1);
        self.recent.insert(0, (holder, [name.clone(), command.clone()]));
        0
    }

    /// Returns the width of the bins.
    #[inline]
    fn make_room(&mut self, period: Period) -> i64 {
        let span = *self.span.insert(self.span.map_or(period, |known| known.joined(period)));
        self.widen_for(span, self.most_bins);
        self.width
    }

    #[inline]
    pub(super) fn widen_for(&mut self, span: Period, most_bins: usize) {
        let mut width = self.width;
        while span.millis() > width * most_bins as i64 {
            width = wider_than(width);
        }
        self.widen_to(width);
    }

    #[inline]
    fn widen_to(&mut self, width: i64) {
        if width > self.width {
            self.width = width;
            self.readings.widen(width);
            self.activity.widen(width);
            self.run.widen(width);
            self.throttled.widen(width);
            self.down.widen(width);
            self.shares.widen(width);
            self.others.widen(width);
            self.faults.widen(width);
        }
    }
}
