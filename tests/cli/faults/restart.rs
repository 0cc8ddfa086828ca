//! Starting again after `kill -9` or a power cut.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::*;

/// Records a little, is killed, and gives the `gpus` file that was open and its content.
fn killed(machine: &Machine) -> (PathBuf, Vec<u8>) {
    let recorder = machine.record(&[]);
    recorder.wait_for_intervals(1);
    recorder.signal(Signal::KILL);
    recorder.wait();
    let file = Logs::files_of("gpus", &machine.log_dir()).pop().unwrap();
    let content = fs::read(&file).unwrap();
    (file, content)
}

#[test]
fn a_torn_row_or_a_tail_of_nuls_is_trimmed_and_whole_rows_stay() {
    let torn_then_nuls = [&b"2026-03-29T00:59:59.123Z,\"a"[..], &[0; 100_000]].concat();
    for tail in [&b"2026-03-29T00:59:59.123Z,2026-03"[..], &[0; 4096], &torn_then_nuls] {
        let machine = Machine::with_gpus(2);
        let (file, whole) = killed(&machine);
        File::options().append(true).open(&file).unwrap().write_all(tail).unwrap();
        let logs = machine.record_rows(2, &[]);
        assert!(fs::read(&file).unwrap().starts_with(&whole));
        assert_eq!(logs.gpus.len(), Row::parse_all(&whole).len() + 4);
        assert_eq!(logs.events_named("unclean_shutdown").len(), 1);
        assert_eq!(logs.events_named("file_repaired").len(), 1);
    }
}

#[test]
fn a_file_left_with_no_whole_row_is_removed() {
    for kept in [0, 20, 700] {
        let machine = Machine::with_gpus(1);
        let (file, content) = killed(&machine);
        fs::write(file, &content[..kept]).unwrap();
        assert_eq!(machine.record_rows(2, &[]).gpus.len(), 2, "with {kept} bytes kept");
    }
}

#[test]
fn a_gzip_made_but_whose_original_remains_doubles_no_row() {
    let machine = Machine::with_gpus(1);
    let (file, content) = killed(&machine);
    let gzip = File::create(file.with_extension("csv.gz")).unwrap();
    GzEncoder::new(gzip, Compression::fast()).write_all(&content).unwrap();
    assert_eq!(machine.record_rows(2, &[]).gpus.len(), Row::parse_all(&content).len() + 2);
}

#[test]
fn a_gzip_cut_short_beside_its_original_loses_no_row() {
    let machine = Machine::with_gpus(1);
    let (file, content) = killed(&machine);
    fs::write(file.with_extension("csv.gz"), b"\x1f\x8b\x08\0\0\0").unwrap();
    assert_eq!(machine.record_rows(2, &[]).gpus.len(), Row::parse_all(&content).len() + 2);
}

#[test]
fn a_kill_in_the_middle_of_a_gzip_leaves_nothing_behind() {
    let machine = Machine::with_gpus(1);
    let rows = machine.record_rows(2, &[]).gpus.len();
    let hidden = || {
        let names = fs::read_dir(machine.log_dir()).unwrap().map(|it| it.unwrap().file_name());
        let mut names = names.map(|name| name.into_string().unwrap());
        names.any(|name| name.starts_with('.') && name.contains(".csv"))
    };
    let shim = Shim::new(&machine);
    shim.set("disk_stall", 1);
    let recorder = shim.start(&["--compress-after", "0s"]);
    wait_until("a half-made gzip", hidden);
    drop(recorder);
    assert_eq!(machine.record_rows(2, &[]).gpus.len(), rows + 2);
    assert!(!hidden());
}

#[test]
fn no_probe_outlives_a_killed_recorder_even_inside_a_hung_call() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let probes = descendants(recorder.pid());
    machine.hang_driver();
    recorder.signal(Signal::KILL);
    assert_eq!(probes.len(), 1);
    wait_until("the probe to end", || !is_alive(probes[0]));
}
