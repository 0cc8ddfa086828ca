//! Where the report goes, and what it shows.

use std::fs;

use super::*;

#[test]
fn the_report_goes_where_it_is_sent() {
    let machine = Machine::with_gpus(1);
    let time = |flags: &[&str]| run(machine.command(&["time"]).args(flags).arg("true"));
    let on_stderr = time(&[]);
    assert!(on_stderr.stdout.is_empty() && on_stderr.stderr.contains("Elapsed"));
    let on_stdout = time(&["-o", "-"]);
    assert!(on_stdout.stdout.contains("Elapsed") && !on_stdout.stderr.contains("Elapsed"));

    let file = machine.write("report.json", "x".repeat(10_000));
    assert_eq!(time(&["--json", "--output", "report.json"]).expect_code(0).stdout, "");
    let report: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(report["processes"][0]["pid"], report["executed_process_pid"]);
    assert_eq!(report["processes"][0]["command"], "true");
}

#[test]
fn an_unwritable_output_fails_before_the_command_starts() {
    let machine = Machine::with_gpus(1);
    let done = run(machine.command(&["time", "-o", "missing/report"]).args(["touch", "ran"]));
    assert_mentions(&done.expect_code(1).stderr, &["missing/report", "-o"]);
    assert!(!machine.path("ran").exists());
}

#[test]
fn a_report_that_a_full_disk_refuses_is_shown_instead() {
    let done = run(Machine::with_gpus(1).command(&["time", "-o", "/dev/full"]).arg("true"));
    assert_mentions(&done.expect_code(1).stderr, &["Elapsed", "No space left"]);
}

#[test]
fn the_text_has_each_figure_and_no_secret_or_escape_code() {
    let machine =
        Machine::with_gpu(|gpu| (gpu.util_pct, gpu.throttle_reasons) = (Some(71), Some(4)));
    let mut command = machine.command(&["time", "--poll", "20ms"]);
    let time = Running::start(command.args([Worker::program(), "a", "--token=hush", "\x1b[2J"]));
    let worker = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 0, &[(worker.pid, 900)]);
    worker.order("exit 0");
    let text = time.wait().expect_code(0).stderr;
    let pid = worker.pid.to_string();
    assert_mentions(&text, &["Peak GPU memory  900 MiB", "900 of 81559 MiB", "71%", &pid]);
    assert_mentions(&text, &["(sw_power_cap)", "--token=*** \\x1b[2J", "Machine's RAM", "Energy"]);
}

#[test]
fn log_dir_records_the_run_as_normal_logs() {
    let machine = Machine::with_gpus(2);
    let time =
        time_script(&machine, &["--log-dir", "logs", "--interval", "100ms"], "exec $WORKER a");
    let worker = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 1, &[(worker.pid, 900)]);
    wait_until("a few rows", || machine.logs().of_process(worker.pid).len() >= 3);
    worker.order("exit 0");
    time.wait().expect_code(0);
    let logs = machine.logs();
    assert_unbroken(&logs.of_gpu(0));
    assert_eq!(highest(&logs.of_process(worker.pid), "gpu_memory_max_mib"), Some(900.0));
    logs.events.last().unwrap().expect(&[("event", "stopped")]);
}
