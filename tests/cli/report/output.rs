use std::fs;
use std::process::Stdio;

use model::rows::{EventRow, GpuRow, ProcessRow};

use super::scratch::*;
use crate::support::{assert_mentions, gpulogd};

#[test]
fn the_overview_answers_each_question() {
    let logs = Scratch::with_history();
    let event = |severity: &str, event: &str, message: &str| EventRow {
        timestamp: hour(1),
        host: "node1".into(),
        severity: severity.into(),
        event: event.into(),
        message: message.into(),
        ..EventRow::default()
    };
    let lost = event("error", "gpu_lost", "fell off the bus");
    let events = [event("info", "started", "hello"), lost.clone(), lost];
    logs.write("events-node1-20260313T220000Z.csv", csv(&events));
    let screen = logs.run(".").stdout;
    let lines: Vec<_> =
        screen.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "2026-03-13 22:00:00 to 2026-03-14 02:00:00 (UTC): 4h, 2 GPUs, 68.8% covered",
        "node1 1 Simulated GPU 2.00 - 12346 - - -",
        "demo-ben 1.25 1.25 1.25 8000",
        "node1 200 demo-ben 1.25 8000 2026-03-14 01:00:00 python train.py --lr 1,2; \"x\"",
        "node1 0 7.14 0.250",
        "2026-03-13 23:00:00 node1 2 error gpu_lost fell off the bus",
    ] {
        assert!(lines.iter().any(|seen| seen == line), "{line:?} is missing from:\n{screen}");
    }
    assert!(!screen.contains("hello"));
}

#[test]
fn the_overview_of_a_fleet_is_still_one_screen() {
    let logs = Scratch::new();
    for host in 0..40 {
        let mut rows: Vec<_> = (0..8).map(|index| gpu_row(index, 0)).collect();
        rows.iter_mut().for_each(|row| row.host = format!("node{host}"));
        logs.write(&format!("gpus-node{host}-20260313T220000Z.csv"), csv(&rows));
    }
    let screen = logs.run(".").stdout;
    assert_mentions(&screen, &["320 GPUs", "All 40"]);
    assert!(screen.lines().count() < 30, "{screen}");
}

#[test]
fn a_busy_overview_fits_forty_lines_and_puts_heat_before_power_capping() {
    let logs = Scratch::new();
    let throttled = |index| GpuRow {
        throttled_s: Some(if index == 11 { 36.0 } else { 3600.0 }),
        throttle_sw_power_cap_s: Some(if index == 11 { 0.0 } else { 3600.0 }),
        throttle_sw_thermal_s: Some(if index == 11 { 36.0 } else { 0.0 }),
        ..gpu_row(index, 0)
    };
    logs.write(GPUS, csv(&(0..16).map(throttled).collect::<Vec<_>>()));
    let idler = |pid| ProcessRow {
        idle_time_s: Some(9.0),
        ..process_row(&format!("u{pid}"), pid, 0, 0.05)
    };
    logs.write(PROCESSES, csv(&(0..20).map(idler).collect::<Vec<_>>()));
    logs.write(RESERVATIONS, csv(&[reservation_row("u1", 1, 1, 0)]));
    let xid = |code| EventRow {
        timestamp: hour(1),
        host: "node1".into(),
        severity: "error".into(),
        event: "xid".into(),
        code: Some(code),
        message: "long ".repeat(40),
        ..EventRow::default()
    };
    logs.write("events-node1-20260313T220000Z.csv", csv(&(0..9).map(xid).collect::<Vec<_>>()));
    let screen = logs.run(". --price-per-gpu-hour 1").stdout;
    assert!(screen.lines().count() <= 40, "{screen}");
    assert!(screen.lines().all(|line| line.chars().count() <= 120), "{screen}");
    assert_mentions(&screen, &["Reserved  Unused", "sw_thermal h  sw_power_cap h"]);
    let first = screen.lines().skip_while(|line| !line.starts_with("Throttling")).nth(2).unwrap();
    assert_eq!(first.split_whitespace().nth(1), Some("11"), "{screen}");
}

#[test]
fn csv_has_the_documented_columns() {
    let logs = Scratch::with_history();
    assert_eq!(
        logs.run(". --format csv --gpus 1").stdout,
        "host,gpu_index,gpu_uuid,gpu_name,samples,hours,mean_util_pct,peak_memory_mib,\
         mean_power_w,energy_kwh,throttled_hours\nnode1,1,GPU-1,Simulated GPU,2,2.0,,12345.5,,,\n"
    );
    assert!(logs.run(". --format csv --by month,process").stdout.starts_with(
        "month,host,process_id,pid,user,command,gpu_hours,idle_gpu_hours,energy_kwh,\
         peak_process_memory_mib\n2026-03,node1,0badb007-100-1,100,demo-ada,"
    ));
}

#[test]
fn text_from_a_log_stays_text() {
    let busy = process_row("=1+1", 100, 0, 1.0);
    let row = ProcessRow { command: "ESCAPE".into(), idle_time_s: Some(60.0), ..busy };
    let logs = Scratch::with(PROCESSES, csv(&[row]).replace("ESCAPE", "\x1b[2J\u{9b}"));
    logs.write("\x1b[31m.txt", "not a log");
    for flags in ["", "--by process", "--by process --format csv", "--by process --format json"] {
        let output = logs.run(&format!(". {flags}"));
        let all = output.stdout + &output.stderr;
        assert!(all.contains("x1b[2J") && !all.contains(['\x1b', '\u{9b}']), "{all:?}");
    }
    assert_mentions(&logs.run(". --by user --format csv").stdout, &["\n'=1+1,"]);
    assert_eq!(logs.report(". --by user").rows[0]["user"], "=1+1");
}

#[test]
fn the_output_file_sets_the_format_and_is_never_an_input() {
    let logs = Scratch::with_history();
    assert_eq!(logs.run(". -o .out.csv").stdout, "");
    assert!(fs::read_to_string(logs.path().join(".out.csv")).unwrap().starts_with("host,"));
    assert_mentions(&logs.refusal(&format!(". -o {GPUS}"), 2), &["input"]);
    assert_mentions(&logs.refusal(". -o week.parquet", 2), &["gpulogd export"]);
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    let logs = Scratch::with_history();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = gpulogd()
        .arg("report")
        .arg(logs.path())
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
