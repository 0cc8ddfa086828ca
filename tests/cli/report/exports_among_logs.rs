//! Each GPU's time counts once, whatever exports lie among the logs.

use std::fs;

use model::rows::{EventRow, ProcessRow};
use serde_json::Value;

use crate::export::site::{Site, gpu, minute, process};
use crate::support::assert_mentions;

/// Two hours of two GPUs, in a file for each hour, with an outage from minute 90 to 100. On GPU 0,
/// user-a runs until minute 80, and user-b shares it from 70 to 75. Returns the first hour's files.
fn two_hours() -> (Site, [String; 2]) {
    let site = Site::new();
    let write = |minutes: std::ops::Range<i64>| {
        let recorded = minutes.clone().filter(|at| !(90..100).contains(at));
        let gpus: Vec<_> = recorded.flat_map(|at| [gpu("a", 0, at), gpu("a", 1, at)]).collect();
        let mut processes = Vec::new();
        for at in minutes.clone().filter(|at| *at < 80) {
            let whole = process(&gpu("a", 0, at), 7);
            if (70..75).contains(&at) {
                let half = ProcessRow { gpu_time_s: Some(30.0), energy_j: Some(3000.0), ..whole };
                processes.push(ProcessRow { user: "user-b".into(), pid: Some(8), ..half.clone() });
                processes.push(half);
            } else {
                processes.push(whole);
            }
        }
        [site.log("a", minutes.start, &gpus), site.log("a", minutes.start, &processes)]
    };
    let first = write(0..60);
    write(60..120);
    let fault = EventRow { timestamp: minute(5), host: "a".into(), ..EventRow::default() };
    site.log("a", 5, &[EventRow { event: "driver_lost".into(), ..fault }]);
    (site, first)
}

/// Each user's minutes and watt-hours, and the warnings.
#[track_caller]
fn bill(site: &Site, paths: &str) -> (Vec<String>, Vec<String>) {
    let done = site.run(&format!("report {paths} --by user --format json")).expect_code(0);
    let report: Value = serde_json::from_str(&done.stdout).unwrap();
    let line = |row: &Value| {
        let [hours, kwh] = ["gpu_hours", "energy_kwh"].map(|name| row[name].as_f64().unwrap());
        format!("{} {:.2} {:.2}", row["user"], hours * 60.0, kwh * 1000.0)
    };
    let lines = report["rows"].as_array().unwrap().iter().map(line).collect();
    (lines, done.stderr.lines().map(str::to_owned).collect())
}

fn export(site: &Site, to: &str, flags: &str) {
    site.run(format!("export logs -o {to} {flags}").trim_end()).expect_code(0);
}

#[test]
fn an_export_of_any_kind_changes_no_total_and_is_named() {
    let (site, _) = two_hours();
    let (expected, _) = bill(&site, "logs");
    for (name, flags) in [
        ("week.csv", ""),
        ("week.csv.gz", "--table processes"),
        ("one.csv", "--gpus 1 --since 2026-03-01T00:30:00Z"),
        ("b.csv", "--table processes --user user-b"),
        ("hourly.csv", "--resample 1h"),
        ("daily.csv", "--resample 1d --table processes"),
        ("notebook.csv", "--layout nvml-py"),
        ("coarse-notebook.csv", "--layout nvml-py --resample 30m"),
        ("gpus-all-20260301T000000Z.csv", ""),
        ("gpus-a-20260228T000000Z.csv", ""),
        ("gpus-a-20260305T101500Z.csv.gz", ""),
    ] {
        export(&site, &format!("logs/{name}"), flags);
        let (lines, warnings) = bill(&site, "logs");
        assert_eq!(lines, expected, "{name}");
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_mentions(&warnings[0], &[name, "left out"]);
        fs::remove_file(site.path(&format!("logs/{name}"))).unwrap();
    }
    export(&site, "logs/faults.csv", "--table events");
    assert_eq!(site.exported("--table events").len(), 1);
}

#[test]
fn an_export_still_gives_the_time_that_retention_has_deleted() {
    for resample in ["", " --resample 1h", " --resample 1d"] {
        let (site, first_hour) = two_hours();
        let (expected, _) = bill(&site, "logs");
        export(&site, "logs/g.csv", &format!("--table gpus{resample}"));
        export(&site, "logs/p.csv", &format!("--table processes --user user-b{resample}"));
        export(&site, "logs/q.csv", "--table processes");
        first_hour.iter().for_each(|name| fs::remove_file(site.path(name)).unwrap());
        let (lines, warnings) = bill(&site, "logs");
        assert_eq!(lines, expected, "{resample}");
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_mentions(&warnings[0], &["g.csv", "p.csv", "q.csv"]);
    }
}

#[test]
fn exports_by_themselves_are_read_whole_and_once() {
    let (site, _) = two_hours();
    let (expected, _) = bill(&site, "logs");
    fs::create_dir(site.path("out")).unwrap();
    export(&site, "out/early.csv", "--until 2026-03-01T01:00:00Z");
    export(&site, "out/late.csv", "--since 2026-03-01T01:00:00Z");
    export(&site, "out/a.csv", "--table processes --user user-a");
    export(&site, "out/b.csv", "--table processes --user user-b");
    assert_eq!(bill(&site, "out"), (expected.clone(), vec![]));
    export(&site, "out/hourly.csv", "--resample 1h");
    let (lines, warnings) = bill(&site, "out");
    assert_eq!(lines, expected);
    assert_mentions(&warnings[0], &["hourly.csv: left out"]);
    assert_eq!(bill(&site, "out/hourly.csv out/a.csv out/b.csv"), (expected, vec![]));
}

#[test]
fn several_exports_under_one_made_up_host_count_once() {
    let (site, _) = two_hours();
    let (expected, _) = bill(&site, "logs");
    export(&site, "logs/gpus-all-20260301T000000Z.csv", "");
    export(&site, "logs/gpus-all-20260301T010000Z.csv", "--since 2026-03-01T01:00:00Z");
    assert_eq!(bill(&site, "logs").0, expected);
}

#[test]
fn a_log_without_hosts_that_adds_time_to_recorded_gpus_is_named() {
    let (site, _) = two_hours();
    export(&site, "logs/notebook.csv", "--layout nvml-py --timezone Asia/Tokyo");
    let (_, warnings) = bill(&site, "logs --timezone UTC");
    assert_mentions(&warnings.join(" "), &["notebook.csv", "same UUIDs", "--timezone"]);
    let (_, warnings) = bill(&site, "logs --timezone Asia/Tokyo");
    assert!(!warnings.join(" ").contains("same UUIDs"), "{warnings:?}");
}
