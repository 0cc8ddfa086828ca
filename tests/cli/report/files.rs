use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::scratch::*;
use crate::support::{assert_mentions, gpulogd, run};

#[test]
fn a_file_counts_once_however_it_is_found() {
    let logs = Scratch::with_history();
    let text = csv(&gpu_rows());
    logs.write(&format!("{GPUS}.gz"), &gzip(&text)[..200]);
    logs.write(&format!("backup/{GPUS}"), csv(&gpu_rows()[..2]));
    logs.write(&format!("archive/{GPUS}.gz"), gzip(&text));
    logs.write(".gpus-being-packed.tmp", &text);
    symlink(GPUS, logs.path().join("latest.csv")).unwrap();
    symlink(".", logs.path().join("loop")).unwrap();
    let report = logs.report(&format!(". . backup {GPUS} ./{GPUS} --strict"));
    report.expect("hours", AS_IS, &[3.5, 2.0]);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn another_tools_log_counts_once_beside_its_gzip() {
    let logs = Scratch::with("dmon.log", fixture("dmon.log"));
    logs.write("dmon.log.gz", gzip(fixture("dmon.log")));
    logs.report(". dmon.log").expect("samples", AS_IS, &[6.0]);
}

#[test]
fn two_machines_with_one_name_both_count() {
    let logs = Scratch::with(&format!("a/{GPUS}"), csv(&[gpu_row(0, 0)]));
    logs.write(&format!("b/{GPUS}"), csv(&[gpu_row(1, 0)]));
    logs.report(".").expect("hours", AS_IS, &[1.0, 1.0]);
}

#[test]
fn a_file_that_was_gzipped_after_the_shell_listed_it_is_found() {
    let logs = Scratch::with(&format!("{GPUS}.gz"), gzip(csv(&gpu_rows())));
    logs.report(GPUS).expect("hours", AS_IS, &[3.5, 2.0]);
}

#[test]
fn what_is_not_a_log_is_an_error_by_name_and_skipped_in_a_directory() {
    let logs = Scratch::with_history();
    let others = [
        ("weather.csv", &b"timestamp,temperature,power\n2026-03-14 10:00,12,3\n"[..]),
        ("notes.md", b"GPU power log\n\nSee `power.draw`, utilization.gpu\n"),
        ("core", &[0x7f, 0, 0xff, b'\n'].repeat(5000)),
    ];
    for (name, content) in others {
        logs.write(name, content);
        assert_mentions(&logs.refusal(name, 1), &[name, "--query-gpu", "dmon", "pmon", "nvml.py"]);
    }
    let report = logs.report(".");
    report.expect("hours", AS_IS, &[3.5, 2.0]);
    assert_eq!(report.warnings.iter().filter(|warning| warning.contains("skipped")).count(), 3);
    assert_mentions(&logs.refusal("missing.csv", 1), &["missing.csv"]);
    assert_mentions(&Scratch::new().refusal(".", 1), &["no logs"]);
}

#[test]
fn with_no_path_it_says_which_directory_it_reads() {
    let logs = Scratch::with(&format!("gpulogd-logs/{GPUS}"), csv(&gpu_rows()));
    // Other tests' recorders are this user's too, so it is shown no processes.
    let mut command = gpulogd();
    let finished =
        run(command.arg("report").current_dir(logs.path()).env("GPULOGD_PROC_ROOT", logs.path()));
    assert_mentions(&finished.stderr, &["./gpulogd-logs"]);
    assert_mentions(&finished.stdout, &["Simulated GPU"]);
}

#[test]
fn standard_input_is_read() {
    let logs = Scratch::with("in", gzip(fixture("dmon.log")));
    let input = File::open(logs.path().join("in")).unwrap();
    let finished = run(gpulogd().args(["report", "-", "--format=csv"]).stdin(input));
    assert_mentions(&finished.stdout, &["\n,0,,,6,"]);
}

#[test]
fn a_file_that_may_not_be_read_names_its_group() {
    let logs = Scratch::with_history();
    let file = logs.path().join(GPUS);
    fs::set_permissions(logs.path(), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o040)).unwrap();
    let group = run(Command::new("stat").arg("--format=%G").arg(&file)).stdout;
    let group = group.trim().replace("UNKNOWN", &rustix::process::getegid().as_raw().to_string());
    // Root reads anything, and another user may not reach the build directory.
    let binary = logs.path().join(".gpulogd");
    assert!(run(Command::new("cp").arg(gpulogd().get_program()).arg(&binary)).status.success());
    let mut command = Command::new(binary);
    if rustix::process::geteuid().is_root() {
        command.uid(65_534).gid(65_534);
    }
    let finished = run(command.arg("report").arg(&file));
    assert_eq!(finished.status.code(), Some(1));
    assert_mentions(&finished.stderr, &[GPUS, &format!("group {group}")]);
}
