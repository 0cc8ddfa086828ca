//! `top` in a pipe, and its JSON.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nvml_sim::{Activity, Effect, Kind, Process, code};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{TOP, full_machine, line_of, trainer, two_instances};
use crate::support::*;

/// A stall would hide a GPU's figures, and a loaded machine can cause one.
fn top(machine: &Machine, flags: &[&str]) -> Finished {
    run(machine.command(&TOP).args(["--stall-timeout", "30s"]).args(flags)).expect_code(0)
}

fn column(gpus: &Value, key: &str) -> Value {
    gpus.as_array().unwrap().iter().map(|gpu| gpu[key].clone()).collect()
}

#[test]
fn json_says_who_is_on_a_gpu_and_what_is_left() {
    let machine = Machine::with_gpus(1).sampled_exactly();
    machine.proc_root().add(&trainer(41));
    machine.change_gpu(0, |gpu| {
        (gpu.util_pct, gpu.power_w, gpu.memory_other_mib) = (Some(90), Some(400.0), 10);
        (gpu.has_gpm, gpu.activity) = (true, Activity::of(&[(1, 99.0), (2, 41.0)]));
        gpu.processes.push(Process::new(41, 8990).busy(90));
    });
    let snapshot = top(&machine, &["--json"]).json();
    snapshot["timestamp"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    assert!(snapshot["host"].is_string());
    let expected = json!({"gpu_index": 0, "gpu_uuid": machine.gpu(0).uuid, "status": "ok",
        "gpu_name": "NVIDIA H100 80GB HBM3", "free": false, "memory_used_mib": 9000.0,
        "memory_free_mib": 72047.0, "gpu_util_pct": 90, "power_w": 400.0, "instances": null});
    let gpu = &snapshot["gpus"][0];
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(gpu.get(key), Some(value), "{key}");
    }
    assert_near(gpu["sm_active_pct"].as_f64().unwrap(), 41.0, 0.01);
    let expected = json!({"pid": 41, "user": "uid:3999999", "job": "slurm:77",
        "command": "python a.py --token ***", "gpu_memory_mib": 8990.0, "sm_util_pct": 90.0});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(gpu["processes"][0].get(key), Some(value), "{key}");
    }
    assert!(!machine.path("gpulogd-logs").exists());
}

#[test]
fn a_gpu_is_free_only_if_it_answers_and_no_one_computes_on_it_or_has_reserved_it() {
    let machine = Machine::with_gpus(7);
    machine.proc_root();
    let listed_as = |kind| vec![Process::new(41, 100).listed_as(&[kind])];
    machine.change_gpu(1, |gpu| gpu.processes = listed_as(Kind::Graphics));
    machine.change_gpu(2, |gpu| gpu.processes = listed_as(Kind::Compute));
    machine.change_gpu(3, |gpu| gpu.processes = listed_as(Kind::Mps));
    machine.change_gpu(4, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    machine.change_gpu(5, |gpu| {
        gpu.faults.push(Effect::Error(code::NO_PERMISSION).on("RunningProcesses"));
    });
    fs::create_dir(machine.path("jobs")).unwrap();
    let job = format!("job=slurm:9\nuid=3999999\ngpus={}\n", machine.gpu(6).uuid);
    fs::set_permissions(machine.write("jobs/9", job), fs::Permissions::from_mode(0o644)).unwrap();
    fs::set_permissions(machine.path("jobs"), fs::Permissions::from_mode(0o755)).unwrap();

    let gpus = &top(&machine, &["--json", "--reservations-dir", "jobs"]).json()["gpus"];
    assert_eq!(column(gpus, "free"), json!([true, true, false, false, false, false, false]));
    assert_eq!(gpus[6]["reserved_by"][0]["job"], "slurm:9");
    assert_eq!((&gpus[4]["status"], &gpus[4]["memory_free_mib"]), (&json!("lost"), &Value::Null));
    let text = top(&machine, &["--reservations-dir", "jobs"]).stdout;
    assert_mentions(&text, &["Free: GPU 0,1\n", "users unknown", "reserved uid:3999999"]);
    assert_eq!(line_of(&text, "4").last(), Some(&"lost"));
}

#[test]
fn in_a_container_memory_that_no_listed_process_holds_is_someone_elses() {
    let machine = Machine::with_gpus(2);
    machine.proc_root().enter_pid_namespace(4_026_532_000);
    machine.change_gpu(1, |gpu| gpu.memory_other_mib = 40_000);
    assert_eq!(column(&top(&machine, &["--json"]).json()["gpus"], "free"), json!([true, false]));
}

#[test]
fn on_the_host_too_a_gpu_that_is_plainly_in_use_is_not_free() {
    // Utilization, and the memory that no listed process holds. An idle L40S reads as the last.
    let cases = [(100, 14_336), (100, 2000), (0, 14_336), (0, 2000), (100, 0)];
    let machine = Machine::with_gpus(cases.len() + 1);
    machine.proc_root();
    for (index, (util_pct, unlisted_mib)) in cases.into_iter().enumerate() {
        machine.change_gpu(index, |gpu| {
            gpu.memory_total_mib = Some(16_384);
            (gpu.util_pct, gpu.memory_other_mib) = (Some(util_pct), unlisted_mib);
        });
    }
    let mut instances = two_instances();
    instances[1].memory_other_mib = 9000;
    machine.change_gpu(cases.len(), |gpu| gpu.mig = Some(instances));
    let gpus = &top(&machine, &["--json"]).json()["gpus"];
    assert_eq!(column(gpus, "free"), json!([false, false, false, true, true, false]));
    assert_eq!(gpus[5]["instances"][1]["free"], false);
    assert_mentions(&top(&machine, &[]).stdout, &["Free: GPU 3,4\n", "users unknown"]);
}

#[test]
fn each_mig_instance_has_its_own_line_and_is_free_by_itself() {
    let mut instances = two_instances();
    instances[0].activity = Activity::of(&[(1, 80.0), (2, 30.0)]);
    let machine = Machine::with_gpu(|gpu| (gpu.mig, gpu.has_gpm) = (Some(instances), true));
    machine.proc_root().add(&trainer(41));
    let gpu = &top(&machine, &["--json"]).json()["gpus"][0];
    assert_eq!(gpu["free"], false);
    assert_eq!(column(&gpu["instances"], "free"), json!([false, true]));
    assert_eq!(gpu["processes"][0]["mig_uuid"], two_instances()[0].uuid);
    let text = top(&machine, &["--once"]).stdout;
    let starts: Vec<_> = text.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(starts[3..], ["0", "MIG", "41", "MIG"], "{text}");
    assert_mentions(&line_of(&text, "MIG 3g.30gb").join(" "), &["80%", "30%"]);
    assert_eq!(line_of(&text, "MIG 1g.10gb").last(), Some(&"free"));
    assert_mentions(&text, &["Free: 1 MIG instance", "MIG 1/2 free"]);
}

#[test]
fn a_pipe_gets_every_process_once_in_80_columns_of_inert_text() {
    let machine = full_machine(3);
    let hostile = ["\x1b[2J\x1b]0;title\x07\n\u{202e}".to_owned(), "模型模型❤️".repeat(30)];
    for (pid, argument) in (1000..).zip(hostile) {
        machine.proc_root().add(&FakeProcess { cmdline: argument.into_bytes(), ..trainer(pid) });
    }
    machine.change_gpu(0, |gpu| {
        (gpu.name, gpu.throttle_reasons) = ("\x1b[2J".repeat(15), Some(0x7ff));
    });
    let text = top(&machine, &[]).stdout;
    assert_eq!(text.lines().count(), 3 + 8 * 4, "{text}");
    for line in text.lines() {
        assert!(line.width() <= 80 && !line.contains(char::is_control), "{line:?}");
    }
    assert_mentions(
        &text,
        &["\\x1b[2J", "模型模型", "hw_power_brake+4", "python a.py --token ***"],
    );
    let process = line_of(&text, "1300");
    assert_eq!(
        [&process[1..3], &process[4..6]].concat(),
        ["uid:3999999", "slurm:77", "9000", "30%"]
    );
}

#[test]
fn the_demo_says_that_it_is_one_and_a_missing_driver_is_an_error() {
    let text = run(gpulogd().args(["top", "--demo", "--gpus", "1"])).expect_code(0).stdout;
    assert_mentions(&text, &["demo (simulated)", "  1 Simulated"]);
    assert!(!text.contains("  0 Simulated"), "{text}");
    let failed = run(gpulogd().args(["top", "--nvml-library", "missing.so"])).expect_code(1);
    assert_mentions(&failed.stderr, &["missing.so", "--demo"]);
    assert_eq!(failed.stdout, "");
}

#[test]
fn a_gpu_in_mig_mode_with_no_instances_offers_nothing() {
    let machine = Machine::with_gpu(|gpu| gpu.mig = Some(Vec::new()));
    machine.proc_root();
    assert_eq!(top(&machine, &["--json"]).json()["gpus"][0]["instances"], json!([]));
    assert_mentions(&top(&machine, &[]).stdout, &["Free: none", "MIG 0/0 free"]);
}

#[test]
fn a_wrong_choice_of_gpus_lists_a_lost_one_by_its_index() {
    let machine = Machine::with_gpus(2);
    machine.proc_root();
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    let flags = ["--stall-timeout", "30s", "--gpus", "9"];
    let refused = run(machine.command(&TOP).args(flags)).expect_code(2);
    assert_mentions(&refused.stderr, &[&format!("0 ({}), 1\n", machine.gpu(0).uuid)]);
}
