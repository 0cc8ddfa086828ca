//! One GPU fails, appears, vanishes or moves, and the others go on.

use nvml_sim::{Effect, Gpu, Process, code};

use super::{READINGS, gpu_is};
use crate::support::*;

fn a_failing_gpu_keeps_its_row_and_comes_back(error: code::Code, status: &str) {
    let machine = Machine::with_gpus(3);
    let recorder = machine.record(&[]);
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(error).everywhere()));
    recorder.next_gpu_row(gpu_is(1, status));
    let (row, gpu) = (recorder.next_gpu_row(gpu_is(1, status)), machine.gpu(1));
    row.expect(&[("gpu_uuid", &gpu.uuid), ("gpu_name", &gpu.name), ("duration_s", "0.0")]);
    row.expect_empty(READINGS);

    machine.change_gpu(1, |gpu| gpu.faults.clear());
    recorder.next_gpu_row(|row| gpu_is(1, "ok")(row) && row.is("power_w", "70.0"));
    let logs = recorder.stop();
    (0..3).for_each(|index| assert_unbroken(&logs.of_gpu(index)));
    for row in [logs.of_gpu(0), logs.of_gpu(2)].concat() {
        row.expect(&[("status", "ok"), ("power_w", "70.0")]);
    }
    for name in ["gpu_lost", "gpu_recovered"] {
        let events = logs.events_named(name);
        assert_eq!(events.len(), 1, "{events:#?}");
        events[0].expect(&[("gpu_uuid", &gpu.uuid)]);
    }
}

#[test]
fn a_lost_gpu_leaves_the_others_recorded() {
    a_failing_gpu_keeps_its_row_and_comes_back(code::GPU_IS_LOST, "lost");
}

#[test]
fn a_gpu_that_refuses_what_it_used_to_answer_is_asked_again() {
    a_failing_gpu_keeps_its_row_and_comes_back(code::NO_PERMISSION, "error");
    a_failing_gpu_keeps_its_row_and_comes_back(code::NOT_SUPPORTED, "error");
}

#[test]
fn one_failing_call_is_an_event_and_costs_only_its_columns() {
    for error in [code::NOT_SUPPORTED, code::UNKNOWN] {
        let machine = Machine::with_gpus(1);
        let recorder = machine.record(&[]);
        machine.change_gpu(0, |gpu| gpu.faults.push(Effect::Error(error).on("PowerUsage")));
        recorder.next_gpu_row(|row| row.is("power_w", "") && row.is("temperature_c", 35));
        machine.change_gpu(0, |gpu| gpu.faults.clear());
        recorder.next_gpu_row(|row| row.is("power_w", "70.0"));
        let events = recorder.stop().events_named("reading_failed");
        assert_mentions(events[0].text("message"), &["nvmlDeviceGetPowerUsage", "power_w"]);
    }
}

#[test]
fn a_gpu_that_answers_unknown_to_everything_leaves_the_others_recorded() {
    a_failing_gpu_keeps_its_row_and_comes_back(code::UNKNOWN, "error");
}

#[test]
fn a_gpu_that_fails_from_the_start_has_a_nameless_row_until_it_answers() {
    for error in [code::GPU_IS_LOST, code::UNKNOWN, code::NO_PERMISSION] {
        let machine = Machine::with_gpus(2);
        machine.change_gpu(0, |gpu| gpu.faults.push(Effect::Error(error).everywhere()));
        let recorder = machine.record(&[]);
        let row = recorder.next_gpu_row(|row| row.is("gpu_index", 0));
        assert!(row.is("status", "lost") || row.is("status", "error"), "{row:?}");
        row.expect_empty(&[READINGS, &["gpu_uuid", "gpu_name"]].concat());
        recorder.next_gpu_row(gpu_is(1, "ok"));

        machine.change_gpu(0, |gpu| gpu.faults.clear());
        recorder.next_gpu_row(gpu_is(0, "ok")).expect(&[("gpu_uuid", &machine.gpu(0).uuid)]);
        let logs = recorder.stop();
        assert_eq!(logs.of_gpu(0).len(), logs.of_gpu(1).len(), "{}", logs.tail());
    }
}

#[test]
fn a_lost_gpu_closes_and_syncs_the_row_early() {
    let machine = Machine::with_gpus(2);
    let shim = Shim::new(&machine);
    let recorder = shim.record(&["--interval", "24h", "--poll", "20ms"]);
    let syncs = shim.count("sync gpus");
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    recorder.wait_for("an early row", |logs| logs.gpus.iter().any(gpu_is(1, "lost")).then_some(()));
    wait_until("a sync", || shim.count("sync gpus") > syncs);
}

#[test]
fn gpus_that_appear_vanish_or_change_index_are_followed_by_uuid() {
    let machine = Machine::with_gpus(2);
    machine.change_gpu(1, |gpu| {
        (gpu.power_w, gpu.energy_j) = (Some(300.0), Some(9e9));
        gpu.processes.push(Process::new(5_000_001, 64));
    });
    let [first, second, third] = [0, 1, 2].map(|number| Gpu::numbered(number).uuid);
    let recorder = machine.record(&[]);
    let wait_for = |uuid: &str, index: usize| {
        recorder.next_gpu_row(|row| row.is("gpu_uuid", uuid) && gpu_is(index, "ok")(row))
    };
    machine.change(|scenario| scenario.gpus.push(Gpu::numbered(2)));
    wait_for(&third, 2);
    machine.change(|scenario| drop(scenario.gpus.remove(0)));
    wait_for(&second, 0);
    wait_for(&third, 1);
    recorder.wait_for_event("gpu_lost").expect(&[("gpu_uuid", &first), ("gpu_index", "")]);
    recorder.next_gpu_row(|row| row.is("gpu_uuid", &first)).expect(&[("gpu_index", "")]);
    let status = run(gpulogd().arg("status").arg(machine.log_dir()));
    assert_mentions(&status.expect_code(1).stdout, &[&format!("{first} has the status lost")]);
    let logs = recorder.stop();

    for row in logs.gpus.iter().filter(|row| row.number("power_w").is_some()) {
        row.expect(&[("power_w", if row.is("gpu_uuid", &second) { "300.0" } else { "70.0" })]);
        assert!(row.known("energy_j") < 1e5, "two GPUs' counters were mixed: {row:?}");
    }
    logs.processes.iter().for_each(|row| row.expect(&[("gpu_uuid", &second)]));
    assert_eq!(logs.events_named("gpu_found").len(), 3);
    assert_eq!(logs.events_named("process_started").len(), 1);
}
