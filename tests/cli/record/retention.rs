//! Only this host's own closed files are ever compressed or deleted.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use crate::support::*;

/// A closed file of 10,000 bytes, named and dated `days` ago.
fn old_file(machine: &Machine, table_and_host: &str, days: u64) -> PathBuf {
    let then = SystemTime::now() - Duration::from_secs(days * 86_400);
    let stamp = DateTime::<Utc>::from(then);
    let name = format!("logs/{table_and_host}-{}.csv", stamp.format("%Y%m%dT%H%M%SZ"));
    let row = format!("{}\n", stamp.format("%FT%T%.3fZ"));
    fs::create_dir_all(machine.log_dir()).unwrap();
    let file = machine.write(&name, format!("timestamp\n{}", row.repeat(400)));
    File::open(&file).unwrap().set_modified(then).unwrap();
    file
}

/// Records until `done`.
fn tidy(machine: &Machine, flags: &[&str], done: impl FnMut() -> bool) -> Logs {
    let recorder = machine.record(flags);
    wait_until("old files to be tidied", done);
    recorder.stop()
}

#[test]
fn keep_deletes_only_this_hosts_old_data_files() {
    let machine = Machine::with_gpus(1);
    let doomed = ["gpus-node1", "processes-node1"].map(|name| old_file(&machine, name, 30));
    let outside = machine.write("outside.csv", "not a log");
    let link = machine.path("logs/mig-node1-20200101T000000Z.csv");
    symlink(&outside, &link).unwrap();
    let spared = [
        old_file(&machine, "gpus-node1", 2),
        old_file(&machine, "gpus-node10", 30),
        old_file(&machine, "gpus-node1-b", 30),
        old_file(&machine, "notes-node1", 30),
        machine.write("logs/gpus-node1-20200101T000000Z.csv.bak", "a copy"),
        link,
    ];
    let logs = tidy(&machine, &["--keep", "7d"], || doomed.iter().all(|file| !file.exists()));
    spared.iter().for_each(|file| assert!(file.exists(), "{file:?} is gone"));
    assert_eq!(fs::read(outside).unwrap(), b"not a log");
    assert!(!logs.events_named("files_deleted").is_empty());
}

#[test]
fn a_size_limit_takes_the_oldest_files_of_all_tables_first() {
    let machine = Machine::with_gpus(1);
    let other_host = old_file(&machine, "gpus-node2", 9);
    let [a, b, c, d] = [("processes", 4), ("gpus", 3), ("processes", 2), ("gpus", 1)]
        .map(|(table, days)| old_file(&machine, &format!("{table}-node1"), days));
    let flags = ["--max-total-size", "28KB", "--max-file-size", "4KiB", "--interval", "1h"];
    tidy(&machine, &flags, || !a.exists() && !b.exists());
    assert!(c.exists() && d.exists() && other_host.exists());
}

#[test]
fn a_size_limit_holds_across_rotations_and_spares_the_open_files() {
    let machine = Machine::with_gpus(4);
    let recorder = machine.record(&["--max-total-size", "12KiB", "--max-file-size", "4KiB"]);
    let first = Logs::files_of("gpus", &machine.log_dir()).remove(0);
    recorder.wait_for_event("files_deleted");
    wait_until("the first file to go", || !first.exists());
    assert_eq!(recorder.stop().events_named("started").len(), 1);
}

#[test]
fn old_files_are_gzipped_at_start_up_and_only_when_asked() {
    let machine = Machine::with_gpus(1);
    let [old, recent, other] = [("gpus-node1", 30), ("gpus-node1", 2), ("gpus-node2", 30)]
        .map(|(name, days)| old_file(&machine, name, days));
    let content = fs::read(&old).unwrap();
    machine.record_rows(2, &[]);
    assert!(old.exists());

    tidy(&machine, &["--compress-after", "7d"], || !old.exists());
    assert_eq!(Logs::content(&old.with_extension("csv.gz")), Some(content));
    assert!(recent.exists() && other.exists());
}

#[test]
fn files_that_come_of_age_are_tidied_without_a_rotation_or_a_row() {
    let machine = Machine::with_gpus(1);
    let [doomed, aging] = [7, 1].map(|days| {
        let file = old_file(&machine, "gpus-node1", days);
        let almost = SystemTime::now() - Duration::from_secs(days * 86_400 - 2);
        File::open(&file).unwrap().set_modified(almost).unwrap();
        file
    });
    let flags = ["--keep", "7d", "--compress-after", "1d", "--interval", "24h"];
    let is_gone = |file: &PathBuf| !file.exists() && !file.with_extension("csv.gz").exists();
    tidy(&machine, &flags, || is_gone(&doomed) && !aging.exists());
    assert!(aging.with_extension("csv.gz").exists());
}

#[test]
fn a_size_limit_holds_while_the_open_files_grow() {
    let machine = Machine::with_gpus(4);
    let old = old_file(&machine, "gpus-node1", 1);
    let is_gone = || !old.exists() && !old.with_extension("csv.gz").exists();
    tidy(&machine, &["--max-total-size", "20KiB"], is_gone);
    assert_eq!(Logs::files_of("gpus", &machine.log_dir()).len(), 1);
}

/// Records on a disk of 24 KiB, until it has filled up and taken rows again.
fn record_through_a_full_disk(flags: &[&str]) {
    let machine = Machine::with_gpus(8);
    let shim = Shim::new(&machine);
    shim.set("disk_size", 24 << 10);
    let recorder = shim.start(flags);
    recorder.wait_for_stderr("No space");
    let full_at = Utc::now();
    recorder.wait_for("a row from after the disk filled", |logs| {
        logs.gpus.iter().find(|row| row.time("interval_start") > full_at).cloned()
    });
    shim.set("disk_size", 0);
    recorder.wait_for_stderr("write_recovered");
    assert!(recorder.stop().events_named("rows_dropped").is_empty());
}

#[test]
fn a_disk_that_the_open_files_have_filled_is_freed_by_the_size_limit() {
    record_through_a_full_disk(&["--max-total-size", "16KiB"]);
}

#[test]
fn a_disk_that_the_open_files_have_filled_is_freed_by_keep() {
    record_through_a_full_disk(&["--keep", "200ms"]);
}

#[test]
fn a_full_disk_deletes_nothing_that_the_settings_keep() {
    let machine = Machine::with_gpus(4);
    let old = old_file(&machine, "gpus-node1", 2);
    let shim = Shim::new(&machine);
    let recorder = shim.record(&["--keep", "7d", "--max-total-size", "1MiB"]);
    shim.set("disk_size", 1);
    wait_until("retention to have had its turns", || shim.count("failed") >= 4);
    shim.set("disk_size", 0);
    recorder.wait_for_event("write_recovered");
    assert!(old.exists());
    // It holds no real rows.
    fs::remove_file(old).unwrap();
    let logs = recorder.stop();
    assert!(logs.events_named("files_deleted").is_empty());
    assert_eq!(logs.events_named("started").len(), 1);
    assert_unbroken(&logs.of_gpu(0));
}
