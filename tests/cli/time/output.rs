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
fn the_text_lists_the_runs_own_gpus_and_sums_up_the_rest() {
    // A loaded machine can leave a hole in the readings.
    let text = wait_for("a run whose figures are all known", || {
        let machine = Machine::with_gpus(4);
        let mut command = machine.command(&["time", "--poll", "20ms", "--label", "bs8\x1b"]);
        let time = Running::start(command.args([Worker::program(), "a"]));
        let worker = Worker::find(&machine, "a");
        hold_on_gpu(&machine, 2, &[(worker.pid, 900)]);
        machine.wait_for_calls("GetMemoryInfo", 200);
        worker.order("exit 0");
        Some(time.wait().expect_code(0).stderr).filter(|text| !text.contains("sums are unknown"))
    });
    let gpu_lines: Vec<_> = text.lines().filter(|line| line.contains("of 81559 MiB")).collect();
    assert!(matches!(gpu_lines[..], [line] if line.trim_start().starts_with("2 ")), "{text}");
    assert_mentions(&text, &["Not used by the run: GPUs 0, 1, 3 (", " J)", "bs8\\x1b"]);
    assert_mentions(&text, &["CPU time", "100% of it idle"]);
}

#[test]
fn gpus_narrows_the_report_and_a_mistake_in_it_starts_nothing() {
    let machine = Machine::with_gpus(3);
    let report = time_script(&machine, &["--gpus", "1"], "true").wait().expect_code(0).json();
    assert_eq!(report["gpus"].as_array().unwrap().len(), 1);
    assert_eq!(report["gpus"][0]["gpu_index"], 1);
    let refused = time_script(&machine, &["--gpus", "7"], "touch ran").wait().expect_code(2);
    assert_mentions(&refused.stderr, &["'7' for --gpus"]);
    assert!(!machine.path("ran").exists());
}

#[test]
fn the_demo_needs_no_driver_and_says_that_it_is_simulated() {
    let done = run(gpulogd().args(["time", "--demo", "--json", "sleep", "0.3"])).expect_code(0);
    assert!(number(&done.json()["peak_gpu_memory_mib"]) > 0.0, "{}", done.stdout);
    assert_mentions(&done.stderr, &["simulated"]);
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
