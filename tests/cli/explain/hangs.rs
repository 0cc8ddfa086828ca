//! GPUs that look busy and do no work.

use model::rows::ActivityRow;
use serde_json::json;

use super::scene::*;
use crate::support::*;

fn ranks(count: i64) -> Vec<Program> {
    (0..count).map(|gpu| Program { gpu, pid: 100 + gpu, minutes: 100..280, ..TRAINING }).collect()
}

#[test]
fn fifteen_minutes_of_spinning_are_a_hang_even_before_the_first_step() {
    for (minutes, kinds) in
        [(200..214, ""), (200..215, "hang 0, hang 1"), (100..280, "hang 0, hang 1")]
    {
        let mut scene = Scene::of(&ranks(2));
        [0, 1].into_iter().for_each(|gpu| scene.spin(gpu, minutes.clone()));
        assert_eq!(scene.write().kinds("--job 4242"), kinds);
    }
    let mut scene = Scene::of(&ranks(1));
    scene.spin(0, 160..280);
    let hang = scene.write().finding("", "hang");
    let figures =
        json!([hang["severity"], hang["from"], hang["gpu_hours"], hang["at_stake_gpu_hours"]]);
    assert_eq!(figures, json!(["warning", "2026-03-01T02:40:00.000Z", 2.0, 2.0]));
}

#[test]
fn sound_training_at_low_power_is_no_hang_and_unknown_figures_make_none() {
    let mut scene = Scene::of(&ranks(1));
    scene.spin(0, 100..280);
    scene.change_gpu(0, 0..300, |row| row.memory_util_pct = Some(14.0));
    assert_eq!(scene.write().kinds(""), "");
    scene.change_gpu(0, 0..300, |row| row.memory_util_pct = None);
    let site = scene.write();
    assert_eq!(site.kinds(""), "");
    assert_mentions(&site.json("")["unchecked"].to_string(), &["\"hang\""]);
    assert_mentions(&site.text("--job 4242"), &["nothing to tell a hang from work by"]);
}

#[test]
fn activity_decides_where_there_is_any() {
    let kinds = |memory_util_pct, sm_pct, tensor_pct| {
        let mut scene = Scene::of(&ranks(1));
        scene.spin(0, 100..280);
        // It spins at over half of this limit.
        scene.change_gpu(0, 0..300, |row| {
            (row.memory_util_pct, row.power_limit_w) = (memory_util_pct, Some(250.0));
        });
        for gpu in &scene.rows.gpus {
            scene.rows.activity.push(ActivityRow {
                timestamp: gpu.timestamp,
                interval_start: gpu.interval_start,
                host: gpu.host.clone(),
                gpu_uuid: gpu.gpu_uuid.clone(),
                duration_s: gpu.duration_s,
                sm_active_pct: Some(sm_pct),
                tensor_active_pct: Some(tensor_pct),
                ..ActivityRow::default()
            });
        }
        scene.write().kinds("")
    };
    assert_eq!([kinds(None, 12.0, 0.0), kinds(Some(0.0), 80.0, 0.0)], ["hang 0", ""]);
    assert_eq!(kinds(Some(0.0), 30.0, 20.0), "");
}

#[test]
fn the_rank_that_does_not_spin_is_named_and_is_not_called_idle_too() {
    let mut all = ranks(4);
    all[2].util_pct = |age| if age < 60 { 97.0 } else { 0.0 };
    let mut scene = Scene::of(&all);
    [0, 1, 3].into_iter().for_each(|gpu| scene.spin(gpu, 160..280));
    let site = scene.write();
    assert_eq!(site.kinds(""), "hang 0, hang 1, hang 2, hang 3");
    let message = site.finding("", "hang")["message"].to_string();
    assert_mentions(&message, &["node-07 GPU 2 (PID 102) did not spin"]);
    assert_mentions(&site.text(""), &["1 finding, 8.00 GPU-hours at stake"]);
}

#[test]
fn an_idle_neighbour_of_a_hung_job_has_not_hung() {
    let idle =
        Program { user: "ben", job: 7, pid: 77, util_pct: |_| 0.0, mib: |_| 900.0, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, idle]);
    scene.spin(0, 100..192);
    assert_eq!(scene.write().kinds("--job 7"), "idle 0, neighbour 0");
}

#[test]
fn spinning_is_no_work_and_its_clock_makes_no_straggler() {
    let mut scene = Scene::of(&ranks(2));
    (100..280).step_by(10).for_each(|start| scene.spin(1, start..start + 5));
    let site = scene.write();
    assert_eq!(site.kinds(""), "low_activity 1");
    assert_mentions(&site.text("--job 4242"), &["only spun", "checkpoint"]);

    let mut scene = Scene::of(&ranks(2));
    scene.spin(1, 200..230);
    scene.change_gpu(0, 200..230, |row| row.sm_clock_mhz = Some(1400));
    assert_eq!(scene.write().kinds(""), "hang 1");
}

#[test]
fn a_hang_that_a_fault_began_puts_no_hours_at_stake() {
    let mut scene = Scene::of(&ranks(2));
    [0, 1].into_iter().for_each(|gpu| scene.spin(gpu, 160..280));
    let error = scene.add_event(0, 160, "error", "switch_error");
    (error.gpu_index, error.gpu_uuid, error.code) = (None, String::new(), Some(24007));
    let site = scene.write();
    assert_eq!(site.kinds(""), "fault 0, fault 1, hang 0, hang 1");
    assert_eq!(site.finding("", "hang")["at_stake_gpu_hours"], 0.0);
    assert_mentions(&site.text("--job 4242 --hide-others"), &["SXid 24007", "switch_error"]);
}

#[test]
fn the_page_has_one_set_of_charts_and_then_the_gpu_that_differs() {
    let all = ranks(8);
    let mut scene = Scene::of(&all);
    scene.add_run(&all[..4], |_, row| row.ram_limit_mib = Some(65_536.0));
    scene.overheat(5, 160..280);
    let page = scene.write().text("--job 4242 --format html");
    let count = |text| page.matches(text).count();
    assert_eq!([count("<b>Utilization</b>"), count("<b>RAM</b>")], [2, 1]);
    assert_mentions(&page, &["The GPUs that differ", "<h3>node-08 GPU 1 ", "8.0 GiB of 64.0 GiB"]);
    assert!(page.split("class=\"span\"").nth(1).unwrap().contains("Straggler, throttled"));
}

#[test]
fn a_small_card_spins_at_over_half_its_power_limit() {
    for (watts, kinds) in [(43.0, "hang 0"), (66.0, "")] {
        let mut scene = Scene::of(&ranks(1));
        scene.spin(0, 160..280);
        scene.change_gpu(0, 160..280, |row| {
            (row.power_w, row.power_limit_w) = (Some(watts), Some(70.0))
        });
        assert_eq!(scene.write().kinds(""), kinds);
    }
}

fn hours_at_stake(scene: &Scene) -> f64 {
    let findings = scene.write().json("--job 4242")["findings"].take();
    findings.as_array().unwrap().iter().map(|it| it["at_stake_gpu_hours"].as_f64().unwrap()).sum()
}

/// Two ranks with full caches, which spin in these minutes and then fail.
fn fails_after_spinning(minutes: std::ops::Range<i64>) -> Scene {
    let all: Vec<_> = ranks(2).into_iter().map(|rank| Program { mib: |_| 80e3, ..rank }).collect();
    let mut scene = Scene::of(&all);
    [0, 1].into_iter().for_each(|gpu| scene.spin(gpu, minutes.clone()));
    scene.add_run(&all, |_, _| {});
    scene.end_run("failed", 1);
    scene
}

#[test]
fn a_collective_that_timed_out_is_not_taken_for_a_lack_of_memory() {
    let site = fails_after_spinning(270..280).write();
    assert_eq!(site.kinds(""), "crashed null, memory_full 0, memory_full 1");
    let crash = site.finding("", "crashed").to_string();
    assert_mentions(&crash, &["no work for the last 10 minutes", "timed out"]);
    for minutes in [277..280, 200..210] {
        assert_mentions(&fails_after_spinning(minutes).write().kinds(""), &["out_of_memory"]);
    }
}

#[test]
fn a_hang_or_a_crash_that_began_with_a_network_port_going_down_is_not_the_users() {
    for (minute, kind) in [(160, "hang"), (270, "crashed")] {
        let mut scene = fails_after_spinning(minute..280);
        assert!(hours_at_stake(&scene) > 0.0);
        let down = scene.add_event(0, minute, "warning", "link_degraded");
        (down.gpu_index, down.gpu_uuid) = (None, String::new());
        assert_eq!(hours_at_stake(&scene), 0.0);
        assert_mentions(&scene.write().finding("", kind).to_string(), &["InfiniBand port down"]);
    }
}

#[test]
fn an_earlier_stop_does_not_make_the_hours_after_a_fault_the_users() {
    let mut scene = Scene::of(&ranks(1));
    [120..150, 180..280].into_iter().for_each(|minutes| scene.spin(0, minutes));
    scene.add_xid(0, 180, 74);
    assert_eq!(hours_at_stake(&scene), 0.5);

    let util_pct = |age| if (20..27).contains(&age) || age >= 80 { 0.0 } else { 97.0 };
    let mut scene = Scene::of(&[Program { util_pct, minutes: 100..280, ..TRAINING }]);
    scene.add_xid(0, 180, 74);
    assert_eq!((&*scene.write().kinds(""), hours_at_stake(&scene)), ("fault 0, idle 0", 0.0));
}

#[test]
fn waiting_for_a_rank_that_the_hosts_lack_of_ram_killed_is_not_the_users() {
    // The kernel's constraints: none, and a memory cgroup.
    for (code, is_the_users) in [(0, false), (3, true)] {
        let all = [ranks(1).remove(0), Program { gpu: 1, pid: 101, minutes: 100..160, ..TRAINING }];
        let mut scene = Scene::of(&all);
        scene.spin(0, 160..280);
        scene.add_run(&all, |_, _| {});
        scene.add_run_event(&TRAINING, 160, "warning", "oom_kill").code = Some(code);
        assert_eq!(scene.write().kinds(""), "hang 0, out_of_ram null");
        assert_eq!(hours_at_stake(&scene) > 0.0, is_the_users);
    }
}

#[test]
fn in_a_log_of_gpus_alone_one_that_was_taken_long_before_is_not_the_awaited_rank() {
    for (came, kinds) in [(100, "hang 0, hang 1"), (0, "hang 0, idle 1")] {
        let util_pct = |age| if age < 60 { 97.0 } else { 0.0 };
        let other = Program { gpu: 1, util_pct, minutes: came..280, ..TRAINING };
        let mut scene = Scene::of(&[ranks(1).remove(0), other]);
        scene.spin(0, 160..280);
        scene.rows.processes.clear();
        assert_eq!(scene.write().kinds(""), kinds);
    }
}
