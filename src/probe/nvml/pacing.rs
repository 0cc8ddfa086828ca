//! When to make the calls that can take milliseconds each, under a lock that jobs need: the process
//! lists, per-process utilization and the counters.
//!
//! Calls that prove cheap are made whenever they can bring news. Slow ones share a budget of driver time.

use std::time::Duration;

/// The share of wall time that slow calls may take, over all GPUs.
const BUDGET: f64 = 0.015;
/// How much unused budget may be saved up for a burst.
const SAVINGS: Duration = Duration::from_secs(12);
const CHEAP: Duration = Duration::from_micros(100);
/// The driver takes a sample of utilization this often, so asking sooner brings no news.
const SAMPLING_PERIOD: Duration = Duration::from_millis(200);
/// The oldest that a list in use gets, whatever it costs.
const STALE: Duration = Duration::from_secs(5);
/// The same for an empty list that something may have joined.
const VERY_STALE: Duration = Duration::from_secs(15);
/// The same for utilization. The driver's ring of samples wraps after 10 s.
const BEFORE_THE_RING_WRAPS: Duration = Duration::from_secs(9);
/// The same for a counter, which loses nothing by waiting.
const OLDEST_COUNTER: Duration = Duration::from_secs(60);

/// The history of one kind of call on one device.
#[derive(Default)]
pub struct Pace {
    asked_at: Option<Duration>,
    /// The last two, since a call that was pre-empted once is not slow.
    costs: [Duration; 2],
}

impl Pace {
    pub fn age(&self, now: Duration) -> Duration {
        self.asked_at.map_or(Duration::MAX, |asked| now.saturating_sub(asked))
    }

    pub fn is_cheap(&self) -> bool {
        self.costs.iter().any(|&cost| cost < CHEAP)
    }
}

/// Why a call might be worth making at this poll.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The compute list, or another that has entries.
    ListInUse { memory_changed: bool },
    /// A list that was empty. Memory that no listed process explains hints at a newcomer.
    EmptyList { unexplained_memory: bool },
    /// The GPU has worked since the last call; a process's part in that cannot be estimated.
    Utilization { unfetched_work: bool, unknown_work: bool },
    /// Energy or time throttled, for which the poll's own readings can stand in for a while.
    Counter,
}

/// One GPU's share of the budget, so that a restless GPU cannot starve a quiet one.
#[derive(Default)]
pub struct Budget {
    pub now: Duration,
    /// Its MIG instances, each of which has lists of its own.
    pub instances: u32,
    gpus: u32,
    is_full_row: bool,
    unpaced: bool,
    /// Seconds short of full savings.
    spent: f64,
    capacity: f64,
    /// Time since the previous poll: waiting for another would make a list that much older.
    step: Duration,
}

impl Budget {
    pub fn begin_poll(&mut self, now: Duration, gpus: u32, is_full_row: bool, unpaced: bool) {
        let rate = BUDGET / f64::from(gpus.max(1));
        let step = now.saturating_sub(self.now);
        let spent = (self.spent - rate * step.as_secs_f64()).max(0.0);
        let instances = self.instances;
        // The jobs of several instances often start or end together.
        let capacity = rate * SAVINGS.as_secs_f64() * (f64::from(instances) / 2.0).max(1.0);
        *self = Self { now, instances, gpus, is_full_row, unpaced, spent, capacity, step };
    }

    pub fn allows(&self, pace: &Pace, need: Need) -> bool {
        let reaches = |limit| pace.age(self.now).saturating_add(self.step / 2) >= limit;
        if pace.is_cheap() {
            let can_wait = matches!(need, Need::Utilization { unknown_work: false, .. });
            return !can_wait || self.is_full_row || self.unpaced || reaches(SAMPLING_PERIOD);
        }
        let has_credit = self.unpaced || self.spent < self.capacity;
        // A row uses most of the savings, and a process may start right after one.
        let has_overdraft = self.unpaced || self.spent < self.capacity * 1.5;
        let has_spare = self.unpaced || self.spent < self.capacity / 2.0;
        let for_row = self.is_full_row && (has_credit || reaches(STALE));
        // How long the budget takes to pay for one such list of every instance. Where that is over
        // STALE, the limits on age would break the budget, so they are stretched to fit it, and a
        // row reads only what an instance's memory hints at.
        let round = pace.costs[0]
            .min(pace.costs[1])
            .mul_f64(f64::from(self.instances * self.gpus) / BUDGET);
        let is_stretched = self.instances > 1 && round > STALE && !self.unpaced;
        match need {
            Need::ListInUse { memory_changed } if is_stretched => {
                memory_changed && (has_spare || reaches(round)) || reaches(round * 2)
            }
            Need::EmptyList { unexplained_memory } if is_stretched => {
                unexplained_memory && (has_spare || reaches(round * 6)) || reaches(round * 16)
            }
            Need::ListInUse { memory_changed } => {
                for_row || reaches(STALE) || memory_changed && has_overdraft
            }
            Need::EmptyList { unexplained_memory } => {
                for_row || unexplained_memory && (has_credit || reaches(VERY_STALE))
            }
            Need::Utilization { unfetched_work: false, .. } => false,
            Need::Utilization { unknown_work, .. } => {
                let would_wrap =
                    pace.age(self.now).saturating_add(self.step) > BEFORE_THE_RING_WRAPS;
                let is_worth_it = unknown_work && has_overdraft || has_spare && reaches(STALE);
                for_row || would_wrap || is_worth_it || self.unpaced
            }
            Need::Counter => for_row || has_spare || reaches(OLDEST_COUNTER),
        }
    }

    pub fn charge(&mut self, pace: &mut Pace, cost: Duration) {
        // The first cost stands twice, or a slow call would pass as cheap once more.
        let previous = if pace.asked_at.is_some() { pace.costs[0] } else { cost };
        *pace = Pace { asked_at: Some(self.now), costs: [cost, previous] };
        // Debt is bounded, so that one very slow call does not blind the GPU for minutes.
        self.spent = (self.spent + cost.as_secs_f64()).min(self.capacity * 3.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Duration = Duration::from_micros(4500);

    /// Polls one of eight GPUs each second for ten minutes, and returns when each call was made.
    fn run(cost: Duration, memory_changes: impl Fn(u64) -> bool) -> [Vec<u64>; 4] {
        let (mut budget, mut paces) = (Budget::default(), <[Pace; 4]>::default());
        let mut calls: [Vec<u64>; 4] = Default::default();
        for second in 0..600 {
            budget.begin_poll(Duration::from_secs(second), 8, second % 60 == 0, false);
            let changed = memory_changes(second);
            let empty = Need::EmptyList { unexplained_memory: changed };
            let work = Need::Utilization { unfetched_work: true, unknown_work: false };
            let needs = [Need::ListInUse { memory_changed: changed }, empty, empty, work];
            for ((need, pace), calls) in needs.into_iter().zip(&mut paces).zip(&mut calls) {
                if budget.allows(pace, need) {
                    budget.charge(pace, cost);
                    calls.push(second);
                }
            }
        }
        calls
    }

    #[test]
    fn a_fast_driver_is_asked_everything_at_every_poll() {
        assert!(run(Duration::from_micros(5), |_| false).iter().all(|calls| calls.len() == 600));
    }

    #[test]
    fn a_slow_driver_is_held_under_two_percent_with_lists_at_most_five_seconds_old() {
        for restless in [false, true] {
            let calls = run(SLOW, |_| restless);
            let held = SLOW * 8 * calls.iter().map(Vec::len).sum::<usize>() as u32;
            assert!(held < Duration::from_secs(12), "{held:?}");
            assert!(calls[0].windows(2).all(|pair| pair[1] - pair[0] <= 5));
            assert!(calls[3].windows(2).all(|pair| pair[1] - pair[0] < 10), "the ring has wrapped");
            assert!(calls[1].contains(&120), "every list is read at a row");
        }
    }

    #[test]
    fn an_allocation_is_seen_at_the_next_poll() {
        for start in 30..150 {
            let calls = run(SLOW, |second| second == start);
            assert!(calls[0].contains(&start), "at {start}");
        }
    }
}
