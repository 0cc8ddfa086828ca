//! Runs that `gpulogd time` has started.

use std::os::unix::process::CommandExt;

use super::*;

#[test]
fn any_recorder_names_a_run_by_the_label_of_the_time_that_started_it() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let mut timed = machine.command(&["time", "--label", "bs 8"]);
    let _timed =
        Running::start(timed.args(["sh", "-c", &format!("{} train; true", Worker::program())]));
    let train = Worker::find(&machine, "train");
    put_on_gpu(&machine, 0, &[train.pid]);
    let row = next_run(&recorder, |row| row.number("process_count").is_some());
    // The run is the command, without gpulogd and its probe.
    row.expect(&[
        ("name", "bs 8"),
        ("process_count", "2"),
        ("pids", &format!("pid:{}", train.pid)),
    ]);
    assert!(row.text("command").starts_with("sh -c"), "{row:?}");
}

#[test]
fn its_own_logs_have_the_phases_and_the_exit_status_also_of_a_command_without_a_gpu() {
    let machine = Machine::with_gpus(1);
    let mut timed =
        machine.command(&["time", "--label", "sweep", "--log-dir", "logs", "--interval", "100ms"]);
    let marks = r#"printf 'load\nload\ntrain\n' >>"$GPULOGD_MARKS""#;
    let timed =
        Running::start(timed.args(["sh", "-c", &format!("{marks}; {} train", Worker::program())]));
    let train = Worker::find(&machine, "train");
    wait_until("a row", || !machine.logs().runs.is_empty());
    ["burn 200", "exit 3"].into_iter().for_each(|order| train.order(order));
    timed.wait().expect_code(3);

    let logs = machine.logs();
    let last = logs.runs.last().unwrap();
    last.expect(&[("name", "sweep"), ("running", "0"), ("ending", "failed"), ("exit_code", "3")]);
    assert_eq!(rows_of(&logs, last.text("run_id")).len(), logs.runs.len());
    let phases = logs.events_named("phase");
    assert_eq!(
        phases.iter().map(|event| event.text("message")).collect::<Vec<_>>(),
        ["load", "train"]
    );
    assert_eq!(format!("run:{}", phases[0].text("process_id")), last.text("run_id"));
}

#[test]
fn it_says_when_shared_memory_grew_that_no_process_has_mapped() {
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    let meminfo =
        |shared_mib: u64| format!("MemTotal: 65536000 kB\nShmem: {} kB", shared_mib << 10);
    write_files(&machine, "proc", &[("meminfo", &meminfo(50))]);
    proc_root.add(&FakeProcess { rss_mib: 2, ..FakeProcess::new(100) });
    let timed =
        Running::start(&mut machine.command(&["time", "--pid", "100", "--proc-root", "proc"]));
    wait_until("the measuring to begin", || timed.stderr().contains("measuring"));
    write_files(&machine, "proc", &[("meminfo", &meminfo(450))]);
    machine.wait_for_poll();
    proc_root.remove(100);
    assert_mentions(&timed.wait().stderr, &["/dev/shm, grew by 400 MiB"]);
}

#[test]
fn the_label_is_kept_whatever_the_binary_is_called() {
    let machine = Machine::with_gpus(1);
    let mut timed = machine.command(&["time", "--label", "sweep", "--log-dir", "logs"]);
    let timed = Running::start(timed.arg0("gl").args([Worker::program(), "train"]));
    let train = Worker::find(&machine, "train");
    wait_until("a row", || !machine.logs().runs.is_empty());
    train.order("exit 0");
    timed.wait().expect_code(0);
    machine.logs().runs.last().unwrap().expect(&[("name", "sweep")]);
}
