//! Start-up messages, signals and the terminal.

use nvml_sim::{Effect, Process, code};

use crate::support::*;

#[test]
fn it_says_what_it_found_and_where_it_writes_and_then_keeps_quiet() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record(&[]);
    recorder.wait_for_intervals(2);
    let greeting = recorder.stderr();
    assert_mentions(&greeting, &["H100", "580.95.05", "logs"]);
    assert!(!greeting.contains('\x1b'), "colour without a terminal: {greeting:?}");
    let workload = Workload::idle();
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(workload.pid(), 1)));
    recorder.wait_for_event("process_started");
    recorder.wait_for_intervals(2);
    assert_eq!((recorder.stdout(), recorder.stderr()), (String::new(), greeting));

    let logs = recorder.stop();
    let started = logs.events_named("started").remove(0);
    assert_mentions(started.text("message"), &[env!("CARGO_PKG_VERSION"), "580.95.05", "100ms"]);
    let (found, gpu) = (logs.events_named("gpu_found"), machine.gpu(1));
    assert_eq!(found.len(), 2);
    found[1].expect(&[("gpu_uuid", &gpu.uuid), ("severity", "info")]);
    assert_mentions(found[1].text("message"), &[&gpu.name, &gpu.serial, "19:00.0"]);
    logs.events.last().unwrap().expect(&[("event", "stopped")]);
}

#[test]
fn sigterm_and_sigint_write_the_unfinished_interval() {
    for signal in [Signal::TERM, Signal::INT] {
        let machine = Machine::with_gpus(1);
        let recorder = machine.record(&["--interval", "24h", "--poll", "1h"]);
        machine.change_gpu(0, |gpu| gpu.memory_other_mib = 123);
        recorder.signal(signal);
        let rows = recorder.finish().gpus;
        assert_unbroken(&rows);
        rows.last().unwrap().expect(&[("memory_used_mib", "123.0"), ("status", "ok")]);
    }
}

#[test]
fn ctrl_c_to_the_whole_group_is_a_clean_stop() {
    use std::os::unix::process::CommandExt;

    let machine = Machine::with_gpus(1);
    let recorder = machine.record_with(machine.record_command(&[]).process_group(0));
    let group = rustix::process::Pid::from_raw(recorder.pid() as i32).unwrap();
    rustix::process::kill_process_group(group, Signal::INT).unwrap();
    let logs = recorder.finish();
    assert!(logs.gpus.iter().all(|row| row.is("status", "ok")), "{}", logs.tail());
    assert_eq!((machine.calls("nvmlInit"), machine.calls("nvmlShutdown")), (1, 1));
}

#[test]
fn it_outlives_its_terminal() {
    let machine = Machine::with_gpus(2);
    let no_reader = "mkfifo terminal && exec 3<>terminal >terminal 2>terminal 3<&-";
    let recorder = machine.record_with(&mut through_shell(no_reader, &machine.record_command(&[])));
    recorder.signal(Signal::HUP);
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    recorder.wait_for_event("gpu_lost");
    recorder.wait_for_intervals(2);
    assert_unbroken(&recorder.stop().of_gpu(0));
}

#[test]
fn sighup_reloads_the_file_and_a_bad_one_changes_nothing() {
    let machine = Machine::with_gpus(2);
    machine.write("settings.toml", "interval = \"24h\"\n");
    let recorder = machine.record(&["--config", "settings.toml"]);
    machine.write("settings.toml", "interval = \"50ms\"\ngpus = \"0\"\n");
    recorder.signal(Signal::HUP);
    recorder.wait_for_event("reloaded");
    recorder.wait_for_intervals(3);
    let second_gpu_rows = recorder.logs().of_gpu(1).len();

    machine.write("settings.toml", "interval = \"soon\"\n");
    recorder.signal(Signal::HUP);
    recorder.wait_for_stderr("soon");
    recorder.wait_for_intervals(3);
    let logs = recorder.stop();
    assert_unbroken(&logs.of_gpu(0));
    assert_eq!(logs.of_gpu(1).len(), second_gpu_rows);
    assert_eq!(machine.calls("nvmlInit"), 1);
}
