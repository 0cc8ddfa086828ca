//! GPU memory and RAM that were full, or on their way there.

use super::case::{Case, HostCase, RunCase, median};
use crate::explain::finding::{Facts, Finding};
use crate::explain::readings::MOST_LEVELS;
use crate::runs::raise;
use model::periods::{DAY, HOUR, MINUTE, Period, Periods};
use model::rules::ending::FULL_SHARE;

pub fn memory_full(case: &Case) -> Option<Finding> {
    let (readings, own_mib) = (case.readings, case.visit.figures.peak.at_least_mib);
    // Its own peak may lie in its last row, which the GPU's figure leaves out.
    let mut peak_mib = readings.memory_peak_mib;
    raise(&mut peak_mib, own_mib);
    let (peak_mib, total_mib) = (peak_mib?, readings.memory_total_mib?);
    if peak_mib < FULL_SHARE * readings.memory_usable_mib? {
        return None;
    }
    let facts = Facts::MemoryFull { peak_mib: peak_mib.min(total_mib), total_mib, own_mib };
    let when = readings.full_span.or_else(|| row_of_own_peak(case));
    Some(case.finding(facts, when, readings.full_s))
}

fn row_of_own_peak(case: &Case) -> Option<Period> {
    let end = case.visit.figures.peak.reached_at;
    let row = Period { start: end - case.visit.figures.longest_row, end };
    Periods::from(row).within(&case.visit.held).span()
}

/// An allocator's cache creeps up by less than this, or than a shape's share.
const LEAST_RISE_MIB: f64 = 1024.0;

/// The time is cut into parts, and each must lie above the one before, so that a few jumps, as for
/// evaluation, are no climb.
struct Shape {
    parts: usize,
    most_flat_steps: usize,
    least_rise_share: f64,
    shortest: i64,
}

const SLOPE: Shape =
    Shape { parts: 8, most_flat_steps: 1, least_rise_share: 0.1, shortest: 20 * MINUTE };
/// For a leak that comes once an epoch, or only late in the run.
const STAIRS: Shape = Shape { parts: 5, most_flat_steps: 0, least_rise_share: 0.5, shortest: HOUR };
/// Most of the time must lie within this share of the rise from a straight line.
const LARGEST_SCATTER: f64 = 0.2;

pub fn memory_growth(case: &Case) -> Option<Finding> {
    let mut levels = case.readings.memory_levels(&case.visit.held);
    levels.retain(|(slice, _)| 2 * case.after_loading.millis_within(*slice) >= slice.millis());
    let total_mib = case.readings.memory_total_mib;
    let (when, from_mib, to_mib) = climb(&levels, total_mib)?;
    // The first and the last slice may reach beyond the run.
    let when = Periods::from(when).within(&case.visit.held).span()?;
    let facts = Facts::MemoryGrowth { from_mib, to_mib, total_mib };
    Some(case.finding(facts, Some(when), when.seconds()))
}

/// Where no limit is known, a run that ends after this much growth probably met one.
const RUNAWAY_FACTOR: f64 = 4.0;
const RUNAWAY_MIB: f64 = 32.0 * 1024.0;
/// A shorter climb may be a data set that is being cached.
const RUNAWAY_TIME: i64 = HOUR;
/// A climb says nothing of more than this many times its own length.
const MOST_FORESEEN: i64 = 8;

pub fn ram_growth(run: &RunCase, HostCase { part, usage, .. }: &HostCase) -> Option<Finding> {
    let limit_mib = usage.ram_limit_mib.or(usage.host_ram_mib);
    let (when, from_mib, to_mib) = climb(&usage.ram_levels(MOST_LEVELS), limit_mib)?;
    let when = Periods::from(when).within(&part.span.into()).span()?;
    let (rise_mib, has_ended) = (to_mib - from_mib, !run.run.is_running);
    let has_ended_well = run.has_ended_well();
    // How much longer it would have had to go on.
    let outlook = match (has_ended, has_ended_well) {
        (false, _) => (MOST_FORESEEN * when.millis()).min(DAY).max(when.millis()),
        (true, false) => when.millis(),
        (true, true) => when.millis() / 2,
    };
    let is_grave = match limit_mib {
        _ if usage.oom_kills > Some(0) => true,
        Some(limit) => to_mib + rise_mib * outlook as f64 / when.millis() as f64 >= limit,
        None => {
            has_ended
                && !has_ended_well
                && when.millis() >= RUNAWAY_TIME
                && rise_mib >= RUNAWAY_MIB
                && to_mib >= RUNAWAY_FACTOR * from_mib
        }
    };
    let facts = Facts::RamGrowth { from_mib, to_mib, limit_mib, has_ended, is_grave };
    Some(Finding { seconds: when.seconds(), ..run.finding(facts, part, when) })
}

/// A leak may start late, or stop because nothing is left.
fn climb(levels: &[(Period, f64)], total_mib: Option<f64>) -> Option<(Period, f64, f64)> {
    let full_mib = total_mib.map_or(f64::INFINITY, |total| FULL_SHARE * total);
    let until_full = levels.iter().position(|(_, mib)| *mib >= full_mib).unwrap_or(levels.len());
    let candidates = [levels, &levels[..until_full], &levels[levels.len() / 2..]];
    (candidates.into_iter().find_map(|levels| steady_climb(levels, &SLOPE)))
        .or_else(|| steady_climb(&levels[..until_full], &STAIRS))
        .or_else(|| steady_climb(after_level_start(&levels[..until_full]), &STAIRS))
}

/// From when the memory was last where it had mostly been in the first half.
fn after_level_start(levels: &[(Period, f64)]) -> &[(Period, f64)] {
    let first_half = levels[..levels.len() / 2].iter().map(|(_, mib)| *mib);
    let Some(usual_mib) = median(first_half.collect()) else { return levels };
    let last_level = levels.iter().rposition(|(_, mib)| *mib <= usual_mib + LEAST_RISE_MIB);
    &levels[last_level.unwrap_or(0)..]
}

/// When, from what and to what.
fn steady_climb(levels: &[(Period, f64)], shape: &Shape) -> Option<(Period, f64, f64)> {
    let count = shape.parts;
    let when = Period { start: levels.first()?.0.start, end: levels.last()?.0.end };
    if levels.len() < count || when.millis() < shape.shortest {
        return None;
    }
    let mut parts = Vec::new();
    for part in 0..count {
        let within = &levels[part * levels.len() / count..(part + 1) * levels.len() / count];
        parts.push(median(within.iter().map(|(_, mib)| *mib).collect())?);
    }
    let step = (parts[count - 1] - parts[0]) / (count - 1) as f64;
    let (rise, start) = (step * count as f64, parts[0] - step / 2.0);
    if rise < LEAST_RISE_MIB.max(shape.least_rise_share * start) {
        return None;
    }
    let flat_steps = parts.windows(2).filter(|pair| pair[1] - pair[0] < step / 4.0).count();
    let on_line = |position: usize| start + rise * position as f64 / levels.len() as f64;
    let strays = levels.iter().enumerate();
    let strays =
        strays.filter(|(at, (_, mib))| (mib - on_line(*at)).abs() > LARGEST_SCATTER * rise);
    if flat_steps > shape.most_flat_steps || strays.count() > levels.len() / 5 {
        return None;
    }
    // The very ends may be part of a checkpoint or of the exit.
    let (first, last) = (levels[0].1, levels[levels.len() - 1].1);
    Some((when, first.min(parts[0]), last.clamp(parts[count - 1], parts[count - 1] + step)))
}
