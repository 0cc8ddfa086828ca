//! What a report says of the time that it has no rows for.

use model::rows::{GpuRow, ProcessRow};
use serde_json::json;

use super::scratch::*;
use crate::support::assert_mentions;

/// From `hour(2)` to `hour(26)`.
const DAY: &str = "--since 2026-03-14 --until 2026-03-15";

fn write_host(logs: &Scratch, host: &str, hours: std::ops::Range<i64>) {
    let name = format!("gpus-{host}-{}.csv", hour(hours.start).unwrap().format("%Y%m%dT%H%M%SZ"));
    let row = |index, start| GpuRow { host: host.into(), ..gpu_row(index, start) };
    logs.write(&name, csv(&hours.flat_map(|at| [row(0, at), row(1, at)]).collect::<Vec<_>>()));
}

#[test]
fn a_host_that_was_down_for_the_whole_range_counts_and_is_named() {
    let logs = Scratch::new();
    write_host(&logs, "up", 0..30);
    write_host(&logs, "down", -60..-50);
    write_host(&logs, "retired", -800..-790);
    write_host(&logs, "later", 40..42);
    let report = logs.report(&format!(". --by user {DAY}"));
    assert_eq!(report.json["coverage_pct"], 50.0);
    assert_eq!(report.json["silent_hosts"], json!(["down"]));
    assert_mentions(&report.warnings.join(" "), &["down end 2026-03-11 20:00:00"]);
    let screen = logs.run(&format!(". {DAY}")).stdout;
    assert_mentions(&screen, &["4 GPUs, 50.0% covered (no rows from down)"]);
    assert_mentions(&logs.run(&format!(". {DAY} --format html")).stdout, &["no rows from down"]);
    assert_eq!(logs.report(&format!(". {DAY} --host up")).json["coverage_pct"], 100.0);
    assert_mentions(logs.report(&format!(". {DAY} --host up,down")).only_warning(), &["down end"]);
    assert_mentions(logs.report(&format!(". {DAY} --host down")).only_warning(), &["down end"]);
}

#[test]
fn a_silent_host_is_named_under_a_filter_on_processes_too() {
    let logs = Scratch::new();
    write_host(&logs, "node1", 0..30);
    write_host(&logs, "unused", 0..30);
    write_host(&logs, "down", -60..-50);
    logs.write(PROCESSES, csv(&[0, 3].map(|at| process_row("demo-ada", 1, at, 1.0))));
    let report = logs.report(&format!(". --by host --user demo-ada {DAY}"));
    assert_eq!(report.json["silent_hosts"], json!(["down"]));
    assert_eq!(report.json["coverage_pct"], json!(null));
    assert_mentions(report.only_warning(), &["down end"]);
}

#[test]
fn a_host_that_stops_early_is_silent_and_a_bill_says_what_each_host_lacks() {
    let logs = Scratch::new();
    write_host(&logs, "up", 2..26);
    write_host(&logs, "died", 2..20);
    write_host(&logs, "holed", 2..10);
    write_host(&logs, "holed", 13..26);
    let report = logs.report(&format!(". --by host --figures coverage_pct {DAY}"));
    assert_eq!(report.json["silent_hosts"], json!(["died"]));
    assert_eq!(report.column("host"), json!(["died", "holed", "up"]));
    report.expect("coverage_pct", AS_IS, &[75.0, 87.5, 100.0]);
    let bill = logs.run(&format!(". --price-per-gpu-hour 1 {DAY}")).stdout;
    assert_mentions(&bill, &["billed to no one: 12.0 of died", "6.00 of holed"]);
}

#[test]
fn time_before_a_hosts_first_row_is_missing_only_if_it_has_earlier_logs() {
    let logs = Scratch::new();
    write_host(&logs, "up", 2..26);
    write_host(&logs, "new", 20..26);
    write_host(&logs, "cut", 14..26);
    let notes = |range: &str| {
        let report = logs.report(&format!(". --by host --price-per-gpu-hour 1 {range}"));
        json!(report.json["cost_notes"].as_array().unwrap()[1..])
    };
    let begun = "The logs begin only at 2026-03-14 12:00:00 on cut, 2026-03-14 18:00:00 on new.";
    assert_eq!([notes(DAY), notes("--until 2026-03-15")], [json!([begun]), json!([begun])]);
    write_host(&logs, "cut", -2000..-1999);
    let lacked = "GPU-hours without logs are billed to no one: 24.0 of cut.";
    assert_eq!(notes(DAY), json!([lacked, "The logs begin only at 2026-03-14 18:00:00 on new."]));
}

#[test]
fn a_lost_gpu_has_logs_and_no_readings() {
    let lost = |at| GpuRow { status: "lost".into(), duration_s: Some(0.0), ..gpu_row(1, at) };
    let mut rows = Vec::new();
    for at in 2..26 {
        rows.extend([gpu_row(0, at), if at < 10 { gpu_row(1, at) } else { lost(at) }]);
    }
    let logs = Scratch::with(GPUS, csv(&rows));
    let bill = logs.run(&format!(". --by host --price-per-gpu-hour 1 {DAY}")).stdout;
    assert_mentions(&bill, &["a GPU gave no readings: 16.0 of node1."]);
    assert!(!bill.contains("without logs"), "{bill}");
}

#[test]
fn a_model_is_full_while_none_of_its_gpus_is_free() {
    let logs = Scratch::new();
    let row = |host: &str, at, busy| GpuRow {
        host: host.into(),
        gpu_uuid: format!("GPU-{host}"),
        process_count: Some(i64::from(busy)),
        ..gpu_row(0, at)
    };
    for (host, busy) in [("a", 0..4), ("b", 1..6)] {
        let rows: Vec<_> = (0..8).map(|at| row(host, at, busy.contains(&at))).collect();
        logs.write(&GPUS.replace("node1", host), csv(&rows));
    }
    logs.report(". --by model --figures full_hours").expect("full_hours", AS_IS, &[3.0]);
    logs.report(". --by host --figures full_hours").expect("full_hours", AS_IS, &[4.0, 5.0]);
}

#[test]
fn coverage_is_of_the_range_asked_for_and_never_over_100_percent() {
    let logs = Scratch::new();
    write_host(&logs, "a", 2..8);
    assert_mentions(&logs.run(&format!(". {DAY}")).stdout, &["25.0% covered of the 1d asked for"]);
    assert_eq!(logs.report(". --since 2026-03-14").json["coverage_pct"], 100.0);
    let unaligned = logs.report(". --since 2026-03-14T00:30:00Z --until 2026-03-14T02:30:00Z");
    assert_eq!(unaligned.json["coverage_pct"], 100.0);
    let long = GpuRow { duration_s: Some(3607.0), ..gpu_row(0, 0) };
    assert_mentions(&Scratch::with(GPUS, csv(&[long])).run(".").stdout, &[" 100.0% covered"]);
}

#[test]
fn single_readings_have_unknown_hours_and_energy() {
    let reading = |at| GpuRow {
        timestamp: hour(at),
        duration_s: Some(0.0),
        energy_j: Some(0.0),
        ..gpu_row(0, at)
    };
    let seen = |at| ProcessRow { timestamp: hour(at), ..process_row("demo-ada", 1, at, 0.0) };
    let logs = Scratch::with(GPUS, csv(&[reading(0), reading(1)]));
    logs.write(PROCESSES, csv(&[seen(0), seen(1)]));
    let report = logs.report(". --price-per-kwh 1");
    for unknown in ["hours", "energy_kwh", "throttled_hours", "cost"] {
        report.expect(unknown, AS_IS, &[UNKNOWN]);
    }
    report.expect("mean_power_w", AS_IS, &[1000.0]);
    assert_mentions(report.only_warning(), &["node1", "--count 1", "leave gpulogd running"]);
    for flags in ["--by user", "--by user --user demo-ada"] {
        logs.report(&format!(". {flags}")).expect("gpu_hours", AS_IS, &[UNKNOWN]);
    }
    logs.write(GPUS, csv(&[reading(0), gpu_row(0, 0)]));
    assert_eq!(logs.report(".").warnings, [""; 0]);
}
