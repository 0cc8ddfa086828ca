//! What the hardware, other people and the logs did to a job.

use chrono::TimeDelta;
use serde_json::json;

use super::scene::*;
use crate::support::*;

#[test]
fn a_straggler_is_found_across_hosts_and_in_a_small_part_of_a_run() {
    let rank = |gpu| Program { gpu, minutes: 0..300, ..TRAINING };
    let mut scene = Scene::of(&[rank(0), rank(5)]);
    scene.change_gpu(5, 100..130, |row| row.sm_clock_mhz = Some(1400));
    assert_eq!(scene.write().kinds("--job 4242"), "straggler 1");
    assert_eq!(scene.write().json("--job 4242")["findings"][0]["gpu_hours"], 0.5);
    scene.change_gpu(5, 0..300, |row| row.gpu_name = "NVIDIA A100".into());
    assert_eq!(scene.write().kinds("--job 4242"), "");
}

#[test]
fn the_power_limit_under_load_and_a_blip_of_heat_are_no_findings() {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 1, ..TRAINING }]);
    for (gpu, mhz) in [(0, 1400), (1, 1300)] {
        scene.change_gpu(gpu, 0..300, |row| {
            (row.throttled_s, row.throttle_sw_power_cap_s) = (Some(60.0), Some(60.0));
            row.sm_clock_mhz = Some(mhz);
        });
    }
    scene.change_gpu(0, 150..153, |row| row.throttle_sw_thermal_s = Some(4.0));
    assert_eq!(scene.write().kinds(""), "");
}

#[test]
fn a_spell_at_the_power_limit_makes_a_straggler_only_if_the_others_were_there_too() {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 1, ..TRAINING }]);
    scene.change_gpu(1, 130..160, |row| {
        (row.throttle_sw_power_cap_s, row.sm_clock_mhz) = (Some(60.0), Some(1500));
    });
    assert_eq!(scene.write().kinds(""), "");
    scene.change_gpu(0, 130..160, |row| row.throttle_sw_power_cap_s = Some(60.0));
    assert_eq!(scene.write().kinds(""), "straggler 1");
}

#[test]
fn a_fault_belongs_to_whoever_was_on_that_gpu_then() {
    let next = Program { user: "ben", job: 7, pid: 77, minutes: 192..250, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, next, Program { gpu: 1, job: 8, ..TRAINING }]);
    scene.add_xid(0, 192, 48);
    scene.add_xid(0, 20, 79);
    let site = scene.write();
    assert_eq!([4242, 7, 8].map(|job| site.kinds(&format!("--job {job}"))), ["fault 0", "", ""]);
    assert_eq!(site.json("--job 4242")["events"][0]["code"], 48);
    let review = site.json("");
    assert_eq!(review["findings"][1]["job"], json!(null));
    assert_eq!(review["hardware"][0]["faults"], 2);
    assert_mentions(&site.text(""), &["Hardware that keeps failing", "Xid 48 and Xid 79"]);
}

#[test]
fn a_fault_that_ended_a_job_is_not_also_the_next_ones_in_the_same_row() {
    let brief =
        Program { user: "ben", job: 7, pid: 77, minutes: 191..192, mib: |_| 900.0, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, brief]);
    // Two rows of five minutes. In the second, the first job left after 19 s.
    scene.rows.processes.retain(|row| [at(186), at(191)].contains(&row.interval_start));
    for row in &mut scene.rows.processes {
        if row.interval_start == at(186) {
            (row.timestamp, row.duration_s) = (at(191), Some(300.0));
        } else {
            let seconds = if row.user == "ada" { 19.0 } else { 118.0 };
            (row.timestamp, row.duration_s, row.running) = (at(196), Some(seconds), Some(0));
        }
    }
    scene.add_xid(0, 191, 48).timestamp = at(191).map(|time| time + TimeDelta::seconds(18));
    let site = scene.write();
    assert_eq!([site.kinds("--job 4242"), site.kinds("--job 7")], ["fault 0", ""]);
    assert_eq!(site.kinds(""), "fault 0");

    // A job that goes on was not replaced, so the brief one ran beside it.
    let last = scene.rows.processes.iter_mut().rfind(|row| row.user == "ada").unwrap();
    (last.duration_s, last.running) = (Some(300.0), Some(1));
    assert_eq!(scene.write().kinds("--job 7"), "fault 0");
}

#[test]
fn a_programs_own_xid_is_not_its_neighbours_nor_the_hardwares() {
    let mut scene = Scene::of(&[TRAINING, Program { job: 7, pid: 77, mib: |_| 900.0, ..TRAINING }]);
    for minute in [105, 190] {
        let xid = scene.add_xid(0, minute, 31);
        (xid.pid, xid.job) = (Some(77), "slurm:7".into());
    }
    let site = scene.write();
    assert_eq!([site.kinds("--job 4242"), site.kinds("--job 7")], ["", "fault 0"]);
    assert_mentions(&site.text("--job 7"), &["a bug in a program"]);
    assert_eq!(site.json("")["hardware"], json!([]));
}

#[test]
fn a_lost_gpu_is_a_fault_and_a_hole_even_without_the_events() {
    let mut scene = Scene::of(&[TRAINING]);
    scene.change_gpu(0, 130..150, |row| (row.status, row.duration_s) = ("lost".into(), Some(0.0)));
    scene.rows.processes.retain(|row| !(at(130)..at(150)).contains(&row.interval_start));
    assert_eq!(scene.write().kinds("--job 4242"), "fault 0, no_data 0");
}

#[test]
fn neither_a_display_nor_the_next_job_nor_another_mig_instance_is_a_neighbour() {
    let other = Program { user: "ben", job: 0, pid: 77, mib: |_| 900.0, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, other.clone()]);
    assert_eq!(scene.write().kinds("--job 4242"), "neighbour 0");
    scene.rows.processes.iter_mut().for_each(|row| row.mig_uuid = format!("MIG-{}", row.user));
    assert_eq!(scene.write().kinds("--job 4242"), "");

    let mut scene = Scene::of(&[TRAINING, other.clone()]);
    let display = scene.rows.processes.iter_mut().filter(|row| row.user == "ben");
    display.for_each(|row| row.kind = "graphics".into());
    assert_eq!(scene.write().kinds(""), "");
    assert_eq!(
        Scene::of(&[TRAINING, Program { minutes: 191..250, ..other }]).write().kinds(""),
        ""
    );
}

#[test]
fn a_host_and_a_time_show_whatever_ran_there_and_where_the_logs_stop() {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 4, job: 8, ..TRAINING }]);
    scene.overheat(0, 170..192);
    scene.overheat(4, 170..192);
    scene.rows.gpus.retain(|row| row.interval_start < at(192));
    let flags = "--host node-07 --since 2026-03-01T03:00 --until 2026-03-01T03:30";
    let site = scene.write();
    assert_eq!(site.kinds(flags), "host_lost null, host_lost null, throttled 0");
    assert_mentions(
        &site.text(flags),
        &["Host node-07", "Who ran there", "job slurm:4242 of ada", "for 18 minutes"],
    );
}

#[test]
fn a_crash_of_the_host_under_a_job_is_found_though_no_row_of_it_follows() {
    let mut scene =
        Scene::of(&[TRAINING, Program { job: 7, gpu: 1, minutes: 100..190, ..TRAINING }]);
    scene.rows.gpus.retain(|row| !(at(192)..at(222)).contains(&row.interval_start));
    scene.add_event(0, 222, "warning", "unclean_shutdown");
    let site = scene.write();
    assert_eq!([site.kinds("--job 4242"), site.kinds("--job 7")], ["host_lost null", ""]);
    assert_mentions(&site.text("--job 4242"), &["30 minutes", "killed or lost power"]);
    assert_eq!(site.kinds(""), "host_lost null");
    // The recorder was stopped, and crashed only in a later run.
    scene.add_event(0, 200, "info", "started");
    assert_eq!(scene.write().kinds("--job 4242"), "");
}

#[test]
fn a_health_problem_concerns_later_jobs_until_it_clears() {
    let mut scene = Scene::of(&[TRAINING]);
    scene.add_event(0, 10, "warning", "link_degraded").message = "NVLink 1 went down: reset".into();
    scene.add_event(0, 20, "warning", "memory_degraded").message = "a row waits: reset".into();
    scene.add_event(0, 30, "info", "health_recovered").message = "cleared: a row waits".into();
    let text = scene.write().text("--job 4242");
    assert_mentions(&text, &["a degraded PCIe or NVLink link", "came later"]);
    assert!(!text.contains("degraded memory"), "{text}");
    for ending in ["health_recovered", "started"] {
        scene.add_event(0, 40, "info", ending);
        assert_eq!(scene.write().kinds("--job 4242"), "");
        scene.rows.events.pop();
    }
}

#[test]
fn a_corrected_error_is_not_said_to_have_ended_a_job() {
    let mut scene = Scene::of(&[TRAINING]);
    scene.add_event(0, 191, "warning", "ecc_error");
    let text = scene.write().text("--job 4242");
    assert!(text.contains("a corrected memory error") && !text.contains("left it"), "{text}");
}

#[test]
fn the_busier_gpu_at_its_power_limit_is_a_straggler_only_if_that_limit_is_lower() {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 1, util_pct: |_| 60.0, ..TRAINING }]);
    scene.change_gpu(0, 0..300, |row| {
        (row.throttle_sw_power_cap_s, row.sm_clock_mhz) = (Some(60.0), Some(1500));
    });
    assert_eq!(scene.write().kinds(""), "");
    scene.change_gpu(0, 0..300, |row| row.power_limit_w = Some(500.0));
    assert_eq!(scene.write().kinds(""), "straggler 0");
}

#[test]
fn a_power_limit_that_is_cut_during_a_run_is_named() {
    let mut scene = Scene::of(&[TRAINING]);
    scene.change_gpu(0, 120..150, |row| {
        (row.throttle_sw_power_cap_s, row.sm_clock_mhz) = (Some(60.0), Some(690));
    });
    assert_eq!(scene.write().kinds(""), "");
    scene.change_gpu(0, 120..150, |row| row.power_limit_w = Some(200.0));
    let message = &scene.write().json("")["findings"][0]["message"];
    assert_mentions(message.as_str().unwrap(), &["200 W", "from 1980 to 690 MHz for 30 minutes"]);
}

#[test]
fn stragglers_are_found_in_a_majority_and_for_a_pod_a_process_or_no_job() {
    let with = |job, slow_gpus: &[i64]| {
        let rank = |gpu| Program { job, gpu, pid: 100 + gpu, ..TRAINING };
        let mut scene = Scene::of(&[0, 1, 2, 3].map(rank));
        for gpu in slow_gpus {
            scene.change_gpu(*gpu, 0..300, |row| row.sm_clock_mhz = Some(690));
        }
        scene
    };
    let site = with(4242, &[1, 2, 3]).write();
    assert_eq!(site.kinds(""), "straggler 1, straggler 2, straggler 3");
    assert_eq!([site.kinds("--pid 102"), site.kinds("--pid 100")], ["straggler 2", ""]);
    assert_eq!(site.kinds("--job 4242 --gpus 2"), "straggler 2");
    assert_eq!(site.json("--pid 102")["subject"], "process 102");
    assert_eq!(site.json("--pid 102")["gpus"].as_array().unwrap().len(), 1);

    let mut scene = with(0, &[2]);
    assert_eq!(scene.write().kinds(""), "straggler 2");
    scene.rows.processes.iter_mut().for_each(|row| row.pod = "1a2b".into());
    assert_eq!(scene.write().kinds("--pod 1a2b"), "straggler 2");
    assert_eq!(scene.write().json("--pod 1a2b")["subject"], "pod 1a2b");
}
