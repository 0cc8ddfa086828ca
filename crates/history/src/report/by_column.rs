//! The sums of many rows at once, a column at a time. They equal those that `sums` makes row by row.

use super::exact::{ExactMean, Sum};
use super::sums::{CommonSums, GpuSums, THROTTLE_COLUMNS};
use crate::batch::{AlikeRows, time_of_micros};

pub fn of_processes(rows: AlikeRows<'_>) -> CommonSums {
    CommonSums {
        seconds: sum(rows, "gpu_time_s"),
        idle_seconds: sum(rows, "idle_time_s"),
        undecided_seconds: sum_where_unknown(rows, "gpu_time_s", "idle_time_s"),
        peak_mib: peak(rows, "gpu_memory_max_mib", "gpu_memory_mib"),
        ..of_any_table(rows)
    }
}

pub fn of_gpus(rows: AlikeRows<'_>) -> GpuSums {
    GpuSums {
        usage: CommonSums {
            seconds: sum(rows, "duration_s"),
            peak_mib: peak(rows, "memory_used_max_mib", "memory_used_mib"),
            ..of_any_table(rows)
        },
        util: mean(rows, "gpu_util_pct"),
        power: mean(rows, "power_w"),
        unmetered: sum_where_unknown(rows, "duration_s", "energy_j"),
        throttled: sum(rows, "throttled_s"),
        by_reason: THROTTLE_COLUMNS.map(|column| sum(rows, column)),
    }
}

fn of_any_table(rows: AlikeRows<'_>) -> CommonSums {
    let (starts, ends) = (|| rows.numbers("interval_start"), || rows.numbers("timestamp"));
    CommonSums {
        samples: rows.count() as u64,
        joules: sum(rows, "energy_j"),
        has_intervals: starts().map(time_of_micros).ne(ends().map(time_of_micros)),
        first: highest(starts().map(|start| -start)).and_then(|start| time_of_micros(-start)),
        last: highest(ends()).and_then(time_of_micros),
        ..CommonSums::default()
    }
}

fn sum(rows: AlikeRows<'_>, column: &str) -> Sum {
    if !rows.may_lack(column)
        && let Some(sum) = Sum::of_small(rows.numbers(column))
    {
        return sum;
    }
    Sum::of(rows.numbers(column).filter_map(known))
}

fn sum_where_unknown(rows: AlikeRows<'_>, column: &str, unknown: &str) -> Sum {
    Sum::of(where_unknown(rows, column, unknown).into_iter().filter_map(known))
}

fn mean(rows: AlikeRows<'_>, column: &str) -> ExactMean {
    let mut mean = ExactMean::default();
    for (value, seconds) in rows.numbers(column).zip(rows.numbers("duration_s")) {
        mean.add(known(value), known(seconds));
    }
    mean
}

fn peak(rows: AlikeRows<'_>, column: &str, otherwise: &str) -> Option<f64> {
    highest(rows.numbers(column).chain(where_unknown(rows, otherwise, column)))
}

/// The values of `column` in the rows that lack `unknown`.
fn where_unknown(rows: AlikeRows<'_>, column: &str, unknown: &str) -> Vec<f64> {
    let mut values = Vec::new();
    if rows.may_lack(unknown) {
        for (value, other) in rows.numbers(column).zip(rows.numbers(unknown)) {
            if other.is_nan() {
                values.push(value);
            }
        }
    }
    values
}

fn highest(values: impl Iterator<Item = f64>) -> Option<f64> {
    // A comparison passes over NaN as `f64::max` does, in a fraction of its time.
    let higher = |highest, value| if value > highest { value } else { highest };
    let highest = values.fold(f64::NEG_INFINITY, higher);
    if highest.is_finite() { Some(highest) } else { None }
}

fn known(value: f64) -> Option<f64> {
    if value.is_nan() { None } else { Some(value) }
}
