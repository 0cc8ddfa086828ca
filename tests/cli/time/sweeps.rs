//! Many runs into one file or one log directory.

use std::fs;

use super::*;

const HEADER: &str = "label,command,host,start_time,elapsed_time,exit_code,peak_gpu_memory_mib,\
    peak_cpu_memory_mib,energy_j,gpu_time_s,idle_time_s,user_time_s,system_time_s,\
    gpu_count,peak_memory_per_gpu_mib,mean_util_pct,co2_kg";

fn append(machine: &Machine, file: &str, label: &str, script: &str) -> Running {
    let flags = ["time", "--host", HOST, "--label", label, "--append", "-o", file];
    Running::start(
        machine.command(&flags).args(["sh", "-c", script]).env("WORKER", Worker::program()),
    )
}

fn read(machine: &Machine, file: &str) -> String {
    fs::read_to_string(machine.path(file)).unwrap()
}

fn records(text: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect()
}

#[test]
fn a_row_has_the_runs_figures_and_keeps_text_as_text() {
    // Under load the driver may take half of so short a run to start, which leaves its sums unknown.
    let text = wait_for("a run that was read throughout", || {
        let machine = Machine::with_gpus(1);
        let time = append(&machine, "runs.csv", "=a,\"b\"", "exec $WORKER a --token=hush");
        let worker = Worker::find(&machine, "a");
        hold_on_gpu(&machine, 0, &[(worker.pid, 900)]);
        machine.wait_for_calls("GetMemoryInfo", 10);
        worker.order("exit 3");
        let done = time.wait().expect_code(3);
        assert_eq!(done.stdout, "");
        (!done.stderr.contains("sums are unknown")).then(|| read(&machine, "runs.csv"))
    });
    assert_eq!(text.lines().next(), Some(HEADER));
    let row = &records(&text)[0];
    let command = "sh -c exec $WORKER a --token=***";
    assert_eq!([&row[0], &row[1], &row[2]], ["'=a,\"b\"", command, HOST]);
    assert_eq!([&row[5], &row[6]], ["3", "900.0"]);
    chrono::DateTime::parse_from_rfc3339(&row[3]).unwrap();
    for column in [4, 7, 8, 9, 10] {
        assert!(row[column].parse::<f64>().unwrap() > 0.0, "{row:?}");
    }
}

#[test]
fn parallel_runs_give_one_header_and_a_row_each() {
    let machine = Machine::with_gpus(1);
    let labels = ["1", "2", "3", "4", "5", "6"];
    let runs = labels.map(|label| append(&machine, "runs.csv", label, "true"));
    runs.iter().for_each(|time| drop(time.wait().expect_code(0)));
    let rows = records(&read(&machine, "runs.csv"));
    let mut found: Vec<_> = rows.iter().map(|row| &row[0]).collect();
    found.sort_unstable();
    assert_eq!(found, labels);
}

#[test]
fn append_follows_the_header_of_a_file_that_a_spreadsheet_saved() {
    let machine = Machine::with_gpus(1);
    for (saved, added) in [
        ("\u{feff}Exit Code,notes,\" Label\"\r\n1,slow,old\r\n", "0,,\"new\"\r\n"),
        ("host,label\nx,old", "\nnode1,\"new\"\n"),
    ] {
        machine.write("runs.csv", saved);
        let done = append(&machine, "runs.csv", "new", "true").wait().expect_code(0);
        assert_eq!(done.stderr.contains("header has no command"), saved.contains("notes"));
        assert_eq!(read(&machine, "runs.csv"), format!("{saved}{added}"));
    }
}

#[test]
fn a_file_that_is_no_table_of_runs_is_refused_before_the_command_starts() {
    let machine = Machine::with_gpus(1);
    for (content, cause) in [
        ("label;elapsed_time\nold;1,5\n", "commas"),
        ("\nElapsed          1.00 s\n", "not the header"),
        ("timestamp,host,gpu_uuid,energy_j\n", "recorder's logs"),
    ] {
        machine.write("runs.csv", content);
        let refused = append(&machine, "runs.csv", "new", "touch ran").wait().expect_code(1);
        assert_mentions(&refused.stderr, &["runs.csv", cause]);
        assert_eq!(read(&machine, "runs.csv"), content);
    }
    assert!(!machine.path("ran").exists());
}

#[test]
fn a_format_other_than_the_files_is_refused_before_the_command_starts() {
    let machine = Machine::with_gpus(1);
    let time = |format: &str, flags: &[&str]| {
        run(machine.command(&["time", "-o", "runs", "--format", format]).args(flags))
    };
    for (held, cause) in
        [("csv", "CSV table"), ("json", "document"), ("jsonl", "lines of JSON"), ("text", "text")]
    {
        time(held, &["true"]).expect_code(0);
        let before = read(&machine, "runs");
        for added in ["csv", "jsonl", "text"].into_iter().filter(|&added| added != held) {
            let refused = time(added, &["--append", "touch", "ran"]).expect_code(1);
            assert_mentions(&refused.stderr, &[if added == "csv" { "header" } else { cause }]);
            assert_eq!(read(&machine, "runs"), before);
        }
    }
    assert!(!machine.path("ran").exists());
    let long = format!("{{\"label\": \"{}\"}}\n", "x".repeat(100_000));
    for content in ["\u{feff}\r\n{\"label\": \"a\"}\r\n", "\n", long.as_str()] {
        machine.write("runs", content);
        time("json", &["--append", "true"]).expect_code(0);
    }
}

#[test]
fn with_append_the_format_follows_the_extension() {
    let machine = Machine::with_gpus(1);
    for file in ["runs.jsonl", "runs.json", "runs.txt"] {
        for label in ["a", "b"] {
            append(&machine, file, label, "true").wait().expect_code(0);
        }
    }
    for file in ["runs.jsonl", "runs.json"] {
        let parse = |line| serde_json::from_str::<Value>(line).unwrap();
        let text = read(&machine, file);
        let reports: Vec<_> = text.lines().map(parse).collect();
        assert_eq!([&reports[0]["label"], &reports[1]["label"]], ["a", "b"]);
        assert_eq!([&reports[1]["command"], &reports[1]["host"]], ["sh -c true", HOST]);
        reports[1]["start_time"]
            .as_str()
            .unwrap()
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap();
    }
    assert_eq!(read(&machine, "runs.txt").matches("Elapsed").count(), 2);
}

#[test]
fn the_extension_chooses_the_format_unless_a_flag_does() {
    let machine = Machine::with_gpus(1);
    let time = |flags: &[&str]| run(machine.command(&["time"]).args(flags).arg("true"));
    for (file, start) in
        [("r.json", "{\n"), ("r.csv", HEADER), ("r.log", "Elapsed"), ("r", "Elapsed")]
    {
        assert!(!time(&["-o", file]).expect_code(0).stderr.contains("probably"));
        assert!(read(&machine, file).starts_with(start), "{file}");
    }
    time(&["-o", "r.json", "--format", "text"]).expect_code(0);
    assert!(read(&machine, "r.json").starts_with("Elapsed"));
    let refused = run(machine.command(&["time", "-o", "r.html"]).args(["touch", "ran"]));
    assert_mentions(&refused.expect_code(2).stderr, &["writes no .html", ".csv"]);
    assert!(!machine.path("ran").exists() && !machine.path("r.html").exists());
    let table = time(&["--format", "csv"]).expect_code(0).stdout;
    assert!(table.starts_with(HEADER) && records(&table).len() == 1, "{table}");
    assert_eq!(time(&["--format", "jsonl"]).stdout.lines().count(), 1);
    assert!(time(&["--format", "json"]).json()["label"].is_null());
    time(&["--append"]).expect_code(2);
}

#[test]
fn runs_share_a_log_directory_and_its_lock_says_who_records() {
    let machine = Machine::with_gpus(1);
    let flags = ["--log-dir", "logs", "--host", HOST, "--interval", "100ms"];
    let role = || {
        let mut status = gpulogd();
        status.args(["status", "--json", "--host", HOST, "--log-dir"]).arg(machine.log_dir());
        run(&mut status).json()["role"].clone()
    };
    let first = time_script(&machine, &flags, "exec $WORKER a");
    wait_until("a row", || !machine.logs().gpus.is_empty());
    let second = time_script(&machine, &flags, "exit 4").wait().expect_code(4);
    assert_mentions(&second.stderr, &["already recording", &first.pid().to_string()]);
    assert_eq!(second.json()["exit_code"], 4);
    wait_until("the state of time", || role() == "time");
    Worker::find(&machine, "a").order("exit 0");
    first.wait().expect_code(0);
    assert_eq!(machine.logs().events_named("started").len(), 1);

    let _recorder = machine.record(&[]);
    wait_until("the recorder's state", || role() == "recorder");
}

#[test]
fn a_row_has_what_it_takes_to_choose_a_batch_size() {
    let machine = Machine::with_gpus(3);
    machine.change_gpu(0, |gpu| (gpu.util_pct, gpu.memory_other_mib) = (Some(60), 30_000));
    machine.change_gpu(1, |gpu| gpu.util_pct = Some(80));
    let flags =
        ["time", "--gpus=0-2", "--poll=20ms", "--co2-per-kwh=400", "--append", "-o", "runs.csv"];
    let mut command = machine.command(&flags);
    let time = Running::start(command.args(["sh", "-c", "$0 a & $0 b", Worker::program()]));
    let [a, b] = ["a", "b"].map(|name| Worker::find(&machine, name));
    hold_on_gpu(&machine, 0, &[(a.pid, 4000), (b.pid, 500)]);
    hold_on_gpu(&machine, 1, &[(b.pid, 3000)]);
    machine.wait_for_calls("GetMemoryInfo", 30);
    a.order("exit 0");
    b.order("exit 0");
    time.wait().expect_code(0);
    let row = &Row::parse_all(read(&machine, "runs.csv").as_bytes())[0];
    row.expect(&[
        ("peak_gpu_memory_mib", "7500.0"),
        ("gpu_count", "2"),
        ("peak_memory_per_gpu_mib", "4500.0"),
    ]);
    assert_near(row.number("mean_util_pct").unwrap(), 70.0, 5.0);
    assert_eq!(row.number("co2_kg").is_some(), row.number("energy_j").is_some());

    let old = HEADER.split(",gpu_count").next().unwrap();
    machine.write("runs.csv", format!("{old}\n"));
    let done = run(machine.command(&flags).arg("true")).expect_code(0);
    assert_mentions(&done.stderr, &["header has no co2_kg,"]);
    assert_eq!(records(&read(&machine, "runs.csv"))[0].len(), 13);
}

#[test]
fn the_co2_is_that_of_the_runs_energy() {
    let done = until_known("/energy_j", || {
        let machine = Machine::with_gpus(1);
        let flags = ["--gpus=0", "--poll=100ms", "--co2-per-kwh=400"];
        let mut command = machine.command(&[&["time", "--json"], &flags[..]].concat());
        let time = Running::start(command.args([Worker::program(), "a"]));
        let worker = Worker::find(&machine, "a");
        hold_on_gpu(&machine, 0, &[(worker.pid, 900)]);
        machine.wait_for_calls("GetMemoryInfo", 5);
        worker.order("exit 0");
        time.wait()
    });
    let report = done.json();
    assert_near(number(&report["co2_kg"]) / number(&report["energy_j"]) * 3.6e6, 0.4, 1e-9);
    assert!(time_script(&Machine::with_gpus(1), &[], "true").wait().json()["co2_kg"].is_null());
}

#[test]
fn a_run_that_outlasts_the_one_that_records_goes_on_with_the_logs() {
    let machine = Machine::with_gpus(1);
    let flags = ["--log-dir", "logs", "--host", HOST, "--interval", "100ms", "--label"];
    let time = |label, script| time_script(&machine, &[&flags[..], &[label]].concat(), script);
    let first = time("first", "exec $WORKER a");
    wait_until("a row", || !machine.logs().gpus.is_empty());
    let second = time("second", r#"echo train >>"$GPULOGD_MARKS"; exec $WORKER b"#);
    let worker = Worker::find(&machine, "b");
    Worker::find(&machine, "a").order("exit 0");
    first.wait().expect_code(0);
    wait_until("the second to record", || machine.logs().events_named("started").len() == 2);
    worker.order("exit 3");
    second.wait().expect_code(3);

    let logs = machine.logs();
    let last = logs.runs.iter().rfind(|row| row.text("name") == "second").unwrap();
    last.expect(&[("ending", "failed"), ("exit_code", "3")]);
    assert_eq!(logs.events_named("phase")[0].text("message"), "train");
    let mut spans: Vec<_> =
        logs.gpus.iter().map(|row| (row.time("interval_start"), row.time("timestamp"))).collect();
    spans.sort();
    assert!(spans.is_sorted_by(|earlier, later| earlier.1 <= later.0), "{spans:?}");
}
