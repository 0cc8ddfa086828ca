//! Machines that cannot be recorded: exit 1 at once, with the cause and its remedy.

use nvml_sim::{Driver, Effect, Scenario};

use crate::support::*;

#[track_caller]
fn assert_fails(machine: &Machine, flags: &[&str], parts: &[&str]) {
    let failure = run(&mut machine.record_command(flags)).expect_code(1);
    assert_mentions(&failure.stderr.to_lowercase(), parts);
    assert_eq!(failure.stdout, "");
    assert!(Logs::files(&machine.log_dir()).is_empty());
}

fn with_driver(driver: Driver) -> Machine {
    Machine::new(Scenario { driver, ..Scenario::with_gpus(1) })
}

#[test]
fn no_library() {
    let machine = Machine::with_gpus(1);
    assert_fails(&machine, &["--nvml-library", "./absent.so"], &["absent.so", "driver", "--demo"]);
    machine.write("text.so", "not a library");
    assert_fails(&machine, &["--nvml-library", "./text.so"], &["text.so"]);
    assert_fails(&machine, &["--nvml-library", "libc.so.6"], &["libc.so.6"]);
}

#[test]
fn no_driver() {
    assert_fails(&with_driver(Driver::Unloaded), &[], &["not loaded", "modprobe"]);
}

#[test]
fn the_toolkits_stub_whose_banner_stays_off_stdout() {
    assert_fails(&with_driver(Driver::Stub), &[], &["stub"]);
}

#[test]
fn no_permission() {
    assert_fails(&with_driver(Driver::NoPermission), &[], &["permission", "/dev/nvidia"]);
}

#[test]
fn a_driver_that_does_not_match_its_library() {
    assert_fails(&with_driver(Driver::Mismatch), &[], &["version", "reboot"]);
}

#[test]
fn a_library_that_crashes() {
    let faults = vec![Effect::Crash.on("nvmlInit")];
    assert_fails(
        &Machine::new(Scenario { faults, ..Scenario::with_gpus(1) }),
        &[],
        &["crashed", "nvidia-smi"],
    );
}

#[test]
fn no_gpu() {
    assert_fails(&Machine::with_gpus(0), &[], &["no gpu"]);
}

#[test]
fn an_unwritable_directory_fails_before_any_polling() {
    let machine = Machine::with_gpus(1);
    machine.write("a-file", "");
    assert_fails(&machine, &["--log-dir", "a-file/logs"], &["a-file/logs", "--log-dir"]);
    assert_fails(&machine, &["--log-dir", "a-file"], &["a-file", "--log-dir"]);
    assert_eq!(machine.calls("GetMemoryInfo"), 0);
}
