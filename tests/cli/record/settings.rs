//! Flags, variables and the file, good and bad.

use std::process::Command;

use crate::support::*;

/// A usage error that mentions all of `parts`, and leaves no data.
#[track_caller]
fn assert_refused(machine: &Machine, command: &mut Command, parts: &[&str]) {
    let refusal = run(command).expect_code(2);
    assert_mentions(&refusal.stderr, parts);
    assert_eq!(refusal.stdout, "");
    assert!(Logs::files(&machine.log_dir()).is_empty(), "{parts:?} left files");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let machine = Machine::with_gpus(1);
    machine
        .write("gpulogd.toml", "host = \"file\"\nlog_dir = \"logs\"\ncount = 1\nkmsg = \"kmsg\"");
    let mut command = machine.command(&["--config", "gpulogd.toml"]);
    run(&mut command).expect_code(0);
    run(command.env("GPULOGD_HOST", "variable")).expect_code(0);
    run(command.args(["--host", "flag"])).expect_code(0);
    let hosts: Vec<_> = machine.logs().gpus.iter().map(|row| row.text("host").to_owned()).collect();
    assert_eq!(hosts, ["file", "flag", "variable"]);
}

#[test]
fn a_file_is_read_only_when_named() {
    let machine = Machine::with_gpus(1);
    machine.write("gpulogd.toml", "this is not TOML");
    assert_eq!(machine.record_rows(1, &[]).gpus.len(), 1);
}

#[test]
fn the_shipped_config_works() {
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/config/gpulogd.toml");
    assert_eq!(Machine::with_gpus(1).record_rows(1, &["--config", config]).gpus.len(), 1);
}

#[test]
fn a_config_from_windows_or_with_bare_seconds_works() {
    let machine = Machine::with_gpus(1);
    machine.write("windows.toml", "\u{feff}# saved by Notepad\r\ninterval = 60\r\npoll = 0.5\r\n");
    let logs = machine.record_rows(1, &["--config", "windows.toml"]);
    assert_mentions(logs.events_named("started")[0].text("message"), &["500ms"]);
}

#[test]
fn a_bad_flag_is_named_with_its_value_and_what_is_accepted() {
    let machine = Machine::with_gpus(1);
    for [flag, value, accepted] in [
        ["--interval", "soon", "60s"],
        ["--interval", "49ms", "50"],
        ["--interval", "25h", "24"],
        ["--interval", "NaN", ""],
        ["--interval", "1e400", ""],
        ["--poll", "9ms", "10"],
        ["--count", "0", "1"],
        ["--duration", "99999999999999999999y", ""],
        ["--max-file-size", "4095B", "KiB"],
        ["--max-total-size", "plenty", "B"],
        ["--file-mode", "u=rw", "0644"],
        ["--file-mode", "0648", "0644"],
        ["--file-mode", "4755", "0644"],
        ["--file-mode", "0044", "owner"],
        ["--rotate", "fortnightly", "daily"],
        ["--rotate", "0 0 30 2 *", ""],
        ["--schedule", "61 * * * *", ""],
        ["--command-line", "some", "redacted"],
        ["--host", "../up", "letters"],
        ["--stall-timeout", "0s", ""],
        ["--gpus", "7", "0"],
        ["--gpus", "GPU-nowhere", "GPU-5a1e"],
    ] {
        assert_refused(
            &machine,
            &mut machine.record_command(&[flag, value]),
            &[flag, value, accepted],
        );
    }
    assert_refused(&machine, &mut machine.record_command(&["--intervall", "1"]), &["--intervall"]);
}

#[test]
fn a_bad_variable_is_named() {
    let machine = Machine::with_gpus(1);
    for [name, value] in [["GPULOGD_KEEP", "forever and a day"], ["GPULOGD_GPUS", "0,7"]] {
        let shown = value.trim_start_matches("0,");
        assert_refused(&machine, machine.record_command(&[]).env(name, value), &[name, shown]);
    }
}

#[test]
fn a_bad_file_is_named_with_the_line() {
    let machine = Machine::with_gpus(1);
    let refuse = |content: &[u8], parts: &[&str]| {
        machine.write("bad.toml", content);
        let parts = [&["bad.toml"], parts].concat();
        assert_refused(&machine, &mut machine.record_command(&["--config", "bad.toml"]), &parts);
    };
    refuse(b"poll = 1\n\nintervall = 5\n", &["intervall", "line 3"]);
    refuse(b"\ninterval = \"soon\"\n", &["soon", "line 2"]);
    refuse(b"interval = -5\n", &["-5"]);
    refuse(b"interval = 5s\n", &["line 1"]);
    refuse(b"interval = \"\xff\"\n", &["line 1"]);
    refuse("# a comment\n".repeat(90_000).as_bytes(), &["1 MiB"]);
    for [path, part] in [["absent.toml", "absent.toml"], ["/dev/zero", "1 MiB"]] {
        assert_refused(&machine, &mut machine.record_command(&["--config", path]), &[part]);
    }
}

#[test]
fn gpus_selects_by_index_or_uuid() {
    let machine = Machine::with_gpus(4);
    let logs = machine.record_rows(1, &["--gpus", &format!("{},1", machine.gpu(3).uuid)]);
    assert_eq!(logs.gpus.iter().map(|row| row.text("gpu_index")).collect::<Vec<_>>(), ["1", "3"]);
}
