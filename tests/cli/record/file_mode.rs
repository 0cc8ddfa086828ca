//! Who may read the logs.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::support::*;

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

#[track_caller]
fn assert_logs_have(directory: &Path, expected: u32) {
    let modes: BTreeSet<_> = Logs::files(directory).iter().map(|file| mode(file)).collect();
    assert_eq!(modes, [expected].into(), "expected {expected:o}");
}

#[track_caller]
fn run_with_umask(umask: &str, command: &Command) {
    run(&mut through_shell(&format!("umask {umask}"), command)).expect_code(0);
}

#[test]
fn the_umask_only_narrows_the_default_and_a_given_mode_is_set_as_it_is() {
    for (umask, flags, of_files, of_directories) in [
        ("000", &[][..], 0o640, 0o777),
        ("022", &[], 0o640, 0o755),
        ("077", &[], 0o600, 0o700),
        ("077", &["--file-mode", "0644"], 0o644, 0o755),
        ("077", &["--file-mode", "0640"], 0o640, 0o750),
        ("022", &["--file-mode", "600"], 0o600, 0o755),
    ] {
        let machine = Machine::with_gpus(1);
        let mut recorder = machine.record_command(&["--count", "1", "--log-dir", "a/b"]);
        run_with_umask(umask, recorder.args(flags));
        let mut time = machine.command(&["time", "--log-dir", "c/d"]);
        run_with_umask(umask, time.args(flags).arg("true"));
        for directory in ["a/b", "c/d"].map(|name| machine.path(name)) {
            assert_logs_have(&directory, of_files);
            assert_eq!([&*directory, directory.parent().unwrap()].map(mode), [of_directories; 2]);
        }
    }
}

#[test]
fn a_directory_that_is_already_there_keeps_its_mode() {
    let machine = Machine::with_gpus(1);
    fs::create_dir(machine.log_dir()).unwrap();
    fs::set_permissions(machine.log_dir(), Permissions::from_mode(0o700)).unwrap();
    machine.record_rows(1, &["--file-mode", "0644"]);
    assert_eq!(mode(&machine.log_dir()), 0o700);
}

#[test]
fn a_gzipped_or_repaired_file_gets_the_mode_and_the_default_opens_none_further() {
    for (before, flags, after) in
        [(0o644, &[][..], 0o640), (0o600, &[], 0o600), (0o600, &["--file-mode", "0664"], 0o664)]
    {
        let machine = Machine::with_gpus(1);
        fs::create_dir(machine.log_dir()).unwrap();
        let [old, torn] = [("gpus", "a\nb\n"), ("mig", "a\nb\nc")].map(|(table, text)| {
            let file = machine.write(&format!("logs/{table}-node1-20200101T000000Z.csv"), text);
            fs::set_permissions(&file, Permissions::from_mode(before)).unwrap();
            file
        });
        let mut command = machine.record_command(&[&["--count", "1"], flags].concat());
        run_with_umask("022", &command);
        assert_eq!((mode(&old), mode(&torn)), (before, after));
        run_with_umask("022", command.args(["--compress-after", "0s"]));
        assert_eq!(mode(&old.with_extension("csv.gz")), after);
    }
}

#[test]
fn a_file_is_closed_to_others_before_its_first_byte() {
    let machine = Machine::with_gpus(1);
    let shim = Shim::new(&machine);
    shim.set("disk_stall", 1);
    let _recorder = shim.start(&["--file-mode", "0600"]);
    wait_until("the first write", || shim.count("stalled") > 0);
    let paths = fs::read_dir(machine.log_dir()).unwrap().flatten().map(|entry| entry.path());
    let drafts = paths.filter(|path| path.to_string_lossy().ends_with(".csv.tmp"));
    assert_eq!(drafts.map(|path| mode(&path)).collect::<Vec<_>>(), [0o600]);
}

#[test]
fn a_config_file_may_spell_it_as_text_or_as_a_number() {
    for value in ["\"0644\"", "644", "0o644"] {
        let machine = Machine::with_gpus(1);
        machine.write("a.toml", format!("file_mode = {value}"));
        machine.record_rows(1, &["--config", "a.toml"]);
        assert_logs_have(&machine.log_dir(), 0o644);
    }
}

#[test]
fn after_a_reload_no_row_goes_to_a_file_of_the_old_mode() {
    let machine = Machine::with_gpus(1);
    let configure = |mode| machine.write("a.toml", format!("interval = 0.1\nfile_mode = {mode}"));
    configure(644);
    let recorder = machine.record(&["--config", "a.toml"]);
    configure(600);
    recorder.signal(Signal::HUP);
    recorder.wait_for_event("reloaded");
    recorder.wait_for_intervals(1);
    assert_unbroken(&recorder.stop().gpus);
    for table in ["gpus", "events"] {
        let files = Logs::files_of(table, &machine.log_dir());
        assert_eq!(files.iter().map(|file| mode(file)).collect::<Vec<_>>(), [0o644, 0o600]);
    }
}
