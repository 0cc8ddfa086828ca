//! Logs that do not say which GPU, or which machine, a row is of.

use serde_json::json;

use super::scratch::*;
use crate::support::assert_mentions;

/// Ten queries of three GPUs, which use 100, 200 and 300 MiB.
fn bursts() -> Vec<String> {
    let line =
        |n: usize| format!("2026/03/14 12:00:{:02}.00{}, {}00 MiB\n", n / 3, n % 3, n % 3 + 1);
    (0..30).map(line).collect()
}

fn report_on(lines: &[String], flags: &str) -> Report {
    let logs = Scratch::with("log", format!("timestamp, memory.used [MiB]\n{}", lines.concat()));
    logs.report(&format!("log {flags}"))
}

#[test]
fn rows_in_a_burst_are_separate_gpus_in_any_order() {
    let reversed: Vec<_> = bursts().into_iter().rev().collect();
    let mut by_memory = bursts();
    by_memory.sort_by_key(|line| line[25..].to_owned());
    for lines in [bursts(), reversed, by_memory] {
        let report = report_on(&lines, "");
        report.expect("peak_memory_mib", AS_IS, &[100.0, 200.0, 300.0]);
        report.expect("hours", SECONDS, &[9.0; 3]);
        assert_mentions(report.only_warning(), &["inferred 3 GPUs"]);
    }
}

#[test]
fn a_burst_that_lacks_a_row_is_not_guessed_at() {
    let mut lines = bursts();
    lines.remove(12);
    let report = report_on(&lines, "");
    report.expect("peak_memory_mib", AS_IS, &[100.0, 200.0, 300.0]);
    assert_mentions(report.only_warning(), &["2 damaged rows", "line 14"]);
}

#[test]
fn without_times_repeated_headers_or_a_flag_part_the_gpus() {
    let block = "memory.used [MiB]\n100 MiB\n200 MiB\n";
    Scratch::with("log", block.repeat(3)).report("log").expect("samples", AS_IS, &[3.0, 3.0]);
    let logs = Scratch::with("log", format!("{block}100 MiB\n200 MiB\n"));
    assert_mentions(logs.report("log").only_warning(), &["one GPU's", "--assume-gpus"]);
    logs.report("log --assume-gpus 2").expect("peak_memory_mib", AS_IS, &[100.0, 200.0]);
}

#[test]
fn bus_ids_tell_gpus_apart() {
    let text = "pci.bus_id, memory.used [MiB]\n00000000:B3:00.0, 200\n00000000:1A:00.0, 100\n";
    Scratch::with("log", text).report("log").expect("peak_memory_mib", AS_IS, &[100.0, 200.0]);
}

#[test]
fn logs_of_the_same_time_are_of_different_machines() {
    let logs = Scratch::with("alpha.log", fixture("dmon.log"));
    logs.write("beta.log", fixture("dmon.log"));
    assert_eq!(logs.report(".").column("host"), json!(["alpha", "beta"]));
    logs.write("beta.log", fixture("dmon.log").replace("20260314", "20260315"));
    logs.report(".").expect("samples", AS_IS, &[12.0]);
}

#[test]
fn unlike_gpus_that_take_turns_are_not_merged() {
    for (header, first, second) in [
        ("name", "Demo 80", "Demo 16"),
        ("serial", "1320000000001", "1320000000002"),
        ("memory.total [MiB]", "81559 MiB", "16384 MiB"),
    ] {
        let rows = format!("{first}, 90 %\n{second}, 10 %\n").repeat(3);
        let logs = Scratch::with("log", format!("{header}, utilization.gpu [%]\n{rows}"));
        logs.report("log").expect("mean_util_pct", AS_IS, &[90.0, 10.0]);
    }
}

#[test]
fn gpus_whose_query_fills_the_period_are_told_apart_by_their_memory() {
    let line = |n: usize| {
        let millis = n / 4 * 100 + n % 4 * 20;
        format!("2026/03/14 12:00:{:02}.{:03}, {} MiB\n", millis / 1000, millis % 1000, 1 + n % 2)
    };
    let report = report_on(&(0..80).map(line).collect::<Vec<_>>(), "");
    report.expect("peak_memory_mib", AS_IS, &[1.0, 2.0, 1.0, 2.0]);
    report.expect("hours", SECONDS, &[1.9; 4]);
}

#[test]
fn one_gpu_read_faster_than_its_times_can_show_stays_one() {
    for period in [130, 530] {
        let line = |millis: usize| format!("2026/03/14 12:00:{:02}, 100 MiB\n", millis / 1000);
        let lines: Vec<_> = (0..60_000).step_by(period).map(line).collect();
        let report = report_on(&lines, "");
        report.expect("samples", AS_IS, &[lines.len() as f64]);
        report.expect("hours", SECONDS, &[59.0]);
    }
}

#[test]
fn a_process_on_two_unnamed_gpus_does_not_take_the_others_share() {
    let query = |second| {
        let lines = [(1, 1), (1, 2), (3, 1), (3, 3)];
        lines
            .map(|(ms, pid)| format!("2026/03/14 12:00:{second}.00{ms}, {pid}, 100 MiB\n"))
            .concat()
    };
    let text = format!("timestamp, pid, used_gpu_memory [MiB]\n{}{}", query(10), query(50));
    let report = Scratch::with("log", text).report("log");
    report.expect("gpu_hours", SECONDS, &[20.0, 10.0, 10.0]);
    assert_mentions(report.only_warning(), &["lists a PID twice"]);
}

#[test]
fn a_load_or_a_count_of_rows_is_not_a_gpus_index() {
    for (name, first) in [("gpu", 55), ("index", 0)] {
        let line = |n: usize| format!("{},{},100\n", first + n, 1_773_489_600 + n);
        let text = format!("{name},time,gpu_power_w\n{}", (0..41).map(line).collect::<String>());
        let report = Scratch::with("log", text).report("log");
        report.expect("energy_kwh", JOULES, &[4000.0]);
        assert_mentions(report.only_warning(), &["ignored", name]);
    }
}

const BY_INDEX: &str = "index, name, memory.used [MiB], utilization.gpu [%]\n";

#[test]
fn two_models_under_one_index_are_two_gpus() {
    let rows = "0, Small, 10 MiB, 10 %\n0, Large, 70 MiB, 80 %\n0, Small, 30 MiB, 20 %\n";
    let report = Scratch::with("log", format!("{BY_INDEX}{rows}")).report("log --by gpu");
    let gpus: Vec<_> = report
        .rows
        .iter()
        .map(|it| format!("{} {}", it["gpu_name"], it["peak_memory_mib"]))
        .collect();
    assert_eq!(gpus, ["\"Large\" 70.0", "\"Small\" 30.0"]);
}

#[test]
fn a_row_that_lost_its_index_is_damage_and_no_further_gpu() {
    for torn in 0..4 {
        let row = |number| {
            if number == torn { ", Small, 10 MiB, 10 %\n" } else { "0, Small, 10 MiB, 10 %\n" }
        };
        let text = BY_INDEX.to_owned() + &(0..4).map(row).collect::<String>();
        let report = Scratch::with("log", text).report("log --by gpu");
        report.expect("samples", AS_IS, &[3.0]);
        assert_mentions(&report.warnings.concat(), &["1 damaged row"]);
    }
}

#[test]
fn logs_of_gpus_and_of_processes_give_one_total_however_they_name_the_gpu() {
    let lines = |cells: &str| {
        (0..3)
            .map(|minute| format!("2026/03/14 12:0{minute}:00.000, {cells}\n"))
            .collect::<String>()
    };
    for (columns, cells, is_matched) in
        [("index, uuid", "0, GPU-0a", true), ("uuid", "GPU-0a", false)]
    {
        let logs = Scratch::with(
            "gpus",
            format!("timestamp, {columns}, power.draw\n{}", lines(&format!("{cells}, 90 W"))),
        );
        logs.write(
            "apps",
            format!("timestamp, index, pid, used_gpu_memory\n{}", lines("0, 7, 100 MiB")),
        );
        for by in ["gpu", "process", "gpu,process"] {
            let report = logs.report(&format!("gpus apps --by {by} --figures hours"));
            let seconds: f64 =
                report.rows.iter().map(|row| row["hours"].as_f64().unwrap() * 3600.0).sum();
            assert_eq!(seconds.round(), 120.0, "{report:#?}");
            let says_so = report.warnings.concat().contains("share no GPU column");
            assert_eq!(says_so, !is_matched && by != "gpu", "{report:#?}");
        }
    }
}
