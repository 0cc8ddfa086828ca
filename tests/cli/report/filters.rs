//! The filters, and what is said when one does not do what was meant.

use model::rows::{EventRow, GpuRow, ProcessRow};

use crate::export::site::{Site, gpu, minute, process};
use crate::support::{Row, assert_mentions};

fn event(host: &str, index: Option<i64>, at: i64, name: &str) -> EventRow {
    EventRow {
        timestamp: minute(at),
        host: host.to_owned(),
        severity: "error".to_owned(),
        event: name.to_owned(),
        gpu_index: index,
        gpu_uuid: index.map(|index| format!("GPU-{host}-{index}")).unwrap_or_default(),
        ..EventRow::default()
    }
}

/// An hour of four GPUs on each of three hosts. On node-01, job 4242 has GPU 1 from minute 10 to
/// 20, and a pod has it from 30 to 60.
fn cluster() -> Site {
    let site = Site::new();
    for host in ["node-01", "node-02", "node-10"] {
        let rows = (0..60).flat_map(|start| (0..4).map(move |index| gpu(host, index, start)));
        site.log(host, 0, &rows.collect::<Vec<_>>());
    }
    let job = (10..20).map(|start| ProcessRow {
        job: "slurm:4242".to_owned(),
        command: "python Train.py".to_owned(),
        ..process(&gpu("node-01", 1, start), 7)
    });
    let pod = (30..60).map(|start| ProcessRow {
        user: "user-b".to_owned(),
        pod: "k8s:abc".to_owned(),
        process_name: "server".to_owned(),
        ..process(&gpu("node-01", 1, start), 8)
    });
    site.log("node-01", 10, &job.chain(pod).collect::<Vec<_>>());
    let events = [
        event("node-01", Some(1), 5, "too_early"),
        event("node-01", None, 12, "driver_lost"),
        event("node-01", Some(2), 15, "other_gpu"),
        event("node-01", Some(1), 20, "xid"),
        event("node-01", Some(1), 25, "too_late"),
    ];
    site.log("node-01", 5, &events);
    site.log("node-02", 15, &[event("node-02", None, 15, "other_host")]);
    site
}

/// A CSV report's first column, and standard error.
#[track_caller]
fn keys(site: &Site, flags: &str) -> (String, String) {
    let done = site.run(&format!("report logs --format csv {flags}")).expect_code(0);
    let keys = done.stdout.lines().skip(1).map(|line| line.split(',').next().unwrap());
    (keys.collect::<Vec<_>>().join(" "), done.stderr)
}

fn column(rows: &[Row], name: &str) -> Vec<String> {
    rows.iter().map(|row| row.text(name).to_owned()).collect()
}

#[test]
fn each_filter_keeps_what_it_names() {
    let site = cluster();
    for (flags, expected) in [
        ("--by host --host node-0*", "node-01 node-02"),
        ("--by host --host node-[02-07,10]", "node-02 node-10"),
        ("--by host --host NODE-1?,node-01", "node-01 node-10"),
        ("--by gpu --host node-02 --gpus 1-3", "node-02 node-02 node-02"),
        ("--by user --pid 8", "user-b"),
        ("--by user --pod abc", "user-b"),
        ("--by user --pod k8s:abc", "user-b"),
        ("--by user --command train", "user-a"),
        ("--by user --command server,train.py", "user-b user-a"),
        ("--by user --user user-a --host node-01,node-02", "user-a"),
    ] {
        assert_eq!(keys(&site, flags), (expected.to_owned(), String::new()), "{flags}");
    }
    assert_eq!(
        site.exported("--table processes --pid 7 --until 00:15 --since 2026-03-01").len(),
        5
    );
    for bad in ["--host node-[7-1]", "--gpus 3-1", "--gpus 0-4000000000", "--pid x", "--command="] {
        assert_mentions(
            &site.run(&format!("report logs {bad}")).expect_code(2).stderr,
            &["expected"],
        );
    }
}

#[test]
fn a_value_that_matches_nothing_is_named() {
    let site = cluster();
    for (flag, good, bad) in [
        ("host", "node-01", "node-2"),
        ("host", "node-01", "gpu-*"),
        ("gpus", "1", "9"),
        ("user", "user-a", "user-z"),
        ("job", "4242", "4243"),
        ("pid", "7", "9"),
        ("pod", "abc", "abd"),
        ("command", "train", "infer"),
    ] {
        for command in ["report logs", "export logs -o - --table processes"] {
            for values in [format!("{good},{bad}"), bad.to_owned()] {
                let said = site.run(&format!("{command} --{flag} {values}")).expect_code(0).stderr;
                assert_mentions(&said, &[&format!("--{flag} {bad}")]);
                assert!(!said.contains(&format!("--{flag} {good}")), "{said}");
                assert_eq!(said.lines().count(), 1, "{said}");
            }
        }
    }
    assert_mentions(&keys(&site, "--job 1234_2").1, &["raw ID", "sacct -X -j 1234_2"]);
    assert_mentions(&keys(&site, "--job 4242 --user user-b").1, &["--user and --job together"]);
}

#[test]
fn a_filter_on_processes_keeps_the_events_of_their_gpus_and_hosts_while_they_were_there() {
    let site = cluster();
    for filter in ["--job 4242", "--user user-a", "--pid 7", "--command train"] {
        let events = site.exported(&format!("--table events {filter}"));
        assert_eq!(column(&events, "event"), ["driver_lost", "xid"], "{filter}");
    }
    let screen = site.run("report logs --job 4242").expect_code(0).stdout;
    assert_mentions(&screen, &["driver_lost", "xid"]);
    assert!(!screen.contains("too_") && !screen.contains("other_"), "{screen}");
    let page = site.run("report logs --job 4242 --format html").expect_code(0).stdout;
    assert_mentions(&page, &["<b class=\"bad\">2</b>", "title=\"xid"]);
}

#[test]
fn a_long_row_keeps_no_events_from_before_a_process_started_or_well_after_it_left() {
    let site = Site::new();
    let hour = |start| GpuRow { timestamp: minute(start + 60), ..gpu("a", 0, start) };
    let row = |start, running, minutes: f64| ProcessRow {
        process_start: minute(40),
        running: Some(running),
        duration_s: Some(minutes * 60.0),
        ..process(&hour(start), 7)
    };
    site.log("a", 0, &[row(0, 1, 20.0), row(60, 0, 10.0)]);
    site.log("a", 0, &[30, 50, 70, 80].map(|at| event("a", Some(0), at, &format!("at_{at}"))));
    assert_eq!(column(&site.exported("--table events --pid 7"), "event"), ["at_50", "at_70"]);
}

#[test]
fn held_narrows_the_gpus_rows_to_those_of_the_processes() {
    let site = cluster();
    assert_eq!(site.exported("--job 4242").len(), 720);
    let held = site.exported("--job 4242 --held");
    assert_eq!(column(&held, "gpu_uuid"), ["GPU-node-01-1"; 10]);
    assert_eq!(held[0].text("interval_start"), "2026-03-01T00:10:00.000Z");
}

#[test]
fn an_empty_result_gives_its_true_cause() {
    let site = cluster();
    let short = "--host node-02 --since 2026-03-01T00:05:10Z --until 2026-03-01T00:05:40Z";
    for (command, cause) in [
        (format!("report logs {short}"), "shorter than one row"),
        (format!("export logs -o - {short}"), "shorter than one row"),
        ("export logs -o - --host node-02 --layout nvml-py".into(), "no compute process"),
        ("report logs --host node-02 --since 2026-05-01".into(), "the logs cover"),
    ] {
        let said = site.run(&command).expect_code(0).stderr;
        assert!(said.contains(cause) && !said.contains("--host"), "{command}: {said}");
    }
}

#[test]
fn a_flag_that_has_no_effect_gets_a_warning() {
    let site = cluster();
    for (command, flag) in [
        ("export logs -o -", "--columns timestamp,index,power.draw"),
        ("export logs -o -", "--timezone Asia/Tokyo"),
        ("export logs -o -", "--held"),
        ("export logs -o - --table events", "--resample 1h"),
        ("export logs -o - --table processes --pid 7", "--held"),
        ("report logs", "--assume-interval 1s"),
        ("report logs", "--date-order mdy"),
        ("report logs", "--log-dir elsewhere"),
        ("report logs", "--show-commands"),
        ("report logs --pid 7", "--held"),
    ] {
        let (with, without) = (site.run(&format!("{command} {flag}")), site.run(command));
        let name = flag.split(' ').next().unwrap();
        assert_mentions(&with.stderr, &[&format!("warning: {name} has no effect")]);
        assert_eq!((with.expect_code(0).stdout, without.stderr), (without.stdout, String::new()));
    }
    for flags in ["UTC", "Asia/Tokyo --resample 1d", "Asia/Tokyo --since 2026-03-01"] {
        assert_eq!(site.run(&format!("export logs -o - --timezone {flags}")).stderr, "");
    }
}

#[test]
fn an_export_of_events_names_a_gpu_that_does_not_exist() {
    use crate::export::site::{Site, gpu, minute};
    let site = Site::new();
    site.log("a", 0, &[gpu("a", 0, 0), gpu("a", 1, 0)]);
    let event = model::rows::EventRow {
        timestamp: minute(0),
        host: "a".into(),
        gpu_index: Some(0),
        event: "xid".into(),
        ..Default::default()
    };
    site.log("a", 0, &[event]);
    let said = site.run("export logs --table events --gpus 0,1,9 -o x.csv").expect_code(0).stderr;
    assert!(said.contains("--gpus 9 matches no rows") && !said.contains("--gpus 1"), "{said}");
}

#[test]
fn held_is_offered_only_where_it_helps() {
    let site = cluster();
    for command in ["export", "report", "explain", "plot", "runs", "events"] {
        let help = site.run(&format!("{command} --help")).expect_code(0).stdout;
        assert_eq!(help.contains("--held"), command == "export", "{help}");
    }
    let whole = site.run("export logs -o - --job 4242");
    assert_mentions(&whole.stderr, &["gpus names no users, jobs or runs", "add --held"]);
}
