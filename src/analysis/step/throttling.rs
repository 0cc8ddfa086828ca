//! How long each reason held a GPU back: from the driver's counters, or else from the polls.

use super::counter::{Counter, Gain};
use super::{Continuity, Step};
use model::reading::Sample;
use model::throttle::Reasons;

const NS_PER_S: f64 = 1e9;
/// A desktop keeps a resting card below this utilization.
const RESTING_UTIL_PCT: u32 = 25;
/// A card that draws less than this part of its limit is not held back by that limit.
const RESTING_POWER_RATIO: f64 = 0.5;

#[derive(Default)]
pub struct ThrottleMeter {
    /// In the order of [`Reasons::TIMED`].
    reasons: [ReasonMeter; 5],
    power_limit_w: Option<f64>,
    was_resting: bool,
    /// Its power-cap counter grew between the latest two polls that both found it at rest.
    counts_at_rest: bool,
}

#[derive(Default)]
struct ReasonMeter {
    counter: Counter,
    /// Some cards have counters that never move, so the polls are believed until one has.
    has_moved: bool,
}

impl ThrottleMeter {
    pub(super) fn measure(
        &mut self,
        sample: &Sample,
        continuity: Continuity,
        slack_s: f64,
        step: &mut Step,
    ) {
        if let Some(details) = sample.details {
            self.power_limit_w = details.power_limit_w;
        }
        // An idle RTX 2080 counts time at the power cap, and with some drivers shows its bit too.
        let is_resting = self.is_resting(sample);
        let was_resting = std::mem::replace(&mut self.was_resting, is_resting);
        step.reasons = sample.reasons;
        step.throttling = sample.reasons.map(|seen| match is_resting {
            true => seen.throttling().without(Reasons::SW_POWER_CAP),
            false => seen.throttling(),
        });
        let seen = step.throttling;

        for (position, reason) in Reasons::TIMED.into_iter().enumerate() {
            let meter = &mut self.reasons[position];
            let reading = sample.throttle_counters[position].map(|total| total.as_nanos() as u64);
            let mut is_counter_void = continuity != Continuity::Unbroken;
            if reason == Reasons::SW_POWER_CAP && was_resting && is_resting {
                if let (Some(before), Some(now)) = (meter.counter.reading(), reading) {
                    self.counts_at_rest = now > before;
                }
                is_counter_void = true;
            } else if reason == Reasons::SW_POWER_CAP && (was_resting || is_resting) {
                // Work began or ended between the polls.
                is_counter_void |= self.counts_at_rest;
            }
            if is_counter_void {
                // What the counter gained until now says nothing, so the poll speaks alone.
                *meter = ReasonMeter { counter: Counter::starting_at(reading), ..*meter };
                step.throttle_s[position] = polled_s(seen, reason, step).or(reading.map(|_| 0.0));
                continue;
            }
            meter.counter.pass_time(step.seconds);
            let polled = polled_s(seen, reason, step);
            if sample.skipped.throttle_counters {
                meter.counter.estimate(polled.unwrap_or(0.0) * NS_PER_S);
                step.throttle_s[position] = polled;
                continue;
            }
            step.throttle_s[position] = match meter.read(reading, slack_s) {
                Gain::Of(ns) if meter.has_moved || polled.is_none() => {
                    if ns > 0.0 {
                        *step.reasons.get_or_insert_default() |= reason;
                        *step.throttling.get_or_insert_default() |= reason;
                    }
                    Some(ns / NS_PER_S)
                }
                Gain::Broken => {
                    step.broken_counters.push("throttled_s");
                    polled
                }
                Gain::Of(_) | Gain::Unknown => polled,
            };
        }
        step.broken_counters.dedup();
    }

    fn is_resting(&self, sample: &Sample) -> bool {
        let Some(util_pct) = sample.gpu_util_pct else {
            return sample.reasons.is_some_and(|seen| seen.contains(Reasons::IDLE));
        };
        if sample.is_idle() == Some(true) {
            return true;
        }
        let (Some(watts), Some(limit)) = (sample.power_w, self.power_limit_w) else { return false };
        util_pct < RESTING_UTIL_PCT && watts < limit * RESTING_POWER_RATIO
    }
}

impl ReasonMeter {
    fn read(&mut self, reading: Option<u64>, slack_s: f64) -> Gain {
        let has_changed = reading != self.counter.reading();
        let gain = self.counter.read(reading, NS_PER_S, slack_s);
        self.has_moved |= has_changed && matches!(gain, Gain::Of(_));
        if !self.has_moved {
            // It will not confirm what was estimated meanwhile.
            self.counter = Counter::starting_at(reading);
        }
        gain
    }
}

fn polled_s(seen: Option<Reasons>, reason: Reasons, step: &Step) -> Option<f64> {
    Some(if seen?.contains(reason) { step.seconds } else { 0.0 })
}
