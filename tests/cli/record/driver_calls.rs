//! Each call takes a lock that jobs need, so fast rows repeat what seldom changes.

use std::time::Instant;

use nvml_sim::{Gpu, Kind, Process};

use crate::support::*;

const PID: u32 = 5_000_001;

fn work(gpu: &mut Gpu) {
    gpu.util_pct = Some(90);
    gpu.processes = vec![Process::new(PID, 1000).busy(90)];
}

#[test]
fn a_fast_row_takes_at_most_twelve_calls_of_each_gpu() {
    const GPUS: u64 = 8;
    const ROWS: u64 = 40;
    let machine = Machine::with_gpus(GPUS as usize);
    machine.change(|scenario| scenario.gpus.iter_mut().for_each(work));
    let started = Instant::now();
    machine.record_rows(ROWS as usize, &[]);

    // The run touches up to two more seconds than it lasts, and the last row is read in full.
    let full_rows = started.elapsed().as_secs() + 3;
    let polls = machine.calls("GetMemoryInfo") / GPUS;
    let (at_start, more_for_a_full_row) = (30, 20);
    let of_each_gpu = at_start + 12 * polls + more_for_a_full_row * full_rows;
    let (calls, counts_of_gpus) = (machine.calls(""), machine.calls("GetCount"));
    assert!(calls - counts_of_gpus <= GPUS * of_each_gpu, "{calls} calls in {polls} polls");
    for function in ["UtilizationRates", "PowerUsage", "GetTemperature"] {
        assert!(machine.calls(function) >= GPUS * ROWS, "{function} was skipped");
    }
    // A list that takes long, as on a loaded machine, is read only for the rows that are full.
    assert!(machine.calls("GetComputeRunning") >= GPUS * 2);
}

#[test]
fn a_change_with_a_hint_shows_in_the_same_row_as_the_hint() {
    let machine = Machine::with_gpu(work);
    let recorder = machine.record(&[]);
    for step in 1..=4 {
        machine.change_gpu(0, |gpu| {
            (gpu.sm_clock_mhz, gpu.pstate) = (Some(1000 + step), Some(step));
            gpu.processes.push(Process::new(PID + step, 100).listed_as(&[Kind::Graphics]));
        });
        let memory_mib = f64::from(1000 + 100 * step);
        let row = recorder.next_gpu_row(|row| row.known("memory_used_mib") == memory_mib);
        row.expect(&[("pstate", &step.to_string()), ("process_count", &(step + 1).to_string())]);
    }
}

#[test]
fn a_change_without_a_hint_shows_from_the_next_second_and_no_cell_is_left_empty() {
    let machine = Machine::with_gpu(work);
    let recorder = machine.record(&[]);
    machine.change_gpu(0, |gpu| {
        (gpu.fan_pct, gpu.power_limit_w) = (Some(77), Some(333.0));
        (gpu.encoder_util_pct, gpu.ecc_errors) = (Some(12), Some([5, 0]));
    });
    let next_second = chrono::Utc::now().timestamp() + 1;
    // A poll may close a moment after the second in which it was asked for.
    recorder.next_gpu_row(|row| row.time("timestamp").timestamp() >= next_second);
    recorder.wait_for_intervals(3);
    let rows = recorder.stop().gpus;

    for row in &rows[rows.len() - 3..] {
        row.expect(&[("fan_pct", "77"), ("power_limit_w", "333.0"), ("encoder_util_pct", "12.0")]);
    }
    assert_eq!(total(&rows, "ecc_corrected"), 5.0);
    for column in ["fan_pct", "pstate", "memory_clock_mhz", "decoder_util_pct", "ecc_corrected"] {
        assert!(rows.iter().all(|row| row.number(column).is_some()), "{column}: {rows:#?}");
    }
}

#[test]
fn the_row_after_an_xid_reads_everything() {
    let machine = Machine::with_gpu(work);
    let recorder = machine.record(&[]);
    recorder.wait_for_intervals(2);
    machine.change_gpu(0, |gpu| (gpu.xids, gpu.fan_pct) = (vec![48], Some(77)));
    let at = recorder.wait_for_event("xid").time("timestamp");
    recorder.wait_for_intervals(2);
    let rows = recorder.stop().gpus;
    rows.iter().find(|row| row.time("timestamp") > at).unwrap().expect(&[("fan_pct", "77")]);
}
