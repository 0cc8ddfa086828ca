//! What systemd is told, with the test in its place. `tests/system/systemd` runs the real one.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use nvml_sim::{Driver, Effect, code};

use crate::support::*;

struct Manager(UnixDatagram);

impl Manager {
    fn of(machine: &Machine, command: &mut Command) -> Self {
        let socket = UnixDatagram::bind(machine.path("notify")).unwrap();
        socket.set_nonblocking(true).unwrap();
        command.env("NOTIFY_SOCKET", machine.path("notify"));
        Self(socket)
    }

    fn take(&self) -> Option<String> {
        let mut message = [0; 4096];
        let length = self.0.recv(&mut message).ok()?;
        Some(String::from_utf8_lossy(&message[..length]).into_owned())
    }

    #[track_caller]
    fn wait_for(&self, line: &str) -> String {
        wait_for(line, || self.take().filter(|message| message.lines().any(|it| it == line)))
    }
}

/// As under `WatchdogSec=200ms`.
fn with_watchdog(command: &Command) -> Command {
    through_shell("export WATCHDOG_PID=$$ WATCHDOG_USEC=200000", command)
}

#[test]
fn it_reports_the_start_each_reload_and_the_stop() {
    let machine = Machine::with_gpus(1);
    machine.write("a.toml", "");
    let mut command = machine.record_command(&["--config", "a.toml"]);
    let manager = Manager::of(&machine, &mut command);
    let recorder = machine.record_with(&mut command);
    manager.wait_for("READY=1");
    for settings in ["interval = 5", "interval = \"soon\""] {
        machine.write("a.toml", settings);
        recorder.signal(Signal::HUP);
        assert_mentions(&manager.wait_for("RELOADING=1"), &["MONOTONIC_USEC="]);
        manager.wait_for("READY=1");
    }
    recorder.stop();
    manager.wait_for("STOPPING=1");
}

#[test]
fn a_start_that_fails_is_never_ready() {
    let machine = Machine::with_gpus(1);
    machine.change(|scenario| scenario.driver = Driver::Unloaded);
    let mut command = machine.record_command(&[]);
    let manager = Manager::of(&machine, &mut command);
    run(&mut command).expect_code(1);
    assert_eq!(std::iter::from_fn(|| manager.take()).collect::<String>(), "STOPPING=1\n");
}

#[test]
fn a_driver_that_hangs_from_the_start_holds_up_neither_the_boot_nor_the_watchdog() {
    let machine = Machine::with_gpus(1);
    machine.change(|scenario| scenario.faults.push(Effect::HangForever.everywhere()));
    let mut command = with_watchdog(&machine.record_command(&["--wait-for-driver"]));
    let manager = Manager::of(&machine, &mut command);
    let _recorder = Running::start(&mut command);
    manager.wait_for("READY=1");
    (0..15).for_each(|_| drop(manager.wait_for("WATCHDOG=1")));
}

#[test]
fn the_watchdog_is_fed_between_rare_polls_and_while_a_call_hangs() {
    for (poll, hangs) in [("1h", false), ("20ms", true)] {
        let machine = Machine::with_gpus(1);
        let flags = ["--interval", "24h", "--poll", poll, "--stall-timeout", "1h"];
        let mut command = with_watchdog(&machine.record_command(&flags));
        let manager = Manager::of(&machine, &mut command);
        let _recorder = Running::start(&mut command);
        manager.wait_for("READY=1");
        if hangs {
            machine.hang_driver();
        }
        while manager.take().is_some() {}
        (0..5).for_each(|_| drop(manager.wait_for("WATCHDOG=1")));
    }
}

/// As if stderr were the journal, which systemd names by its device and inode.
fn to_journal(command: &Command) -> Command {
    through_shell("export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2)", command)
}

#[test]
fn the_journal_gets_priorities_in_place_of_times() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record_with(&mut to_journal(&machine.record_command(&[])));
    machine.change_gpu(0, |gpu| gpu.xids.push(13));
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    for line in ["<6>found 2 GPUs", "<4>xid: GPU 0", "<3>gpu_lost: GPU 1"] {
        recorder.wait_for_stderr(line);
    }
    assert!(recorder.stderr().lines().all(|line| line.starts_with('<')), "{}", recorder.stderr());
}

#[test]
fn the_error_that_ends_it_is_an_error_in_the_journal_too() {
    let machine = Machine::with_gpus(1);
    machine.write("a.toml", "interval = \"soon\"");
    let command = machine.record_command(&["--config", "a.toml"]);
    let stderr = run(&mut to_journal(&command)).expect_code(2).stderr;
    assert_mentions(&stderr, &["soon"]);
    assert!(stderr.lines().all(|line| line.starts_with("<3>")), "{stderr}");
}

#[test]
fn an_inherited_journal_stream_that_is_not_stderr_is_ignored() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record_with(machine.record_command(&[]).env("JOURNAL_STREAM", "8:1"));
    assert!(!recorder.wait_for_stderr("gpulogd: found 1 GPU").contains("<6>"));
}

#[test]
fn both_units_wait_for_the_mig_manager() {
    let units = [
        include_str!("../../systemd/gpulogd.service"),
        include_str!("../../systemd/gpulogd-devices.service"),
    ];
    for unit in units {
        let after: Vec<_> = unit.lines().filter(|line| line.starts_with("After=")).collect();
        assert_mentions(
            &after.join(" "),
            &["nvidia-mig-manager.service", "nvidia-gpu-reset.target"],
        );
    }
}
