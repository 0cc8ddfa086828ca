//! Readings that the other readings show to be something else than their names say.

use super::observation::{Measure, Observation};

/// Power overshoots its limit for a moment, and a laptop's boost for longer, but not this far.
const MOST_POWER_OVER_LIMIT: f64 = 2.0;
/// A limit below this is in some other unit, or stands for unknown.
const LOWEST_POWER_LIMIT_W: f64 = 5.0;
/// More than any GPU draws.
const MOST_POWER_W: f64 = 3000.0;
/// More GiB than any GPU has, and fewer MiB.
const MOST_GIB: f64 = 300.0;

/// Some drivers report 590 W for a laptop's GPU as it wakes. True if there was such a reading.
pub fn remove_impossible_power(observation: &mut Observation) -> bool {
    let values = &mut observation.values;
    let limit = values.get(Measure::PowerLimit).or(values.get(Measure::PowerMax));
    let (Some(power), Some(limit)) = (values.get(Measure::Power), limit) else {
        return false;
    };
    let is_impossible = limit >= LOWEST_POWER_LIMIT_W && power > limit * MOST_POWER_OVER_LIMIT;
    if is_impossible {
        values.forget(Measure::Power);
    }
    is_impossible
}

/// A column that holds something else.
#[derive(Clone, Copy)]
pub enum Misnamed {
    Index,
    Power,
    /// A utilization that is really how full the memory is.
    MemoryShare(Measure),
}

impl Misnamed {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Index => "its numbers run too high for a GPU's index",
            Self::Power => {
                "no GPU draws so many watts: if they are milliwatts, call it power_mw in --columns"
            }
            Self::MemoryShare(_) => "it equals used over total memory",
        }
    }
}

const UTILIZATIONS: [Measure; 2] = [Measure::Util, Measure::MemoryUtil];

/// What a whole log's readings show of each other.
#[derive(Default)]
pub struct Contradictions {
    shares: [MemoryShare; UTILIZATIONS.len()],
    util: Spread,
    memory: Spread,
    total_memory: Spread,
    power_readings: u64,
    power_readings_too_high: u64,
}

impl Contradictions {
    pub fn add(&mut self, observation: &Observation) {
        let value = |measure| observation.values.get(measure);
        self.util.add(value(Measure::Util));
        self.memory.add(value(Measure::MemoryUsed));
        self.total_memory.add(value(Measure::MemoryTotal));
        if let Some(power) = value(Measure::Power) {
            self.power_readings += 1;
            self.power_readings_too_high += u64::from(power > MOST_POWER_W);
        }
        let Some(used) = value(Measure::MemoryUsed) else { return };
        let used_and_free = value(Measure::MemoryFree).map(|free| used + free);
        let total = value(Measure::MemoryTotal).or(used_and_free).or(value(Measure::MemoryMax));
        let Some(total) = total else { return };
        for (share, measure) in self.shares.iter_mut().zip(UTILIZATIONS) {
            if let Some(percent) = value(measure) {
                share.add(percent, used / total * 100.0);
            }
        }
    }

    pub fn misnamed(&self) -> Vec<Misnamed> {
        let shares = self.shares.iter().zip(UTILIZATIONS);
        let proven = shares.filter(|(share, _)| share.is_telling && !share.differs);
        let mut misnamed: Vec<_> =
            proven.map(|(_, measure)| Misnamed::MemoryShare(measure)).collect();
        if self.power_readings_too_high * 2 > self.power_readings {
            misnamed.push(Misnamed::Power);
        }
        misnamed
    }

    /// Columns without a unit whose numbers look like those of another unit.
    pub fn doubts(&self) -> Vec<&'static str> {
        let mut doubts = Vec::new();
        if self.util.has_fractions && self.util.highest <= 1.0 {
            doubts.push("utilization was read as percent, but looks like a fraction");
        }
        let has_small_total = (1.0..=MOST_GIB).contains(&self.total_memory.highest);
        if self.memory.highest <= MOST_GIB && (self.memory.has_fractions || has_small_total) {
            doubts.push(
                "memory was read as MiB, but looks like GiB: if it is, end the column's name in _gb",
            );
        }
        doubts
    }
}

/// Compares a utilization with the share of the memory that is used.
#[derive(Default)]
struct MemoryShare {
    differs: bool,
    /// Whether they agree in more than an idle GPU's 0 or one whole number, which may be chance.
    is_telling: bool,
    first_busy: Option<f64>,
}

impl MemoryShare {
    fn add(&mut self, percent: f64, memory_percent: f64) {
        let is_rounded = (percent - memory_percent).abs() < 1.0;
        if !is_rounded {
            self.differs = true;
        } else if percent >= 1.0 {
            let first = *self.first_busy.get_or_insert(percent);
            self.is_telling |= percent != first || percent.fract() != 0.0;
        }
    }
}

#[derive(Default)]
struct Spread {
    highest: f64,
    has_fractions: bool,
}

impl Spread {
    fn add(&mut self, value: Option<f64>) {
        if let Some(value) = value {
            self.highest = self.highest.max(value);
            self.has_fractions |= value.fract() != 0.0;
        }
    }
}
