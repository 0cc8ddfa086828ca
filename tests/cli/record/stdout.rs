//! `--stdout` and `--quiet`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use nvml_sim::{Effect, Process, code};

use crate::support::*;

fn stream(machine: &Machine, table: &str, flags: &[&str]) -> std::process::Command {
    let mut command = machine.command(&["--stdout", table, "--kmsg", "kmsg"]);
    command.args(flags);
    command
}

#[test]
fn a_table_is_printed_as_in_its_file_with_no_file_and_no_lock() {
    let (machine, process) = (Machine::with_gpus(2), Workload::idle());
    machine.change_gpu(1, |gpu| gpu.processes.push(Process::new(process.pid(), 700)));
    let _recorder = machine.record(&[]);
    for (table, count) in [("gpus", 6), ("processes", 3)] {
        let flags = ["--interval", "100ms", "--count", "3", "--host", HOST];
        let csv = run(&mut stream(&machine, table, &flags)).expect_code(0).stdout;
        let file = fs::read_to_string(&Logs::files_of(table, &machine.log_dir())[0]).unwrap();
        assert_eq!(csv.lines().next(), file.lines().next());
        let rows = Row::parse_all(csv.as_bytes());
        assert_eq!(rows.len(), count, "{csv}");
        rows[count - 1].expect(&[("host", HOST), ("gpu_index", "1")]);
        run(stream(&machine, table, &flags).args(["--log-dir", "logs"])).expect_code(0);
    }
    assert!(!machine.path("gpulogd-logs").exists());
    assert_eq!(machine.logs().events_named("started").len(), 1);
}

#[test]
fn each_row_is_flushed_and_a_signal_adds_the_last() {
    let machine = Machine::with_gpus(1);
    let running = Running::start(&mut stream(&machine, "gpus", &["--interval", "24h"]));
    running.wait_for_stdout(&machine.gpu(0).uuid);
    running.signal(Signal::HUP);
    running.wait_for_stderr("reloaded");
    running.signal(Signal::INT);
    let rows = Row::parse_all(running.wait().expect_code(0).stdout.as_bytes());
    assert!(rows.len() >= 2 && !machine.path("gpulogd-logs").exists());
    assert_unbroken(&rows);
}

#[test]
fn a_table_without_rows_has_its_header_and_a_failed_start_prints_nothing() {
    let machine = Machine::with_gpus(1);
    let csv = run(&mut stream(&machine, "processes", &["--count", "1"])).expect_code(0).stdout;
    assert!(csv.starts_with("timestamp,") && csv.lines().count() == 1, "{csv}");
    let failed = run(&mut machine.command(&["--stdout", "gpus", "--nvml-library", "missing.so"]));
    assert_eq!(failed.expect_code(1).stdout, "");
}

#[test]
fn a_reader_that_leaves_ends_it_quietly_and_a_full_disk_is_an_error() {
    let machine = Machine::with_gpus(1);
    let mut command = stream(&machine, "gpus", &["--interval", "50ms", "--quiet"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    wait_for("the exit", || child.try_wait().unwrap());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");

    let output = command.stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["standard output", "No space"]);
}

fn terminate(child: &Child) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), Signal::TERM).unwrap();
}

#[test]
fn a_reader_that_stops_reading_holds_up_no_stop_and_gets_whole_rows_and_status_1() {
    // An interval's rows take less than a pipe accepts in one piece, and then more.
    for gpus in [4, 48] {
        let machine = Machine::with_gpus(gpus);
        let mut command = stream(&machine, "gpus", &["--interval", "50ms", "--quiet"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // Twice what a pipe holds.
        machine.wait_for_calls("GetMemoryInfo", 600);
        terminate(&child);
        let status = wait_for("the exit", || child.try_wait().unwrap());
        let output = child.wait_with_output().unwrap();
        assert!(output.stdout.ends_with(b"\n"), "the last row is torn");
        assert!(Row::parse_all(&output.stdout).len() > 100);
        assert_eq!(status.code(), Some(1));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_mentions(&stderr, &["could not be written to standard output"]);
    }
}

#[test]
fn rows_that_were_dropped_give_status_1_although_the_reader_has_caught_up() {
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    let pids = 1000..1400;
    for pid in pids.clone() {
        // Each quote is doubled, which makes a row of over 2 KiB.
        proc_root.add(&FakeProcess { cmdline: "\"".repeat(1024).into(), ..FakeProcess::new(pid) });
    }
    machine.change_gpu(0, |gpu| gpu.processes = pids.map(|pid| Process::new(pid, 1)).collect());
    let flags =
        ["--interval", "50ms", "--proc-root", "proc", "--command-line", "full", "--host-stats=off"];
    let mut command = stream(&machine, "processes", &flags);
    command.stdout(Stdio::piped()).stderr(File::create(machine.path("stderr")).unwrap());
    let mut child = command.spawn().unwrap();
    // Several times the 16 MiB that may wait.
    machine.wait_for_calls("GetMemoryInfo", 80);
    let mut stdout = child.stdout.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut stdout, &mut std::io::sink()));
    let stderr = || fs::read_to_string(machine.path("stderr")).unwrap();
    wait_until("word of the loss", || stderr().contains("rows_dropped"));
    terminate(&child);
    assert_eq!(wait_for("the exit", || child.try_wait().unwrap()).code(), Some(1));
}

#[test]
fn a_stop_with_stderr_on_the_same_stalled_pipe_still_ends() {
    let machine = Machine::with_gpus(48);
    let (_reader, writer) = std::io::pipe().unwrap();
    let mut command = stream(&machine, "gpus", &["--interval", "50ms"]);
    let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    machine.wait_for_calls("GetMemoryInfo", 600);
    terminate(&child);
    assert_eq!(wait_for("the exit", || child.try_wait().unwrap()).code(), Some(1));
}

#[test]
fn a_dash_for_the_directory_names_stdout_and_an_unknown_table_the_known_ones() {
    let machine = Machine::with_gpus(1);
    for args in [&["--log-dir", "-"][..], &["--log-dir=-", "--demo"]] {
        assert_mentions(&run(&mut machine.command(args)).expect_code(2).stderr, &["--stdout"]);
    }
    assert!(!machine.path("-").exists());
    let refused = run(&mut machine.command(&["--stdout", "gpu"])).expect_code(2);
    assert_mentions(&refused.stderr, &["'gpu'", "gpus, processes"]);
}

#[test]
fn quiet_prints_errors_only_and_the_log_keeps_everything() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record(&["--quiet", "--kmsg", "missing"]);
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    let stderr = recorder.wait_for_stderr("gpu_lost");
    assert!(stderr.lines().all(|line| line.contains("error: ")), "{stderr}");
    assert!(!recorder.stop().events_named("limited_view").is_empty());
    let healthy = Machine::with_gpus(1);
    let finished = run(&mut healthy.record_command(&["--quiet", "--count", "2"])).expect_code(0);
    assert_eq!(finished.stdout + &finished.stderr, "");
}

#[test]
fn a_list_of_columns_is_printed_in_its_order() {
    let process = Workload::with_args(&["a,\"b\"", "c"]);
    let machine = Machine::with_gpu(|gpu| {
        (gpu.util_pct, gpu.fan_pct) = (Some(87), None);
        gpu.processes.push(Process::new(process.pid(), 700));
    });
    let command = "\"sh -c echo; read line a,\"\"b\"\" c\"";
    for (columns, expected) in [
        ("gpu_util_pct, gpu_index", "gpu_util_pct,gpu_index\n87.0,0\n".to_owned()),
        ("index,utilization.gpu", "index,utilization.gpu\n0,87.0\n".to_owned()),
        ("fan_pct", "fan_pct\n\"\"\n".to_owned()),
        ("command,pid", format!("command,pid\n{command},{}\n", process.pid())),
        ("processes:gpu_index", "gpu_index\n0\n".to_owned()),
    ] {
        assert_eq!(
            run(&mut stream(&machine, columns, &["--count", "1"])).expect_code(0).stdout,
            expected
        );
    }
    for (columns, cause) in [
        ("gpu_index,power", "gpus has no column 'power'"),
        ("pid,power_w", "no column"),
        ("gpu:pid", "colon"),
    ] {
        assert_mentions(&run(&mut stream(&machine, columns, &[])).expect_code(2).stderr, &[cause]);
    }
}
