//! CPU time, GPU time and idle time.

use std::process::Command;

use nvml_sim::{Effect, code};

use super::*;

fn cpu_s(report: &Value) -> f64 {
    number(&report["user_time_s"]) + number(&report["system_time_s"])
}

#[test]
fn cpu_time_counts_each_process_once_however_it_ends() {
    // Waited for, orphaned, and still running at the end. With the long poll, only the last is seen.
    for poll in ["20ms", "1h"] {
        let machine = Machine::with_gpus(1);
        let script = "($WORKER orphan &); $WORKER stays & $WORKER child; exec $WORKER root";
        let time = time_script(&machine, &["--poll", poll], script);
        for name in ["orphan", "stays", "child", "root"] {
            let worker = Worker::find(&machine, name);
            worker.order("burn 400");
            if name != "stays" {
                worker.order("exit 0");
                wait_until("its end", || !is_alive(worker.pid));
            }
        }
        let report = time.wait().expect_code(0).json();
        assert_near(cpu_s(&report), 1.75, 0.2);
        assert!(number(&report["user_time_s"]) > number(&report["system_time_s"]), "{report:#}");
    }
}

#[test]
fn cpu_time_from_before_the_measuring_does_not_count() {
    let machine = Machine::with_gpus(1);
    let _running =
        Running::start(Command::new(Worker::program()).arg("a").current_dir(machine.path("")));
    let worker = Worker::find(&machine, "a");
    worker.order("burn 500");
    let pid = worker.pid.to_string();
    let time = Running::start(&mut machine.command(&["time", "--json", "--pid", &pid]));
    time.wait_for_stderr("measuring process");
    worker.order("burn 200");
    time.signal(Signal::TERM);
    assert_near(cpu_s(&time.wait().json()), 0.3, 0.15);
}

/// Holds a quarter of a GPU's listed memory, while the GPU has this utilization.
fn share_a_gpu(util_pct: u32, polls: u64) -> Value {
    let done = until_known("/idle_time_s", || {
        let machine = Machine::with_gpu(|gpu| gpu.util_pct = Some(util_pct));
        time_beside_a_neighbour(&machine, polls, |own, other| {
            [Process::new(own, 100).busy(util_pct), Process::new(other, 300)]
        })
    });
    done.json()
}

#[test]
fn gpu_time_and_idle_time_are_the_runs_shares() {
    for (util_pct, idle_part) in [(0, 1.0), (90, 0.0)] {
        let report = share_a_gpu(util_pct, 120);
        let gpu_time_s = number(&report["gpu_time_s"]);
        assert_near(gpu_time_s / number(&report["gpus"][0]["duration_s"]), 0.25, 0.001);
        assert_near(number(&report["idle_time_s"]) / gpu_time_s, idle_part, 0.05);
        assert_eq!(report["notes"], serde_json::json!([]));
    }
}

#[test]
fn a_run_that_keeps_its_gpu_waiting_is_called_input_bound() {
    let report = share_a_gpu(15, 240);
    assert_mentions(&report["notes"][0].to_string(), &["input-bound", "85%"]);
}

#[test]
fn idle_time_is_unknown_where_utilization_is() {
    let done = until_known("/gpu_time_s", || {
        let machine = Machine::with_gpu(|gpu| {
            gpu.faults.push(Effect::Error(code::NOT_SUPPORTED).on("Utilization"));
        });
        let time = time_script(&machine, &[], "exec $WORKER a");
        let worker = Worker::find(&machine, "a");
        hold_on_gpu(&machine, 0, &[(worker.pid, 900)]);
        machine.wait_for_calls("GetMemoryInfo", 50);
        worker.order("exit 0");
        time.wait()
    });
    let report = done.json();
    assert!(number(&report["gpu_time_s"]) > 0.0 && report["idle_time_s"].is_null(), "{report:#}");
}

#[test]
fn a_gpu_with_gpm_has_its_activity_and_another_has_none() {
    let done = until_known("/gpus/0/mean_sm_active_pct", || {
        let machine = Machine::with_gpus(2);
        let activity = nvml_sim::Activity::of(&[(2, 41.0), (5, 11.0)]);
        machine.change_gpu(0, |gpu| (gpu.has_gpm, gpu.activity) = (true, activity));
        // The driver takes far more than a tenth of the run to start.
        machine.change(|scenario| scenario.faults.push(Effect::DelayMs(1000.0).on("nvmlInit")));
        time_script(&machine, &[], "sleep 5").wait().expect_code(0)
    });
    let report = done.json();
    assert_near(number(&report["gpus"][0]["mean_sm_active_pct"]), 41.0, 0.001);
    assert_near(number(&report["gpus"][0]["mean_tensor_active_pct"]), 11.0, 0.001);
    assert_eq!(report["gpus"][1]["mean_sm_active_pct"], Value::Null);
}
