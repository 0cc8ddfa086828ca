//! Tells GPUs apart in a log that does not: one query writes a burst of lines, one for each.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::observation::{About, Measure, Observation};
use crate::source::log_lines::Damage;

const MOST_GPUS: usize = 32;
/// Microseconds. Lines that are typically further apart than this are samples of one GPU.
const SLOWEST_QUERY: i64 = 400_000;
/// With only a burst or two to go by, they have to be this tight.
pub const QUICK_QUERY: i64 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rhythm {
    pub gpus: usize,
    /// Microseconds between lines that part two bursts. With none, lines are just counted.
    pub pause: Option<i64>,
}

pub fn is_anonymous(observation: &Observation) -> bool {
    observation.about == About::Gpu && observation.gpu.is_anonymous()
}

/// Where a sample lies in time, in microseconds. Blocks stand in for times, and hosts lie far apart.
pub fn point(observation: &Observation) -> i64 {
    let host = BuildHasherDefault::<DefaultHasher>::default().hash_one(&observation.gpu.host) % 100;
    let block = i64::from(observation.block) * 1_000_000;
    observation.instant().map_or(block, |instant| instant.timestamp_micros())
        + host as i64 * 40_000_000_000_000_000
}

/// The number of GPUs for which these points fall into regular bursts, if there is one.
pub fn infer(points: &[i64], timed: bool) -> Option<Rhythm> {
    let (steps, sorted) = steps_between(points);
    if *sorted.last()? <= QUICK_QUERY / 4 {
        let one_query = timed && points.len() <= MOST_GPUS / 2;
        let rhythm = Rhythm { gpus: points.len(), pause: Some(QUICK_QUERY) };
        return if one_query { Some(rhythm) } else { None };
    }
    let mut pauses: Vec<i64> = (2..=MOST_GPUS).map(|gpus| period(&sorted, gpus) / 3).collect();
    pauses.dedup_by(|later, earlier| *later < *earlier * 2);
    pauses.into_iter().find_map(|pause| regular(&steps, &sorted, pause))
}

/// In the log's order, and sorted.
fn steps_between(points: &[i64]) -> (Vec<i64>, Vec<i64>) {
    let steps: Vec<i64> = points.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
    let mut sorted = steps.clone();
    sorted.sort_unstable();
    (steps, sorted)
}

/// With n GPUs, one step in n is a pause, and the middle one of those is the period.
fn period(sorted: &[i64], gpus: usize) -> i64 {
    sorted[(sorted.len() - 1) - (sorted.len() - 1) / (2 * gpus)]
}

fn regular(steps: &[i64], sorted: &[i64], pause: i64) -> Option<Rhythm> {
    let sizes: Vec<usize> =
        steps.split(|step| *step > pause).map(|within| within.len() + 1).collect();
    let within = &sorted[..sorted.partition_point(|step| *step <= pause)];
    let typical = *within.get(within.len() / 2)?;
    let repeats = |gpus: usize| sizes.windows(2).filter(|pair| pair == &[gpus, gpus]).count();
    let gpus = (2..=MOST_GPUS).max_by_key(|gpus| repeats(*gpus) * gpus)?;
    let slowest = if repeats(gpus) < 8 { QUICK_QUERY } else { SLOWEST_QUERY };
    let covers_enough = (repeats(gpus) + 1) * gpus * 10 >= (steps.len() + 1) * 3;
    // One GPU that is read faster than its times can show fits now n, now n + 1 lines in a second.
    let wobbles = sizes.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) == 1).count();
    let is_one_gpu = typical == 0 && wobbles > 4 && wobbles * 20 > sizes.len();
    if repeats(gpus) == 0 || !covers_enough || typical > slowest || is_one_gpu {
        return None;
    }
    Some(Rhythm { gpus, pause: Some(pause) })
}

/// Sums up what never changes of a GPU, and so may tell it from the next line's.
pub fn mark(observation: &Observation) -> u64 {
    let total = observation.values.get(Measure::MemoryTotal).map(f64::to_bits);
    let fixed = (&observation.names.gpu, &observation.names.serial, total);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(fixed)
}

/// The number of GPUs, if unlike ones take turns throughout.
pub fn infer_from_marks(marks: &[u64]) -> Option<Rhythm> {
    let repeats_after = |gpus: &usize| marks.iter().skip(*gpus).zip(marks).all(|(a, b)| a == b);
    let gpus = (1..=MOST_GPUS.min(marks.len() / 2)).find(repeats_after)?;
    if gpus > 1 { Some(Rhythm { gpus, pause: None }) } else { None }
}

/// The number of GPUs, if their used memory takes turns. That shows where one query takes so much
/// of the period that no pause stands out.
pub fn infer_from_memory(points: &[i64], memory: &[Option<f64>]) -> Option<Rhythm> {
    const FEWEST_QUERIES: usize = 10;
    let changes = |lag: usize| memory.iter().skip(lag).zip(memory).filter(|(a, b)| a != b).count();
    let neighbours = changes(1);
    let take_turns = |gpus: &usize| {
        gpus * FEWEST_QUERIES <= memory.len()
            && neighbours * gpus >= memory.len()
            && neighbours > changes(*gpus) * 5
    };
    let fewest = (2..=MOST_GPUS).find(take_turns)?;
    let (steps, sorted) = steps_between(points);
    if sorted[sorted.len() / 2] > SLOWEST_QUERY {
        return None;
    }
    // Like GPUs make the turns look shorter than they are, which even a slight pause corrects.
    let mut candidates = (fewest..=MOST_GPUS).filter(take_turns);
    let timed = candidates.find_map(|gpus| {
        regular(&steps, &sorted, period(&sorted, gpus) * 3 / 4).filter(|it| it.gpus == gpus)
    });
    timed.or(Some(Rhythm { gpus: fewest, pause: None }))
}

/// Numbers the lines of each burst.
pub struct Bursts {
    rhythm: Rhythm,
    burst: Vec<Observation>,
    previous_size: usize,
}

impl Bursts {
    pub fn new(rhythm: Rhythm) -> Self {
        Self { rhythm, burst: Vec::new(), previous_size: 0 }
    }

    pub fn push(
        &mut self,
        observation: Observation,
        out: &mut Vec<Observation>,
        damage: &mut Damage,
    ) {
        let Rhythm { gpus, pause } = self.rhythm;
        let has_ended = match (pause, self.burst.last()) {
            (_, None) => false,
            (None, Some(_)) => self.burst.len() == gpus,
            (Some(pause), Some(last)) => {
                (point(&observation) - point(last)).abs() > pause
                    || self.burst.len() == gpus * MOST_GPUS
            }
        };
        if has_ended {
            self.close(false, out, damage);
        }
        self.burst.push(observation);
    }

    /// A burst of an odd size lacks some GPU, and there is no telling which, unless the log ends.
    pub fn close(&mut self, at_end: bool, out: &mut Vec<Observation>, damage: &mut Damage) {
        let (size, gpus) = (self.burst.len(), self.rhythm.gpus);
        let whole = size % gpus == 0;
        let sure = whole || size == self.previous_size || at_end && size < gpus;
        for (position, mut observation) in self.burst.drain(..).enumerate() {
            if sure {
                Arc::make_mut(&mut observation.gpu).index =
                    Some(if whole { position % gpus } else { position } as i64);
                out.push(observation);
            } else {
                damage.add(
                    observation.line,
                    format!("{size} rows for {gpus} GPUs that have no index"),
                );
            }
        }
        self.previous_size = size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus_in(millis: impl Iterator<Item = i64>) -> Option<usize> {
        infer(&millis.map(|time| time * 1000).collect::<Vec<_>>(), true).map(|rhythm| rhythm.gpus)
    }

    #[test]
    fn bursts_of_any_size_are_counted() {
        for gpus in [2, 3, 8, 16] {
            for (queries, period, within) in
                [(2, 1000, 1), (50, 100, 1), (50, 60_000, 150), (9, 1000, 0)]
            {
                let times =
                    (0..queries * gpus).map(|line| line / gpus * period + line % gpus * within);
                assert_eq!(gpus_in(times), Some(gpus as usize), "{gpus} every {period} ms");
            }
        }
    }

    #[test]
    fn one_gpu_with_jitter_or_gaps_is_not_several() {
        assert_eq!(gpus_in((0..500).map(|line| line * 55 + line * line % 13)), None);
        assert_eq!(gpus_in((0..30).map(|line| line * 1000 + line / 10 * 3_600_000)), None);
        assert_eq!(gpus_in((0..30).map(|line| line * 100 + line / 10 * 3_600_000)), None);
    }
}
