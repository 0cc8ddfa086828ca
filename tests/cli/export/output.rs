//! What is refused, and what a failure leaves.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use super::site::{Site, gpu, process};
use crate::support::{assert_mentions, run};

const FORMATS: [&str; 5] = ["csv", "csv.gz", "xlsx", "parquet", "npy"];

fn site() -> (Site, String) {
    let site = Site::new();
    let gpus: Vec<_> = (0..600).map(|start| gpu("a", 0, start)).collect();
    site.log("a", 0, &gpus.iter().map(|gpu| process(gpu, 7)).collect::<Vec<_>>());
    let log = site.log("a", 0, &gpus);
    (site, log)
}

#[test]
fn flags_that_make_no_sense_exit_2_and_write_nothing() {
    let (site, _) = site();
    let before = site.files(".");
    for (flags, remedy) in [
        ("-o out.txt", ".csv, .csv.gz, .xlsx, .parquet, .npy"),
        ("-o out.html", "report --format html"),
        ("-o out.xlsx --layout nvml-py", "--layout is for CSV"),
        ("-o out.npy --table events", "leave out --table"),
        ("-o tree --format csv --partitioned", "--format parquet"),
        ("-o - --partitioned", "a directory"),
        ("-o tree --partitioned --resample 7h", "divisor of 1d"),
        ("-o out.csv --resample 0s", "1ms or more"),
        ("-o logs --format csv", "it is a directory"),
    ] {
        assert_mentions(
            &site.run(&format!("export logs {flags}")).expect_code(2).stderr,
            &[remedy],
        );
    }
    assert_eq!(site.files("."), before);
}

#[test]
fn a_log_is_never_overwritten_by_any_name() {
    let (site, log) = site();
    let before = site.read(&log);
    symlink(&log, site.path("link.csv")).unwrap();
    fs::hard_link(site.path(&log), site.path("twin.csv")).unwrap();
    for output in [&log, "link.csv", "twin.csv"] {
        for filter in ["--table gpus", "--table processes", "--until 2020-01-01"] {
            let done = site.run(&format!("export logs {filter} -o {output}")).expect_code(2);
            assert_mentions(&done.stderr, &["never overwritten"]);
        }
    }
    assert_eq!(site.read(&log), before);
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let (site, _) = site();
    for name in FORMATS.map(|format| format!("out.{format}")) {
        fs::write(site.path(&name), "old").unwrap();
        let before = site.files(".");
        let script = r#"trap '' XFSZ; ulimit -f 2; exec "$0" export logs -o "$1""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_gpulogd"), &name]).current_dir(site.path(""));
        let done = run(&mut shell).expect_code(1);
        assert_mentions(&done.stderr, &[&format!("cannot write {name}"), "too large"]);
        assert!(!done.stderr.contains("panicked"), "{}", done.stderr);
        assert_eq!((site.read(&name), site.files(".")), (b"old".to_vec(), before));
    }
}

#[test]
fn strict_writes_nothing_from_a_damaged_log() {
    let (site, log) = site();
    let mut file = fs::File::options().append(true).open(site.path(&log)).unwrap();
    file.write_all(b"damage\n").unwrap();
    site.run("export logs --strict -o out.csv").expect_code(1);
    assert!(!site.path("out.csv").exists());
    assert_eq!(site.exported("").len(), 600);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_a_link_to_it() {
    let (site, log) = site();
    fs::write(site.path("private.csv"), "old").unwrap();
    fs::set_permissions(site.path("private.csv"), Permissions::from_mode(0o600)).unwrap();
    symlink("private.csv", site.path("latest.csv")).unwrap();
    site.run("export logs -o latest.csv").expect_code(0);
    assert!(site.path("latest.csv").is_symlink());
    assert_eq!(site.read("private.csv"), site.read(&log));
    assert_eq!(fs::metadata(site.path("private.csv")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_closed_pipe_is_a_quiet_success_in_every_format() {
    let (site, _) = site();
    for format in FORMATS {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = site.command(&format!("export logs -o - --format {format}"));
        let done = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        let stderr = String::from_utf8_lossy(&done.stderr);
        assert_eq!((done.status.code(), &*stderr), (Some(0), ""), "{format}");
    }
}

#[test]
fn a_large_workbook_is_announced_with_its_remedy() {
    let site = Site::new();
    let log = site.log("a", 0, &[gpu("a", 0, 0)]);
    assert_eq!(site.run("export logs -o small.xlsx").expect_code(0).stderr, "");
    // The notice goes by the files' sizes, and a hole is quick to read.
    let file = std::fs::File::options().append(true).open(site.path(&log)).unwrap();
    file.set_len(180_000_000).unwrap();
    let large = site.run("export logs -o large.xlsx").expect_code(0);
    assert_mentions(large.stderr.lines().next().unwrap(), &["0.6 million rows", "--resample 1h"]);
    let resampled = site.run("export logs --resample 1h -o large.xlsx").expect_code(0);
    assert!(!resampled.stderr.contains("million"), "{}", resampled.stderr);
}
