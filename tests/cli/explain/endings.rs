//! How a run ended, and its memory before that.

use chrono::TimeDelta;
use model::rows::HostRow;
use serde_json::json;

use super::scene::*;
use crate::support::*;

fn ended(programs: &[Program], ending: &str, exit_code: i64) -> Scene {
    let mut scene = Scene::of(programs);
    scene.add_run(&programs[..1], |_, _| {});
    scene.end_run(ending, exit_code);
    scene
}

const JUMPS: Program = Program { mib: |age| if age < 90 { 40e3 } else { 76e3 }, ..TRAINING };
const CACHES: Program = Program { mib: |_| 80e3, ..TRAINING };

#[test]
fn a_failure_is_a_crash_and_a_stop_is_none() {
    for (ending, code, words) in [("failed", 3, "exit status 3"), ("signal", 139, "SIGSEGV")] {
        let site = ended(&[TRAINING], ending, code).write();
        let crash = site.finding("--job 4242", "crashed");
        assert_eq!([&crash["severity"], &crash["run_id"]], ["error", "slurm:4242"]);
        assert_mentions(&crash["message"].to_string(), &[words]);
        assert_eq!(site.json("--job 4242")["runs"][0]["exit_code"], code);
    }
    for (ending, code) in [("completed", 0), ("signal", 130), ("signal", 143), ("failed", 143)] {
        let site = ended(&[TRAINING], ending, code).write();
        assert!(site.text("--job 4242").contains("no problems found. 1 GPU"));
        assert!(!site.text("--job 4242").contains("Not checked"));
    }
    let mut scene = ended(&[TRAINING], "failed", 1);
    scene.add_xid(0, 192, 48);
    assert_eq!(scene.write().kinds("--job 4242"), "fault 0");
    assert_eq!(scene.write().finding("", "fault")["at_stake_gpu_hours"], 0.0);
}

#[test]
fn full_memory_is_information_unless_the_run_ended_as_it_filled_or_failed() {
    let site = Scene::of(&[CACHES]).write();
    let full = site.finding("", "memory_full");
    assert_eq!(json!([full["severity"], full["at_stake_gpu_hours"]]), json!(["info", 0.0]));
    assert_mentions(&site.text(""), &["no problems found"]);
    let unchecked = site.json("--job 4242")["unchecked"].take();
    assert_eq!(unchecked, json!(["out_of_ram", "crashed", "unused_gpu", "starved", "ram_growth"]));

    let guess = Scene::of(&[JUMPS]).write().finding("--job 4242", "out_of_memory");
    assert_eq!(guess["severity"], "warning");
    assert_mentions(&guess.to_string(), &["probably", "smaller batches"]);
    assert_eq!(ended(&[JUMPS], "completed", 0).write().kinds(""), "");
    for program in [JUMPS, CACHES] {
        let site = ended(&[program], "failed", 1).write();
        assert_eq!(site.json("--job 4242")["findings"][0]["kind"], "out_of_memory");
        assert_eq!(site.finding("", "out_of_memory")["severity"], "error");
        assert!(!site.kinds("").contains("crashed"));
    }
    // It is still there where the logs end, or was too short to have a usual level.
    assert_eq!(Scene::of(&[Program { minutes: 208..300, ..JUMPS }]).write().kinds(""), "");
    assert_eq!(
        Scene::of(&[Program { minutes: 0..4, ..CACHES }]).write().kinds(""),
        "memory_full 0"
    );
}

#[test]
fn the_victim_of_a_neighbour_is_told_who_took_the_memory_and_is_not_blamed() {
    let ben =
        Program { user: "ben", job: 7, pid: 77, minutes: 190..260, mib: |_| 39e3, ..TRAINING };
    let site = Scene::of(&[TRAINING, ben]).write();
    let finding = site.finding("--job 4242", "out_of_memory");
    assert_mentions(&finding["message"].to_string(), &["job slurm:7 of ben had taken 38.1 GiB"]);
    assert_eq!(finding["at_stake_gpu_hours"], 0.0);
    let hidden = site.text("--job 4242 --hide-others");
    assert!(hidden.contains("\n\nOut of memory") && !hidden.contains("batches"), "{hidden}");
    assert!(!hidden.contains("ben") && !hidden.contains("slurm:7"), "{hidden}");
    assert!(!site.kinds("--job 7").contains("out_of_memory"));
}

#[test]
fn the_next_jobs_memory_in_the_same_row_is_not_the_last_ones() {
    let next = Program { user: "ben", job: 7, pid: 77, minutes: 191..260, ..CACHES };
    let mut scene = Scene::of(&[TRAINING, next]);
    scene.change_gpu(0, 191..192, |row| row.memory_used_max_mib = Some(80e3));
    for row in scene.rows.processes.iter_mut().filter(|row| row.interval_start == at(191)) {
        (row.duration_s, row.running) = (Some(25.0), Some(i64::from(row.user == "ben")));
    }
    assert_eq!(scene.write().kinds("--job 4242"), "");
}

#[test]
fn a_kill_for_ram_says_whose_limit_it_was() {
    let with = |code: Option<i64>, limit_mib: Option<f64>| {
        let mut scene = Scene::of(&[TRAINING]);
        scene.add_run(&[TRAINING], |age, row| {
            (row.ram_limit_mib, row.oom_kill_count) = (limit_mib, Some(i64::from(age == 91)));
        });
        scene.end_run("oom_kill", 137);
        scene.add_run_event(&TRAINING, 192, "warning", "oom_kill").code = code;
        let site = scene.write();
        assert_eq!(site.kinds("--job 4242"), "out_of_ram null");
        let finding = site.finding("--pid 100", "out_of_ram");
        (finding.to_string(), finding["at_stake_gpu_hours"].as_f64().unwrap() > 0.0)
    };
    for (code, limit_mib, words, is_the_users) in [
        (Some(3), Some(8192.0), ", because the run reached its RAM limit of 8.0 GiB", true),
        (Some(0), Some(8192.0), "the whole host ran out", false),
        (None, Some(8192.0), "probably because the run reached its RAM limit", true),
        (None, None, "because RAM ran out", false),
    ] {
        let (finding, is_at_stake) = with(code, limit_mib);
        assert_mentions(&finding, &[words, "\"error\""]);
        assert_eq!(is_at_stake, is_the_users, "{finding}");
    }
}

#[test]
fn events_about_someone_elses_run_are_in_no_ones_answer_but_theirs() {
    let ben = Program { user: "ben", job: 7, pid: 77, gpu: 1, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, ben.clone()]);
    for (severity, name) in [("warning", "oom_kill"), ("info", "run_ended"), ("info", "phase")] {
        scene.add_run_event(&ben, 150, severity, name);
    }
    let site = scene.write();
    for flags in ["--job 4242", "--job 4242 --hide-others", "--pid 100", "--user ada"] {
        let json = site.json(flags);
        assert_eq!(json!([json["events"], json["findings"]]), json!([[], []]), "{flags}");
    }
    assert_eq!(
        run(&mut site.command("events", "--job 4242")).expect_code(0).stdout.matches("ben").count(),
        0
    );
    assert_eq!(site.json("--job 7 --hide-others")["events"].as_array().unwrap().len(), 3);
}

#[test]
fn the_next_runs_hang_is_not_among_the_events_of_the_one_that_had_just_left() {
    let mut scene = Scene::of(&[TRAINING]);
    let event = scene.add_event(0, 192, "warning", "hang_suspected");
    (event.timestamp, event.user) =
        (at(192).map(|left| left + TimeDelta::seconds(10)), "ben".into());
    assert_eq!(scene.write().json("--job 4242")["events"], json!([]));
}

#[test]
fn growing_ram_is_a_warning_only_on_course_for_a_limit_or_where_it_ran_away() {
    let long = Program { minutes: 0..280, ..TRAINING };
    let severity = |limit_mib: Option<f64>, host_mib: Option<f64>| {
        let mut scene = Scene::of(std::slice::from_ref(&long));
        scene.add_run(std::slice::from_ref(&long), |age, row| {
            let mib = Some(8000.0 + 50.0 * age as f64);
            (row.ram_mib, row.ram_max_mib, row.ram_limit_mib) = (mib, mib, limit_mib);
        });
        for run in &scene.rows.runs {
            let (timestamp, interval_start, host) =
                (run.timestamp, run.interval_start, run.host.clone());
            let row = HostRow {
                timestamp,
                interval_start,
                host,
                ram_total_mib: host_mib,
                ..HostRow::default()
            };
            scene.rows.hosts.push(row);
        }
        scene.write().finding("--job 4242", "ram_growth")["severity"].take()
    };
    assert_eq!([severity(Some(24e3), None), severity(None, Some(24e3))], ["warning"; 2]);
    assert_eq!([severity(Some(500e3), None), severity(None, None)], ["info"; 2]);

    // These logs have no table of runs.
    let mut scene = Scene::of(std::slice::from_ref(&long));
    (scene.rows.processes.iter_mut().zip(0..))
        .for_each(|(row, age)| row.rss_mib = Some(8000.0 + 430.0 * f64::from(age)));
    let site = scene.write();
    assert_eq!(site.finding("", "ram_growth")["severity"], "warning");
    assert_mentions(&site.text("--job 4242"), &["Then it ended", "at least 125.0 GiB"]);
}

#[test]
fn a_neighbour_pushes_a_run_out_even_if_another_of_its_gpus_was_always_as_full() {
    let ben =
        Program { user: "ben", job: 7, pid: 77, minutes: 190..260, mib: |_| 39e3, ..TRAINING };
    let site = Scene::of(&[TRAINING, Program { gpu: 1, pid: 101, ..CACHES }, ben]).write();
    assert_mentions(
        &site.finding("--job 4242", "out_of_memory").to_string(),
        &["of ben had taken"],
    );
}

#[test]
fn no_hours_are_at_stake_for_a_kill_from_outside_or_for_growth_that_ended_well() {
    let at_stake = |program: Program, ending, code, kind| {
        ended(&[program], ending, code).write().finding("", kind)["at_stake_gpu_hours"] != 0.0
    };
    assert!(at_stake(TRAINING, "signal", 139, "crashed"));
    assert!(!at_stake(TRAINING, "signal", 137, "crashed"));
    let grows = Program { mib: |age| 9e3 + 400.0 * age as f64, ..TRAINING };
    assert!(!at_stake(grows, "completed", 0, "memory_growth"));
}

#[test]
fn half_an_hour_of_growing_ram_does_not_foretell_a_day() {
    let young = Program { minutes: 270..330, ..TRAINING };
    for (mib_a_minute, severity) in [(50.0, "info"), (500.0, "warning")] {
        let mut scene = Scene::of(std::slice::from_ref(&young));
        scene.add_run(std::slice::from_ref(&young), |age, row| {
            let mib = Some(8000.0 + mib_a_minute * age as f64);
            (row.ram_mib, row.ram_max_mib, row.ram_limit_mib) = (mib, mib, Some(64e3));
        });
        scene.silence(0, 300);
        assert_eq!(scene.write().finding("", "ram_growth")["severity"], severity);
    }
}
