//! `explain`, `events` and `report` agree on who was where and when.

use chrono::TimeDelta;
use model::rows::ProcessRow;
use serde_json::json;

use super::scene::{Program, Scene, TRAINING, at};
use crate::support::{assert_mentions, run};

#[test]
fn an_xid_just_after_a_job_left_is_its_own_for_every_command() {
    for (seconds, is_its_own) in [(20, true), (40, false)] {
        let mut scene = Scene::of(&[TRAINING]);
        scene.add_xid(0, 0, 79).timestamp = at(192).map(|left| left + TimeDelta::seconds(seconds));
        let site = scene.write();
        for verb in ["explain", "events", "report"] {
            let text = run(&mut site.command(verb, "--job 4242")).expect_code(0).stdout;
            assert_eq!(text.contains("Xid 79"), is_its_own, "{verb} after {seconds} s:\n{text}");
        }
    }
}

#[test]
fn a_job_within_one_row_has_its_own_times_and_not_the_neighbour_that_had_left() {
    let brief = Program { user: "ben", job: 7, pid: 77, minutes: 191..192, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, brief]);
    let second = |second| at(191).map(|start| start + TimeDelta::seconds(second));
    for row in scene.rows.processes.iter_mut().filter(|row| row.interval_start == at(191)) {
        let process_start = if row.user == "ben" { second(35) } else { at(100) };
        let seconds = Some(20.0);
        *row = ProcessRow {
            running: Some(0),
            duration_s: seconds,
            gpu_time_s: seconds,
            process_start,
            ..row.clone()
        };
    }
    let json = scene.write().json("--job 7");
    assert_eq!(
        [&json["from"], &json["to"]],
        ["2026-03-01T03:11:35.000Z", "2026-03-01T03:11:55.000Z"]
    );
    assert_eq!(json["neighbours"], json!([]));
}

#[test]
fn a_crowd_on_one_gpu_is_counted_and_only_a_few_are_named() {
    let users = ["ada", "ben"];
    let program = |job: i64| Program {
        user: users[job as usize % 2],
        job,
        pid: job,
        minutes: 0..3,
        ..TRAINING
    };
    let site = Scene::of(&(1..=200).map(program).collect::<Vec<_>>()).write();
    let json = site.json("--job 1");
    assert_eq!(json["neighbours"].as_array().unwrap().len(), 199);
    assert_mentions(&json["findings"].to_string(), &["and 97 more"]);
}

#[test]
fn a_brief_run_has_the_load_and_power_of_its_own_seconds() {
    let mut scene = Scene::of(&[Program { minutes: 100..101, ..TRAINING }]);
    scene.change_gpu(0, 100..101, |row| {
        (row.gpu_util_pct, row.power_w, row.energy_j) = (Some(32.0), Some(260.0), Some(15_600.0));
    });
    let row = &mut scene.rows.processes[0];
    (row.duration_s, row.gpu_time_s, row.running) = (Some(20.0), Some(20.0), Some(0));
    (row.sm_util_pct, row.device_util_pct) = (Some(90.0), Some(32.0));
    row.energy_j = Some(12_400.0);
    let json = scene.write().json("--job 4242");
    let means =
        ["mean_util_pct", "mean_power_w", "mean_sm_clock_mhz"].map(|key| &json["gpus"][0][key]);
    assert_eq!(json!(means), json!([96.0, 620.0, null]));
}
