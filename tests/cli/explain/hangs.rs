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
        scene.change_gpu(0, 0..300, |row| row.memory_util_pct = memory_util_pct);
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
