//! One workload's time on one GPU or MIG instance, as `processes` and `reservations` tell it.

use std::ops::Deref;

use super::memory::{MemoryCurve, PeakTogether};
use crate::frames::{Entry, ROW_JITTER, Stay};
use model::block::Name;
use model::mean::accumulate;
use model::periods::{MINUTE, Period, Periods};
use model::rows::{GpuRow, ProcessRow, ReservationRow, UNKNOWN_USER};

/// Nothing in a run's first minutes is called waste.
pub const LOADING: i64 = 10 * MINUTE;
/// A shorter pause in the work, as for a checkpoint, is part of the work.
pub const SHORTEST_PAUSE: i64 = 5 * MINUTE;
/// A row is idle, or unused, if this much of it was.
const WHOLE_ROW: f64 = 0.99;

/// A job, a pod, or a process that is in neither. In a log that lists no processes, it is whatever
/// ran on one host, and has no names.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// The same in all its stays.
    pub key: Name,
    pub user: Name,
    pub job: Name,
    pub pod: Name,
    pub pod_name: Name,
    /// Of its process with the lowest PID on this GPU.
    pub pid: Option<i64>,
    pub process_name: Name,
}

impl Workload {
    pub fn is_scheduled(&self) -> bool {
        !self.job.is_empty() || !self.pod.is_empty()
    }

    pub fn is_nameless(&self) -> bool {
        !self.is_scheduled() && self.pid.is_none()
    }

    pub fn has_known_user(&self) -> bool {
        !self.user.is_empty() && &*self.user != UNKNOWN_USER
    }

    /// Without a scheduler, nothing says which of a user's processes make one run.
    pub fn may_be_one_run_with(&self, other: &Self) -> bool {
        if self.is_scheduled() || other.is_scheduled() {
            return self.key == other.key;
        }
        self.has_known_user() && self.user == other.user
    }

    /// Pods often all run as one user, such as root, so each pod counts as someone else.
    pub fn is_someone_elses(&self, other: &Self) -> bool {
        if self.key == other.key {
            return false;
        }
        let are_both_pods = !self.pod.is_empty() && !other.pod.is_empty();
        are_both_pods || self.has_known_user() && other.has_known_user() && self.user != other.user
    }
}

/// A [`Stay`], whose it is, and what its processes did.
#[derive(Default)]
pub struct StayFigures {
    pub workload: Workload,
    /// Whether it is what was asked about, rather than its surroundings.
    pub is_chosen: bool,
    /// Its position in the list of GPUs.
    pub gpu: usize,
    pub stay: Stay,
    /// When some process was not known to be idle.
    pub maybe_working: Periods,
    /// False where the processes' rows never say, as under MIG.
    pub knows_idleness: bool,
    /// When it is known that the reservation went unused.
    pub unused: Periods,
    pub longest_row: i64,
    /// Whether a process was still there at the end of some row.
    pub has_outlasted_a_row: bool,
    pub gpu_time_s: Option<f64>,
    pub reserved_time_s: Option<f64>,
    pub energy_j: Option<f64>,
    /// The processes' SM utilization times seconds.
    pub sm_pct_seconds: Option<f64>,
    pub lacks_some_sm_pct: bool,
    pub peak: PeakTogether,
    pub memory: MemoryCurve,
}

impl Deref for StayFigures {
    type Target = Stay;

    fn deref(&self) -> &Stay {
        &self.stay
    }
}

/// `periods`, less the start of each run. A run starts anew after a break as long as that start.
pub fn after_loading(periods: &Periods) -> Periods {
    let (mut runs, mut loading) = (Periods::default(), Periods::default());
    runs.add_all_bridging(periods, LOADING);
    runs.iter().for_each(|run| loading.add(Period { end: run.start + LOADING, ..run }));
    periods.without(&loading)
}

impl StayFigures {
    #[inline]
    pub fn add_process(&mut self, row: Entry<'_, ProcessRow>, period: Period) {
        self.has_outlasted_a_row |= row.running() != Some(0);
        self.hold(period, row.period, row.gpu_memory_mib().or(row.gpu_memory_max_mib()));
        self.knows_idleness |= row.idle_time_s().is_some() && period.millis() > 0;
        if !is_whole(row.idle_time_s(), row.gpu_time_s()) {
            self.maybe_working.add_bridging(period, SHORTEST_PAUSE - 1);
        }
        accumulate(&mut self.gpu_time_s, row.gpu_time_s());
        accumulate(&mut self.energy_j, row.energy_j());
        accumulate(&mut self.sm_pct_seconds, row.sm_util_pct().map(|pct| pct * period.seconds()));
        self.lacks_some_sm_pct |= row.sm_util_pct().is_none() && period.millis() > 0;
        self.peak.add(row);
    }

    pub fn add_gpu_in_use(&mut self, row: Entry<'_, GpuRow>) {
        self.has_outlasted_a_row = true;
        let period = row.period.part(row.duration_s(), true);
        self.hold(period, row.period, row.memory_used_mib().or(row.memory_used_max_mib()));
        self.maybe_working.add_bridging(period, SHORTEST_PAUSE - 1);
        if let Some(mib) = row.memory_used_max_mib().or(row.memory_used_mib()) {
            self.peak.reach(mib, row.period.end);
        }
    }

    #[inline]
    pub fn add_reservation(&mut self, row: Entry<'_, ReservationRow>) {
        let period = self.stay.reserve(row);
        if is_whole(row.unused_time_s(), row.reserved_time_s()) {
            self.unused.add_bridging(period, ROW_JITTER);
        }
        accumulate(&mut self.reserved_time_s, row.reserved_time_s());
    }

    #[inline]
    fn hold(&mut self, period: Period, interval: Period, mib: Option<f64>) {
        self.stay.hold(period);
        self.memory.add(period, mib);
        self.longest_row = self.longest_row.max(interval.millis());
    }

    /// One that came and went within a row may have been placed earlier in it than it was.
    pub fn may_have_come_after(&self, time: i64) -> bool {
        let latest_start = self.span().start + self.longest_row - self.periods().millis();
        !self.has_outlasted_a_row && latest_start > time
    }

    /// Its mean share of the GPU while it held it: under 1 in a MIG instance or beside others.
    pub fn held_share(&self) -> f64 {
        share(self.gpu_time_s, &self.held)
    }

    pub fn reserved_share(&self) -> f64 {
        share(self.reserved_time_s, &self.reserved)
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

/// A job's rows may name its user by number at first, and it may have a helper that runs as root.
pub fn best_name<'a>(one: &'a Name, other: &'a Name) -> &'a Name {
    let rank = |name: &'a Name| {
        let is_unknown = name.is_empty() || &**name == UNKNOWN_USER;
        (is_unknown, &**name == "root", name.starts_with("uid:"), name)
    };
    if rank(one) <= rank(other) { one } else { other }
}
