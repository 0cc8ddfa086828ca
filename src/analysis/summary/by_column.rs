//! The sums of many rows at once, a column at a time. They equal those that `sums` makes row by row.

use super::exact::{ExactMean, Sum};
use super::sums::{CommonSums, GpuSums, THROTTLE_COLUMNS};
use crate::model::batch::{AlikeRows, time_of_micros};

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
        has_intervals: starts().ne(ends()),
        first: starts().flatten().reduce(f64::min).and_then(time_of_micros),
        last: ends().flatten().reduce(f64::max).and_then(time_of_micros),
        ..CommonSums::default()
    }
}

fn sum(rows: AlikeRows<'_>, column: &str) -> Sum {
    Sum::of(rows.numbers(column).flatten())
}

fn sum_where_unknown(rows: AlikeRows<'_>, column: &str, unknown: &str) -> Sum {
    let mut sum = Sum::default();
    for (value, other) in rows.numbers(column).zip(rows.numbers(unknown)) {
        if other.is_none() {
            sum.add(value);
        }
    }
    sum
}

fn mean(rows: AlikeRows<'_>, column: &str) -> ExactMean {
    let mut mean = ExactMean::default();
    for (value, seconds) in rows.numbers(column).zip(rows.numbers("duration_s")) {
        mean.add(value, seconds);
    }
    mean
}

fn peak(rows: AlikeRows<'_>, highest: &str, otherwise: &str) -> Option<f64> {
    let pairs = rows.numbers(highest).zip(rows.numbers(otherwise));
    pairs.filter_map(|(highest, otherwise)| highest.or(otherwise)).reduce(f64::max)
}
