//! The time series of one GPU, or of one run on a host. Every chart and sparkline is drawn from one.

use std::sync::Arc;

use model::block::Name;
use model::periods::Period;
use model::rows::{ActivityRow, GpuRow, ProcessRow, RunRow};

use super::bins::{Bins, NARROWEST, Spell, wider_than};
use super::curve::Curve;
use super::drawing::{FaultMark, Holder, Point, process_label};
use super::holders::{HeldShare, Shares};
use super::readings::{GpuReadings, PairReadings, Usage};
use crate::frames::{Entry, Gpu};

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

    /// `throttled_s` is the time to shade.
    #[inline]
    pub fn add_gpu(&mut self, row: Entry<'_, GpuRow>, throttled_s: Option<f64>) {
        let (width, (answers, span)) = (self.make_room(row.period), readings_of(row));
        self.readings.spread(span, width, |piece, _| GpuReadings::of_gpu(row, piece));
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

    /// Under MIG the GPU has no utilization, but an instance may.
    pub fn add_utilization(&mut self, pct: Option<f64>, span: Period) {
        let width = self.make_room(span);
        self.readings.spread(span, width, |piece, _| GpuReadings::of_utilization(pct, piece));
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
            self.add_usage(Usage::of_run(row), span);
        }
    }

    pub fn add_usage(&mut self, usage: Usage, span: Period) {
        let width = self.make_room(span);
        self.run.spread(span, width, |piece, _| PairReadings::of_usage(usage, piece));
    }

    #[inline]
    pub(super) fn add_process(&mut self, row: Entry<'_, ProcessRow>, commands: bool, span: Period) {
        let width = self.make_room(span);
        if !row.is_chosen {
            return self.others.spread(span, width, |piece, _| Spell::throughout(piece));
        }
        let holder = self.holder(row, commands);
        let held = row.gpu_time_s().map_or(Spell::throughout(span).seconds, |s| s as f32);
        self.shares.spread(span, width, |span, fraction| {
            Shares(vec![HeldShare {
                holder: holder.clone(),
                held: Spell { span, seconds: held * fraction },
                idle_seconds: row.idle_time_s().map_or(0.0, |idle| idle as f32 * fraction),
                with_others: false,
            }])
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

    fn holder(&mut self, row: Entry<'_, ProcessRow>, commands: bool) -> Arc<Holder> {
        let (name, command) = (row.process_name(), row.command());
        let is_it = |(it, names): &&(Arc<Holder>, [Name; 2])| {
            (it.pid, &it.user, &it.job) == (row.pid(), row.user(), row.job())
                && names.each_ref() == [name, command]
        };
        if let Some((holder, _)) = self.recent.iter().find(is_it) {
            return holder.clone();
        }
        let process = Name::new(process_label(name, command, commands));
        let holder = Arc::new(Holder {
            pid: row.pid(),
            user: row.user().clone(),
            job: row.job().clone(),
            process,
        });
        self.recent.truncate(RECENT - 1);
        self.recent.insert(0, (holder.clone(), [name.clone(), command.clone()]));
        holder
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
        let before = self.width;
        while span.millis() > self.width * most_bins as i64 {
            self.width = wider_than(self.width);
        }
        if self.width != before {
            self.readings = self.readings.widened(self.width);
            self.activity = self.activity.widened(self.width);
            self.run = self.run.widened(self.width);
            self.throttled = self.throttled.widened(self.width);
            self.down = self.down.widened(self.width);
            self.shares = self.shares.widened(self.width);
            self.others = self.others.widened(self.width);
            self.faults = self.faults.widened(self.width);
        }
    }
}
