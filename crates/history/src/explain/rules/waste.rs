//! Time that a run could have left to others. These rules blame someone, so each needs known figures,
//! and enough of them after loading.

use super::case::{Case, RunCase};
use super::hang::{Hangs, spinning};
use crate::explain::finding::{Facts, Finding};
use crate::explain::readings::Readings;
use crate::explain::stay::{SHORTEST_PAUSE, after_loading};
use crate::runs::raise;
use model::mean::Mean;
use model::periods::{HOUR, MINUTE, Periods};
use model::rules::spin;
use model::rules::waiting::{Bottleneck, LOW_UTIL_PCT, WAITING_UTIL_PCT};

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

/// A finding for each part of the `waste`. That before a fault must be waste by itself.
fn tell(
    waste: Option<Periods>,
    judged: &Periods,
    run: &RunCase,
    finding: impl Fn(&Periods) -> Finding,
) -> Vec<Finding> {
    let mut parts = run.split_at_fault(&waste.unwrap_or_default());
    parts.retain(|(part, fault)| fault.is_some() || wasted(part, judged).is_some());
    parts.into_iter().map(|(part, after_fault)| Finding { after_fault, ..finding(&part) }).collect()
}

/// A CUDA context with nothing in it takes less.
const BARE_CONTEXT_MIB: f64 = 1024.0;

/// Each moment after loading is judged once: as a hang, as idle, or in the mean load.
pub fn findings(case: &Case, run: &RunCase, hangs: &Hangs) -> Vec<Finding> {
    let mut told = hangs.of(case);
    let mut pauses = case.idle_time();
    // Many programs open a context on the first GPU, whichever they work on. Only a scheduler keeps
    // others off that GPU.
    let is_bare = case.visit.figures.peak.at_most_mib.is_some_and(|mib| mib <= BARE_CONTEXT_MIB);
    if is_bare && !run.run.label.is_scheduled() && !run.run.label.is_nameless() {
        for other in run.gpus.iter().filter(|other| !run.may_be_apart(case, other)) {
            told.add_all(&pauses.within(&other.visit.held.without(&other.idle_time())));
        }
    }
    pauses = pauses.without(&told);
    let judged = case.after_loading.without(&told);
    let idle = wasted(&pauses, &judged);
    told.add_all(&idle.clone().unwrap_or_default());
    let mut findings = unused_gpu(case, run);
    findings.extend(tell(idle, &judged, run, |idle| idle_finding(case, idle)));
    let spinning = spinning(case).without(&told);
    for stop in pauses.iter().chain(spinning.iter()).filter(|it| run.fault_at(it.start).is_some()) {
        told.add(stop);
    }
    let judged = case.after_loading.without(&told);
    let long_pauses = pauses.iter().filter(|it| it.millis() >= SHORTEST_PAUSE).collect();
    let working = judged.without(&long_pauses);
    let with_pauses = load(case, judged).filter(|load| load.time.millis() >= LEAST_WITH_PAUSES);
    let working = load(case, working);
    let loads = Loads { working: working.as_ref(), with_pauses: with_pauses.as_ref(), spinning };
    findings.extend([starved(case, run, &loads), low_activity(case, &loads)].into_iter().flatten());
    findings.extend(working.as_ref().and_then(|load| oversized(case, load)));
    findings
}

fn unused_gpu(case: &Case, run: &RunCase) -> Vec<Finding> {
    let (stay, judged) = (case.visit, after_loading(&case.visit.reserved));
    let unused = wasted(&stay.figures.unused.without(&stay.held), &judged);
    tell(unused, &judged, run, |unused| {
        let was_opened = !stay.held.is_empty();
        let facts = Facts::UnusedGpu { reserved_s: stay.reserved.seconds(), was_opened };
        case.finding_by_share(facts, unused.span(), unused.seconds(), stay.reserved_share())
    })
}

fn idle_finding(case: &Case, idle: &Periods) -> Finding {
    let (stay, mut memory_mib) = (case.visit, None);
    for (slice, mib) in case.readings.memory_levels(&stay.held) {
        if idle.millis_within(slice) == slice.millis() {
            raise(&mut memory_mib, Some(mib));
        }
    }
    let (held_s, stretches) = (stay.held.seconds(), idle.iter().count());
    let facts = Facts::Idle { held_s, stretches, memory_mib };
    case.finding_by_share(facts, idle.span(), idle.seconds(), stay.held_share())
}

/// How hard the GPU worked in some of the time after loading.
struct Load {
    time: Periods,
    util_pct: f64,
    sm_active_pct: Option<f64>,
}

struct Loads<'a> {
    /// Without the pauses that are too few to be called idle, and with them.
    working: Option<&'a Load>,
    with_pauses: Option<&'a Load>,
    spinning: Periods,
}

/// In less time than this, one slow start could make the mean with its pauses low.
const LEAST_WITH_PAUSES: i64 = 15 * MINUTE;

/// The GPU must have done nothing in the rest of the time after loading.
fn load(case: &Case, time: Periods) -> Option<Load> {
    if time.millis() < LEAST_JUDGED {
        return None;
    }
    // The rest added nothing to a sum, so it is taken out of its time.
    let rest_s = case.after_loading.seconds() - time.seconds();
    let within = |mean: Mean| {
        let known_s = mean.seconds() - rest_s;
        if 2.0 * known_s < time.seconds() {
            return None;
        }
        Some(mean.get()? * mean.seconds() / known_s)
    };
    let (figures, readings) = (case.visit.figures, case.readings);
    let util_pct = match within(readings.util_pct) {
        Some(util_pct) => util_pct,
        // In a log of processes alone. Work while loading is counted too, which can only excuse.
        None if figures.lacks_some_sm_pct || !case.sharers.is_empty() => return None,
        None if readings.seconds > 0.0 => return None,
        None => figures.sm_pct_seconds.filter(|sum| *sum > 0.0)? / time.seconds(),
    };
    let sm_active_pct = if readings.did_video_work { None } else { within(readings.sm_active_pct) };
    Some(Load { time, util_pct, sm_active_pct })
}

impl Load {
    fn finding(&self, case: &Case, facts: Facts) -> Finding {
        case.finding_by_share(facts, self.time.span(), self.time.seconds(), case.visit.held_share())
    }
}

/// Ranks that spin for more of the time than this keep a core busy by that alone.
const SOME_SPINNING_SHARE: f64 = 0.2;

/// A GPU is not starved beside one that is this much busier than a starved one can be.
const BUSIER_GPU_FACTOR: f64 = 1.25;

fn starved(case: &Case, run: &RunCase, loads: &Loads) -> Option<Finding> {
    // A server that has few requests waits for those.
    let whole = loads.with_pauses.or(loads.working).filter(|_| !run.run.label.is_a_server())?;
    if whole.util_pct < WAITING_UTIL_PCT {
        return starved_in(whole, case, run, |other| other.util_pct.get());
    }
    let part = low_part(case, &loads.working?.time, STARVED_PART_PCT)?;
    starved_in(&part, case, run, |other| other.util_within(&part.time))
}

/// `util_then` gives another GPU's utilization in the time of `load`.
fn starved_in(
    load: &Load,
    case: &Case,
    run: &RunCase,
    util_then: impl Fn(&Readings) -> Option<f64>,
) -> Option<Finding> {
    let host = run.hosts.iter().find(|host| host.position == case.visit.host)?;
    // The CPUs that keep another of its GPUs busy are not what this one waits for.
    let (mut util_pct, mut feeders) = (load.util_pct, Vec::new());
    for other in
        run.gpus.iter().filter(|it| it.visit.host == host.position && !it.visit.held.is_empty())
    {
        if other.visit.gpu != case.visit.gpu && !run.may_be_apart(case, other) {
            util_pct = util_pct.max(util_then(other.readings).unwrap_or(0.0) / BUSIER_GPU_FACTOR);
        }
        feeders.push(other.visit.pid);
    }
    feeders.sort();
    feeders.dedup();
    let bottleneck =
        host.usage.load(case.visit.figures.cpu_pct.get(), feeders.len()).bottleneck(util_pct)?;
    let spins =
        |it: &Case| it.readings.spinning.seconds() > SOME_SPINNING_SHARE * it.visit.held.seconds();
    if bottleneck == Bottleneck::OneCore && run.gpus.iter().any(spins) {
        return None;
    }
    Some(load.finding(case, Facts::Starved { util_pct: load.util_pct, bottleneck }))
}

/// Kernels that run all the time may still leave most of the SMs empty.
const LOW_SM_ACTIVE_PCT: f64 = 20.0;
const LOW_SM_SHARE_OF_UTIL: f64 = 1.0 / 3.0;

fn low_activity(case: &Case, Loads { working, with_pauses, spinning }: &Loads) -> Option<Finding> {
    let low = |load: &Load, has_pauses| {
        let spun = spinning.within(&load.time).millis();
        let low_below = LOW_SM_ACTIVE_PCT.min(LOW_SM_SHARE_OF_UTIL * load.util_pct);
        let low_sm_active_pct = load.sm_active_pct.filter(|pct| *pct < low_below);
        let spins_much =
            spun >= MANY_STRETCHES && spin::is_much(spun as f64 / 1e3, load.time.seconds());
        if load.util_pct >= LOW_UTIL_PCT && low_sm_active_pct.is_none() && !spins_much {
            return None;
        }
        let spinning_s = (spun as f64 > SOME_SPINNING_SHARE * load.time.millis() as f64)
            .then_some(spun as f64 / 1e3);
        let util_pct = load.util_pct;
        let facts = Facts::LowActivity { util_pct, low_sm_active_pct, spinning_s, has_pauses };
        Some(load.finding(case, facts))
    };
    (working.and_then(|load| low(load, false)))
        .or_else(|| low(with_pauses.as_ref()?, true))
        .or_else(|| low(&low_part(case, &working.as_ref()?.time, LOW_PART_PCT)?, false))
}

/// Part of a run counts only if it is this low, for this long, and for a quarter of the work.
const PART: i64 = 30 * MINUTE;
const LOW_PART_PCT: f64 = 15.0;
const STARVED_PART_PCT: f64 = 40.0;
const LEAST_LOW_PART: i64 = 2 * HOUR;

fn low_part(case: &Case, working: &Periods, below_pct: f64) -> Option<Load> {
    if working.millis() < LEAST_LOW_PART {
        return None;
    }
    let (mut low, mut util_pct) = (Periods::default(), Mean::default());
    for (slice, total) in case.readings.slices.widened(|width| width < PART).iter() {
        let worked = Periods::from(slice).within(working);
        let paused_s = case.after_loading.millis_within(slice) as f64 / 1e3 - worked.seconds();
        let known_s = f64::from(total.util_s) - paused_s;
        if worked.is_empty() || 2.0 * known_s < worked.seconds() {
            continue;
        }
        let pct = f64::from(total.util_pct) / known_s;
        if pct < below_pct {
            low.add_all(&worked);
            util_pct.add(Some(pct), known_s);
        }
    }
    if low.millis() < LEAST_LOW_PART.max(working.millis() / 4) {
        return None;
    }
    Some(Load { time: low, util_pct: util_pct.get()?, sm_active_pct: None })
}

const SMALL_UTIL_PCT: f64 = 20.0;
const SMALL_SM_ACTIVE_PCT: f64 = 10.0;
const SMALL_MEMORY_MIB: f64 = 10.0 * 1024.0;
const SMALL_MEMORY_SHARE: f64 = 0.25;
/// Below this, there is no much smaller GPU to move to.
const LARGE_GPU_MIB: f64 = 20.0 * 1024.0;

fn oversized(case: &Case, load: &Load) -> Option<Finding> {
    let Load { util_pct, sm_active_pct, .. } = *load;
    let (stay, total_mib) = (case.visit, case.readings.memory_total_mib?);
    // The GPU's own figure takes in whatever else of the same run was there.
    let mut peak_mib =
        stay.figures.peak.at_most_mib?.max(case.readings.memory_peak_mib.unwrap_or(0.0));
    for (_, mib) in case.readings.memory_levels(&stay.held) {
        peak_mib = peak_mib.max(mib);
    }
    let is_light =
        util_pct <= SMALL_UTIL_PCT || sm_active_pct.is_some_and(|pct| pct <= SMALL_SM_ACTIVE_PCT);
    let is_small = peak_mib <= SMALL_MEMORY_MIB.min(SMALL_MEMORY_SHARE * total_mib);
    if !is_light || !is_small || total_mib < LARGE_GPU_MIB {
        return None;
    }
    let facts = Facts::Oversized { util_pct, sm_active_pct, peak_mib, total_mib };
    Some(load.finding(case, facts))
}
