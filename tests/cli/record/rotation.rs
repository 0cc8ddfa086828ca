use std::path::Path;

use chrono::NaiveDateTime;
use nvml_sim::Process;

use crate::support::*;

fn rows_of(file: &Path) -> Vec<Row> {
    Row::parse_all(&Logs::content(file).unwrap())
}

/// Records two GPUs with a process until there are `files` files, and finds each row once.
fn rotate(flags: &[&str], files: usize) -> Machine {
    let machine = Machine::with_gpus(2);
    machine.change_gpu(1, |gpu| gpu.processes.push(Process::new(5_000_001, 1)));
    let recorder = machine.record(&[&["--interval", "50ms"], flags].concat());
    wait_until("rotations", || Logs::files_of("gpus", &machine.log_dir()).len() >= files);
    let logs = recorder.stop();
    for rows in [logs.of_gpu(0), logs.of_gpu(1), logs.of_process(5_000_001)] {
        assert_unbroken(&rows);
        assert_eq!(rows.len() * 2, logs.gpus.len());
    }
    machine
}

#[test]
fn rotation_by_size_loses_and_doubles_no_row() {
    let machine = rotate(&["--max-file-size", "4KiB"], 4);
    for file in Logs::files(&machine.log_dir()) {
        assert!(file.metadata().unwrap().len() <= 4096, "{file:?}");
    }
}

#[test]
fn rotation_by_time_files_each_row_by_the_start_of_its_interval() {
    let machine = rotate(&["--rotate", "1s"], 3);
    for file in Logs::files_of("gpus", &machine.log_dir()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let named = NaiveDateTime::parse_from_str(name, "gpus-node1-%Y%m%dT%H%M%SZ.csv").unwrap();
        for row in rows_of(&file) {
            assert_eq!(row.time("interval_start").timestamp(), named.and_utc().timestamp());
        }
    }
}

#[test]
fn rotation_by_cron_loses_and_doubles_no_row() {
    let machine = rotate(&["--rotate", "* * * * * *"], 3);
    for file in Logs::files_of("gpus", &machine.log_dir()) {
        let seconds: Vec<_> =
            rows_of(&file).iter().map(|row| row.time("interval_start").timestamp()).collect();
        assert_eq!(seconds.first(), seconds.last(), "{file:?}");
    }
}

#[test]
fn closed_files_are_gzipped_without_losing_a_row() {
    let machine = Machine::with_gpus(4);
    let recorder = machine.record(&["--max-file-size", "4KiB", "--compress-after", "0s"]);
    wait_until("two gzipped files", || {
        let files = Logs::files_of("gpus", &machine.log_dir());
        files.iter().filter(|file| file.extension().unwrap() == "gz").count() >= 2
    });
    assert_unbroken(&recorder.stop().of_gpu(3));
}

#[test]
fn restarts_within_a_second_overwrite_nothing() {
    let machine = Machine::with_gpus(1);
    for run in 1..=4 {
        assert_eq!(machine.record_rows(1, &[]).gpus.len(), run);
    }
    assert!(machine.logs().events_named("unclean_shutdown").is_empty());
}

#[test]
fn each_interval_is_one_write_to_each_table_and_is_synced() {
    let machine = Machine::with_gpus(8);
    machine.change_gpu(0, |gpu| {
        gpu.processes = (5_000_000..5_000_100).map(|pid| Process::new(pid, 1)).collect();
    });
    let shim = Shim::new(&machine);
    let recorder = shim.record(&["--interval", "200ms"]);
    recorder.wait_for_intervals(3);
    let intervals = recorder.stop().of_gpu(0).len();
    for table in ["gpus", "processes"] {
        assert!((1..=intervals).contains(&shim.count(&format!("write {table}"))), "{table}");
        assert!(shim.count(&format!("sync {table}")) > 0, "{table}");
    }
}

#[test]
fn a_row_is_synced_without_waiting_for_the_next() {
    let machine = Machine::with_gpus(1);
    let shim = Shim::new(&machine);
    let _recorder = shim.record(&["--interval", "24h"]);
    wait_until("a sync", || shim.count("sync gpus") > 0);
}
