//! Why a run's GPUs were little used, and when that is no one's fault.

use model::rows::RunRow;
use serde_json::json;

use super::scene::*;
use crate::support::*;

const SLOW: Program = Program { util_pct: |_| 36.0, ..TRAINING };

fn with_run(program: Program, change: fn(&mut RunRow)) -> Site {
    let mut scene = Scene::of(std::slice::from_ref(&program));
    scene.add_run(&[program], |_, row| {
        (row.cpu_limit_pct, row.ram_limit_mib) = (Some(800.0), Some(65_536.0));
        change(row);
    });
    scene.write()
}

#[test]
fn each_bottleneck_has_its_own_advice_and_none_counts_while_the_gpu_is_busy() {
    type Change = fn(&mut RunRow);
    let cases: [(Change, &str); 5] = [
        (|row| row.cpu_time_s = Some(470.0), "--cpus-per-task"),
        (|row| row.cpu_throttled_s = Some(40.0), "Raise its CPU limit"),
        (|row| row.io_wait_s = Some(35.0), "local disk"),
        (|row| row.cpu_wait_s = Some(35.0), "Other work had the CPUs"),
        (|row| row.cpu_time_s = Some(60.0), "loader workers"),
    ];
    for (change, advice) in cases {
        let finding = with_run(SLOW, change).finding("--job 4242", "starved");
        assert_mentions(&finding["advice"].to_string(), &[advice]);
        assert_eq!(with_run(TRAINING, change).kinds(""), "");
    }
    assert_eq!(with_run(SLOW, |_| {}).kinds(""), "");
}

#[test]
fn a_runs_answer_has_its_cpu_and_ram_against_their_limits_and_its_power() {
    let site = with_run(TRAINING, |_| {});
    assert_mentions(
        &site.text("--job 4242"),
        &["2.0 of 8 cores", "8.0 GiB of 64.0 GiB", "Power, W"],
    );
    let host = site.json("--job 4242")["run_hosts"][0].take();
    assert_eq!(json!([host["mean_cpu_pct"], host["ram_limit_mib"]]), json!([200.0, 65_536.0]));
    let listed = run(&mut site.command("runs", "--format json")).expect_code(0).json();
    assert_eq!(site.json("--job 4242")["runs"], listed["rows"]);
}

#[test]
fn without_the_table_a_pegged_process_tells_and_its_hours_count_once() {
    let mut scene = Scene::of(&[Program { util_pct: |_| 18.0, minutes: 100..230, ..TRAINING }]);
    scene.rows.processes.iter_mut().for_each(|row| row.cpu_pct = Some(99.6));
    let site = scene.write();
    assert_eq!(site.kinds(""), "low_activity 0, starved 0");
    assert_mentions(
        &unwrapped(&site.text("")),
        &["1 finding, 2.00 GPU-hours at stake", "one core"],
    );

    scene.set_command(100, "python -m vllm.entrypoints.openai.api_server --model m");
    assert_eq!(scene.write().kinds(""), "low_activity 0");
    assert_mentions(&scene.write().text(""), &["A server waits for requests"]);
    scene.set_command(100, "python /srv/server/train.py --rollout vllm");
    assert_eq!(scene.write().kinds(""), "low_activity 0, starved 0");
}

#[test]
fn pauses_that_are_too_few_for_idle_count_in_the_mean() {
    let util_pct = |age| if age % 20 < 8 { 0.0 } else { 30.0 };
    let site = Scene::of(&[Program { util_pct, minutes: 100..210, ..TRAINING }]).write();
    assert_eq!(site.kinds(""), "low_activity 0");
    assert_mentions(&unwrapped(&site.text("")), &["pauses included"]);
}

#[test]
fn scripts_that_only_started_together_do_not_excuse_each_other() {
    let busy = Program { job: 0, ..TRAINING };
    let light = Program { gpu: 1, pid: 110, util_pct: |_| 18.0, ..busy.clone() };
    let mut scene = Scene::of(&[busy.clone(), light.clone()]);
    assert_eq!(scene.write().kinds(""), "low_activity 1");
    scene.add_run(&[busy.clone(), light], |_, _| {});
    assert_eq!(scene.write().kinds(""), "");

    let idle = Program { pid: 110, util_pct: |_| 0.0, mib: |_| 9000.0, ..busy.clone() };
    let mut scene = Scene::of(&[busy.clone(), idle.clone()]);
    [busy, idle].into_iter().for_each(|script| scene.add_run(&[script], |_, _| {}));
    assert_eq!(scene.write().kinds(""), "idle 0");
}

#[test]
fn lightly_loaded_gpus_at_their_resting_clock_are_no_stragglers() {
    let light = |gpu| Program { gpu, util_pct: |_| 20.0, ..TRAINING };
    let mut scene =
        Scene::of(&[Program { util_pct: |_| 75.0, ..TRAINING }, light(1), light(2), light(3)]);
    (1..4).for_each(|gpu| scene.change_gpu(gpu, 0..300, |row| row.sm_clock_mhz = Some(1350)));
    assert_eq!(scene.write().kinds(""), "");
}

#[test]
fn a_run_that_queues_behind_its_own_workers_is_not_told_that_others_had_the_cpus() {
    let site = with_run(SLOW, |row| (row.cpu_time_s, row.cpu_wait_s) = (Some(400.0), Some(40.0)));
    assert_mentions(&site.finding("", "starved").to_string(), &["--cpus-per-task"]);
}

#[test]
fn a_run_that_waited_for_half_its_time_is_starved_in_that_half() {
    let util_pct = |age| if age < 150 { 97.0 } else { 22.0 };
    let slows = Program { util_pct, minutes: 0..300, ..TRAINING };
    let with = |others: &[Program], io_wait_s| {
        let all = [std::slice::from_ref(&slows), others].concat();
        let mut scene = Scene::of(&all);
        scene.add_run(&all, |age, row| {
            row.io_wait_s = Some(if age < 150 { 0.0 } else { io_wait_s })
        });
        scene.write()
    };
    let starved = with(&[], 45.0).finding("", "starved");
    assert_eq!(
        json!([starved["from"], starved["gpu_hours"]]),
        json!(["2026-03-01T02:30:00.000Z", 2.5])
    );
    assert_mentions(&starved.to_string(), &["22% utilization", "local disk"]);
    assert_eq!(with(&[], 0.0).kinds(""), "");
    let busy = Program { gpu: 1, minutes: 0..300, ..TRAINING };
    assert_eq!(with(&[busy], 45.0).kinds(""), "");
}

#[test]
fn without_the_table_no_problems_found_says_that_the_waits_of_a_slow_run_are_unknown() {
    for (program, is_said) in [(SLOW, true), (TRAINING, false)] {
        let mut scene = Scene::of(&[program]);
        scene.rows.processes.iter_mut().for_each(|row| row.cpu_pct = Some(35.0));
        let text = scene.write().text("--job 4242");
        assert_eq!(text.contains("no figures of loader workers"), is_said, "{text}");
    }
}
