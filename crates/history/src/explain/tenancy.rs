//! One workload's time on one GPU or MIG instance, as `processes` and `reservations` tell it.

use std::sync::Arc;

use super::memory::{MemoryCurve, PeakTogether};
use model::mean::accumulate;
use model::periods::{MINUTE, Period, Periods, SECOND};
use model::rows::{GpuRow, ProcessRow, ReservationRow, UNKNOWN_USER};

/// Nothing in a run's first minutes is called waste.
pub const LOADING: i64 = 10 * MINUTE;
/// A shorter pause in the work, as for a checkpoint, is part of the work.
pub const SHORTEST_PAUSE: i64 = 5 * MINUTE;
/// Rows that are this close are taken to follow each other.
pub const ROW_JITTER: i64 = 2 * SECOND;
/// A row's seconds and its times come from two clocks, and may differ by this much.
const ROUNDING: i64 = 5;
/// A row is idle, or unused, if this much of it was.
const WHOLE_ROW: f64 = 0.99;

/// A job, a pod, or a process that is in neither. In a log that lists no processes, it is whatever
/// ran on one host, and has no names.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// The same in all its tenancies.
    pub key: Arc<str>,
    pub user: Arc<str>,
    pub job: Arc<str>,
    pub pod: Arc<str>,
    pub pod_name: Arc<str>,
    /// Of its process with the lowest PID on this GPU.
    pub pid: Option<i64>,
    pub process_name: Arc<str>,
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

#[derive(Default)]
pub struct Tenancy {
    pub workload: Workload,
    /// Whether it is what was asked about, rather than its surroundings.
    pub is_chosen: bool,
    /// Its position in the list of GPUs.
    pub gpu: usize,
    pub mig_uuid: Arc<str>,
    /// When a process had the GPU open.
    pub held: Periods,
    /// When some process was not known to be idle.
    pub maybe_working: Periods,
    /// False where the processes' rows never say, as under MIG.
    pub knows_idleness: bool,
    pub reserved: Periods,
    /// When it is known that the reservation went unused.
    pub unused: Periods,
    /// Rows that wait for [`Self::place_partial_reservations`].
    pub partly_reserved: Vec<ReservedRow>,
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

#[derive(Clone, Copy)]
pub struct ReservedRow {
    interval: Period,
    duration_s: Option<f64>,
    is_unused: bool,
}

/// The part of a row's interval that `seconds` cover, placed at its end or its start.
#[inline]
pub fn part_of(interval: Period, seconds: Option<f64>, is_at_end: bool) -> Period {
    let Some(seconds) = seconds else { return interval };
    let millis = ((seconds * 1e3 + 0.5) as i64).clamp(0, interval.millis());
    if is_at_end {
        Period { start: interval.end - millis, ..interval }
    } else {
        Period { end: interval.start + millis, ..interval }
    }
}

/// `periods`, less the start of each run. A run starts anew after a break as long as that start.
pub fn after_loading(periods: &Periods) -> Periods {
    let (mut runs, mut loading) = (Periods::default(), Periods::default());
    runs.add_all_bridging(periods, LOADING);
    runs.iter().for_each(|run| loading.add(Period { end: run.start + LOADING, ..run }));
    periods.without(&loading)
}

impl Tenancy {
    #[inline]
    pub fn add_process(&mut self, row: &ProcessRow, interval: Period, is_scattered: bool) {
        let is_running = row.running != Some(0);
        self.has_outlasted_a_row |= is_running;
        let period = part_of(interval, row.duration_s, is_running);
        self.hold(period, interval, row.gpu_memory_mib.or(row.gpu_memory_max_mib));
        self.knows_idleness |= row.idle_time_s.is_some() && period.millis() > 0;
        if !is_whole(row.idle_time_s, row.gpu_time_s) {
            self.maybe_working.add_bridging(period, SHORTEST_PAUSE - 1);
        }
        accumulate(&mut self.gpu_time_s, row.gpu_time_s);
        accumulate(&mut self.energy_j, row.energy_j);
        accumulate(&mut self.sm_pct_seconds, row.sm_util_pct.map(|pct| pct * period.seconds()));
        self.lacks_some_sm_pct |= row.sm_util_pct.is_none() && period.millis() > 0;
        self.peak.add(row, interval, is_scattered);
    }

    pub fn add_gpu_in_use(&mut self, row: &GpuRow, interval: Period) {
        self.has_outlasted_a_row = true;
        let period = part_of(interval, row.duration_s, true);
        self.hold(period, interval, row.memory_used_mib.or(row.memory_used_max_mib));
        self.maybe_working.add_bridging(period, SHORTEST_PAUSE - 1);
        if let Some(mib) = row.memory_used_max_mib.or(row.memory_used_mib) {
            self.peak.reach(mib, row.timestamp);
        }
    }

    #[inline]
    pub fn add_reservation(&mut self, row: &ReservationRow, interval: Period) {
        let is_unused = is_whole(row.unused_time_s, row.reserved_time_s);
        let period = part_of(interval, row.duration_s, true);
        if interval.millis() - period.millis() > ROUNDING {
            self.partly_reserved.push(ReservedRow {
                interval,
                duration_s: row.duration_s,
                is_unused,
            });
        } else {
            self.reserve(period, is_unused);
        }
        accumulate(&mut self.reserved_time_s, row.reserved_time_s);
    }

    /// A row does not say which end of its interval was reserved. One that touches the earlier
    /// ones is its reservation's last, so this needs all the rows.
    pub fn place_partial_reservations(&mut self) {
        let mut rows = std::mem::take(&mut self.partly_reserved);
        rows.sort_by_key(|row| row.interval.start);
        for ReservedRow { interval, duration_s, is_unused } in rows {
            let is_last = self.reserved.meet(Period::at(interval.start));
            self.reserve(part_of(interval, duration_s, !is_last), is_unused);
        }
    }

    #[inline]
    fn reserve(&mut self, period: Period, is_unused: bool) {
        self.reserved.add_bridging(period, ROW_JITTER);
        if is_unused {
            self.unused.add_bridging(period, ROW_JITTER);
        }
    }

    #[inline]
    fn hold(&mut self, period: Period, interval: Period, mib: Option<f64>) {
        self.held.add_bridging(period, ROW_JITTER);
        self.memory.add(period, mib);
        self.longest_row = self.longest_row.max(interval.millis());
    }

    pub fn merge(&mut self, other: &Self) {
        let (mine, theirs) = (&mut self.workload, &other.workload);
        if theirs.pid.is_some() && (mine.pid.is_none() || theirs.pid < mine.pid) {
            (mine.pid, mine.process_name) = (theirs.pid, theirs.process_name.clone());
        }
        mine.user = best_name(&mine.user, &theirs.user).clone();
        mine.pod_name = best_name(&mine.pod_name, &theirs.pod_name).clone();
        self.held.add_all_bridging(&other.held, ROW_JITTER);
        self.maybe_working.add_all_bridging(&other.maybe_working, SHORTEST_PAUSE - 1);
        self.reserved.add_all_bridging(&other.reserved, ROW_JITTER);
        self.unused.add_all_bridging(&other.unused, ROW_JITTER);
        self.knows_idleness |= other.knows_idleness;
        self.lacks_some_sm_pct |= other.lacks_some_sm_pct;
        self.longest_row = self.longest_row.max(other.longest_row);
        self.has_outlasted_a_row |= other.has_outlasted_a_row;
        accumulate(&mut self.gpu_time_s, other.gpu_time_s);
        accumulate(&mut self.reserved_time_s, other.reserved_time_s);
        accumulate(&mut self.energy_j, other.energy_j);
        accumulate(&mut self.sm_pct_seconds, other.sm_pct_seconds);
        self.peak.merge(&other.peak);
        self.partly_reserved.extend_from_slice(&other.partly_reserved);
        self.memory.merge(&other.memory);
    }

    /// When it held or reserved the GPU.
    pub fn presence(&self) -> Periods {
        let mut presence = self.held.clone();
        presence.add_all(&self.reserved);
        presence
    }

    /// From the first of that to the last.
    pub fn span(&self) -> Period {
        Period::around(self.held.span(), self.reserved.span()).unwrap_or_default()
    }

    /// One that came and went within a row is placed at the row's start, but could lie anywhere in it.
    pub fn may_have_come_after(&self, time: i64) -> bool {
        let latest_start = self.span().start + self.longest_row - self.presence().millis();
        !self.has_outlasted_a_row && latest_start > time
    }

    /// Its mean share of the GPU while it held it: under 1 in a MIG instance or beside others.
    pub fn held_share(&self) -> f64 {
        share(self.gpu_time_s, &self.held)
    }

    pub fn reserved_share(&self) -> f64 {
        share(self.reserved_time_s, &self.reserved)
    }

    /// Whether something in this MIG instance, or in none, concerns it.
    pub fn is_in_reach_of(&self, mig_uuid: &str) -> bool {
        mig_uuid.is_empty() || self.mig_uuid.is_empty() || *self.mig_uuid == *mig_uuid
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
pub fn best_name<'a>(one: &'a Arc<str>, other: &'a Arc<str>) -> &'a Arc<str> {
    let rank = |name: &'a Arc<str>| {
        let is_unknown = name.is_empty() || &**name == UNKNOWN_USER;
        (is_unknown, &**name == "root", name.starts_with("uid:"), name)
    };
    if rank(one) <= rank(other) { one } else { other }
}
