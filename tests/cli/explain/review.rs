//! `--min-gpu-hours`, `--exempt` and `--per-user`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use model::rows::ReservationRow;

use super::scene::*;
use crate::support::*;

fn idle(user: &'static str, job: i64, gpu: i64, minutes: std::ops::Range<i64>) -> Program {
    Program { user, job, pid: job, gpu, minutes, util_pct: |_| 0.0, mib: |_| 9000.0 }
}

fn names(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[test]
fn small_findings_are_counted_but_not_listed_and_a_fault_is_never_small() {
    let mut scene = Scene::of(&[
        idle("ada", 1, 0, 0..240),
        idle("ada", 2, 1, 0..50),
        idle("ben", 3, 2, 0..50),
        idle("cyd", 4, 3, 0..50),
        idle("cyd", 5, 3, 100..155),
        Program { user: "dan", gpu: 4, minutes: 0..20, ..TRAINING },
    ]);
    scene.add_xid(4, 20, 48);
    let site = scene.write();
    let text = site.text("");
    assert_mentions(&text, &["Not listed: 3 findings under --min-gpu-hours 1.", "ada: 4.83"]);
    assert_mentions(&text, &["slurm:1 ", "cyd: 1.75", "slurm:5 ", "Xid 48", "\n1 other "]);
    assert!(!["ben", "slurm:2 ", "slurm:4 "].iter().any(|it| text.contains(it)), "{text}");
    assert!(!site.text("--format html").contains("slurm:2 "));
    assert_mentions(&site.text("--min-gpu-hours 0"), &["ben: 0.833", "slurm:2 ", "slurm:4 "]);
    let text = site.text("--min-gpu-hours 1000");
    assert!(text.contains("Xid 48") && !text.contains("ada"), "{text}");

    assert_eq!(site.kinds("").matches("idle").count(), 5);
    assert_eq!(site.kinds("--min-gpu-hours 4"), "fault 0, idle 0");
    assert_mentions(&site.text("--user ada"), &["slurm:2 "]);
    assert!(!site.text("--user ada --min-gpu-hours 2").contains("Job slurm:2 "));
    for bad in ["-1", "nan", "inf", "many"] {
        let refusal = run(site.command("explain", "--min-gpu-hours").arg(bad)).expect_code(2);
        assert_mentions(&refusal.stderr, &["0 or more"]);
    }
}

#[test]
fn exempt_runs_are_not_judged_but_their_gpus_are() {
    let programs =
        [idle("ada", 1, 0, 0..240), idle("ben", 2, 1, 0..240), idle("cyd", 3, 2, 0..240)];
    let mut scene = Scene::of(&programs);
    for row in scene.rows.processes.iter().filter(|row| row.user == "ben") {
        scene.rows.reservations.push(ReservationRow {
            timestamp: row.timestamp,
            interval_start: row.interval_start,
            host: row.host.clone(),
            gpu_index: row.gpu_index,
            gpu_uuid: row.gpu_uuid.clone(),
            owner: row.user.clone(),
            job: row.job.clone(),
            account: "physics".into(),
            partition: "debug".into(),
            duration_s: row.duration_s,
            ..ReservationRow::default()
        });
    }
    let site = scene.write();
    fs::create_dir(site.0.path().join(".site")).unwrap();
    fs::write(site.0.path().join(".site/map"), "user,account\ncyd,biology\n").unwrap();
    for (flags, kinds) in [
        ("--exempt user=ada", "idle 1, idle 2"),
        ("--exempt account=physics", "idle 0, idle 2"),
        ("--exempt partition=debug --exempt user=cyd", "idle 0"),
        ("--exempt user=ada,ben", "idle 2"),
        ("--exempt account=biology --account-map .site/map", "idle 0, idle 1"),
    ] {
        assert_eq!(site.kinds(flags), kinds, "{flags}");
    }
    let typo = run(&mut site.command("explain", "--exempt account=fysics")).expect_code(0);
    assert_mentions(&typo.stderr, &["--exempt account=fysics matches no run"]);
    for bad in ["ada", "user=", "group=x"] {
        let refusal = run(site.command("explain", "--exempt").arg(bad)).expect_code(2);
        assert_mentions(&refusal.stderr, &["user=NAME"]);
    }

    scene.add_xid(0, 240, 48);
    let site = scene.write();
    let text = site.text("--exempt user=ada --per-user .messages");
    assert_mentions(&text, &["8.00 GPU-hours at stake", "1 exempt run", "Xid 48"]);
    assert!(!text.contains("ada") && !text.contains("slurm:1"), "{text}");
    assert_eq!(names(&site.0.path().join(".messages")), ["ben.txt", "cyd.txt"]);
}

#[test]
fn each_user_with_something_to_do_gets_a_message_that_names_no_one_else() {
    let busy = Program { user: "ben", job: 7, pid: 77, minutes: 0..240, ..TRAINING };
    let programs =
        [idle("ada", 1, 0, 0..240), idle("ada", 2, 1, 0..120), idle("cyd", 3, 2, 0..90), busy];
    let site = Scene::of(&programs).write();
    let dir = site.0.path().join(".messages/new");
    assert_mentions(&site.text("--per-user .messages/new"), &["GPU review", "of ben"]);
    assert_eq!(names(&dir), ["ada.txt", "cyd.txt"]);
    let text = fs::read_to_string(dir.join("ada.txt")).unwrap();
    assert!(text.starts_with("Hello ada,\n") && text.lines().all(|it| it.len() <= 76), "{text}");
    let text = unwrapped(&text);
    assert_mentions(&text, &["4.00 GPU-hours could have been saved", "slurm:2", "another process"]);
    assert_eq!(text.matches("Check whether it hung").count(), 1, "{text}");
    assert!(!["ben", "cyd", "slurm:7", "slurm:3"].iter().any(|it| text.contains(it)), "{text}");
    assert_eq!(fs::metadata(dir.join("ada.txt")).unwrap().permissions().mode() & 0o077, 0);

    fs::write(dir.join("notes.txt"), "mine").unwrap();
    site.text("--per-user .messages/new --min-gpu-hours 2 --format json --host node-07");
    assert_eq!(names(&dir), ["ada.txt", "notes.txt"]);
    let refusal = run(&mut site.command("explain", "--per-user .messages/new/notes.txt"));
    assert_mentions(&refusal.expect_code(1).stderr, &["cannot write", "notes.txt"]);
}

#[test]
fn no_users_name_leads_out_of_the_directory() {
    let long = ["x".repeat(300) + "a", "x".repeat(300) + "b"].map(|name| &*name.leak());
    let users = ["../up", "..", "/a/b", "-rf", "a.b@lab", "linked", long[0], long[1]];
    let programs = (0..).zip(users).map(|(gpu, user)| idle(user, gpu + 1, gpu, 0..120));
    let site = Scene::of(&Vec::from_iter(programs)).write();
    let outer = site.0.path().join(".outer");
    fs::create_dir_all(outer.join("messages")).unwrap();
    fs::write(outer.join("other"), "kept").unwrap();
    symlink("../other", outer.join("messages/linked.txt")).unwrap();
    site.text("--per-user .outer/messages");
    assert_eq!(names(&outer), ["messages", "other"]);
    assert_eq!(fs::read_to_string(outer.join("other")).unwrap(), "kept");
    let names = names(&outer.join("messages"));
    let short = ["%2Drf", "%2E.%2Fup", "%2E.", "%2Fa%2Fb", "a.b@lab", "linked"];
    assert_eq!(names[..6], short.map(|name| format!("{name}.txt")));
    assert_eq!(names.len(), 8);
}
