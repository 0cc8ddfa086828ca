//! `gpulogd free`.

use std::collections::BTreeSet;
use std::process::Command;

use nvml_sim::{Effect, Instance, Kind, Process, code};

use crate::support::*;

/// It knows only of the offers that were made on this machine, and takes no slow GPU for a hung one.
fn free(machine: &Machine, flags: &str) -> Command {
    let mut command = machine.command(&["free", "--reservations-dir=jobs", "--stall-timeout=1m"]);
    command.args(flags.split_whitespace()).env("TMPDIR", machine.path(""));
    command
}

fn uuids(machine: &Machine, indexes: &[usize]) -> String {
    Vec::from_iter(indexes.iter().map(|index| machine.gpu(*index).uuid)).join(",") + "\n"
}

fn occupy(machine: &Machine, index: usize, mib: u64) {
    machine.change_gpu(index, |gpu| gpu.processes = vec![Process::new(41, mib)]);
}

#[test]
fn it_names_the_gpus_that_top_calls_free_after_one_poll() {
    let machine = Machine::with_gpus(6);
    machine.change_gpu(1, |gpu| {
        gpu.processes = vec![Process::new(41, 100).listed_as(&[Kind::Graphics])]
    });
    occupy(&machine, 2, 100);
    machine.change_gpu(3, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    machine.change_gpu(4, |gpu| (gpu.util_pct, gpu.memory_other_mib) = (Some(100), 9000));
    machine
        .write_job_file("9", &format!("job=slurm:9\nuid=3999999\ngpus={}\n", machine.gpu(5).uuid));
    assert_eq!(run(&mut free(&machine, "-n 2")).expect_code(0).stdout, uuids(&machine, &[0, 1]));
    assert!(machine.calls("GetMemoryInfo") <= 6);
    assert_eq!(run(&mut free(&machine, "--gpus 1-5")).stdout, uuids(&machine, &[1]));
    let lacking = run(&mut free(&machine, "-n 3")).expect_code(1);
    assert_eq!(lacking.stdout, "");
    assert_mentions(&lacking.stderr, &["GPUs are free, and -n is 3", "--wait"]);
}

#[test]
fn with_min_memory_a_used_gpu_will_do_after_the_free_ones() {
    let machine = Machine::with_gpus(5);
    [(0, 70_000), (1, 40_000), (2, 10_000)]
        .iter()
        .for_each(|&(index, mib)| occupy(&machine, index, mib));
    machine
        .write_job_file("9", &format!("job=slurm:9\nuid=3999999\ngpus={}\n", machine.gpu(4).uuid));
    for (count, expected) in [(1, &[3][..]), (2, &[3, 2]), (3, &[3, 1, 2])] {
        let _ = std::fs::remove_dir_all(machine.path("gpulogd-free"));
        let done = run(&mut free(&machine, &format!("--min-memory 20GiB -n {count}")));
        assert_eq!(done.stdout, uuids(&machine, expected));
    }
    assert_eq!(run(&mut free(&machine, "--min-memory 20GiB -n 4")).expect_code(1).stdout, "");
}

#[test]
fn a_mig_instance_is_named_by_its_own_uuid() {
    let busy = Instance { processes: vec![Process::new(41, 3000)], ..Instance::new(1, 3) };
    let machine = Machine::with_gpu(|gpu| gpu.mig = Some(vec![busy, Instance::new(9, 1)]));
    let expected = machine.gpu(0).mig.unwrap().remove(1).uuid + "\n";
    assert_eq!(run(&mut free(&machine, "")).expect_code(0).stdout, expected);
}

#[test]
fn those_that_start_together_get_different_gpus_and_nothing_is_reserved() {
    let machine = Machine::with_gpus(8);
    let all = [(); 4].map(|()| Running::start(&mut free(&machine, "-n 2")));
    let lines = all.map(|running| running.wait().expect_code(0).stdout);
    let named: BTreeSet<_> = lines.iter().flat_map(|line| line.trim().split(',')).collect();
    assert_eq!(named.len(), 8, "{lines:?}");
    run(&mut free(&machine, "-n 8 --wait")).expect_code(0);
}

#[test]
fn of_two_that_wait_each_gets_a_gpu_of_its_own_once_it_is_free() {
    let machine = Machine::with_gpus(2);
    (0..2).for_each(|index| occupy(&machine, index, 100));
    let waiters = [(); 2].map(|()| Running::start(&mut free(&machine, "--wait")));
    waiters.iter().for_each(|waiter| drop(waiter.wait_for_stderr("waiting")));
    machine.change_gpu(1, |gpu| gpu.processes.clear());
    let first = wait_for("one to end", || waiters.iter().position(|it| it.exit_status().is_some()));
    machine.wait_for_calls("GetMemoryInfo", 3);
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    let named = [first, 1 - first].map(|number| waiters[number].wait().expect_code(0).stdout);
    assert_eq!(named, [uuids(&machine, &[1]), uuids(&machine, &[0])]);
}

#[test]
fn someone_who_keeps_looking_does_not_hold_up_one_who_waits() {
    let machine = Machine::with_gpus(2);
    occupy(&machine, 0, 100);
    let waiter = Running::start(&mut free(&machine, "-n 2 --wait"));
    waiter.wait_for_stderr("waiting");
    let look = || run(&mut free(&machine, "--gpus 1")).expect_code(0);
    look();
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    wait_until("the waiter's end", || {
        look();
        waiter.exit_status().is_some()
    });
    assert_eq!(waiter.wait().expect_code(0).stdout, uuids(&machine, &[0, 1]));
}

#[test]
fn it_does_not_wait_for_what_cannot_come() {
    let machine = Machine::with_gpus(2);
    for (flags, code, cause) in [
        ("--wait -n 3", 1, "GPUs here is 2"),
        ("--wait --min-memory 1TiB", 1, "of that size here is 0"),
        ("-n 0", 2, "1 or more"),
        ("--min-memory lots", 2, "--min-memory"),
    ] {
        let done = run(&mut free(&machine, flags)).expect_code(code);
        assert_mentions(&done.stderr, &[cause]);
        assert_eq!(done.stdout, "");
    }
    let no_driver = run(&mut machine.command(&["free", "--nvml-library", "missing.so"]));
    assert_eq!(no_driver.expect_code(1).stdout, "");
}

#[test]
fn the_demo_has_a_free_gpu() {
    let machine = Machine::with_gpus(0);
    assert!(run(&mut free(&machine, "--demo")).expect_code(0).stdout.starts_with("GPU-de"));
}
