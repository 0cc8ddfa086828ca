//! A driver that is missing, hung or of no help. The command runs all the same.

use nvml_sim::{Effect, Process, Scenario, code};

use super::*;

#[track_caller]
fn expect_unknown_gpu_figures(done: &Finished, cause: &str) -> Value {
    let report = done.json();
    let own = &report["processes"][0];
    for figure in [&report["peak_gpu_memory_mib"], &report["energy_j"], &own["peak_gpu_memory_mib"]]
    {
        assert!(figure.is_null(), "{report:#}");
    }
    assert_near(number(&own["peak_cpu_memory_mib"]), 42.0, 4.0);
    assert_mentions(&done.stderr, &["warning", cause]);
    report
}

fn run_worker(machine: &Machine, flags: &[&str], meanwhile: impl FnOnce()) -> Finished {
    let time = time_script(machine, flags, "exec $WORKER a");
    let worker = Worker::find(machine, "a");
    worker.order("spike 40");
    meanwhile();
    worker.order("exit 3");
    time.wait().expect_code(3)
}

#[test]
fn without_a_driver_ram_is_still_measured() {
    let done = run_worker(&Machine::with_gpus(1), &["--nvml-library", "missing.so"], || ());
    expect_unknown_gpu_figures(&done, "GPU figures are unknown");
}

#[test]
fn a_driver_that_never_starts_holds_nothing_up() {
    let faults = vec![Effect::HangForever.on("nvmlInit")];
    let machine = Machine::new(Scenario { faults, ..Scenario::with_gpus(1) });
    expect_unknown_gpu_figures(&run_worker(&machine, &[], || ()), "did not answer");
}

#[test]
fn a_driver_that_hangs_during_the_run_leaves_the_sums_unknown() {
    let machine = Machine::with_gpus(1);
    let time = time_script(&machine, &["--stall-timeout", "1h"], "$WORKER a; sleep 1");
    let worker = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 0, &[(worker.pid, 900)]);
    machine.hang_driver();
    worker.order("exit 0");
    let done = time.wait().expect_code(0);
    let report = done.json();
    assert!(report["energy_j"].is_null() && report["gpus"][0]["energy_j"].is_null(), "{report:#}");
    assert_eq!(report["peak_gpu_memory_mib"], 900.0);
    assert_mentions(&done.stderr, &["GPU 0: read for", "peaks may be too low"]);
}

#[test]
fn a_process_is_not_said_to_hold_nothing_if_the_lists_stopped_coming() {
    let failed_list = Effect::Error(code::UNKNOWN).on("RunningProcesses");
    for (fault, cause) in
        [(failed_list, "process list"), (Effect::HangForever.everywhere(), "hung")]
    {
        let machine = Machine::with_gpus(1);
        let time = time_script(&machine, &[], "$WORKER a; exec $WORKER b");
        let first = Worker::find(&machine, "a");
        machine.wait_for_poll();
        machine.change(|scenario| scenario.faults.push(fault));
        first.order("exit 0");
        let second = Worker::find(&machine, "b");
        second.order("spike 40");
        // How long the fault lasts is the input here.
        std::thread::sleep(std::time::Duration::from_millis(600));
        second.order("exit 0");
        expect_unknown_gpu_figures(&time.wait(), cause);
    }
}

#[test]
fn a_lost_gpu_is_unknown_while_the_others_are_measured() {
    let done = until_known("/gpus/0/energy_j", || {
        let machine = Machine::with_gpus(2);
        machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
        run_worker(&machine, &[], || machine.wait_for_calls("GetMemoryInfo", 100))
    });
    let report = expect_unknown_gpu_figures(&done, "GPU 1");
    assert!(
        report["gpus"][1]["energy_j"].is_null() && number(&report["gpus"][0]["energy_j"]) > 0.0
    );
}

#[test]
fn pids_that_cannot_be_matched_still_leave_each_gpus_figures() {
    let machine = Machine::with_gpu(|gpu| gpu.processes.push(Process::new(4_999_999, 900)));
    let done = run_worker(&machine, &[], || machine.wait_for_poll());
    let report = expect_unknown_gpu_figures(&done, "container");
    assert_eq!(report["gpus"][0]["peak_memory_used_mib"], 900.0);
}

#[test]
fn a_host_pid_is_not_taken_for_the_same_number_in_a_container() {
    let machine =
        Machine::new(Scenario { driver_version: "470.82".into(), ..Scenario::with_gpus(1) });
    let proc_root = machine.proc_root();
    proc_root.enter_pid_namespace(4_026_532_999);
    proc_root.add(&FakeProcess::new(100));
    let flags = ["time", "--json", "--proc-root", "proc", "--pid", "100"];
    let time = Running::start(&mut machine.command(&flags));
    hold_on_gpu(&machine, 0, &[(100, 900)]);
    proc_root.remove(100);
    let done = time.wait().expect_code(0);
    assert!(done.json()["peak_gpu_memory_mib"].is_null(), "{}", done.stdout);
    assert_mentions(&done.stderr, &["container"]);
}
