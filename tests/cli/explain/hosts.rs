//! Hosts that go silent, and faults that stay open.

use chrono::TimeDelta;
use serde_json::json;

use super::scene::*;
use crate::support::*;

/// The job is on node-07 and node-08, and node-08's rows stop at 02:30.
fn one_of_two_dies() -> Scene {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 4, ..TRAINING }]);
    scene.silence(4, 150);
    scene
}

#[test]
fn a_job_on_a_host_that_went_silent_is_told_so_and_is_not_blamed() {
    let mut scene = one_of_two_dies();
    scene.spin(0, 151..192);
    scene.add_run(&[TRAINING], |_, _| {});
    scene.end_run("failed", 1);
    let site = scene.write();
    assert_eq!(site.kinds("--job 4242"), "hang 0, host_lost null");
    let lost = &site.json("--job 4242")["findings"][0];
    let figures = json!([lost["kind"], lost["host"], lost["severity"], lost["from"]]);
    assert_eq!(figures, json!(["host_lost", "node-08", "error", "2026-03-01T02:30:00.000Z"]));
    assert!(!site.text("").contains("at stake"));
}

#[test]
fn another_hosts_rows_show_the_loss_even_if_the_job_was_not_there() {
    let mut scene = Scene::of(&[Program { job: 7, ..TRAINING }, Program { gpu: 4, ..TRAINING }]);
    scene.silence(4, 150);
    assert_eq!(scene.write().kinds("--job 4242"), "host_lost null");
    assert_mentions(&scene.write().text("--host node-08"), &["Hosts that need attention"]);
    scene.silence(0, 150);
    let site = scene.write();
    assert_eq!([site.kinds("--job 4242"), site.kinds("")], ["", ""]);
    assert_eq!(site.kinds("--job 4242 --until 2026-03-01T04:00"), "host_lost null");
}

#[test]
fn a_recorder_that_was_stopped_is_no_lost_host() {
    let mut scene = one_of_two_dies();
    scene.add_event(4, 150, "info", "stopped");
    let site = scene.write();
    assert_eq!([site.kinds("--job 4242"), site.kinds("")], ["", "no_data null"]);
}

#[test]
fn a_review_starts_with_what_is_still_open_however_old_and_tells_it_once() {
    let later = |job, minutes| Program { job, pid: job, minutes, util_pct: |_| 0.0, ..TRAINING };
    let mut scene =
        Scene::of(&[later(1, 180..230), later(2, 235..300), Program { gpu: 4, ..TRAINING }]);
    scene.silence(4, 150);
    let long_ago = at(0).map(|time| time - TimeDelta::days(20));
    scene.add_event(0, 0, "error", "memory_degraded").timestamp = long_ago;
    // A recorder that starts again tells of it anew.
    scene.add_event(0, 240, "info", "started");
    scene.add_event(0, 241, "error", "memory_degraded");
    let site = scene.write();
    let text = site.text("--since 2026-03-01T03:00");
    let order =
        ["node-08 stop at 2026-03-01 02:30:00", "degraded memory since 2026-02-09", "\nada: "];
    assert!(order.map(|part| text.find(part).expect(&text)).is_sorted(), "{text}");
    for flags in ["--since 2026-03-01T03:00", "--host node-07", "--user ada", "--job 2"] {
        assert_eq!(site.kinds(flags).matches("fault").count(), 1, "{flags}");
    }
    let dead = site.finding("--host node-08 --since 2026-03-01T03:00", "host_lost");
    assert_eq!(json!([dead["from"], dead["open"]]), json!(["2026-03-01T02:30:00.000Z", true]));

    scene.rows.events[0].timestamp = at(0).map(|time| time - TimeDelta::days(400));
    assert_mentions(&scene.write().text("--since 2026-03-01T03:00"), &["since 2025-01-25"]);
    scene.add_event(0, 260, "info", "health_recovered");
    assert!(!scene.write().text("--host node-07").contains("Hosts that need attention"));
}

#[test]
fn a_network_port_that_is_down_is_the_hosts_problem_and_no_gpus() {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 1, ..TRAINING }]);
    let down = scene.add_event(0, 50, "warning", "link_degraded");
    (down.gpu_index, down.gpu_uuid) = (None, String::new());
    assert_eq!(scene.write().kinds(""), "fault null");
    assert_mentions(&scene.write().text(""), &["node-07 has had an InfiniBand port down since"]);
}

#[test]
fn a_gpu_that_was_lost_before_the_range_has_its_real_time() {
    let mut scene = Scene::of(&[Program { minutes: 0..20, ..TRAINING }]);
    scene.change_gpu(0, 41..300, |row| (row.status, row.duration_s) = ("lost".into(), Some(0.0)));
    let since = "--since 2026-03-01T04:00";
    assert_mentions(
        &unwrapped(&scene.write().text(since)),
        &["lost since 2026-03-01 04:00:00 or earlier"],
    );
    scene.add_event(0, 41, "error", "gpu_lost");
    for flags in [since, ""] {
        assert_eq!(scene.write().kinds(flags), "fault 0");
        assert_eq!(scene.write().finding(flags, "fault")["from"], "2026-03-01T00:41:00.000Z");
    }
}

#[test]
fn a_job_that_worked_on_elsewhere_is_not_said_to_have_died_with_a_host() {
    let mut scene = one_of_two_dies();
    scene.change_gpu(0, 0..300, |row| row.memory_util_pct = Some(40.0));
    let text = scene.write().text("--job 4242");
    assert!(text.contains("Host lost") && !text.contains("checkpoint"), "{text}");
    let message = |scene: &Scene| scene.write().finding("--job 4242", "host_lost").to_string();
    assert_mentions(&message(&scene), &["went on working"]);
    scene.spin(0, 151..192);
    assert_mentions(&message(&scene), &["probably died with it"]);
}

#[test]
fn where_the_logs_end_with_a_run_still_there_no_problems_found_says_so() {
    let mut scene = Scene::of(&[TRAINING]);
    scene.add_run(&[TRAINING], |_, _| {});
    scene.silence(0, 150);
    let text = scene.write().text("--job 4242");
    assert_mentions(&text, &["no problems found", "still running in its last row"]);
}
