//! A call that recording can do without, and that fails every time.

use nvml_sim::{Activity, Effect, code};

use super::gpu_is;
use crate::support::*;

const FLAGS: [&str; 4] = ["--interval", "1s", "--stall-timeout", "500ms"];

fn machine_with_gpm(gpus: usize) -> Machine {
    let machine = Machine::with_gpus(gpus);
    machine.change(|scenario| {
        for gpu in &mut scenario.gpus {
            (gpu.has_gpm, gpu.activity) = (true, Activity::of(&[(1, 99.0), (2, 41.0)]));
        }
    });
    machine
}

fn wait_for_whole_rows(recorder: &Recorder, index: usize) {
    for _ in 0..3 {
        recorder.next_gpu_row(|row| {
            gpu_is(index, "ok")(row) && row.is("power_w", "70.0") && row.known("duration_s") > 0.5
        });
    }
}

#[test]
fn one_that_always_hangs_or_crashes_is_switched_off_and_the_rest_goes_on() {
    let cases = [
        (Effect::HangForever, "GpmSampleGet", 1),
        (Effect::Crash, "GpmSampleGet", 3),
        (Effect::Crash, "GpmMetricsGet", 1),
        (Effect::HangForever, "GetFanSpeed", 2),
        (Effect::Crash, "GetRepairStatus", 1),
    ];
    let machines = cases.map(|(effect, function, gpus)| {
        let machine = machine_with_gpm(gpus);
        machine.change(|scenario| scenario.faults.push(effect.on(function)));
        machine
    });
    let recorders = machines.each_ref().map(|machine| machine.start_recorder(&FLAGS));
    for ((machine, recorder), (_, function, gpus)) in machines.iter().zip(recorders).zip(cases) {
        recorder.wait_for("an event for each GPU", |logs| {
            logs.events_named("reading_disabled").get(gpus - 1).cloned()
        });
        let calls = machine.calls(function);
        wait_for_whole_rows(&recorder, gpus - 1);
        assert_eq!(machine.calls(function), calls);
        run(gpulogd().args(["status", "--strict"]).arg(machine.log_dir())).expect_code(0);
        let events = recorder.stop().events_named("reading_disabled");
        assert_eq!(events.len(), gpus, "{events:#?}");
        events[0].expect(&[("severity", "warning")]);
        assert_mentions(events[0].text("message"), &[function, "switched off"]);
    }
}

#[test]
fn it_stays_on_for_the_other_gpus_and_a_reload_tries_it_again() {
    let machine = machine_with_gpm(2);
    machine.change_gpu(0, |gpu| gpu.faults.push(Effect::HangForever.on("GpmSampleGet")));
    let recorder = machine.start_recorder(&FLAGS);
    recorder.wait_for_event("reading_disabled").expect(&[("gpu_uuid", &machine.gpu(0).uuid)]);
    wait_for_whole_rows(&recorder, 0);
    recorder.next_row(|logs| &logs.activity, |row| row.is("gpu_index", 1));

    machine.change_gpu(0, |gpu| gpu.faults.clear());
    recorder.signal(Signal::HUP);
    recorder.next_row(|logs| &logs.activity, |row| row.is("gpu_index", 0));
}

#[test]
fn one_that_wrongly_says_that_the_gpu_or_the_driver_is_gone_costs_only_its_own_columns() {
    for error in [code::GPU_IS_LOST, code::UNINITIALIZED] {
        let machine = machine_with_gpm(1);
        machine.change_gpu(0, |gpu| gpu.faults.push(Effect::Error(error).on("GpmSampleGet")));
        // Nor is the buffer of a failed sample freed while recording.
        machine.change(|scenario| scenario.faults.push(Effect::Crash.on("GpmSampleFree")));
        let logs = machine.record_rows(3, &["--interval", "1s"]);
        assert!(logs.gpus.iter().all(gpu_is(0, "ok")), "{:#?}", logs.gpus);
        assert_mentions(logs.events_named("reading_failed")[0].text("message"), &["GpmSampleGet"]);
    }
}

#[test]
fn top_starts_in_spite_of_one_that_crashes() {
    let machine = machine_with_gpm(1);
    machine.change_gpu(0, |gpu| gpu.faults.push(Effect::Crash.on("GpmSampleGet")));
    let top = run(&mut machine.command(&["top", "--json", "--stall-timeout", "30s"]));
    assert_eq!(top.expect_code(0).json()["gpus"][0]["power_w"], 70.0);
}
