//! Time that a workload could have left to others. These rules blame someone, so each needs known
//! figures, and enough of them after loading.

use super::case::Case;
use crate::explain::finding::{Facts, Finding};
use crate::explain::memory::raise;
use crate::explain::stay::{SHORTEST_PAUSE, after_loading};
use model::mean::Mean;
use model::periods::{HOUR, MINUTE, Periods};

/// With less than this after loading, nothing is called waste.
pub const LEAST_JUDGED: i64 = 5 * MINUTE;

/// One stretch without work counts from this long: evaluation on the CPU is usually shorter.
const LONG_STRETCH: i64 = 45 * MINUTE;
/// Shorter stretches count if they add up to this much, and to half the time.
const MANY_STRETCHES: i64 = 20 * MINUTE;
/// Or, in a short run, to this share of the time.
const NEARLY_ALL: f64 = 0.95;

/// Those of `stretches` that reach into the `judged` time, if they add up to waste.
fn wasted(stretches: &Periods, judged: &Periods) -> Option<Periods> {
    let (mut counted, mut longest, mut total) = (Periods::default(), 0, 0);
    for stretch in stretches.iter() {
        let millis = judged.millis_within(stretch);
        if millis >= SHORTEST_PAUSE {
            counted.add(stretch);
            (longest, total) = (longest.max(millis), total + millis);
        }
    }
    let is_most = total >= MANY_STRETCHES && 2 * total >= judged.millis();
    let is_all = total >= LEAST_JUDGED && total as f64 >= NEARLY_ALL * judged.millis() as f64;
    if longest >= LONG_STRETCH || is_most || is_all { Some(counted) } else { None }
}

pub fn unused_gpu(case: &Case) -> Option<Finding> {
    let stay = case.stay;
    let unused = wasted(&stay.unused.without(&stay.held), &after_loading(&stay.reserved))?;
    let was_opened = !stay.held.is_empty();
    let facts = Facts::UnusedGpu { reserved_s: stay.reserved.seconds(), was_opened };
    Some(case.finding_by_share(facts, unused.span(), unused.seconds(), stay.reserved_share()))
}

/// When it is known that none of its processes worked.
fn idle_time(case: &Case) -> Periods {
    let stay = case.stay;
    if !stay.knows_idleness {
        return case.readings.idle.within(&stay.held);
    }
    let mut idle = stay.held.without(&stay.maybe_working);
    for sharer in &case.sharers {
        if stay.workload.may_be_one_run_with(&sharer.stay.workload) {
            idle = idle.without(&sharer.stay.maybe_working);
        }
    }
    idle
}

/// A CUDA context with nothing in it takes less.
const BARE_CONTEXT_MIB: f64 = 1024.0;

pub fn idle(case: &Case, team: &[Case]) -> Option<Finding> {
    let stay = case.stay;
    let mut idle = idle_time(case);
    // Many programs open a context on the first GPU, whichever they work on. Only a scheduler keeps
    // others off that GPU.
    let is_bare = stay.peak.at_most_mib.is_some_and(|mib| mib <= BARE_CONTEXT_MIB);
    if is_bare && !stay.workload.is_scheduled() {
        for other in team.iter().filter(|other| other.stay.workload.key == stay.workload.key) {
            idle = idle.without(&other.stay.held.without(&idle_time(other)));
        }
    }
    let idle = wasted(&idle, case.after_loading)?;
    let mut memory_mib = None;
    for (slice, mib) in stay.memory.levels(&stay.held) {
        if idle.millis_within(slice) == slice.millis() {
            raise(&mut memory_mib, Some(mib));
        }
    }
    let (held_s, stretches) = (stay.held.seconds(), idle.iter().count());
    let facts = Facts::Idle { held_s, stretches, memory_mib };
    Some(case.finding_by_share(facts, idle.span(), idle.seconds(), stay.held_share()))
}

/// How hard the GPU worked after loading, leaving out the pauses.
struct Load {
    working: Periods,
    util_pct: f64,
    sm_active_pct: Option<f64>,
}

fn load(case: &Case) -> Option<Load> {
    let mut pauses = Periods::default();
    idle_time(case)
        .iter()
        .filter(|idle| idle.millis() >= SHORTEST_PAUSE)
        .for_each(|p| pauses.add(p));
    let working = case.after_loading.without(&pauses);
    if working.millis() < LEAST_JUDGED {
        return None;
    }
    // The pauses added nothing to a sum, so they are taken out of its time.
    let paused_s = case.after_loading.seconds() - working.seconds();
    let while_working = |mean: Mean| {
        let known_s = mean.seconds() - paused_s;
        if 2.0 * known_s < working.seconds() {
            return None;
        }
        Some(mean.get()? * mean.seconds() / known_s)
    };
    let (stay, readings) = (case.stay, case.readings);
    let util_pct = match while_working(readings.util_pct) {
        Some(util_pct) => util_pct,
        // In a log of processes alone. Work while loading is counted too, which can only excuse.
        None if stay.lacks_some_sm_pct || !case.sharers.is_empty() => return None,
        None if readings.seconds > 0.0 => return None,
        None => stay.sm_pct_seconds.filter(|sum| *sum > 0.0)? / working.seconds(),
    };
    let sm_active_pct =
        if readings.did_video_work { None } else { while_working(readings.sm_active_pct) };
    Some(Load { working, util_pct, sm_active_pct })
}

pub const LOW_UTIL_PCT: f64 = 25.0;
/// Kernels that run all the time may still leave most of the SMs empty.
const LOW_SM_ACTIVE_PCT: f64 = 20.0;
const LOW_SM_SHARE_OF_UTIL: f64 = 1.0 / 3.0;

pub fn low_activity(case: &Case) -> Option<Finding> {
    let Load { working, util_pct, sm_active_pct } = load(case)?;
    let low_below = LOW_SM_ACTIVE_PCT.min(LOW_SM_SHARE_OF_UTIL * util_pct);
    let low_sm_active_pct = sm_active_pct.filter(|pct| *pct < low_below);
    if util_pct >= LOW_UTIL_PCT && low_sm_active_pct.is_none() {
        return low_in_part(case, &working);
    }
    let (facts, share) =
        (Facts::LowActivity { util_pct, low_sm_active_pct }, case.stay.held_share());
    Some(case.finding_by_share(facts, working.span(), working.seconds(), share))
}

/// Part of a run counts only if it is this low, for this long, and for a quarter of the work.
const LOW_PART_PCT: f64 = 15.0;
const LEAST_LOW_PART: i64 = 2 * HOUR;

fn low_in_part(case: &Case, working: &Periods) -> Option<Finding> {
    let (mut low, mut util_pct) = (Periods::default(), Mean::default());
    for (slice, total) in case.readings.util_curve.0.iter() {
        let worked = Periods::from(slice).within(working);
        let paused_s = case.after_loading.millis_within(slice) as f64 / 1e3 - worked.seconds();
        let known_s = f64::from(total.seconds) - paused_s;
        if worked.is_empty() || 2.0 * known_s < worked.seconds() {
            continue;
        }
        let pct = f64::from(total.pct_seconds) / known_s;
        if pct < LOW_PART_PCT {
            low.add_all(&worked);
            util_pct.add(Some(pct), known_s);
        }
    }
    if low.millis() < LEAST_LOW_PART.max(working.millis() / 4) {
        return None;
    }
    let facts = Facts::LowActivity { util_pct: util_pct.get()?, low_sm_active_pct: None };
    Some(case.finding_by_share(facts, low.span(), low.seconds(), case.stay.held_share()))
}

const SMALL_UTIL_PCT: f64 = 20.0;
const SMALL_SM_ACTIVE_PCT: f64 = 10.0;
const SMALL_MEMORY_MIB: f64 = 10.0 * 1024.0;
const SMALL_MEMORY_SHARE: f64 = 0.25;
/// Below this, there is no much smaller GPU to move to.
const LARGE_GPU_MIB: f64 = 20.0 * 1024.0;

pub fn oversized(case: &Case) -> Option<Finding> {
    let Load { working, util_pct, sm_active_pct } = load(case)?;
    let (stay, total_mib) = (case.stay, case.readings.memory_total_mib?);
    // The GPU's own figure takes in whatever else of the same run was there.
    let mut peak_mib = stay.peak.at_most_mib?.max(case.readings.memory_peak_mib.unwrap_or(0.0));
    for (_, mib) in stay.memory.levels(&stay.held) {
        peak_mib = peak_mib.max(mib);
    }
    let is_light =
        util_pct <= SMALL_UTIL_PCT || sm_active_pct.is_some_and(|pct| pct <= SMALL_SM_ACTIVE_PCT);
    let is_small = peak_mib <= SMALL_MEMORY_MIB.min(SMALL_MEMORY_SHARE * total_mib);
    if !is_light || !is_small || total_mib < LARGE_GPU_MIB {
        return None;
    }
    let facts = Facts::Oversized { util_pct, sm_active_pct, peak_mib, total_mib };
    Some(case.finding_by_share(facts, working.span(), working.seconds(), stay.held_share()))
}
