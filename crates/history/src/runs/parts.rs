//! A run's time on one GPU, and its figures on one host.

use std::ops::Deref;

use model::block::Name;
use model::mean::{Mean, accumulate};
use model::periods::Period;
use model::rows::{EventRow, GpuRow, ProcessRow, RunRow};
use model::rules::ending::Outcome;
use model::run::Ending;

use super::label::{Label, best_user};
use super::utilization;
use crate::frames::{Entry, Frame, NOTICED_WITHIN, ROW_JITTER, Stay};

/// Keeps the higher of two figures, either of which may be unknown.
#[inline]
pub fn raise(highest: &mut Option<f64>, value: Option<f64>) {
    if value > *highest {
        *highest = value;
    }
}

/// One run on one GPU or MIG instance. Those of its processes that the filter chooses have a stay
/// apart from the rest.
#[derive(Default)]
pub struct RunStay {
    /// Positions in the lists of [`Runs`](super::Runs).
    pub run: usize,
    pub host: usize,
    pub gpu: usize,
    pub is_chosen: bool,
    pub stay: Stay,
    /// Of its process with the lowest PID.
    pub pid: Option<i64>,
    pub process_name: Name,
    pub gpu_time_s: Option<f64>,
    pub energy_j: Option<f64>,
    /// The whole GPU's, while its processes were there.
    pub util_pct: Mean,
}

impl Deref for RunStay {
    type Target = Stay;

    fn deref(&self) -> &Stay {
        &self.stay
    }
}

impl RunStay {
    #[inline]
    pub(super) fn add_process(
        &mut self,
        frame: &Frame<'_>,
        row: Entry<'_, ProcessRow>,
        period: Period,
    ) {
        self.stay.hold(period);
        if row.pid().is_some() && (self.pid.is_none() || row.pid() < self.pid) {
            (self.pid, self.process_name) = (row.pid(), row.process_name().clone());
        }
        accumulate(&mut self.gpu_time_s, row.gpu_time_s());
        accumulate(&mut self.energy_j, row.energy_j());
        let util_pct = utilization::while_there(frame, row);
        self.util_pct.add(util_pct, row.gpu_time_s().unwrap_or(0.0));
    }

    pub(super) fn add_gpu(&mut self, row: Entry<'_, GpuRow>, period: Period) {
        self.stay.hold(period);
        accumulate(&mut self.gpu_time_s, Some(period.seconds()));
        accumulate(&mut self.energy_j, row.energy_j());
        self.util_pct.add(row.gpu_util_pct(), period.seconds());
    }
}

/// One run on one host.
#[derive(Default)]
pub struct RunHost {
    pub host: Name,
    /// As far as this host's rows say.
    pub(super) label: Label,
    pub(super) is_chosen: bool,
    /// Its position in [`Runs::all`](super::Runs::all).
    pub run: usize,
    pub span: Period,
    /// The earliest start of one of its GPU processes, which may be long before its first row.
    pub(super) born: Option<i64>,
    /// Whether `runs` has rows of it.
    pub(super) has_own_rows: bool,
    /// The end of the last row that had it still there.
    pub(super) running_at: Option<i64>,
    /// Whether its last row of `runs` says that it has ended.
    pub(super) is_over: bool,
    /// Whether its host has rows after its last.
    pub(super) is_outlasted: bool,
    /// Its GPU processes, each with the time of its rows.
    pub pids: Vec<(i64, Period)>,
    /// Its memory on each GPU, by position in the host's roster.
    pub(super) peaks: Vec<(usize, PeakTogether)>,
    /// These are known only from `runs`.
    pub cpu_time_s: Option<f64>,
    pub peak_ram_mib: Option<f64>,
    pub outcome: Option<Outcome>,
}

impl RunHost {
    /// Whether it was still there in its last row.
    pub fn is_running(&self) -> bool {
        self.running_at >= Some(self.span.end) && !self.is_over
    }

    /// Whether it was still there when its host's rows stopped at this time.
    pub fn was_cut_at(&self, at: i64) -> bool {
        self.is_running() && (self.span.end - at).abs() <= ROW_JITTER
    }

    /// Whether an event about a run, which has this `label`, is about this part of it.
    pub fn is_named_by(&self, label: &Label, event: &EventRow) -> bool {
        let Some(at) = event.timestamp.map(|time| time.timestamp_millis()) else { return false };
        let just_before = Period { start: at - NOTICED_WITHIN, end: at };
        let is_it = match label.launcher() {
            _ if !event.job.is_empty() || !label.job.is_empty() => *label.job == *event.job,
            Some(launcher) if !launcher.is_empty() && launcher == event.process_id => true,
            // Events have no column for a pod or a container, but their words have its ID.
            None if !label.id.is_empty() && event.message.contains(&*label.id) => true,
            _ => event.pid.is_some_and(|pid| self.had_pid(pid, just_before)),
        };
        is_it && *self.host == *event.host
    }

    pub fn had_pid(&self, pid: i64, period: Period) -> bool {
        let meets = |own: &Period| own.start <= period.end && period.start <= own.end;
        self.pids.iter().any(|(own, when)| *own == pid && meets(when))
    }

    #[inline]
    pub(super) fn see(&mut self, period: Period, is_running: bool, user: &Name) {
        self.span = self.span.joined(period);
        if is_running {
            self.running_at = self.running_at.max(Some(period.end));
        }
        if self.label.user != *user {
            self.label.user = best_user(&self.label.user, user).clone();
        }
    }

    #[inline]
    pub(super) fn peak_on(&mut self, gpu: usize) -> &mut PeakTogether {
        let position = self.peaks.iter().position(|(own, _)| *own == gpu).unwrap_or_else(|| {
            self.peaks.reserve_exact(1);
            self.peaks.push((gpu, PeakTogether::default()));
            self.peaks.len() - 1
        });
        &mut self.peaks[position].1
    }

    pub(super) fn add_run(&mut self, row: Entry<'_, RunRow>) {
        let is_running = row.running() != Some(0);
        self.is_over = !is_running || !row.ending().is_empty();
        self.is_chosen |= row.is_chosen;
        self.has_own_rows = true;
        // An ending that was learnt late comes in a row of no seconds, which must not lengthen it.
        if is_running || row.duration_s() != Some(0.0) {
            let mut period = row.period.part(row.duration_s(), is_running);
            let born = row.run_start().map_or(period.start, |time| time.timestamp_millis());
            if !is_running && (row.period.start..row.period.end).contains(&born) {
                period = Period { start: born, end: (born + period.millis()).min(row.period.end) };
            }
            self.see(Period { start: born.min(period.start), ..period }, is_running, row.user());
        }
        let endings = [Ending::Completed, Ending::Failed, Ending::Signal, Ending::OomKill];
        let ending = endings.into_iter().find(|ending| *ending.name() == **row.ending());
        let outcome = ending.map(|ending| Outcome { ending, exit_code: row.exit_code() });
        // A job that was queued again has not ended after all.
        self.outcome = outcome.or(self.outcome.filter(|_| !is_running));
        self.label.name.update(row.name());
        self.label.command.update(row.command());
        accumulate(&mut self.cpu_time_s, row.cpu_time_s());
        raise(&mut self.peak_ram_mib, row.ram_max_mib().or(row.ram_mib()));
    }
}

/// The GPU memory that several processes hold together. It sums the rows of each interval.
#[derive(Clone, Debug, Default)]
pub struct PeakTogether {
    /// They certainly held this much at once.
    pub at_least_mib: Option<f64>,
    /// The end of the first row in which they did.
    pub reached_at: i64,
    /// They would have held this much if their peaks within a row had come at once.
    pub at_most_mib: Option<f64>,
    /// The end of the latest interval, and its sums.
    end: i64,
    running_mib: f64,
    highest_mib: f64,
}

impl PeakTogether {
    #[inline]
    pub fn add(&mut self, row: Entry<'_, ProcessRow>) {
        let Some(highest_mib) = row.gpu_memory_max_mib().or(row.gpu_memory_mib()) else { return };
        if self.end != row.period.end {
            (self.end, self.running_mib, self.highest_mib) = (row.period.end, 0.0, 0.0);
        }
        if row.running() != Some(0) {
            self.running_mib += row.gpu_memory_mib().unwrap_or(highest_mib);
        }
        self.highest_mib += highest_mib;
        self.reach(self.running_mib.max(highest_mib), self.end);
        raise(&mut self.at_most_mib, Some(self.highest_mib));
    }

    /// The sum of their peaks in the latest interval.
    #[inline]
    pub fn latest(&self) -> Option<f64> {
        Some(self.highest_mib).filter(|_| self.end != 0)
    }

    #[inline]
    pub fn reach(&mut self, mib: f64, at: i64) {
        if Some(mib) > self.at_least_mib {
            (self.at_least_mib, self.reached_at) = (Some(mib), at);
        }
        raise(&mut self.at_most_mib, Some(mib));
    }
}
