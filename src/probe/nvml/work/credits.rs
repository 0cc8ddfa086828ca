//! What the driver's answers on per-process utilization say of each poll.
//!
//! The driver takes about five samples a second, and each credits a single process. An answer is
//! each process's mean over the samples since the previous one, the GPU's idle time included.
//!
//! Say a slow driver is asked every 8 s, and gives A 30% and B 10% for a time in which the GPU was
//! busy for half. Until the next answer, a poll that finds the GPU at 80% is split as that answer
//! was: 60% and 20%. Had the GPU been steady, the means would stand as they are. These are
//! estimates. When the next answer comes, `analysis::interval` puts it in their place in the open row.

use std::time::Duration;

use super::answer::{Credit, RING};
use super::idleness::Idleness;
use model::reading::{Sample, Standing, Work};

/// Longer than the time between two samples, so that a fast poll misses none.
const LEAST_LOOK_BACK: Duration = Duration::from_millis(500);
/// The latest answer stands for this much work, if the driver is asked and has nothing to add.
const HOLD: Duration = Duration::from_secs(2);
/// A GPU whose utilization stays within this many points is working steadily.
const STEADY_WITHIN_PCT: u32 = 10;

/// The lowest and highest of some readings of the GPU's utilization.
#[derive(Clone, Copy, Default)]
struct UtilizationRange(Option<(u32, u32)>);

impl UtilizationRange {
    fn add(&mut self, pct: Option<u32>) {
        let Some(pct) = pct else { return };
        let (low, high) = self.0.unwrap_or((pct, pct));
        self.0 = Some((low.min(pct), high.max(pct)));
    }

    fn is_steady(self) -> bool {
        self.0.is_none_or(|(low, high)| high - low <= STEADY_WITHIN_PCT)
    }
}

/// How the latest answer stands to the poll.
#[derive(Clone, Copy, Default, PartialEq)]
enum Fit {
    #[default]
    Held,
    /// It came at this poll, and covers earlier ones too.
    New,
    /// It covers just this poll's time.
    Exact,
}

#[derive(Default)]
pub struct Credits {
    /// The latest answer that credited anyone, in order of PID, less those who have left since.
    latest: Vec<Credit>,
    fit: Fit,
    /// The time that it covers. An idle GPU is not asked about, so this can be less than `window`.
    covered: Duration,
    /// The time between it and the answer before.
    window: Option<Duration>,
    answered_at: Option<Duration>,
    asked_at: Option<Duration>,
    /// Whether the last call succeeded.
    is_available: bool,
    now: Duration,
    step: Duration,
    work_since_answer: Duration,
    has_worked_since_call: bool,
    /// Over the time that the next answer will cover.
    util_in_next_window: UtilizationRange,
    /// Over the latest answer's window and all polls since.
    util_since_window_began: UtilizationRange,
    idleness: Idleness,
}

impl Credits {
    pub fn begin_poll(&mut self, now: Duration, sample: &Sample) {
        self.step =
            if self.asked_at.is_some() { now.saturating_sub(self.now) } else { Duration::ZERO };
        (self.now, self.fit) = (now, Fit::Held);
        let is_working = sample.is_idle() != Some(true);
        let worked = if is_working { self.step } else { Duration::ZERO };
        self.work_since_answer += worked;
        self.has_worked_since_call |= is_working;
        self.util_in_next_window.add(sample.gpu_util_pct);
        self.util_since_window_began.add(sample.gpu_util_pct);
        self.idleness.begin_poll(&sample.processes.entries, worked);
        self.latest.retain(|credit| !self.idleness.has_left(credit.pid));
    }

    /// Whether the driver may have samples that have not been fetched.
    pub fn has_unfetched_work(&self) -> bool {
        self.has_worked_since_call
    }

    /// Whether the latest answer leaves a listed process's work unknown.
    pub fn has_unknown_work(&self) -> bool {
        self.latest.is_empty() || self.idleness.has_newcomer()
    }

    /// How far back a call at this poll should ask.
    pub fn look_back(&self) -> Duration {
        let Some(asked_at) = self.asked_at else { return LEAST_LOOK_BACK };
        self.now.saturating_sub(asked_at).clamp(LEAST_LOOK_BACK, RING.max(self.step))
    }

    /// `answer` is in order of PID, and none if the call failed.
    pub fn add_answer(&mut self, answer: Option<Vec<Credit>>, sample: &Sample) {
        let look_back = self.look_back();
        (self.asked_at, self.has_worked_since_call) = (Some(self.now), false);
        self.is_available = answer.is_some();
        let answer = answer.unwrap_or_default();
        let mut of_those_present = answer.clone();
        of_those_present.retain(|credit| !self.idleness.has_left(credit.pid));
        self.idleness.add_answer(&answer);
        if answer.is_empty() {
            if self.work_since_answer > HOLD {
                self.latest.clear();
            }
            return;
        }
        self.latest = of_those_present;
        self.window = self.answered_at.map(|before| self.now.saturating_sub(before));
        self.covered = self.window.map_or(look_back, |window| window.min(look_back));
        self.fit = if self.covered <= self.step { Fit::Exact } else { Fit::New };
        (self.answered_at, self.work_since_answer) = (Some(self.now), Duration::ZERO);
        self.util_since_window_began = std::mem::take(&mut self.util_in_next_window);
        self.util_in_next_window.add(sample.gpu_util_pct);
    }

    /// Gives each listed process its work at this poll, where that is known.
    pub fn fill_in(&self, sample: &mut Sample) {
        if !self.is_available {
            return;
        }
        let is_steady = self.util_since_window_began.is_steady();
        let is_current = self.fit == Fit::Exact || self.fit == Fit::New && is_steady;
        let is_gpu_idle = sample.is_idle() == Some(true) && !is_current;
        let all_sm_pct: f64 = self.latest.iter().filter_map(|credit| credit.sm_pct).sum();
        // A mean over other times than this poll's still says whose the GPU's present work is.
        let scale = match sample.gpu_util_pct {
            _ if is_gpu_idle => 0.0,
            Some(pct) if !is_current && !is_steady && all_sm_pct > 0.0 => {
                f64::from(pct) / all_sm_pct
            }
            _ => 1.0,
        };
        let covered_part = self.window.map_or(1.0, |window| self.covered.div_duration_f64(window));
        for entry in &mut sample.processes.entries {
            let credit = match self.latest.binary_search_by_key(&entry.pid, |credit| credit.pid) {
                Ok(position) => self.latest[position],
                Err(_) if !is_gpu_idle && !self.speaks_of(entry.pid) => continue,
                Err(_) => Credit { pid: entry.pid, sm_pct: Some(0.0), video_pct: 0.0 },
            };
            let Some(sm_pct) = credit.sm_pct else { continue };
            entry.work = Some(Work {
                sm_pct: sm_pct * scale,
                video: credit.video_pct > 0.0 && !is_gpu_idle,
                credited_sm_pct: sm_pct * covered_part,
                standing: self.idleness.standing_of(entry.pid),
            });
        }
        let list = &mut sample.processes;
        list.unlisted_work =
            !is_gpu_idle && self.latest.iter().any(|credit| self.idleness.is_unlisted_work(credit));
        if self.fit != Fit::Held {
            sample.credit_window = Some(self.window.unwrap_or(Duration::MAX));
        }
    }

    /// Whether being absent from the latest answer means that it had no sample.
    fn speaks_of(&self, pid: u32) -> bool {
        self.idleness.standing_of(pid) == Standing::Idle
            || !self.latest.is_empty() && !self.idleness.is_newcomer(pid)
    }
}
