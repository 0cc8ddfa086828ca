use std::fs::File;

use model::rows::EventRow;

use super::scratch::*;
use crate::support::assert_mentions;

/// A file of GPU 0's rows for these hours.
fn write_hours(logs: &Scratch, hours: std::ops::Range<i64>, gzipped: bool) -> std::path::PathBuf {
    let name = hour(hours.start).unwrap().format("gpus-node1-%Y%m%dT%H%M%SZ.csv");
    let text = csv(&hours.map(|start| gpu_row(0, start)).collect::<Vec<_>>());
    match gzipped {
        true => logs.write(&format!("{name}.gz"), gzip(text)),
        false => logs.write(&name.to_string(), text),
    }
}

#[test]
fn since_is_inclusive_and_until_is_not() {
    let logs = Scratch::with_history();
    let hours =
        |flags: &str| logs.report(&format!(". --gpus 0 {flags}")).column("hours")[0].clone();
    assert_eq!(hours("--since 2026-03-13T23:00:00Z --until 2026-03-14T01:00:00Z"), 2.0);
    assert_eq!(hours("--since 2026-03-14"), 1.5);
    assert_eq!(hours("--since 2026-03-14 --timezone Europe/Paris"), 2.5);
    assert_mentions(&logs.refusal(". --since 1d --until 2d", 2), &["--since must be before"]);
    assert_mentions(&logs.refusal(". --since soon", 2), &["yesterday"]);
}

#[test]
fn an_empty_range_says_what_the_logs_cover() {
    let logs = Scratch::with_history();
    for range in ["--since 2026-04-01", "--until 2020-01-01"] {
        let report = logs.report(&format!(". {range}"));
        assert!(report.rows.is_empty());
        assert_mentions(report.only_warning(), &["2026-03-13 22:00:00 to 2026-03-14 02:00:00"]);
    }
}

#[test]
fn a_range_with_only_a_fault_shows_it_and_says_what_the_logs_cover() {
    let logs = Scratch::with_history();
    let (severity, event) = ("error".into(), "driver_lost".into());
    let fault = EventRow {
        timestamp: hour(9),
        host: "node1".into(),
        severity,
        event,
        ..EventRow::default()
    };
    logs.write("events-node1-20260313T220000Z.csv", csv(&[fault]));
    let output = logs.run(". --since 2026-03-14T05:00:00Z");
    assert_mentions(&output.stdout, &["driver_lost"]);
    assert_mentions(&output.stderr, &["the logs cover 2026-03-13 22:00:00"]);
}

#[test]
fn files_outside_the_range_are_not_read() {
    for gzipped in [false, true] {
        let logs = Scratch::new();
        write_hours(&logs, 26..50, gzipped);
        let suffix = if gzipped { ".gz" } else { "" };
        for day in ["20260101", "20260314", "20260316"] {
            logs.write(&format!("gpus-node1-{day}T000000Z.csv{suffix}"), "damaged\n");
        }
        let report = logs.report(". --since 2026-03-15 --until 2026-03-16 --strict");
        report.expect("hours", AS_IS, &[24.0]);
        assert_eq!(logs.report(".").warnings.len(), 3);
    }
}

#[test]
fn a_file_that_a_clock_step_left_overlapping_the_next_is_read() {
    for (gzipped, copied) in [(false, false), (false, true), (true, false), (true, true)] {
        let logs = Scratch::new();
        for hours in [2..20, 10..12] {
            let written = hour(hours.end).unwrap();
            let file = File::open(write_hours(&logs, hours, gzipped)).unwrap();
            if !copied {
                file.set_modified(written.into()).unwrap();
            }
        }
        logs.report(". --since 2026-03-14T13:00:00Z").expect("hours", AS_IS, &[5.0]);
    }
}

#[test]
fn a_file_that_spans_days_is_read_for_its_last() {
    let logs = Scratch::new();
    write_hours(&logs, 2..170, true);
    write_hours(&logs, 170..171, false);
    logs.report(". --since 2026-03-20").expect("hours", AS_IS, &[25.0]);
}
