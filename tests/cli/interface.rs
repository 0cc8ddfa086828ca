//! Everything that a release offered is still there.
//!
//! Each test lists what the binary offers, and compares that with what it listed for each release.
//! `SAVE_INTERFACE=DIR cargo test interface::` writes the lists of a new release.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use clap::CommandFactory;
use gpulogd::cli::Cli;
use nvml_sim::{Effect, Instance, Process, code};
use serde_json::Value;

use crate::metrics::client::{Client, LISTEN};
use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const RELEASES: [&str; 3] = ["0.1.0", "0.2.0", "0.3.0"];
const COMMANDS: [&str; 16] = [
    "",
    "time",
    "watch",
    "top",
    "free",
    "runs",
    "plot",
    "report",
    "explain",
    "events",
    "export",
    "status",
    "stop",
    "doctor",
    "completions",
    "man-pages",
];
const REPORT_KEYS: &str = "gpu host model day week month weekday hour user account partition job \
                           container pod unit process day,user gpu,user";
const PRICES: &str = "--price-per-kwh 1 --price-per-gpu-hour 1";

/// Names, by what offers them.
type Offered = BTreeMap<String, BTreeSet<String>>;

/// A list has a line `subject: name name …` for each subject. The binary may offer more.
#[track_caller]
fn assert_still_offered(list: &str, offered: &Offered) {
    if let Some(directory) = std::env::var_os("SAVE_INTERFACE") {
        let line = |(subject, names): (&String, &BTreeSet<String>)| {
            format!("{subject}: {}\n", Vec::from_iter(names.iter().cloned()).join(" "))
        };
        fs::write(Path::new(&directory).join(list), String::from_iter(offered.iter().map(line)))
            .unwrap();
    }
    let read = |release| fs::read_to_string(format!("{FIXTURES}/interface-{release}/{list}"));
    let released = RELEASES.map(|release| read(release).unwrap());
    assert!(released.iter().all(|list| !list.is_empty()));
    for line in released.concat().lines() {
        let (subject, names) = line.split_once(": ").unwrap();
        let Some(now) = offered.get(subject) else { panic!("{subject} is gone") };
        for name in names.split(' ') {
            assert!(now.contains(name), "{subject} has lost {name}; it has {now:?}");
        }
    }
}

fn output_of(args: &str) -> Finished {
    run(gpulogd().args(args.split_whitespace()).current_dir(FIXTURES)).expect_code(0)
}

/// Each flag that a command takes, whether or not its help has room for it, and each listed value
/// as `--flag=value`.
fn flags_of(command: &str) -> BTreeSet<String> {
    let mut recorder = Cli::command();
    recorder.build();
    let mut flags = BTreeSet::new();
    for arg in recorder.find_subcommand(command).unwrap_or(&recorder).get_arguments() {
        flags.extend(arg.get_short().map(|letter| format!("-{letter}")));
        let Some(name) = arg.get_long() else { continue };
        flags.insert(format!("--{name}"));
        if arg.get_action().takes_values() {
            flags.extend(
                arg.get_possible_values().iter().map(|it| format!("--{name}={}", it.get_name())),
            );
        }
    }
    flags
}

#[test]
fn every_command_keeps_its_flags_and_their_values() {
    let flags = COMMANDS.map(|name| (format!("gpulogd {name}").trim().to_owned(), flags_of(name)));
    assert_still_offered("flags.txt", &flags.into());
}

#[test]
fn every_setting_is_still_read_from_a_variable_and_from_the_file() {
    // No setting can use this value, so the recorder names it if it has read it.
    const BAD: &str = "/dev/null/bad";
    let machine = Machine::with_gpus(1);
    let is_read = |name: &str, config: &str| {
        machine.write("config.toml", config);
        let mut command = gpulogd();
        command.args(["--config", "config.toml"]).current_dir(machine.path(""));
        if name != "count" {
            command.args(["--count", "1"]);
        }
        if name != "nvml_library" {
            command.arg("--nvml-library").arg(machine.library());
        }
        if name != "log_dir" {
            command.arg("--log-dir").arg(machine.log_dir());
        }
        command
            .envs(machine.command(&[]).get_envs().filter_map(|(key, value)| Some((key, value?))));
        if config.is_empty() {
            command.env(format!("GPULOGD_{}", name.to_uppercase()), BAD);
        }
        let said = run(&mut command).stderr + &machine.logs().tail();
        let _ = fs::remove_dir_all(machine.log_dir());
        said.contains(BAD)
    };
    let (mut variables, mut keys) = (BTreeSet::new(), BTreeSet::new());
    for flag in flags_of("") {
        let Some(name) = flag.strip_prefix("--") else { continue };
        let name = name.replace('-', "_");
        if is_read(&name, "") {
            variables.insert(format!("GPULOGD_{}", name.to_uppercase()));
        }
        if is_read(&name, &format!("{name} = '{BAD}'")) {
            keys.insert(name);
        }
    }
    let settings = [("variables".into(), variables), ("keys".into(), keys)];
    assert_still_offered("settings.txt", &settings.into());
}

/// A busy GPU, and one in MIG mode, so that every table has rows and every list has items.
fn machine_with_everything(pid: u32) -> Machine {
    let machine = Machine::with_gpus(2);
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(pid, 2048).busy(50)));
    machine.change_gpu(1, |gpu| gpu.mig = Some(vec![Instance::new(1, 3)]));
    machine
}

/// Every key's path, as `gpus[].gpu_uuid`.
fn keys_of(value: &Value, path: &str) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    match value {
        Value::Array(items) => {
            keys.extend(items.iter().flat_map(|item| keys_of(item, &format!("{path}[]"))));
        }
        Value::Object(members) => {
            for (key, member) in members {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                // Its keys are data: the columns that this GPU cannot fill.
                if key != "empty_columns" {
                    keys.extend(keys_of(member, &path));
                }
                keys.insert(path);
            }
        }
        _ => {}
    }
    keys
}

/// The arguments of a report by each key, with and without prices.
fn reports() -> Vec<String> {
    let mut reports = vec!["report format-1".to_owned()];
    for by in REPORT_KEYS.split(' ') {
        reports.push(format!("report format-1 --by {by}"));
        reports.push(format!("report format-1 --by {by} {PRICES}"));
    }
    reports
}

#[test]
fn json_keeps_its_keys() {
    let mut printed = BTreeMap::new();
    for report in reports() {
        printed.insert(report.clone(), output_of(&format!("{report} --format json")).json());
    }
    for command in ["explain format-1", "report format-1 --by user --figures all"] {
        printed.insert(command.into(), output_of(&format!("{command} --format json")).json());
    }
    for command in ["runs format-1-demo --format json", "top format-1-demo --json"] {
        printed.insert(command.into(), output_of(command).json());
    }
    let workload = Workload::idle();
    let machine = machine_with_everything(workload.pid());
    let doctor = run(&mut machine.command(&["doctor", "--json", "--kmsg", "kmsg"]));
    printed.insert("doctor".into(), doctor.json());

    let time = Running::start(&mut machine.command(&[
        "time",
        "--json",
        "--pid",
        &workload.pid().to_string(),
    ]));
    machine.wait_for_poll();
    time.signal(Signal::INT);
    printed.insert("time".into(), time.wait().json());

    let recorder = machine.record(&[]);
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    recorder.wait_for_event("gpu_lost");
    let status = wait_for("a status with a warning", || {
        let status = run(gpulogd().args(["status", "--json", "--log-dir"]).arg(machine.log_dir()));
        status.stdout.contains("gpu_lost").then(|| status.json())
    });
    printed.insert("status".into(), status);

    let keys = printed.into_iter().map(|(subject, json)| (subject, keys_of(&json, "")));
    assert_still_offered("json.txt", &keys.collect());
}

/// A whole header is one name here, since a CSV must keep exactly its columns.
#[test]
fn csv_keeps_its_headers() {
    let header = |csv: &str| BTreeSet::from([csv.lines().next().unwrap().to_owned()]);
    let mut commands: Vec<_> = reports().iter().map(|it| format!("{it} --format csv")).collect();
    commands.push("export format-1 -o - --layout nvml-py".into());
    commands.push("events format-1 --format csv".into());
    commands.push("runs format-1-demo --format csv".into());
    commands.extend(
        ["activity", "reservations"].map(|it| format!("export format-1 -o - --table {it}")),
    );
    let machine = machine_with_everything(5_000_001);
    machine.record_rows(2, &[]);
    let mut headers = Offered::new();
    for table in ["gpus", "processes", "mig", "events"] {
        let log = fs::read_to_string(&Logs::files_of(table, &machine.log_dir())[0]).unwrap();
        headers.insert(format!("the log {table}"), header(&log));
        commands.push(format!("export format-1 -o - --table {table}"));
        if table != "events" {
            commands.push(format!("export format-1 -o - --table {table} --resample 1h"));
        }
    }
    for command in commands {
        let csv = output_of(&command).stdout;
        headers.insert(command, header(&csv));
    }
    assert_still_offered("csv.txt", &headers);
}

#[test]
fn metrics_keep_their_names_types_and_labels() {
    let machine = machine_with_everything(5_000_001);
    let recorder = machine.record(&LISTEN);
    machine.change_gpu(0, |gpu| gpu.xids.push(31));
    recorder.wait_for_event("xid");
    recorder.wait_for_intervals(3);
    let client = Client::of(&recorder);
    client.scrape_until("the Xid", |samples| samples.of_gpu(0, "last_xid").is_some());

    let mut metrics = Offered::new();
    for line in client.get("/metrics").body.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            let (name, kind) = declaration.split_once(' ').unwrap();
            metrics.entry(name.into()).or_default().insert(format!("({kind})"));
        } else if !line.starts_with('#') {
            let (name, rest) = line.split_once(['{', ' ']).unwrap();
            let labels =
                rest.split("\",").filter_map(|pair| Some(pair.split_once("=\"")?.0.into()));
            metrics.entry(name.into()).or_default().extend(labels);
        }
    }
    assert_still_offered("metrics.txt", &metrics);
}
