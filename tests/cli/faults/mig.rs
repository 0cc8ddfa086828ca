use nvml_sim::{Effect, Instance, Process, Scenario};

use crate::support::*;

const A: u32 = 5_000_001;
const B: u32 = 5_000_002;
const C: u32 = 5_000_003;

/// A 3g instance with two processes, a 1g instance with one, and an empty 2g instance.
fn partitioned(mig_parent_refuses: bool) -> Machine {
    let shared = vec![Process::new(A, 3000), Process::new(B, 1000)];
    let instances = vec![
        Instance { processes: shared, ..Instance::new(1, 3) },
        Instance {
            processes: vec![Process::new(C, 500)],
            compute_instance: 1,
            ..Instance::new(9, 1)
        },
        Instance::new(5, 2),
    ];
    Machine::with_gpu(|gpu| {
        (gpu.mig, gpu.mig_parent_refuses) = (Some(instances), mig_parent_refuses)
    })
}

fn check_instances(logs: &Logs) -> &Row {
    let gpu = logs.gpus.last().unwrap();
    gpu.expect(&[("status", "ok"), ("power_w", "70.0"), ("process_count", "3")]);
    gpu.expect_empty(&["gpu_util_pct", "memory_util_pct"]);
    assert_eq!(logs.mig.len(), 3 * logs.gpus.len());
    let small = Instance::new(9, 1).uuid;
    logs.mig.iter().rfind(|row| row.is("mig_uuid", &small)).unwrap().expect(&[
        ("timestamp", gpu.text("timestamp")),
        ("gpu_uuid", gpu.text("gpu_uuid")),
        ("profile", "1g.10gb"),
        ("gpu_instance", "9"),
        ("compute_instance", "1"),
        ("duration_s", gpu.text("duration_s")),
        ("process_count", "1"),
        ("memory_used_mib", "500.0"),
        ("memory_used_max_mib", "500.0"),
        ("memory_total_mib", "9984.0"),
    ]);
    assert_eq!(logs.processes_at(gpu).len(), 3);
    for (pid, instance, sevenths) in [(A, (1, 3), 2.25), (B, (1, 3), 0.75), (C, (9, 1), 1.0)] {
        let row = logs.of_process(pid).pop().unwrap();
        row.expect(&[("mig_uuid", &Instance::new(instance.0, instance.1).uuid)]);
        row.expect_empty(&["sm_util_pct", "idle_time_s"]);
        assert_near(row.known("gpu_time_s"), gpu.known("duration_s") * sevenths / 7.0, 3e-4);
        assert_near(row.known("energy_j"), gpu.known("energy_j") * sevenths / 7.0, 3e-4);
    }
    gpu
}

#[test]
fn instances_have_their_own_table_and_share_the_gpu_by_slices() {
    let logs = partitioned(false).record_rows(3, &[]);
    check_instances(&logs).expect(&[("memory_used_mib", "4500.0")]);
}

#[test]
fn a_parent_that_refuses_queries_costs_only_its_own_memory() {
    let logs = partitioned(true).record_rows(3, &[]);
    check_instances(&logs).expect_empty(&["memory_used_mib", "memory_total_mib"]);
}

#[test]
fn repartitioning_and_mode_changes_are_followed_while_running() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    for (slices, profile) in [(3, "3g.30gb"), (7, "7g.69gb")] {
        let instance =
            Instance { processes: vec![Process::new(A + slices, 9)], ..Instance::new(1, slices) };
        let uuid = instance.uuid.clone();
        machine.change_gpu(0, |gpu| gpu.mig = Some(vec![instance]));
        recorder
            .next_row(|logs| &logs.mig, |row| row.is("mig_uuid", &uuid))
            .expect(&[("profile", profile)]);
        recorder.next_process_row(|row| row.is("pid", A + slices) && row.is("mig_uuid", &uuid));
    }
    machine.change_gpu(0, |gpu| (gpu.mig, gpu.util_pct) = (None, Some(55)));
    recorder.next_gpu_row(|row| row.is("gpu_util_pct", "55.0") && row.is("process_count", 0));
    let logs = recorder.stop();
    assert_unbroken(&logs.gpus);
    assert!(
        logs.mig.last().unwrap().time("timestamp") < logs.gpus.last().unwrap().time("timestamp")
    );
    assert_eq!(
        logs.events_named("process_ended").len(),
        logs.events_named("process_started").len()
    );
}

/// An H200 whose `1c.3g` and `2c.3g` share their memory. Three processes hold 16,890 MiB in the second.
fn with_shared_memory(mig_lists_siblings: bool) -> Machine {
    let machine = Machine::new(Scenario::of_card("h200-mig", "loaded").unwrap());
    machine.change_gpu(0, |gpu| gpu.mig_lists_siblings = mig_lists_siblings);
    machine
}

#[test]
fn memory_that_compute_instances_share_counts_once_in_the_logs() {
    for mig_lists_siblings in [false, true] {
        let machine = with_shared_memory(mig_lists_siblings);
        let logs = machine.record_rows(3, &[]);
        let gpu = logs.gpus.last().unwrap();
        gpu.expect(&[("memory_used_mib", "16959.0"), ("process_count", "3")]);
        let processes = logs.processes_at(gpu);
        assert_eq!(total(&processes, "gpu_memory_mib"), 16_890.0);
        assert_near(total(&processes, "gpu_time_s"), gpu.known("duration_s") * 2.0 / 7.0, 1e-3);
        let counts: Vec<_> = logs.mig[..2].iter().map(|row| row.text("process_count")).collect();
        assert_eq!(counts, ["0", "3"]);
    }
}

#[test]
fn memory_that_compute_instances_share_counts_once_in_time_and_watch() {
    let (machine, workload) = (with_shared_memory(true), Workload::idle());
    let pid = workload.pid().to_string();
    machine.change_gpu(0, |gpu| gpu.mig.as_mut().unwrap()[1].processes[2].pid = workload.pid());
    let output = run(&mut machine.command(&["watch", "0.1", "0.1"])).expect_code(0).stdout;
    assert_mentions(&output, &["GPU 0: 16959 of 143771 MiB"]);

    let timed = Running::start(&mut machine.command(&["time", "--json", "--pid", &pid]));
    machine.wait_for_calls("GetPowerUsage", 3);
    drop(workload);
    let report = timed.wait().json();
    assert_eq!(report["peak_gpu_memory_mib"], 13_526.0);
    assert_eq!(report["gpus"][0]["peak_memory_used_mib"], 16_959.0);
}

/// Eight GPUs of seven instances, each with a process, on a driver whose slow calls take 4.5 ms.
fn finely_divided() -> Machine {
    let machine = Machine::with_gpus(8);
    machine.change(|scenario| {
        let slow = ["RunningProcess", "ProcessUtilization", "SampleGet"];
        scenario.faults = slow.map(|function| Effect::DelayMs(4.5).on(function)).into();
        for (gpu, index) in scenario.gpus.iter_mut().zip(0..) {
            let instance = |id| Instance {
                uuid: format!("MIG-{index}-{id}"),
                processes: vec![Process::new(A + 10 * index + id, 1000)],
                ..Instance::new(id, 1)
            };
            (gpu.has_gpm, gpu.mig) = (true, Some((0..7).map(instance).collect()));
        }
    });
    machine
}

/// It takes a minute, so that a row falls within it.
#[test]
fn many_instances_on_a_slow_driver_take_few_calls_and_a_newcomer_is_still_seen() {
    let [steady, restless] = [finely_divided(), finely_divided()];
    let [recorder, _restless] = [&steady, &restless].map(|it| it.record(&["--interval", "60s"]));
    let slow_calls =
        |machine: &Machine| machine.calls("RunningProcess") + machine.calls("SampleGet");
    let (before, started) = ([&steady, &restless].map(slow_calls), std::time::Instant::now());
    for _ in 0..60 {
        restless.change(|scenario| {
            let instances = scenario.gpus.iter_mut().flat_map(|gpu| gpu.mig.iter_mut().flatten());
            for instance in instances {
                *instance.processes[0].memory_mib.as_mut().unwrap() += 2;
            }
        });
        restless.wait_for_calls("GetPowerUsage", 8);
    }
    for (machine, before) in [&steady, &restless].into_iter().zip(before) {
        let inside_s = (slow_calls(machine) - before) as f64 * 0.0045;
        assert!(inside_s <= 0.03 * started.elapsed().as_secs_f64(), "{inside_s} s");
    }

    steady.change_gpu(7, |gpu| gpu.mig.as_mut().unwrap()[6].processes.push(Process::new(77, 500)));
    recorder
        .wait_for("the newcomer", |logs| logs.events.iter().find(|it| it.is("pid", 77)).cloned());
}
