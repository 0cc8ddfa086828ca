//! A row sums up every poll since the previous row.

use nvml_sim::Process;

use crate::support::*;

const RARE_ROWS: &[&str] = &["--interval", "24h", "--poll", "20ms"];

#[test]
fn the_first_row_comes_at_once_with_its_processes_and_sums_of_zero() {
    let machine = Machine::with_gpus(2);
    let workload = Workload::idle();
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(workload.pid(), 100)));
    let recorder = machine.record(&["--interval", "24h"]);
    let logs = recorder.stop();

    let [busy, idle] = [&logs.gpus[0], &logs.gpus[1]];
    busy.expect(&[("interval_start", busy.text("timestamp")), ("power_w", "70.0")]);
    busy.expect(&[("duration_s", "0.0"), ("energy_j", "0.0"), ("throttled_s", "0.0")]);
    idle.expect(&[("status", "ok"), ("process_count", "0"), ("throttle_reasons", "none")]);
    let process = &logs.processes_at(busy)[0];
    process.expect(&[("duration_s", "0.0"), ("gpu_time_s", "0.0"), ("energy_j", "0.0")]);
    process.expect(&[("running", "1"), ("gpu_memory_mib", "100.0")]);
}

#[test]
fn a_spike_between_rows_shows_in_the_row() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(RARE_ROWS);
    machine.change_gpu(0, |gpu| {
        (gpu.memory_other_mib, gpu.util_pct, gpu.power_w) = (70_000, Some(100), Some(650.0));
        (gpu.temperature_c, gpu.throttle_reasons) = (Some(88), Some(0x48));
    });
    machine.wait_for_poll();
    machine.change_gpu(0, |gpu| {
        (gpu.memory_other_mib, gpu.util_pct, gpu.power_w) = (5, Some(0), Some(70.0));
        (gpu.temperature_c, gpu.throttle_reasons) = (Some(35), Some(0x1));
    });
    machine.wait_for_poll();
    let row = recorder.stop().gpus.pop().unwrap();

    row.expect(&[("memory_used_mib", "5.0"), ("memory_used_max_mib", "70000.0")]);
    row.expect(&[("gpu_util_max_pct", "100.0"), ("power_max_w", "650.0"), ("temperature_c", "88")]);
    row.expect(&[("throttle_reasons", "idle|hw_slowdown|hw_thermal")]);
    assert!(row.known("gpu_util_pct") > 0.0 && row.known("gpu_util_pct") < 100.0, "{row:?}");
    assert_near(row.known("power_w"), 70.0 + 5.8 * row.known("gpu_util_pct"), 200.0);
    let largest = row.known("throttle_hw_slowdown_s").max(row.known("throttle_hw_thermal_s"));
    assert!(largest > 0.0 && largest <= row.known("throttled_s"), "{row:?}");
    assert!(row.known("throttled_s") <= row.known("duration_s"), "{row:?}");
}

#[test]
fn a_brief_process_between_rows_gets_a_row_and_its_events() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(RARE_ROWS);
    let workload = Workload::idle();
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(workload.pid(), 4321)));
    let started = recorder.wait_for_event("process_started");
    machine.wait_for_poll();
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    let ended = recorder.wait_for_event("process_ended");
    let logs = recorder.stop();

    let (gpu, row) = (logs.gpus.last().unwrap(), logs.processes.last().unwrap());
    gpu.expect(&[("process_count", "1"), ("memory_used_mib", "0.0")]);
    row.expect(&[("running", "0"), ("gpu_memory_max_mib", "4321.0"), ("process_name", "sh")]);
    assert!(row.known("duration_s") > 0.0 && row.known("duration_s") < gpu.known("duration_s"));
    for column in ["pid", "process_id", "gpu_uuid"] {
        started.expect(&[(column, row.text(column))]);
        ended.expect(&[(column, row.text(column))]);
    }
    assert_mentions(&ended.text("message").replace(',', ""), &["4321"]);
    let lifetime =
        ended.text("message").split([' ', ';']).skip_while(|word| *word != "after").nth(1);
    let lifetime = model::units::parse_duration(lifetime.unwrap()).unwrap();
    assert_near(lifetime.as_secs_f64(), row.known("duration_s"), 0.002);
}

#[test]
fn what_no_poll_saw_comes_from_the_drivers_counters() {
    let machine = Machine::with_gpu(|gpu| (gpu.power_w, gpu.util_pct) = (Some(0.0), Some(100)));
    let recorder = machine.record(RARE_ROWS);
    machine.wait_for_calls("GetMemoryInfo", 10);
    machine.change_gpu(0, |gpu| {
        gpu.energy_j = gpu.energy_j.map(|joules| joules + 1.5);
        let counters = gpu.throttle_ns.as_mut().unwrap();
        for (bit, milliseconds) in [(2, 1), (5, 2), (6, 3), (7, 4)] {
            counters[bit] += milliseconds * 1_000_000;
        }
    });
    machine.wait_for_poll();
    let row = recorder.stop().gpus.pop().unwrap();

    row.expect(&[("energy_j", "1.5"), ("energy_source", "counter"), ("power_w", "0.0")]);
    row.expect(&[("throttle_sw_power_cap_s", "0.001"), ("throttle_sw_thermal_s", "0.002")]);
    row.expect(&[("throttle_hw_thermal_s", "0.003"), ("throttle_hw_power_brake_s", "0.004")]);
    assert!((0.004..=0.01).contains(&row.known("throttled_s")), "{row:?}");
}

#[test]
fn ten_seconds_at_350_watts_sum_to_3500_joules_with_or_without_a_counter() {
    let machine = Machine::with_gpus(2);
    machine.change_gpu(0, |gpu| gpu.power_w = Some(350.0));
    machine.change_gpu(1, |gpu| (gpu.power_w, gpu.energy_j) = (Some(350.0), None));
    let flags = ["--interval", "1s", "--poll", "250ms", "--duration", "10s"];
    let logs = machine.start_recorder(&flags).finish();

    for (index, source) in ["counter", "power"].into_iter().enumerate() {
        let rows = logs.of_gpu(index);
        assert_unbroken(&rows);
        rows[1..].iter().for_each(|row| row.expect(&[("energy_source", source)]));
        // A loaded machine starts and stops late, so the seconds are those that the rows span.
        let span = rows.last().unwrap().time("timestamp") - rows[0].time("timestamp");
        assert!(span.as_seconds_f64() > 5.0);
        assert_near(total(&rows, "duration_s"), span.as_seconds_f64(), 0.1);
        assert_near(total(&rows, "energy_j") * 10.0 / span.as_seconds_f64(), 3500.0, 35.0);
    }
}

/// Rows fall in successive slots of the wall clock, and some just after a slot begins.
fn assert_rows_follow_the_clock(flags: &[&str], slot_ms: i64, late_ms: i64) {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(flags);
    let milliseconds = |row: &Row| row.time("timestamp").timestamp_millis();
    for _ in 0..2 {
        recorder.next_gpu_row(|row| milliseconds(row) % slot_ms < late_ms);
    }
    let rows = recorder.logs().gpus;
    assert_unbroken(&rows);
    for pair in rows.windows(2) {
        assert!(milliseconds(&pair[0]) / slot_ms < milliseconds(&pair[1]) / slot_ms, "{pair:#?}");
    }
}

#[test]
fn rows_fall_on_multiples_of_the_interval() {
    assert_rows_follow_the_clock(&["--interval", "300ms", "--poll", "70ms"], 300, 30);
}

#[test]
fn a_schedule_closes_rows_in_place_of_the_interval() {
    assert_rows_follow_the_clock(&["--schedule", "* * * * * *", "--poll", "100ms"], 1000, 700);
}

#[test]
fn count_includes_the_first_row() {
    let logs = Machine::with_gpus(2).record_rows(3, &[]);
    assert_eq!((logs.of_gpu(0).len(), logs.of_gpu(1).len()), (3, 3));
    assert_unbroken(&logs.of_gpu(1));
}

#[test]
fn a_process_that_leaves_and_comes_back_within_an_interval_has_one_row() {
    let (machine, workload) = (Machine::with_gpus(1), Workload::idle());
    let recorder = machine.record(RARE_ROWS);
    for is_there in [true, false, true] {
        machine.change_gpu(0, |gpu| match is_there {
            true => gpu.processes.push(Process::new(workload.pid(), 64)),
            false => gpu.processes.clear(),
        });
        machine.wait_for_poll();
    }
    let logs = recorder.stop();
    assert_eq!(logs.events_named("process_started").len(), 2);
    assert_eq!(logs.processes.len(), 1, "{:#?}", logs.processes);
}
