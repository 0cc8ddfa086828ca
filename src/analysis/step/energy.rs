//! A GPU's energy: from its counter while that works, and otherwise from its power.

use std::time::Duration;

use super::counter::{Counter, Gain};
use super::{Continuity, Step};
use model::reading::{IMPOSSIBLE_WATTS, Sample};

/// A counter that stands still for this long, on a GPU that draws power, is not counting.
const FROZEN_AFTER_S: f64 = 5.0;
/// A counter that was read this long before the poll's time is brought up to it by the power.
const NOTABLE_LAG: Duration = Duration::from_millis(100);
const MJ_PER_J: f64 = 1000.0;

#[derive(Default)]
pub struct EnergyMeter {
    counter: Counter,
    still_for_s: f64,
}

impl EnergyMeter {
    pub(super) fn measure(
        &mut self,
        sample: &Sample,
        polled_at: Duration,
        continuity: Continuity,
        slack_s: f64,
        step: &mut Step,
    ) {
        match continuity {
            Continuity::Unbroken => self.counter.pass_time(step.seconds),
            Continuity::Stalled(seconds) => self.counter.pass_time(seconds),
            Continuity::Afresh => self.counter = Counter::starting_at(sample.energy_counter_mj),
        }
        let integrated_j = sample.power_w.map(|watts| watts * step.seconds);
        let is_counting = self.is_counting(sample, step.seconds);
        let gain = if sample.skipped.energy_counter {
            self.estimate(integrated_j)
        } else {
            self.read(sample, slack_s)
        };
        let unread_j = unread_j(sample, polled_at);
        self.counter.estimate(unread_j * MJ_PER_J);
        match gain {
            Gain::Of(_) if continuity == Continuity::Afresh && is_counting => {
                step.energy_j = Some(0.0)
            }
            Gain::Of(mj) if is_counting => step.energy_j = Some(mj / MJ_PER_J + unread_j),
            _ => (step.energy_j, step.is_integrated) = (integrated_j, true),
        }
        if gain == Gain::Broken && is_counting {
            step.broken_counters.push("energy_j");
        }
    }

    fn is_counting(&self, sample: &Sample, seconds: f64) -> bool {
        let stays_at_zero = seconds > 0.0
            && self.counter.reading() == Some(0)
            && sample.energy_counter_mj.unwrap_or(0) == 0;
        self.still_for_s <= FROZEN_AFTER_S && !stays_at_zero
    }

    fn estimate(&mut self, integrated_j: Option<f64>) -> Gain {
        let (Some(joules), Some(_)) = (integrated_j, self.counter.reading()) else {
            return Gain::Unknown;
        };
        self.counter.estimate(joules * MJ_PER_J);
        Gain::Of(joules * MJ_PER_J)
    }

    fn read(&mut self, sample: &Sample, slack_s: f64) -> Gain {
        let draws_power = sample.power_w.is_some_and(|watts| watts > 0.0);
        if draws_power && sample.energy_counter_mj == self.counter.reading() {
            self.still_for_s += self.counter.seconds_since_reading();
        } else {
            self.still_for_s = 0.0;
        }
        let gain =
            self.counter.read(sample.energy_counter_mj, IMPOSSIBLE_WATTS * MJ_PER_J, slack_s);
        if self.still_for_s > FROZEN_AFTER_S {
            // It will never confirm what was estimated meanwhile.
            self.counter = Counter::starting_at(sample.energy_counter_mj);
        }
        gain
    }
}

fn unread_j(sample: &Sample, polled_at: Duration) -> f64 {
    let (Some(read_at), Some(watts)) = (sample.energy_read_at, sample.power_w) else { return 0.0 };
    let lag = polled_at.saturating_sub(read_at);
    if lag >= NOTABLE_LAG { watts * lag.as_secs_f64() } else { 0.0 }
}
