//! A disk that is full, read-only, stalled, or loses the files.

use std::fs;

use nvml_sim::Process;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::support::*;

/// Lets `count` intervals pass, for a recorder that polls once a row and cannot write.
fn let_intervals_pass(machine: &Machine, count: u64) {
    machine.wait_for_calls("GetMemoryInfo", count);
}

fn rows_are_held_and_then_written_in_order(fault: &str, value: i32, traced: &str) -> Logs {
    let machine = Machine::with_gpu(|gpu| gpu.processes.push(Process::new(5_000_001, 1)));
    let shim = Shim::new(&machine);
    let recorder = shim.record(&[]);
    shim.set(fault, value);
    wait_until("the fault to strike", || shim.count(traced) > 0);
    machine.change_gpu(0, |gpu| gpu.memory_other_mib = 776);
    let_intervals_pass(&machine, 4);
    machine.change_gpu(0, |gpu| gpu.memory_other_mib = 0);
    assert!(highest(&recorder.logs().gpus, "memory_used_mib").unwrap() < 777.0);

    shim.set(fault, 0);
    recorder.wait_for("the held rows", |logs| {
        (highest(&logs.gpus, "memory_used_mib") == Some(777.0)).then_some(())
    });
    let logs = recorder.stop();
    assert_unbroken(&logs.gpus);
    assert_unbroken(&logs.processes);
    assert!(logs.events_named("rows_dropped").is_empty());
    logs
}

#[test]
fn a_full_or_read_only_disk_loses_nothing_and_is_logged_once() {
    for (error, words) in [(libc::ENOSPC, "No space"), (libc::EROFS, "Read-only")] {
        let logs = rows_are_held_and_then_written_in_order("disk_error", error, "failed");
        let events = logs.events_named("write_failed");
        assert!((1..=2).contains(&events.len()), "{events:#?}");
        assert_mentions(events[0].text("message"), &[words]);
    }
}

#[test]
fn a_stalled_disk_loses_nothing() {
    rows_are_held_and_then_written_in_order("disk_stall", 1, "stalled");
}

#[test]
fn sigterm_ends_it_without_waiting_for_a_stalled_disk() {
    let machine = Machine::with_gpus(1);
    let shim = Shim::new(&machine);
    let recorder = shim.record(&[]);
    shim.set("disk_stall", 1);
    wait_until("the stall", || shim.count("stalled") > 0);
    recorder.signal(Signal::TERM);
    assert_mentions(&recorder.wait().stderr, &["rows could not be written"]);
    assert_eq!(machine.calls("nvmlShutdown"), 1);
}

#[test]
fn a_write_that_is_cut_short_leaves_no_partial_row() {
    let machine = Machine::with_gpus(8);
    let recorder = machine.record(&[]);
    let (pid, usual) = (Pid::from_raw(recorder.pid() as i32), getrlimit(Resource::Fsize));
    let file = Logs::files_of("gpus", &machine.log_dir()).remove(0);
    // Less than an interval's rows, so that a new file is cut short as well.
    prlimit(pid, Resource::Fsize, Rlimit { current: Some(1500), ..usual }).unwrap();
    recorder.wait_for_stderr("too large");
    assert!(fs::read(&file).unwrap().ends_with(b"\n"));
    prlimit(pid, Resource::Fsize, usual).unwrap();
    recorder.wait_for_event("write_failed");
    recorder.wait_for_intervals(2);
    let logs = recorder.stop();
    (0..8).for_each(|index| assert_unbroken(&logs.of_gpu(index)));
}

#[test]
fn a_limit_on_file_size_rotates_the_file() {
    let machine = Machine::with_gpus(8);
    let recorder = machine.record(&[]);
    let (pid, usual) = (Pid::from_raw(recorder.pid() as i32), getrlimit(Resource::Fsize));
    prlimit(pid, Resource::Fsize, Rlimit { current: Some(10_000), ..usual }).unwrap();
    wait_until("a third file", || Logs::files_of("gpus", &machine.log_dir()).len() >= 3);
    let logs = recorder.stop();
    (0..8).for_each(|index| assert_unbroken(&logs.of_gpu(index)));
}

#[test]
fn beyond_16_mib_the_oldest_rows_are_dropped_and_counted() {
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    for pid in 100..600 {
        proc_root.add(&FakeProcess { cmdline: vec![b'x'; 1000], ..FakeProcess::new(pid) });
    }
    machine.change_gpu(0, |gpu| gpu.processes = (100..600).map(|it| Process::new(it, 1)).collect());
    let shim = Shim::new(&machine);
    let recorder =
        shim.record(&["--proc-root", "proc", "--interval", "50ms", "--host-stats", "off"]);
    shim.set("disk_error", libc::ENOSPC);
    wait_until("the fault to strike", || shim.count("failed") > 0);
    // An interval is 0.6 MiB.
    let_intervals_pass(&machine, 40);
    shim.set("disk_error", 0);
    let logs = recorder.stop();

    let dropped = logs.events_named("rows_dropped");
    assert!(!dropped.is_empty(), "{}", logs.tail());
    let rows = logs.of_process(100);
    let holes = rows.windows(2).filter(|it| !it[1].is("interval_start", it[0].text("timestamp")));
    let resumed = holes.map(|pair| pair[1].time("timestamp")).collect::<Vec<_>>();
    assert_eq!(resumed.len(), 1);
    let held = rows.iter().filter(|row| row.time("timestamp") >= resumed[0]).count();
    assert!(held >= 20, "only {held} intervals were held");
    let numbers = dropped[0].text("message").split(' ').map(|word| word.replace(',', "").parse());
    assert!(numbers.flatten().any(|count: usize| count >= 500), "{dropped:#?}");
}

#[test]
fn a_deleted_or_moved_file_is_started_anew() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let current = || Logs::files_of("gpus", &machine.log_dir()).pop();
    fs::remove_file(current().unwrap()).unwrap();
    recorder.wait_for("a new file", |logs| logs.gpus.first().cloned());
    fs::rename(current().unwrap(), machine.path("moved.csv")).unwrap();
    let resumed = recorder.wait_for("a new file", |logs| logs.gpus.first().cloned());
    recorder.stop();
    let moved = Row::parse_all(&fs::read(machine.path("moved.csv")).unwrap());
    resumed.expect(&[("interval_start", moved.last().unwrap().text("timestamp"))]);
}

#[test]
fn a_deleted_or_moved_directory_is_made_again_and_locked_again() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    wait_until("the directory to go", || fs::remove_dir_all(machine.log_dir()).is_ok());
    recorder.wait_for("a new directory", |logs| logs.gpus.first().cloned());
    fs::rename(machine.log_dir(), machine.path("moved")).unwrap();
    recorder.wait_for("a new directory", |logs| logs.gpus.get(1).cloned());
    let second = run(&mut machine.record_command(&["--count", "1"])).expect_code(1);
    assert_mentions(&second.stderr, &[&recorder.pid().to_string()]);
    recorder.stop();
}
