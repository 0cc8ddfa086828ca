//! Which logs are read, and which of their rows: `--run`, `--last`, `--at` and the like.

use std::fs;
use std::process::Command;

use chrono::{Datelike, TimeDelta, Utc};
use model::rows::{GpuRow, ReservationRow};
use serde_json::{Value, json};

use crate::explain::scene::{Program, Scene, Site, TRAINING, at};
use crate::support::*;

fn me() -> &'static str {
    run(Command::new("id").arg("-un")).stdout.trim().to_owned().leak()
}

/// My `bs8` on GPUs 0 and 1, then my `bs16` on GPU 0, and ben's run on GPU 1, which starts last.
pub fn sweep() -> Scene {
    let script = |user, pid, gpu, minutes| Program { user, job: 0, pid, gpu, minutes, ..TRAINING };
    let programs = [
        Program { mib: |_| 10_240.0, ..script(me(), 100, 0, 10..40) },
        Program { mib: |_| 10_240.0, ..script(me(), 101, 1, 10..40) },
        Program { mib: |_| 20_480.0, ..script(me(), 200, 0, 40..100) },
        script("ben", 300, 1, 60..180),
    ];
    let mut scene = Scene::of(&programs);
    scene.add_run(&programs[..2], |_, row| row.name = "bs8".into());
    scene.add_run(&programs[2..3], |_, row| row.name = "bs16".into());
    scene.add_run(&programs[3..], |_, row| row.name = "lr=3,bs=4".into());
    scene
}

#[track_caller]
fn column(command: &mut Command, key: &str) -> Value {
    let json = run(command.arg("--format=json")).expect_code(0).json();
    json["rows"].as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

fn hours(site: &Site, flags: &str) -> Value {
    column(&mut site.command("report", &format!("--by user {flags}")), "gpu_hours")
}

fn exported(site: &Site, flags: &str) -> Vec<Row> {
    let done = run(&mut site.command("export", &format!("-o - {flags}"))).expect_code(0);
    Row::parse_all(done.stdout.as_bytes())
}

#[test]
fn a_run_is_chosen_by_its_name_its_id_or_any_of_its_pids() {
    let site = sweep().write();
    for value in ["bs8", "run:0a1b2c3d-99-7", "99", "101"] {
        assert_eq!(hours(&site, &format!("--run {value}")), json!([1.0]), "{value}");
        assert_eq!(
            column(&mut site.command("runs", &format!("--run {value}")), "name"),
            json!(["bs8"])
        );
    }
    assert_eq!(hours(&site, "--run bs8,bs16"), json!([2.0]));
    assert_eq!(hours(&site, "--run bs8 --gpus 1"), json!([0.5]));
    assert_eq!(hours(&site, "--run lr=3,bs=4"), json!([2.0]));
    assert_eq!(exported(&site, "--table runs --run bs16").len(), 60);
    assert_eq!(exported(&site, "--table gpus --held --run bs16").len(), 60);
    let partly = run(&mut site.command("report", "--run bs8,bs9")).expect_code(0);
    assert_mentions(&partly.stderr, &["--run bs9 matches no rows (gpulogd runs lists them)"]);
    assert!(!partly.stderr.contains("bs8"));
}

#[test]
fn a_pid_that_came_round_again_is_not_the_runs() {
    let first = Program { job: 0, minutes: 0..60, ..TRAINING };
    let mut scene =
        Scene::of(&[first.clone(), Program { user: "ben", minutes: 100..220, ..first.clone() }]);
    scene.add_run(&[first], |_, row| row.name = "first".into());
    assert_eq!(hours(&scene.write(), "--run first"), json!([1.0]));
}

#[test]
fn the_last_run_is_ones_own_unless_a_user_is_named() {
    let mut scene = sweep();
    scene.add_xid(0, 20, 13);
    scene.add_xid(0, 50, 31);
    let site = scene.write();
    let names = |flags| column(&mut site.command("runs", flags), "name");
    assert_eq!(names("--last"), json!(["bs16"]));
    assert_eq!(names("--last --gpus 1"), json!(["bs8"]));
    assert_eq!(names("--last --user ben"), json!(["lr=3,bs=4"]));
    assert_eq!(column(&mut site.command("events", "--last"), "code"), json!([31]));
    assert_mentions(&site.text("--last"), &["bs16", "Xid 31"]);
    let others = Scene::of(&[TRAINING]).write();
    let none = run(&mut others.command("explain", "--last")).expect_code(1);
    assert_mentions(&none.stderr, &[&format!("no run of {}", me()), "--user ada"]);
}

#[test]
fn a_moment_chooses_the_rows_that_cover_it_and_whole_runs() {
    let site = sweep().write();
    for moment in ["2026-03-01T01:10", "2026-03-01T01:10:59"] {
        let rows = exported(&site, &format!("--at {moment}"));
        assert_eq!(
            rows.iter().map(|row| row.time("interval_start")).collect::<Vec<_>>(),
            [at(70).unwrap(); 2]
        );
    }
    let users =
        column(&mut site.command("report", "--by user --gpus 1 --at 2026-03-01T01:10:30"), "user");
    assert_eq!(users, json!(["ben"]));
    let runs = |flags, key| column(&mut site.command("runs", flags), key);
    assert_eq!(runs("--at 2026-03-01T01:10:30", "name"), json!(["bs16", "lr=3,bs=4"]));
    assert_eq!(runs("--at 2026-03-01T00:40", "name"), json!(["bs16"]));
    assert_eq!(runs("--at 2026-03-01T00:20:30 --gpus 1", "gpu_hours"), json!([1.0]));
    assert_eq!(runs("--at 2026-03-01T00:50 --gpus 1", "name"), json!([]));
    assert_mentions(&site.text("--at 2026-03-01T00:50 --gpus 0"), &["bs16", "00:40 to 01:40"]);
    let outside = run(&mut site.command("report", "--at 2026-03-05")).expect_code(0);
    assert_mentions(&outside.stderr, &["the logs cover 2026-03-01"]);
    run(&mut site.command("report", "--at 03:00 --since 1d")).expect_code(2);
}

#[test]
fn a_weekday_is_the_latest_such_day() {
    let day = (Utc::now() - TimeDelta::days(3)).date_naive();
    let site = crate::export::site::Site::new();
    let row = |days_before, hour| {
        let start = day.and_hms_opt(hour, 0, 0).unwrap().and_utc() - TimeDelta::days(days_before);
        let (interval_start, timestamp) = (Some(start), Some(start + TimeDelta::minutes(1)));
        GpuRow { interval_start, timestamp, ..crate::export::site::gpu("a", 0, 0) }
    };
    let rows = [row(7, 15), row(0, 14), row(0, 15)];
    let mut text = model::csv_line::header::<GpuRow>().into_bytes();
    rows.iter().for_each(|row| model::csv_line::push_row(&mut text, row));
    fs::write(site.path("logs/gpus.csv"), text).unwrap();
    assert_eq!(site.exported(&format!("--since {}", day.weekday())).len(), 2);
    let moment = format!("{} 15:00", day.format("%A"));
    let done = run(site.command("export logs -o - --at").arg(moment)).expect_code(0);
    let [only] = &Row::parse_all(done.stdout.as_bytes())[..] else { panic!("{done:?}") };
    assert_eq!(Some(only.time("interval_start")), rows[2].interval_start);
}

#[test]
fn a_model_is_chosen_by_words_and_takes_its_processes_and_events_along() {
    let mut scene = sweep();
    scene.change_gpu(1, 0..300, |row| row.gpu_name = "NVIDIA A100-SXM4-80GB".into());
    scene.add_xid(0, 20, 13);
    scene.add_xid(1, 20, 31);
    let site = scene.write();
    let gpus = |flags: &str| column(&mut site.command("report", flags), "gpu_index");
    assert_eq!([gpus("--model a100-80gb"), gpus("--model H100,A100")], [json!([1]), json!([0, 1])]);
    assert_eq!(hours(&site, "--model A100 --user ben"), json!([2.0]));
    assert_eq!(exported(&site, "--table processes --model H100").len(), 90);
    assert_eq!(column(&mut site.command("runs", "--model H100"), "name"), json!(["bs8", "bs16"]));
    assert_eq!(column(&mut site.command("events", "--model A100"), "code"), json!([31]));
    let none = run(&mut site.command("report", "--model A10")).expect_code(0);
    assert_mentions(&none.stderr, &["no rows match --model A10"]);
}

#[test]
fn a_partition_has_its_jobs_processes() {
    let short = Program { user: "ben", job: 7, pid: 7, gpu: 1, minutes: 0..30, ..TRAINING };
    let mut scene = Scene::of(&[TRAINING, short]);
    for process in &scene.rows.processes {
        scene.rows.reservations.push(ReservationRow {
            timestamp: process.timestamp,
            interval_start: process.interval_start,
            host: process.host.clone(),
            gpu_uuid: process.gpu_uuid.clone(),
            owner: process.user.clone(),
            job: process.job.clone(),
            partition: if process.user == "ben" { "debug" } else { "long" }.into(),
            duration_s: Some(60.0),
            ..ReservationRow::default()
        });
    }
    let site = scene.write();
    assert_eq!(hours(&site, "--partition debug"), json!([0.5]));
    assert_eq!(
        column(&mut site.command("runs", "--partition long"), "run_id"),
        json!(["slurm:4242"])
    );
    assert_eq!(exported(&site, "--table reservations --run 7").len(), 30);
}

#[test]
fn events_are_chosen_by_name() {
    let mut scene = sweep();
    scene.add_xid(0, 20, 13);
    scene.add_event(0, 30, "warning", "oom_kill");
    scene.add_event(0, 40, "warning", "gap");
    let site = scene.write();
    let names = column(&mut site.command("events", "--event xid,gap"), "event");
    assert_eq!(names, json!(["xid", "gap"]));
    let misspelt = run(&mut site.command("events", "--event oom_kil")).expect_code(2);
    assert_mentions(&misspelt.stderr, &["oom_kill"]);
}

#[test]
fn a_word_that_is_no_path_gets_the_flag_that_it_was_meant_for() {
    let empty = tempfile::tempdir().unwrap();
    for (typed, hints) in [
        ("report today", &["--since today"][..]),
        ("events 7d", &["--since 7d"]),
        ("runs 2026-03-01", &["--since 2026-03-01"]),
        ("explain 3001", &["--job 3001", "--run 3001"]),
        ("explain slurm:3001", &["--job slurm:3001"]),
        ("explain last", &["--last"]),
        ("explain bs8", &["--run bs8"]),
    ] {
        let done = run(gpulogd().args(typed.split(' ')).current_dir(&empty)).expect_code(1);
        assert_mentions(&done.stderr, hints);
    }
    let path = run(gpulogd().args(["report", "old/run.csv"]).current_dir(&empty)).expect_code(1);
    assert!(path.stderr.contains("No such file") && !path.stderr.contains("--run"));
}

#[test]
fn the_extension_chooses_the_format_and_others_are_refused() {
    let site = sweep().write();
    let out = tempfile::tempdir().unwrap();
    let write = |verb, name: &str| run(site.command(verb, "-o").arg(out.path().join(name)));
    for verb in ["report", "explain"] {
        for name in ["run.png", "run.PDF", "run.md"] {
            assert_mentions(&write(verb, name).expect_code(2).stderr, &["writes no .", ".json"]);
            assert!(!out.path().join(name).exists());
        }
        for name in ["run.txt", "run.log", "run", "lr0.001", "tmp.aB3dE9xYz1", "run.JSON"] {
            write(verb, name).expect_code(0);
            let text = fs::read_to_string(out.path().join(name)).unwrap();
            assert_eq!(text.starts_with('{'), name == "run.JSON", "{name}");
        }
    }
}
