//! What the rules need to know of one run on one GPU or MIG instance, beyond when it was there.

use std::ops::Deref;

use super::readings::{Overlap, Readings};
use crate::frames::{Entry, ROW_JITTER};
use crate::runs::{Label, PeakTogether, RunStay};
use model::mean::{Mean, accumulate};
use model::periods::{MINUTE, Period, Periods};
use model::rows::{GpuRow, ProcessRow, ReservationRow};

/// Nothing in a run's first minutes is called waste.
pub const LOADING: i64 = 10 * MINUTE;
/// A shorter pause in the work, as for a checkpoint, is part of the work.
pub const SHORTEST_PAUSE: i64 = 5 * MINUTE;
/// A row is idle, or unused, if this much of it was.
const WHOLE_ROW: f64 = 0.99;

#[derive(Default)]
pub struct StayFigures {
    /// When some process was not known to be idle.
    pub maybe_working: Periods,
    /// False where the processes' rows never say, as under MIG.
    pub knows_idleness: bool,
    /// When it is known that the reservation went unused.
    pub unused: Periods,
    pub longest_row: i64,
    /// The end of the last row in which a process was still there.
    pub running_at: Option<i64>,
    is_another_tools: bool,
    held_until: Option<i64>,
    loading_until: i64,
    pub reserved_time_s: Option<f64>,
    /// The processes' SM utilization times seconds.
    pub sm_pct_seconds: Option<f64>,
    pub lacks_some_sm_pct: bool,
    /// After loading, of the processes that were not idle.
    pub cpu_pct: Mean,
    pub peak: PeakTogether,
    pub readings: Readings,
}

/// `periods`, less the start of each run. A run starts anew after a break as long as that start.
pub fn after_loading(periods: &Periods) -> Periods {
    let mut runs = Periods::default();
    runs.add_all_bridging(periods, LOADING);
    periods.without(&runs.iter().map(|run| Period { end: run.start + LOADING, ..run }).collect())
}

impl StayFigures {
    #[inline]
    pub fn add_process(&mut self, row: Entry<'_, ProcessRow>, period: Period) {
        self.hold(period, row.period, row.gpu_memory_mib().or(row.gpu_memory_max_mib()));
        if row.running() != Some(0) {
            self.running_at = Some(row.period.end);
        }
        self.is_another_tools = row.is_another_tools;
        self.knows_idleness |= row.idle_time_s().is_some() && period.millis() > 0;
        if !is_whole(row.idle_time_s(), row.gpu_time_s()) {
            self.maybe_working.add_bridging(period, SHORTEST_PAUSE - 1);
            if period.end > self.loading_until {
                self.cpu_pct.add(row.cpu_pct(), period.seconds());
            }
        }
        accumulate(&mut self.sm_pct_seconds, row.sm_util_pct().map(|pct| pct * period.seconds()));
        self.lacks_some_sm_pct |= row.sm_util_pct().is_none() && period.millis() > 0;
        self.peak.add(row);
    }

    pub fn add_gpu_in_use(&mut self, row: Entry<'_, GpuRow>, period: Period) {
        self.hold(period, row.period, row.memory_used_mib().or(row.memory_used_max_mib()));
        self.running_at = Some(row.period.end);
        self.maybe_working.add_bridging(period, SHORTEST_PAUSE - 1);
        if let Some(mib) = row.memory_used_max_mib().or(row.memory_used_mib()) {
            self.peak.reach(mib, row.period.end);
        }
    }

    #[inline]
    pub fn add_reservation(&mut self, row: Entry<'_, ReservationRow>, period: Period) {
        if is_whole(row.unused_time_s(), row.reserved_time_s()) {
            self.unused.add_bridging(period, ROW_JITTER);
        }
        accumulate(&mut self.reserved_time_s, row.reserved_time_s());
    }

    #[inline]
    fn hold(&mut self, period: Period, interval: Period, mib: Option<f64>) {
        if self.held_until.is_none_or(|until| period.start > until + LOADING) {
            self.loading_until = period.start + LOADING;
        }
        self.held_until = self.held_until.max(Some(period.end));
        self.readings.add_held_memory(period, mib);
        self.longest_row = self.longest_row.max(interval.millis());
    }

    /// Until when a row that comes next may still have it on the GPU.
    #[inline]
    pub fn reach(&self) -> i64 {
        // Another tool's log of the processes is not in step with its log of the GPUs.
        let is_ahead = self.is_another_tools && self.running_at >= self.held_until;
        self.held_until
            .map_or(i64::MIN, |until| until + if is_ahead { self.longest_row } else { 0 })
    }

    /// How a row of its GPU lies in the time that it has `held` so far.
    #[inline]
    pub fn overlap(&self, held: &Periods, period: Period) -> Option<Overlap> {
        let ahead = Period { start: self.held_until?, end: self.reach() };
        let held_s = |part: Period| (held.millis_within(part) + ahead.overlap(part)) as f64 / 1e3;
        let all_s = held_s(period);
        let after_loading_s = match self.loading_until {
            _ if all_s == 0.0 => return None,
            start if start <= period.start => all_s,
            start if start < period.end => held_s(Period { start, ..period }),
            _ => 0.0,
        };
        Some(Overlap {
            period: Some(period),
            row_s: period.seconds(),
            held_s: all_s,
            after_loading_s,
        })
    }
}

/// A stay with its figures and its run.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub stay: &'a RunStay,
    pub figures: &'a StayFigures,
    pub label: &'a Label,
}

impl Deref for Visit<'_> {
    type Target = RunStay;

    fn deref(&self) -> &RunStay {
        self.stay
    }
}

impl Visit<'_> {
    /// Its run's, with its own process.
    pub fn who(&self) -> Label {
        Label { pid: self.pid, process_name: self.process_name.clone(), ..self.label.clone() }
    }

    /// One that came and went within a row may have been placed earlier in it than it was.
    pub fn may_have_come_after(&self, time: i64) -> bool {
        let latest_start = self.span().start + self.figures.longest_row - self.periods().millis();
        self.figures.running_at.is_none() && latest_start > time
    }

    /// Its mean share of the GPU while it held it: under 1 in a MIG instance or beside others.
    pub fn held_share(&self) -> f64 {
        share(self.gpu_time_s, &self.held)
    }

    pub fn reserved_share(&self) -> f64 {
        share(self.figures.reserved_time_s, &self.reserved)
    }
}

fn share(charged_s: Option<f64>, periods: &Periods) -> f64 {
    match charged_s {
        Some(charged_s) if periods.millis() > 0 => (charged_s / periods.seconds()).clamp(0.0, 1.0),
        _ => 1.0,
    }
}

#[inline]
fn is_whole(part: Option<f64>, whole: Option<f64>) -> bool {
    let (Some(part), Some(whole)) = (part, whole) else { return false };
    whole > 0.0 && part >= WHOLE_ROW * whole
}
