//! The figures.

use nvml_sim::Process;

use super::*;

#[test]
fn two_workers_peaks_at_different_times_are_not_added() {
    let machine = Machine::with_gpus(2);
    let time = time_script(&machine, &[], "$WORKER a & $WORKER b & wait");
    let [a, b] = ["a", "b"].map(|name| Worker::find(&machine, name));
    let neighbour = Workload::idle();
    a.order("hold 90");
    hold_on_gpu(&machine, 0, &[(a.pid, 700), (b.pid, 100), (neighbour.pid(), 5000)]);
    hold_on_gpu(&machine, 1, &[(a.pid, 200)]);
    a.order("hold 0");
    hold_on_gpu(&machine, 1, &[]);
    b.order("hold 60");
    hold_on_gpu(&machine, 0, &[(a.pid, 50), (b.pid, 600)]);
    [&a, &b].iter().for_each(|worker| worker.order("exit 0"));
    let report = time.wait().expect_code(0).json();

    let shell = report["executed_process_pid"].as_u64().unwrap() as u32;
    assert_eq!(pids(&report), [shell, a.pid.min(b.pid), a.pid.max(b.pid)]);
    for (pid, gpu_mib, ram_mib) in [(shell, 0.0, 0.0), (a.pid, 900.0, 90.0), (b.pid, 600.0, 60.0)] {
        // A loaded machine can leave a hole in the readings, and then 0 is rightly not claimed.
        let peak = &process(&report, pid)["peak_gpu_memory_mib"];
        let has_hole = report["warnings"].to_string().contains("read for");
        assert!(*peak == gpu_mib || pid == shell && peak.is_null() && has_hole, "{report:#}");
        assert_near(number(&process(&report, pid)["peak_cpu_memory_mib"]), ram_mib + 2.0, 4.0);
    }
    assert_eq!(process(&report, a.pid)["command"], format!("{} a", Worker::program()));
    assert_eq!(report["peak_gpu_memory_mib"], 1000.0);
    assert_near(number(&report["peak_cpu_memory_mib"]), 96.0, 8.0);
    assert_eq!(report["gpus"][0]["peak_memory_used_mib"], 5800.0);
    assert_eq!(report["gpus"][1]["memory_total_mib"], 81_559.0);
    assert_eq!(report["gpu_peak_source"], "sampled");
    assert_eq!(report["poll_s"], 0.02);
    let system = &report["system"];
    assert!(
        (90.0..number(&system["total_ram_mib"])).contains(&number(&system["peak_ram_used_mib"]))
    );
}

#[test]
fn ram_that_forks_share_counts_once_and_their_own_adds_up() {
    let machine = Machine::with_gpus(1);
    let time = time_script(&machine, &[], "$WORKER a & $WORKER b & wait");
    let [a, b] = ["a", "b"].map(|name| Worker::find(&machine, name));
    machine.wait_for_calls("GetMemoryInfo", 5);
    a.order("hold 30");
    a.order("fork 8");
    b.order("hold 20");
    machine.wait_for_calls("GetMemoryInfo", 25);
    [&a, &b].iter().for_each(|worker| worker.order("exit 0"));
    let done = time.wait().expect_code(0);
    let report = done.json();
    assert_eq!(pids(&report).len(), 11);
    assert_near(number(&report["peak_cpu_memory_mib"]), 53.0, 5.0);
    assert!(!done.stderr.contains("shared memory"), "{}", done.stderr);
}

#[test]
fn where_sharing_cannot_be_read_the_sum_comes_with_a_warning() {
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    proc_root.add(&FakeProcess::new(100));
    proc_root.add(&FakeProcess { parent: 100, ..FakeProcess::new(101) });
    let flags = ["time", "--json", "--poll", "20ms", "--proc-root", "proc", "--pid", "100"];
    let time = Running::start(&mut machine.command(&flags));
    machine.wait_for_calls("GetMemoryInfo", 25);
    proc_root.remove(100);
    let done = time.wait().expect_code(0);
    assert_eq!(done.json()["peak_cpu_memory_mib"], 128.0);
    assert_mentions(&done.stderr, &["shared memory more than once"]);
}

#[test]
fn a_spike_of_ram_between_two_polls_counts() {
    let machine = Machine::with_gpus(1);
    let time = time_script(&machine, &["--poll", "300ms"], "$WORKER a; true");
    let worker = Worker::find(&machine, "a");
    worker.order("spike 80");
    machine.wait_for_poll();
    worker.order("exit 0");
    let report = time.wait().json();
    assert_near(number(&process(&report, worker.pid)["peak_cpu_memory_mib"]), 82.0, 4.0);
    assert!(number(&report["processes"][0]["peak_cpu_memory_mib"]) < 10.0, "{report:#}");
}

#[test]
fn a_spike_after_the_last_poll_counts_and_is_blamed_only_on_its_owner() {
    for (script, is_own) in [("exec $WORKER a", true), ("$WORKER a; true", false)] {
        let machine = Machine::with_gpus(1);
        let time = time_script(&machine, &["--poll", "1h"], script);
        let worker = Worker::find(&machine, "a");
        worker.order("spike 80");
        worker.order("exit 0");
        let report = time.wait().json();
        assert_near(number(&report["peak_cpu_memory_mib"]), 82.0, 4.0);
        let root_mib = number(&report["processes"][0]["peak_cpu_memory_mib"]);
        assert_eq!(root_mib > 70.0, is_own, "{report:#}");
    }
}

#[test]
fn accounting_gives_a_peak_that_no_poll_saw() {
    let machine = Machine::with_gpu(|gpu| gpu.accounts = Some(Vec::new()));
    let time = time_script(&machine, &[], "exec $WORKER a");
    let worker = Worker::find(&machine, "a");
    let spiked = Process { peak_memory_mib: 7000, ..Process::new(worker.pid, 300) };
    machine.wait_for_poll();
    machine.change_gpu(0, |gpu| gpu.processes.push(spiked));
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    worker.order("exit 0");
    let report = time.wait().json();
    assert_eq!(report["processes"][0]["peak_gpu_memory_mib"], 7000.0);
    assert_eq!(report["peak_gpu_memory_mib"], 7000.0);
    assert_eq!(report["gpus"][0]["peak_memory_used_mib"], 7000.0);
    assert_eq!(report["gpu_peak_source"], "accounting");
}

#[test]
fn energy_utilization_and_throttling_cover_the_run() {
    let done = until_known("/energy_j", || {
        let machine = Machine::with_gpu(|gpu| {
            (gpu.power_w, gpu.util_pct, gpu.throttle_reasons) = (Some(300.0), Some(80), Some(0x24));
        });
        time_beside_a_neighbour(&machine.sampled_exactly(), 150, |own, other| {
            [Process::new(own, 9).busy(20), Process::new(other, 9).busy(60)]
        })
    });
    let report = done.json();

    let (gpu, elapsed_s) = (&report["gpus"][0], number(&report["elapsed_time"]));
    let covered_s = number(&gpu["duration_s"]);
    assert!(covered_s <= elapsed_s + 1e-6, "{report:#}");
    assert_near(number(&gpu["energy_j"]) / covered_s, 300.0, 15.0);
    assert_near(number(&gpu["throttled_s"]) / covered_s, 1.0, 0.05);
    assert_near(number(&gpu["mean_util_pct"]), 80.0, 1e-6);
    assert_eq!(gpu["throttle_reasons"], "sw_power_cap|sw_thermal");
    assert_near(number(&report["energy_j"]) / number(&gpu["energy_j"]), 0.25, 0.08);
}

#[test]
fn a_process_that_the_driver_gives_no_memory_for_has_no_peak() {
    let machine = Machine::with_gpus(1);
    let time = time_script(&machine, &[], "$WORKER a; true");
    let worker = Worker::find(&machine, "a");
    let sizeless = Process { memory_mib: None, ..Process::new(worker.pid, 0) };
    machine.change_gpu(0, |gpu| (gpu.processes, gpu.memory_other_mib) = (vec![sizeless], 300));
    machine.wait_for_poll();
    worker.order("exit 0");
    let report = time.wait().json();
    assert!(process(&report, worker.pid)["peak_gpu_memory_mib"].is_null(), "{report:#}");
    assert!(report["peak_gpu_memory_mib"].is_null(), "{report:#}");
}

#[test]
fn an_idle_gpu_is_not_held_back_by_its_power_cap() {
    let machine =
        Machine::with_gpu(|gpu| (gpu.util_pct, gpu.throttle_reasons) = (Some(0), Some(4)));
    let time = time_script(&machine, &[], "exec $WORKER a");
    let worker = Worker::find(&machine, "a");
    machine.wait_for_calls("GetMemoryInfo", 10);
    worker.order("exit 0");
    assert_eq!(time.wait().json()["gpus"][0]["throttle_reasons"], "none");
}
