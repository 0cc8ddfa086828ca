//! A GPU that ran slower than it should have.

use super::case::{Case, RunCase, median};
use crate::explain::finding::{Facts, Finding, SlowdownCause};
use crate::explain::readings::{ClockTotal, Totals};
use crate::explain::slices::{Slices, USUAL_WIDTH};
use crate::plot::bins::wider_than;
use model::periods::{Period, Periods};

/// Clocks are compared in slices of the usual width, unless a run has fewer than this of those.
const FEWEST_SLICES: i64 = 12;

/// Of all the run's GPUs, since a slow one that was not asked about may have held back the rest.
pub fn slowdowns(run: &RunCase) -> Vec<Finding> {
    let mut found: Vec<_> = run.gpus.iter().filter_map(throttled).collect();
    if run.gpus.len() > 1 {
        let widest = run.gpus.iter().map(|case| case.readings.slices.width()).max().unwrap_or(0);
        let usual = USUAL_WIDTH.min(run.run.span.millis() / FEWEST_SLICES);
        let is_too_fine = |width| width < widest || wider_than(width) <= usual;
        let clocks = run.gpus.iter().map(|case| (case, case.readings.slices.widened(is_too_fine)));
        let clocks: Vec<_> = clocks.collect();
        found.extend(clocks.iter().filter_map(|own| straggler(own, &clocks, run)));
    }
    found.sort_by_key(|finding| (finding.gpu.clone(), finding.mig_uuid.clone(), finding.kind()));
    // Where only some processes are chosen, a run has two stays on a GPU.
    found.dedup_by_key(|finding| (finding.gpu.clone(), finding.mig_uuid.clone(), finding.kind()));
    found
}

/// A slowdown counts from this share of the time, if it is more than a single poll.
const SLOWED_SHARE: f64 = 0.05;
const LEAST_SLOWED_S: f64 = 2.0;
/// However long the run, this much counts unless it came as scattered blips.
const LONG_SLOWDOWN_S: f64 = 300.0;

pub fn throttled(case: &Case) -> Option<Finding> {
    slowed_by_hardware(case).or_else(|| slowed_by_lowered_limit(case))
}

fn slowed_by_hardware(case: &Case) -> Option<Finding> {
    let slowdown = case.readings.slowdown.as_ref()?;
    let is_much = slowdown.seconds >= LEAST_SLOWED_S.max(SLOWED_SHARE * case.readings.seconds);
    if !is_much && slowdown.sustained_s < LONG_SLOWDOWN_S {
        return None;
    }
    let cause = if 2.0 * slowdown.heat_s >= slowdown.seconds {
        SlowdownCause::Heat
    } else if 2.0 * slowdown.power_brake_s >= slowdown.seconds {
        SlowdownCause::PowerBrake
    } else {
        SlowdownCause::Hardware
    };
    let (mhz, usual_mhz) = (slowdown.clock_mhz.get(), case.readings.unslowed_clock_mhz.get());
    let facts = Facts::Throttled { cause, mhz, usual_mhz, celsius: slowdown.temperature_c };
    Some(case.finding(facts, slowdown.span, slowdown.seconds))
}

/// A power limit and a clock that fall below this share of what they were have been cut.
const CUT_RATIO: f64 = 0.7;

fn slowed_by_lowered_limit(case: &Case) -> Option<Finding> {
    let (capped, from_w) = (case.readings.capped.as_ref()?, case.readings.highest_limit_w?);
    let all = case.readings.unslowed_clock_mhz;
    let (mhz, seconds) = (capped.clock_mhz.get()?, capped.clock_mhz.seconds());
    let other_s = all.seconds() - seconds;
    if capped.limit_w >= CUT_RATIO * from_w || seconds.min(other_s) < LONG_SLOWDOWN_S {
        return None;
    }
    let usual_mhz = (all.get()? * all.seconds() - mhz * seconds) / other_s;
    if mhz >= CUT_RATIO * usual_mhz {
        return None;
    }
    let (from_w, to_w) = (from_w.round() as u32, capped.limit_w.round() as u32);
    let cause = SlowdownCause::LoweredPowerLimit { from_w, to_w };
    let facts =
        Facts::Throttled { cause, mhz: Some(mhz), usual_mhz: Some(usual_mhz), celsius: None };
    Some(case.finding(facts, Some(capped.span), seconds))
}

/// A GPU this far below the job's others holds back every step of synchronous training.
const STRAGGLER_CLOCK_RATIO: f64 = 0.85;
/// At the power limit, sound chips differ by more.
const CAPPED_CLOCK_RATIO: f64 = 0.8;
/// And by more again if one has heavier work.
const HEAVIER_WORK_CLOCK_RATIO: f64 = 0.7;
const HEAVIER_WORK_UTIL_RATIO: f64 = 1.1;
/// A power limit under this share of the others' is itself the fault.
const LOWER_LIMIT_RATIO: f64 = 0.9;
/// A GPU with much less to do than the others may lower its clock without holding them back.
const STRAGGLER_UTIL_RATIO: f64 = 0.8;
/// Under this utilization, a GPU may rest at its base clock however much the others do.
const LIGHT_LOAD_PCT: f64 = 40.0;
/// It has to lag for this long without catching up. A pause of the whole run is no break.
const LONG_LAG_S: f64 = 900.0;
/// Or for this long, and for half the time in which the GPUs worked together.
const LEAST_LAG_S: f64 = 300.0;
/// Comparing with more of the others than this would change nothing but the time taken.
const MOST_COMPARED: usize = 31;

/// A GPU's readings, in slices that the run's others have too.
type Clocks<'a> = (&'a Case<'a>, Slices<Totals>);

fn straggler((case, clocks): &Clocks, all: &[Clocks], run: &RunCase) -> Option<Finding> {
    let is_peer = |(other, _): &&Clocks| {
        other.visit.gpu != case.visit.gpu
            && other.gpu.model == case.gpu.model
            && other.readings.seconds > 0.0
    };
    let peers: Vec<_> = all.iter().filter(is_peer).take(MOST_COMPARED).collect();
    let is_among_processes = peers.iter().any(|(peer, _)| run.may_be_apart(case, peer));
    // GPUs that no job ties together may each have work of their own.
    let is_one_run = !is_among_processes && !run.run.label.is_nameless();
    let has_lower_limit = has_lower_limit(case, &peers);
    let lag = Lag { is_one_run, has_lower_limit, ..Lag::default() }.measure(clocks, &peers);

    let lags_mostly = lag.seconds >= LEAST_LAG_S && 2.0 * lag.seconds >= lag.compared_s;
    if !lags_mostly && lag.longest_s < LONG_LAG_S {
        return None;
    }
    let is_power_capped = 2.0 * lag.power_capped_s >= lag.seconds;
    if is_power_capped && !is_one_run && !has_lower_limit {
        return None;
    }
    let (mhz, others_mhz) = (median(lag.mhz)?, median(lag.others_mhz)?);
    let when = lag.periods.within(&case.visit.held).span();
    let facts = Facts::Straggler { mhz, others_mhz, is_power_capped, is_among_processes };
    Some(case.finding(facts, when, lag.seconds))
}

fn has_lower_limit(case: &Case, peers: &[&Clocks]) -> bool {
    let others = peers.iter().filter_map(|(peer, _)| peer.readings.lowest_limit_w());
    match (case.readings.lowest_limit_w(), upper_quartile(others.collect())) {
        (Some(own_w), Some(others_w)) => own_w < LOWER_LIMIT_RATIO * others_w,
        _ => false,
    }
}

fn upper_quartile(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * 3 / 4).copied()
}

/// The slices of time in which a GPU lagged behind the others of its model.
#[derive(Default)]
struct Lag {
    is_one_run: bool,
    has_lower_limit: bool,
    periods: Periods,
    seconds: f64,
    power_capped_s: f64,
    /// Since it last kept up.
    latest_s: f64,
    longest_s: f64,
    /// Whether it lagged or not.
    compared_s: f64,
    mhz: Vec<f64>,
    others_mhz: Vec<f64>,
}

impl Lag {
    fn measure(mut self, clocks: &Slices<Totals>, peers: &[&Clocks]) -> Self {
        let mut others = Vec::new();
        for (slice, &Totals { clock: own, .. }) in clocks.iter() {
            let is_loaded = |total: &ClockTotal| f64::from(total.seconds) >= slice.seconds() / 4.0;
            let peers = peers.iter().filter_map(|(_, peer)| peer.starting_at(slice.start));
            others.clear();
            others.extend(peers.map(|peer| peer.clock).filter(is_loaded));
            if is_loaded(&own) && own.mean_util_pct() >= LIGHT_LOAD_PCT && !others.is_empty() {
                self.compare(slice, own, &others);
            }
        }
        self
    }

    fn compare(&mut self, slice: Period, own: ClockTotal, others: &[ClockTotal]) {
        let each = |of: fn(ClockTotal) -> f64| others.iter().copied().map(of).collect();
        let may_be_its_load = own.is_power_capped() && !self.has_lower_limit;
        // Most of a run's GPUs may be slow together, and then their median is too.
        let usual = if self.is_one_run && !may_be_its_load { upper_quartile } else { median };
        let others_mhz = usual(each(ClockTotal::mean_mhz)).unwrap_or_default();
        let others_pct = usual(each(ClockTotal::mean_util_pct)).unwrap_or_default();
        let least_ratio = if !may_be_its_load {
            STRAGGLER_CLOCK_RATIO
        } else if own.mean_util_pct() > HEAVIER_WORK_UTIL_RATIO * others_pct {
            HEAVIER_WORK_CLOCK_RATIO
        } else {
            CAPPED_CLOCK_RATIO
        };
        let (seconds, ratio) = (f64::from(own.seconds), own.mean_mhz() / others_mhz);
        self.compared_s += seconds;
        if ratio >= least_ratio || own.mean_util_pct() < STRAGGLER_UTIL_RATIO * others_pct {
            self.latest_s = 0.0;
            return;
        }
        self.periods.add(slice);
        self.seconds += seconds;
        self.mhz.push(own.mean_mhz());
        self.others_mhz.push(others_mhz);
        if own.is_power_capped() {
            self.power_capped_s += seconds;
        }
        // Utilization does not show all of a spell of heavier work.
        let may_be_a_spell = may_be_its_load
            && !others.iter().all(|other| other.is_power_capped())
            && ratio >= HEAVIER_WORK_CLOCK_RATIO;
        if !may_be_a_spell {
            self.latest_s += seconds;
            self.longest_s = self.longest_s.max(self.latest_s);
        }
    }
}
