//! Notices a column without a unit whose numbers look like those of another unit.

use super::sample::{Measure, Sample};

/// A measure, what it never exceeds in that other unit, and what to say then.
const SUSPECTS: [(Measure, f64, &str); 2] = [
    (Measure::Util, 1.0, "utilization was read as percent, but looks like a fraction"),
    (
        Measure::MemoryUsed,
        300.0,
        "memory was read as MiB, but looks like GiB: if it is, end the column's name in _gb",
    ),
];

#[derive(Default)]
pub struct Scales([Seen; SUSPECTS.len()]);

#[derive(Default)]
struct Seen {
    highest: f64,
    has_fractions: bool,
}

impl Scales {
    pub fn add(&mut self, sample: &Sample) {
        for (seen, (measure, ..)) in self.0.iter_mut().zip(SUSPECTS) {
            if let Some(value) = sample.values.get(measure) {
                seen.highest = seen.highest.max(value);
                seen.has_fractions |= value.fract() != 0.0;
            }
        }
    }

    pub fn doubts(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().zip(SUSPECTS).filter_map(|(seen, (_, most, doubt))| {
            (seen.has_fractions && seen.highest <= most).then_some(doubt)
        })
    }
}
