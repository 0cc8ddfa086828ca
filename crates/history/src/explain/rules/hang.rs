//! GPUs that looked busy and did no work, and the rank that they waited for.

use model::periods::{Period, Periods};
use model::rules::spin::{HANG_S, TIMEOUT_S};
use model::rules::waiting::LOW_UTIL_PCT;

use super::case::{Case, RunCase};
use crate::explain::finding::{Facts, Finding, HangEnd, Neighbour};
use crate::explain::stay::LOADING;
use crate::frames::ROW_JITTER;

/// The stretches in which some GPU of a run hung.
#[derive(Default)]
pub struct Hangs<'a> {
    pub all: Periods,
    /// The one GPU that did not spin with the others.
    awaited: Option<&'a Case<'a>>,
}

/// When its GPU spun, unless that was someone else's doing.
pub fn spinning(case: &Case) -> Periods {
    if case.readings.spinning.is_empty() {
        return Periods::default();
    }
    let (visit, spinning) = (case.visit, &case.readings.spinning);
    let mut own = spinning.within(&visit.held.span().unwrap_or_default().into());
    if visit.figures.knows_idleness {
        return own.without(&visit.held.without(&visit.figures.maybe_working));
    }
    for sharer in case.sharers.iter().filter(|sharer| sharer.visit.run != visit.run) {
        if sharer.visit.figures.peak.at_least_mib >= visit.figures.peak.at_least_mib {
            own = own.without(&sharer.together);
        }
    }
    own
}

fn hung(case: &Case) -> Periods {
    let is_long = |stretch: &Period| stretch.widened(ROW_JITTER / 2).seconds() >= HANG_S;
    spinning(case).iter().filter(is_long).collect()
}

pub fn hangs<'a>(run: &'a RunCase<'a>) -> Hangs<'a> {
    let mut all = Periods::default();
    run.gpus.iter().for_each(|case| all.add_all(&hung(case)));
    let Some(first) = all.iter().next() else { return Hangs::default() };
    let came = |case: &Case| Some(case.visit.held.touching(first).first()?.start);
    // Where no processes are listed, only a GPU that was taken with a hung one is likely a rank.
    let is_a_rank = |case: &Case| {
        let came_with = |other: &Case| {
            came(case).zip(came(other)).is_some_and(|(own, others)| (own - others).abs() <= LOADING)
        };
        !run.run.label.is_nameless()
            || run.gpus.iter().any(|other| came_with(other) && !hung(other).is_empty())
    };
    // A rank that died as the others began to wait stands out too.
    let stands_out = |case: &&Case| {
        let was_there = case
            .visit
            .held
            .meet(Period::at(first.start).widened(case.visit.figures.longest_row + ROW_JITTER));
        was_there && 2 * case.readings.spinning.within(&all).millis() < all.millis()
    };
    let awaited = match run.gpus.iter().filter(stands_out).collect::<Vec<_>>()[..] {
        [only] if hung(only).is_empty() && is_a_rank(only) => Some(only),
        _ => None,
    };
    Hangs { all, awaited }
}

impl Hangs<'_> {
    /// The time that a finding of a hang covers on this GPU. The awaited rank may have hung too.
    pub fn of(&self, case: &Case) -> Periods {
        if self.all.is_empty() {
            return Periods::default();
        }
        let is_awaited =
            self.awaited.is_some_and(|it| std::ptr::eq(it.visit.stay, case.visit.stay));
        let held = case.visit.held.within(&self.all);
        let is_stuck = case.readings.util_within(&held).is_some_and(|pct| pct < LOW_UTIL_PCT)
            || 2 * case.idle_time().within(&held).millis() > held.millis();
        if is_awaited && is_stuck && held.seconds() >= HANG_S / 2.0 { held } else { hung(case) }
    }
}

/// The rows in which spinning starts and stops do not show it.
fn slack(case: &Case) -> i64 {
    2 * case.visit.figures.longest_row + ROW_JITTER
}

/// For how long a GPU had spun when the run ended, if a collective can time out in that long.
pub fn last_wait_s(run: &RunCase) -> Option<f64> {
    let wait_s = |case: &Case| {
        let last = spinning(case).iter().last()?;
        (last.end + slack(case) >= run.run.span.end).then_some(last.seconds())
    };
    run.gpus.iter().filter_map(wait_s).reduce(f64::max).filter(|seconds| *seconds >= TIMEOUT_S)
}

pub fn findings(case: &Case, run: &RunCase, hangs: &Hangs) -> Vec<Finding> {
    let told = |(hung, after_fault)| Some(Finding { after_fault, ..hang(case, &hung, hangs)? });
    run.split_at_fault(&hangs.of(case)).into_iter().filter_map(told).collect()
}

fn hang(case: &Case, hung: &Periods, hangs: &Hangs) -> Option<Finding> {
    let (when, held, slack) = (hung.span()?, case.visit.held.span()?, slack(case));
    let end = match case.left_at() {
        _ if when.end + slack < held.end => HangEnd::WentOn,
        Some(_) => HangEnd::Left,
        None => HangEnd::Unseen,
    };
    let awaited = hangs.awaited.map(|other| Neighbour {
        run: other.visit.who(),
        gpu: other.gpu.clone(),
        when: other.visit.held.span().unwrap_or_default(),
        peak_memory_mib: None,
    });
    let facts = Facts::Hang {
        stretches: hung.iter().count(),
        power_w: case.readings.spinning_power_w.get(),
        is_from_the_start: when.start <= held.start + slack,
        end,
        awaited: awaited.map(Box::new),
    };
    Some(case.finding_by_share(facts, Some(when), hung.seconds(), case.visit.held_share()))
}
