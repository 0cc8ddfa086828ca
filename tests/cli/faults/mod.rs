//! The recorder on failing and unusual machines.

mod attention;
mod clock;
mod disk;
mod doctor;
mod driver;
mod health;
mod holes;
mod links;
mod lock;
mod lost_gpu;
mod machines;
mod mig;
mod optional_calls;
mod pid_one;
mod readings;
mod reload;
mod restart;
mod stall;
mod status;
mod visibility;
mod xid;

use crate::support::Row;

/// Columns that must be empty, rather than 0 or stale, in an interval with no readings.
const READINGS: &[&str] = &[
    "process_count",
    "memory_used_mib",
    "memory_used_max_mib",
    "gpu_util_pct",
    "power_w",
    "energy_j",
    "temperature_c",
    "sm_clock_mhz",
    "throttle_reasons",
    "throttled_s",
    "ecc_corrected",
];

/// Matches the rows of one GPU in one state.
fn gpu_is(index: usize, status: &str) -> impl Fn(&Row) -> bool {
    move |row| row.is("gpu_index", index) && row.is("status", status)
}

/// The length of a row's interval by the wall clock.
fn wall_seconds(row: &Row) -> f64 {
    (row.time("timestamp") - row.time("interval_start")).as_seconds_f64()
}
