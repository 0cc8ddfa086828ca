//! `gpulogd report --format html`. tests/system/page opens it in Chromium.

use model::rows::{ActivityRow, EventRow, GpuRow, ProcessRow, ReservationRow};

use crate::export::site::{Site, gpu, minute, process};
use crate::support::assert_mentions;

#[track_caller]
fn page(site: &Site, flags: &str) -> String {
    site.run(format!("report logs --format html -o page.html {flags}").trim_end()).expect_code(0);
    String::from_utf8(site.read("page.html")).unwrap()
}

/// The text of a section, with a space for each run of tags.
#[track_caller]
fn section(page: &str, id: &str) -> String {
    let (_, rest) = page.split_once(&format!("<section id=\"{id}\">")).expect(id);
    let inside = rest.split_once("</section>").unwrap().0;
    let texts = inside.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

fn event(name: &str, severity: &str, message: &str) -> EventRow {
    EventRow {
        timestamp: minute(30),
        host: "a".to_owned(),
        event: name.to_owned(),
        severity: severity.to_owned(),
        message: message.to_owned(),
        ..EventRow::default()
    }
}

/// Four hours of two GPUs. The first is worked for two hours and held idle for one.
fn site_with(holder: impl Fn(ProcessRow) -> ProcessRow) -> Site {
    let site = Site::new();
    let row = |index, start| GpuRow {
        throttled_s: Some(if start < 15 { 60.0 } else { 0.0 }),
        ..gpu("a", index, start)
    };
    let rows: Vec<_> = (0..240).flat_map(|start| [row(0, start), row(1, start)]).collect();
    site.log("a", 0, &rows);
    let held = (0..180).map(|start| ProcessRow {
        idle_time_s: Some(if start < 120 { 0.0 } else { 60.0 }),
        job: "slurm:42".to_owned(),
        ..process(&gpu("a", 0, start), 7)
    });
    site.log("a", 0, &held.map(holder).collect::<Vec<_>>());
    site
}

#[test]
fn the_headline_and_the_tables_add_up() {
    let site = site_with(|row| row);
    let xid = EventRow { code: Some(79), gpu_index: Some(1), ..event("xid", "error", "fell off") };
    site.log("a", 0, &[xid, event("gap", "warning", "stepped")]);
    let page = page(&site, "--price-per-gpu-hour 2");
    let figures = [
        "Used 2.00 GPU-h 25 %",
        "Held idle 1.00 GPU-h",
        "No process 5.00 GPU-h",
        "Energy 0.800 kWh",
        "Throttled 0.500 GPU-h",
        "Errors 1 and 1 warning",
        "Owed at the prices given: 6.00 , of a total cost of 16.00",
    ];
    assert_mentions(&section(&page, "headline"), &figures);
    assert_mentions(&section(&page, "users"), &["user-a 3.00 1.00 33 0.300 900 6.00"]);
    assert_mentions(&section(&page, "jobs"), &["slurm:42 user-a 3.00 1.00"]);
    assert_mentions(&section(&page, "idle"), &["python user-a 1.00 a 7"]);
    assert_mentions(&section(&page, "events"), &["xid 79 1 error", "fell off"]);
    let bar = "user-a, python, PID 7, slurm:42\n1 Mar 02:00 to 1 Mar 03:00, idle";
    assert_mentions(&page, &[bar, "title=\"Xid 79, 1 Mar 00:30\""]);
    assert!(!page.contains("Hosts over time") && !page.contains("Demo data"));
}

#[test]
fn what_the_logs_do_not_say_is_not_zero() {
    let site = Site::new();
    site.log("a", 0, &[GpuRow { energy_j: None, ..gpu("a", 0, 0) }]);
    let unknown = page(&site, "");
    let headline = section(&unknown, "headline");
    assert_eq!(headline.matches("– not in these logs").count(), 3);
    assert_mentions(&headline, &["Recorded 0.0167", "holders are not in these logs"]);
    assert_mentions(&unknown, &["Not reported: temperature."]);
    site.log("a", 0, &[GpuRow { process_count: Some(0), ..gpu("a", 0, 0) }]);
    assert_mentions(&section(&page(&site, ""), "headline"), &["Used 0 GPU-h", "No process 0.0167"]);
}

#[test]
fn arguments_are_shown_only_on_request() {
    for (process_name, command, name) in [
        ("python", "python train.py --key hunter2", "python"),
        ("/home/user-a/venv/bin/python3 serve.py --key hunter2", "", "python3"),
    ] {
        let (process_name, command) = (process_name.to_owned(), command.to_owned());
        let site = site_with(|row| ProcessRow {
            process_name: process_name.clone(),
            command: command.clone(),
            ..row
        });
        let started = event("process_started", "info", "started: python --key hunter2");
        let later = EventRow { pid: Some(7), ..event("some_later_event", "error", "x hunter2") };
        site.log("a", 0, &[started, later]);
        let hidden = page(&site, "");
        assert!(!hidden.contains("hunter2") && !hidden.contains("/home"));
        assert_mentions(&hidden, &[&format!("user-a, {name}, PID 7")]);
        let shown = page(&site, "--show-commands");
        assert_mentions(&shown, &["--key hunter2, PID 7", "started: python --key hunter2"]);
    }
}

#[test]
fn a_filter_for_a_job_shows_only_its_gpus_and_its_time() {
    let page = page(&site_with(|row| row), "--job 42");
    assert_mentions(&page, &["only job 42", "to 2026-03-01 03:00:00"]);
    let charts = section(&page, "gpus");
    assert!(charts.contains("GPU 0") && !charts.contains("GPU 1") && !charts.contains("03:30"));
}

#[test]
fn under_a_filter_other_peoples_hours_are_drawn_as_theirs_without_their_names() {
    let site = site_with(|row| match row.interval_start {
        start if start >= minute(60) && start < minute(120) => {
            ProcessRow { user: "user-b".to_owned(), ..row }
        }
        _ => row,
    });
    let drawn = "<path class=\"others\"";
    let filtered = page(&site, "--user user-a");
    assert_mentions(&filtered, &[drawn, "others' processes"]);
    assert!(!filtered.contains("user-b"));
    assert!(!page(&site, "--job 42").contains(drawn) && !page(&site, "").contains(drawn));
}

#[test]
fn hours_whose_idle_time_is_unknown_are_held_and_not_used() {
    let first_hour_under_mig = site_with(|row| match row.interval_start {
        start if start < minute(60) => ProcessRow { idle_time_s: None, ..row },
        _ => row,
    });
    let mixed = page(&first_hour_under_mig, "");
    assert_mentions(&section(&mixed, "headline"), &["Used 1.00", "Held 1.00", "Held idle 1.00"]);
    assert_mentions(&section(&mixed, "users"), &["user-a 3.00 1.00 50 "]);
    let all = page(&site_with(|row| ProcessRow { idle_time_s: None, ..row }), "");
    let headline = section(&all, "headline");
    assert!(headline.contains("Held 3.00") && !headline.contains("Used"), "{headline}");
}

#[test]
fn the_seventeenth_gpu_brings_a_heat_map_before_the_tables() {
    let site = Site::new();
    let add = |host: String| site.log(&host, 0, &[gpu(&host, 0, 0)]);
    (1..=16).for_each(|number| drop(add(format!("node{number}"))));
    assert!(!page(&site, "").contains("id=\"hosts\""));
    add("node17".to_owned());
    let page = page(&site, "");
    assert!(page.find("id=\"hosts\"").unwrap() < page.find("id=\"gpus\"").unwrap());
    assert_mentions(&section(&page, "hosts"), &["node9 node10"]);
}

#[test]
fn a_fleet_has_its_use_over_time_by_model_by_account_and_by_hour() {
    let site = Site::new();
    let row = |index, hour: i64| GpuRow {
        timestamp: minute(hour * 60 + 60),
        duration_s: Some(3600.0),
        gpu_name: if index < 10 { "Big" } else { "Small" }.to_owned(),
        ..gpu("a", index, hour * 60)
    };
    let gpus: Vec<_> = (0..24).flat_map(|hour| (0..20).map(move |gpu| row(gpu, hour))).collect();
    site.log("a", 0, &gpus);
    // In the first hour, a job reserves eight GPUs and opens five.
    let used = |gpu| ProcessRow {
        job: "slurm:1".into(),
        gpu_time_s: Some(3600.0),
        idle_time_s: Some(0.0),
        ..process(gpu, 7)
    };
    site.log("a", 0, &gpus[..5].iter().map(used).collect::<Vec<_>>());
    let reserved = |gpu: &GpuRow| ReservationRow {
        timestamp: gpu.timestamp,
        interval_start: gpu.interval_start,
        host: gpu.host.clone(),
        gpu_uuid: gpu.gpu_uuid.clone(),
        owner: "user-a".into(),
        job: "slurm:1".into(),
        account: "physics".into(),
        duration_s: Some(3600.0),
        reserved_time_s: Some(3600.0),
        unused_time_s: Some(if gpu.gpu_index.unwrap() < 5 { 0.0 } else { 3600.0 }),
        ..ReservationRow::default()
    };
    site.log("a", 0, &gpus[..8].iter().map(reserved).collect::<Vec<_>>());
    let page = page(
        &site,
        "--timezone UTC --bill reserved --price-per-gpu-hour big=2 --price-per-gpu-hour 1",
    );
    let headline = [
        "Reserved, unused 3.00 GPU-h of 8.00 reserved",
        "Free 472",
        "Peak in use 5 GPUs of 20",
        "Owed at the prices given: 16.00 , of a total cost of 720.00",
        "left unused",
    ];
    assert_mentions(&section(&page, "headline"), &headline);
    assert_mentions(&section(&page, "use"), &["used reserved but unused free most in use"]);
    assert_mentions(&section(&page, "accounts"), &["physics 8.00 GPU-h", "16.00"]);
    assert_mentions(&section(&page, "models"), &["Big 10 5 5.00", "480.00", "Small 10 0 0.00"]);
    assert_mentions(&page, &["Sun 00:00, 25 %", "Sun 01:00, 0 %"]);
}

#[test]
fn the_page_says_which_model_was_full_and_what_would_fit_a_smaller_one() {
    let site = Site::new();
    let row = |index, hour: i64| GpuRow {
        timestamp: minute(hour * 60 + 60),
        duration_s: Some(3600.0),
        gpu_name: if index < 2 { "Big" } else { "Small" }.to_owned(),
        memory_total_mib: Some(if index < 2 { 80_000.0 } else { 20_000.0 }),
        process_count: Some(0),
        ..gpu("a", index, hour * 60)
    };
    let gpus: Vec<_> = (0..10).flat_map(|hour| (0..3).map(move |gpu| row(gpu, hour))).collect();
    site.log("a", 0, &gpus);
    // The first big GPU has a large job throughout, and the second a small one for four hours.
    let jobs = (0..10).flat_map(|hour| [(0, hour, 70_000.0), (1, hour, 9_000.0)]);
    let jobs = jobs.filter(|(gpu, hour, _)| *gpu == 0 || *hour < 4);
    let used = jobs.map(|(gpu, hour, mib)| ProcessRow {
        job: format!("slurm:{gpu}"),
        duration_s: Some(3600.0),
        gpu_time_s: Some(3600.0),
        idle_time_s: Some(0.0),
        gpu_memory_mib: Some(mib),
        gpu_memory_max_mib: Some(mib),
        ..process(&row(gpu, hour), 7 + gpu)
    });
    site.log("a", 0, &used.collect::<Vec<_>>());
    let said = [
        "Big was the hardest to get: none was free for 4.00 hours",
        "Big 70 4.00 4.00 Small",
        "Small 0 0.00",
    ];
    assert_mentions(&section(&page(&site, ""), "plan"), &said);
}

#[test]
fn clock_and_activity_have_charts_where_they_were_read() {
    let site = Site::new();
    let row = GpuRow { sm_clock_mhz: Some(1410), ..gpu("a", 0, 0) };
    let activity = ActivityRow {
        timestamp: row.timestamp,
        interval_start: row.interval_start,
        host: row.host.clone(),
        gpu_uuid: row.gpu_uuid.clone(),
        sm_active_pct: Some(41.0),
        tensor_active_pct: Some(11.0),
        ..ActivityRow::default()
    };
    site.log("a", 0, &[row, gpu("a", 1, 0)]);
    site.log("a", 0, &[activity]);
    let charts = section(&page(&site, ""), "gpus");
    for caption in ["SM activity peak 41 %", "Tensor activity peak 11 %", "SM clock peak 1410 MHz"]
    {
        assert_eq!(charts.matches(caption).count(), 1, "{charts}");
    }
}

#[test]
fn a_restless_month_of_eight_gpus_stays_under_3_mb() {
    let site = Site::new();
    let row = |index, hour: i64| GpuRow {
        timestamp: minute(hour * 60 + 20),
        duration_s: Some(1200.0),
        gpu_util_pct: Some((hour * 37 % 100) as f64),
        throttled_s: Some((hour % 2 * 1200) as f64),
        ..gpu("a", index, hour * 60)
    };
    let gpus: Vec<_> = (0..590).flat_map(|hour| (0..8).map(move |gpu| row(gpu, hour))).collect();
    let command = "\"".repeat(400);
    let holder = |(gpu, pid)| ProcessRow { command: command.clone(), ..process(gpu, pid) };
    site.log("a", 0, &gpus.iter().zip(0..).map(holder).collect::<Vec<_>>());
    site.log("a", 0, &gpus);
    let page = page(&site, "--show-commands");
    assert!(page.len() < 3_000_000, "{}", page.len());
    assert_eq!(page.matches("<figure>").count(), 8 * 3);
}

#[test]
fn an_empty_range_is_explained_and_a_log_is_not_overwritten() {
    let site = Site::new();
    let log = site.log("a", 0, &[gpu("a", 0, 0)]);
    assert_mentions(&page(&site, "--since 2027-01-01"), &["the logs cover 2026-03-01"]);
    let done = site.run(&format!("report logs --format html -o {log}")).expect_code(2);
    assert_mentions(&done.stderr, &["never overwritten"]);
}
