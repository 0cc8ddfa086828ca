//! The times between a log's samples, in bounded memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};

use super::bursts::QUICK_QUERY;
use super::observation::{LoggedGpu, Observation, TimeSource};

const MOST_SERIES: usize = 16_384;
/// A step of more than this many times the median is a gap, and counts as nothing.
pub const GAP_FACTOR: i32 = 5;
/// Samples that lie further apart may be separate looks at a GPU, as before and after a job.
const WIDE_STEP: TimeDelta = TimeDelta::minutes(15);

/// From each sample to the next of the same GPU or process.
#[derive(Default)]
pub struct Spacing {
    previous: HashMap<(Arc<LoggedGpu>, Option<i64>), DateTime<Utc>>,
    /// Counts by microseconds, to four digits.
    forward: BTreeMap<i64, u64>,
    /// How many stretches of [`WIDE_STEP`] have samples, and when the last began.
    stretches: (u64, Option<DateTime<Utc>>),
    pub standing: u64,
    /// Those of them whose time came from a line above.
    pub standing_inherited: u64,
    /// Whether one query listed a process twice, and did not say on which GPUs.
    pub listed_twice: bool,
}

impl Spacing {
    pub fn add(&mut self, observation: &Observation) {
        let Some(time) = observation.time else { return };
        let is_inherited = time.source == TimeSource::Inherited;
        if self.previous.len() >= MOST_SERIES {
            self.previous.clear();
        }
        let (stretches, began) = self.stretches;
        if began.is_none_or(|began| time.instant - began > WIDE_STEP) {
            self.stretches = (stretches + 1, Some(time.instant));
        }
        let series = (Arc::clone(&observation.gpu), observation.pid);
        let previous = self.previous.get(&series);
        let step = previous.and_then(|previous| (time.instant - *previous).num_microseconds());
        if observation.may_repeat_its_pid()
            && step.is_some_and(|step| (0..QUICK_QUERY).contains(&step))
        {
            self.listed_twice = true;
            if !is_inherited {
                return;
            }
        }
        self.previous.insert(series, time.instant);
        match step {
            Some(0) => {
                self.standing += 1;
                self.standing_inherited += u64::from(is_inherited);
            }
            Some(step @ 1..) => {
                let grain = 10_i64.pow(step.ilog10().saturating_sub(3));
                *self.forward.entry((step + grain / 2) / grain * grain).or_default() += 1;
            }
            _ => {}
        }
    }

    pub fn count(&self) -> u64 {
        self.forward.values().sum()
    }

    /// The lower of the middle two, so that of one step and one gap the gap is found.
    pub fn median(&self) -> Option<TimeDelta> {
        let (half, mut seen) = (self.count().div_ceil(2), 0);
        let middle = self.forward.iter().find(|(_, count)| {
            seen += **count;
            seen >= half
        });
        middle.map(|(step, _)| TimeDelta::microseconds(*step))
    }

    /// Whether the samples lie far apart and show no schedule. That takes three of them, with most
    /// steps within a tenth of the median.
    pub fn is_occasional(&self) -> bool {
        let Some(median) = self.median() else { return false };
        if median <= WIDE_STEP {
            return false;
        }
        let micros = median.num_microseconds().unwrap_or(i64::MAX);
        let near_the_median =
            self.forward.range(micros - micros / 10..=micros.saturating_add(micros / 10));
        let regular: u64 = near_the_median.map(|(_, count)| count).sum();
        self.stretches.0 < 3 || regular * 2 <= self.count()
    }

    pub fn gaps(&self) -> u64 {
        let longest = self.median().and_then(|median| (median * GAP_FACTOR).num_microseconds());
        longest.map_or(0, |longest| self.forward.range(longest + 1..).map(|(_, count)| count).sum())
    }
}
