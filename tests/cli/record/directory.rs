//! The log directory, and who may write in it.

use std::fs;
use std::os::unix::fs::symlink;

use chrono::{TimeDelta, Utc};

use crate::support::*;

#[test]
fn a_second_recorder_for_the_host_is_refused_and_another_host_is_not() {
    let machine = Machine::with_gpus(1);
    let first = machine.record(&[]);
    let second = run(&mut machine.record_command(&[])).expect_code(1);
    assert_mentions(&second.stderr, &[&first.pid().to_string()]);
    run(&mut machine.record_command(&["--host", "node2", "--count", "1"])).expect_code(0);

    let (own, other): (Vec<_>, _) =
        first.stop().gpus.into_iter().partition(|it| it.is("host", HOST));
    assert_unbroken(&own);
    assert_eq!(other.len(), 1);
}

#[test]
fn everything_but_data_starts_with_a_dot() {
    let machine = Machine::with_gpus(1);
    machine.record_rows(1, &[]);
    let data = Logs::files(&machine.log_dir());
    for entry in fs::read_dir(machine.log_dir()).unwrap().flatten() {
        let hidden = entry.file_name().to_string_lossy().starts_with('.');
        assert!(hidden || data.contains(&entry.path()), "{entry:?}");
    }
}

#[test]
fn the_directory_comes_from_the_flag_or_systemd_or_the_default() {
    let machine = Machine::with_gpus(1);
    let once = ["--count", "1", "--host", "n7", "--kmsg", "kmsg"];
    let mut flagged = machine.command(&once);
    run(flagged.args(["--log-dir", "tree/{host}"]).env("LOGS_DIRECTORY", "unit")).expect_code(0);
    run(machine.command(&once).env("LOGS_DIRECTORY", machine.path("unit"))).expect_code(0);
    run(&mut machine.command(&once)).expect_code(0);
    for directory in ["tree/n7", "unit", "gpulogd-logs"] {
        assert_eq!(Logs::read_finished(&machine.path(directory)).gpus.len(), 1, "{directory}");
    }
}

#[test]
fn a_link_planted_under_one_of_its_names_is_not_followed() {
    let machine = Machine::with_gpus(1);
    machine.record_rows(1, &[]);
    let victim = machine.write("victim", "half a li");
    let now = Utc::now();
    for stamp in (0..30).map(|seconds| now + TimeDelta::seconds(seconds)) {
        let link = machine.path(&stamp.format("logs/gpus-node1-%Y%m%dT%H%M%SZ.csv").to_string());
        let _ = fs::remove_file(&link);
        symlink(&victim, link).unwrap();
    }
    let before = machine.logs().gpus.len();
    assert_eq!(machine.record_rows(2, &["--compress-after", "0s"]).gpus.len(), before + 2);

    for entry in fs::read_dir(machine.log_dir()).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with('.') {
            fs::remove_file(entry.path()).unwrap();
            symlink(&victim, entry.path()).unwrap();
        }
    }
    // With a link for its lock it may refuse or go on, but it may not write through it.
    let outcome = run(&mut machine.record_command(&["--count", "1"]));
    assert!(matches!(outcome.status.code(), Some(0 | 1)), "{outcome:?}");
    assert_eq!(fs::read(victim).unwrap(), b"half a li");
}
