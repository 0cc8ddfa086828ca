//! What happened on each GPU between two polls: time, energy, throttling and who is charged.

use std::collections::BTreeMap;
use std::time::Duration;

use super::shares::{self, Share};
use crate::model::poll::Poll;
use crate::model::reading::{IMPOSSIBLE_WATTS, Sample};
use crate::model::throttle::Reasons;

/// Counters are updated in lumps, so one may gain this much more than the time that has passed.
const COUNTER_SLACK_S: f64 = 2.0;

/// An energy counter that stands still for this long, on a GPU that draws power, is not counting.
const FROZEN_AFTER_S: f64 = 5.0;

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// The time that this poll's readings stand for. 0 unless the previous poll had some too.
    pub seconds: f64,
    pub energy_j: Option<f64>,
    /// The energy is power times time, for want of a usable counter.
    pub is_integrated: bool,
    /// Those seen at the poll, and those whose counters moved since the previous one.
    pub reasons: Option<Reasons>,
    /// In the order of [`Reasons::TIMED`]. From a counter, it may slightly exceed `seconds`.
    pub throttle_s: [Option<f64>; 5],
    pub ecc_corrected: Option<u64>,
    pub ecc_uncorrected: Option<u64>,
    /// One for each of the GPU's processes, in the same order.
    pub shares: Vec<Share>,
    /// The columns whose counters went back or leapt.
    pub broken_counters: Vec<&'static str>,
}

impl Step {
    /// Time under any reason that counts as throttling.
    pub fn throttled_s(&self) -> Option<f64> {
        self.throttle_s.into_iter().flatten().reduce(f64::max)
    }
}

#[derive(Default)]
struct Counters {
    /// Whether the previous poll had readings.
    is_fresh: bool,
    energy_mj: Option<u64>,
    energy_still_s: f64,
    throttle: [Option<Duration>; 5],
    /// Some cards have counters that never move, so the polls are believed until one has.
    has_moved: [bool; 5],
    /// These outlast a gap: an error counts whenever it happened.
    ecc: [Option<u64>; 2],
}

#[derive(Default)]
pub struct Stepper {
    gpus: BTreeMap<u32, Counters>,
    /// A slow sweep reads its counters well before it ends.
    previous_driver_time: Duration,
}

impl Stepper {
    /// One step for each of the poll's GPUs, in the same order.
    pub fn advance(&mut self, poll: &Poll) -> Vec<Step> {
        self.gpus.retain(|key, _| poll.gpus.iter().any(|gpu| gpu.key == *key));
        let lag = std::mem::replace(&mut self.previous_driver_time, poll.driver_time);
        let slack_s = COUNTER_SLACK_S + lag.as_secs_f64();
        let steps = poll.gpus.iter().map(|gpu| {
            let counters = self.gpus.entry(gpu.key).or_default();
            let was_fresh = std::mem::replace(&mut counters.is_fresh, gpu.state.is_ok());
            let Some(sample) = gpu.sample() else { return Step::default() };
            let covered = poll.step.filter(|_| was_fresh);
            let mut step =
                Step { seconds: covered.unwrap_or_default().as_secs_f64(), ..Step::default() };
            if covered.is_none() {
                (counters.energy_mj, counters.throttle) =
                    (sample.energy_counter_mj, sample.throttle_counters);
            }
            counters.step_energy(sample, &mut step, slack_s);
            counters.step_throttling(sample, &mut step, slack_s);
            counters.step_ecc(sample, &mut step);
            step.shares = shares::divide(sample, &poll.processes, step.seconds, step.energy_j);
            step
        });
        steps.collect()
    }
}

impl Counters {
    fn step_energy(&mut self, sample: &Sample, step: &mut Step, slack_s: f64) {
        let before = std::mem::replace(&mut self.energy_mj, sample.energy_counter_mj);
        let was_frozen = self.energy_still_s > FROZEN_AFTER_S;
        let is_still = before == self.energy_mj && sample.power_w > Some(0.0);
        self.energy_still_s = if is_still { self.energy_still_s + step.seconds } else { 0.0 };
        // Nor is one that stays at 0.
        let is_counting =
            |&pair: &(u64, u64)| !was_frozen && (pair != (0, 0) || step.seconds == 0.0);
        let pair = before.zip(self.energy_mj).filter(is_counting);
        let counted = pair.and_then(|(before, now)| {
            let joules = now.checked_sub(before).map(|mj| mj as f64 / 1000.0);
            let joules =
                joules.filter(|&joules| joules <= IMPOSSIBLE_WATTS * (step.seconds + slack_s));
            step.broken_counters.extend(joules.is_none().then_some("energy_j"));
            joules
        });
        step.is_integrated = counted.is_none();
        step.energy_j = counted.or(sample.power_w.map(|watts| watts * step.seconds));
    }

    fn step_throttling(&mut self, sample: &Sample, step: &mut Step, slack_s: f64) {
        let before = std::mem::replace(&mut self.throttle, sample.throttle_counters);
        step.reasons = sample.reasons;
        for (position, reason) in Reasons::TIMED.into_iter().enumerate() {
            let counted =
                before[position].zip(self.throttle[position]).and_then(|(before, now)| {
                    let seconds = now.checked_sub(before).map(|gained| gained.as_secs_f64());
                    let seconds = seconds.filter(|&seconds| seconds <= step.seconds + slack_s);
                    step.broken_counters.extend(seconds.is_none().then_some("throttled_s"));
                    seconds
                });
            if counted.is_some_and(|seconds| seconds > 0.0) {
                *step.reasons.get_or_insert_default() |= reason;
                self.has_moved[position] = true;
            }
            let polled =
                sample.reasons.map(|seen| if seen.contains(reason) { step.seconds } else { 0.0 });
            step.throttle_s[position] =
                counted.filter(|_| self.has_moved[position]).or(polled).or(counted);
        }
        step.broken_counters.dedup();
    }

    fn step_ecc(&mut self, sample: &Sample, step: &mut Step) {
        /// A larger rise is a corrupt answer.
        const MOST_NEW_ERRORS: u64 = 1 << 40;
        let Some(details) = sample.details else { return };
        let columns = [
            ("ecc_corrected", details.ecc_corrected, &mut step.ecc_corrected),
            ("ecc_uncorrected", details.ecc_uncorrected, &mut step.ecc_uncorrected),
        ];
        for ((column, total, new_errors), known) in columns.into_iter().zip(&mut self.ecc) {
            let Some(total) = total else { continue };
            let before = known.replace(total).unwrap_or(total);
            *new_errors = total.checked_sub(before).filter(|&count| count < MOST_NEW_ERRORS);
            step.broken_counters.extend(new_errors.is_none().then_some(column));
        }
    }
}
