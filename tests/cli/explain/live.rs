//! The same rules in the recorder, `top` and `time`.

use nvml_sim::{Gpu, Process};
use serde_json::Value;

use crate::metrics::client::{Client, LISTEN};
use crate::support::*;

fn spin(gpu: &mut Gpu) {
    (gpu.util_pct, gpu.memory_util_pct, gpu.power_w) = (Some(100), 0, Some(135.0));
}

/// GPU 0 spins beside an idle process, GPU 1 works at low power, and GPU 2 has no process.
fn machine() -> Machine {
    let machine = Machine::with_gpus(3).sampled_exactly();
    (0..3).for_each(|gpu| machine.change_gpu(gpu, spin));
    machine.change_gpu(0, |gpu| {
        gpu.processes = vec![Process::new(100, 9000), Process::new(101, 2048).busy(100)]
    });
    machine.change_gpu(1, |gpu| {
        (gpu.memory_util_pct, gpu.processes) = (14, vec![Process::new(102, 2048).busy(100)]);
    });
    (100..103).for_each(|pid| machine.proc_root().add(&FakeProcess::new(pid)));
    machine
}

#[test]
fn the_recorder_tells_of_each_stretch_of_spinning_once_and_exports_its_length() {
    let machine = machine();
    let recorder = machine.record(&[&LISTEN[..], &["--idle-alert", "1s"]].concat());
    let hang = |count: usize| {
        recorder
            .wait_for("a hang", |logs| logs.events_named("hang_suspected").get(count - 1).cloned())
    };
    hang(1).expect(&[("severity", "warning"), ("gpu_index", "0"), ("pid", "101")]);
    let client = Client::of(&recorder);
    let samples =
        client.scrape_until("spinning", |it| it.of_gpu(0, "spinning_seconds") > Some(1.5));
    assert_eq!([1, 2].map(|gpu| samples.of_gpu(gpu, "spinning_seconds")), [Some(0.0); 2]);

    machine.change_gpu(0, |gpu| gpu.memory_util_pct = 100);
    client.scrape_until("work", |it| it.of_gpu(0, "spinning_seconds") == Some(0.0));
    let before = recorder.logs().events_named("hang_suspected").len();
    // A pause of the recorder starts the count again.
    assert!(before <= 1 + recorder.logs().events_named("gap").len());
    machine.change_gpu(0, spin);
    hang(before + 1).expect(&[("gpu_index", "0")]);
}

#[test]
fn top_says_which_gpu_only_spins() {
    let machine = machine();
    let top =
        |flag| run(&mut machine.command(&["top", "--stall-timeout", "30s", flag])).expect_code(0);
    let gpus = top("--json").json()["gpus"].take();
    assert_eq!([0, 1, 2].map(|gpu| gpus[gpu]["spinning_s"].is_number()), [true, false, false]);
    assert_eq!(top("--once").stdout.matches("spinning").count(), 1);
}

/// The notes on a command that holds `own_mib` beside a neighbour, and then exits with `status`.
fn notes(own_mib: u64, others_mib: u64, status: u8) -> String {
    let machine = Machine::with_gpu(|gpu| gpu.util_pct = Some(90));
    let time = crate::time::time_script(&machine, &[], "exec $WORKER a");
    let (worker, neighbour) = (Worker::find(&machine, "a"), Workload::idle());
    machine.change_gpu(0, |gpu| {
        gpu.processes = vec![
            Process::new(worker.pid, own_mib).busy(90),
            Process::new(neighbour.pid(), others_mib),
        ];
    });
    machine.wait_for_calls("GetMemoryInfo", 10);
    worker.order(&format!("exit {status}"));
    let report: Value = time.wait().expect_code(status.into()).json();
    report["notes"].to_string().replace(&neighbour.pid().to_string(), "N")
}

#[test]
fn time_says_how_a_run_ended() {
    assert_eq!(notes(79_000, 300, 0), "[]");
    assert_mentions(&notes(9000, 300, 3), &["ended with exit status 3"]);
    assert_mentions(&notes(79_000, 300, 1), &["probably ran out of memory", "smaller batches"]);
    let victim = notes(30_000, 49_000, 1);
    assert_mentions(&victim, &["(PID N)", "had taken 47.9 GiB"]);
    assert!(!victim.contains("batches"), "{victim}");
}

#[test]
fn time_tells_of_a_kill_for_ram_that_came_while_it_measured() {
    for (kills, words) in [(2, "[]"), (3, "because the run reached its RAM limit of 2.0 GiB")] {
        let machine = Machine::with_gpus(1);
        let (proc_root, cgroups) = (machine.proc_root(), machine.path("cgroup"));
        std::fs::create_dir_all(cgroups.join("session")).unwrap();
        proc_root.write("self/mounts", &format!("none {} cgroup2 rw 0 0\n", cgroups.display()));
        proc_root.add(&FakeProcess { cgroup: "0::/session".into(), ..FakeProcess::new(100) });
        machine.write("cgroup/session/memory.max", "2147483648\n");
        machine.write("cgroup/session/memory.events", "oom 2\noom_kill 2\n");
        let flags = ["time", "--json", "--proc-root", "proc", "--pid", "100"];
        let time = Running::start(&mut machine.command(&flags));
        time.wait_for_stderr("measuring process");
        machine.write("cgroup/session/memory.events", format!("oom {kills}\noom_kill {kills}\n"));
        proc_root.remove(100);
        assert_mentions(&time.wait().json()["notes"].to_string(), &[words]);
    }
}
