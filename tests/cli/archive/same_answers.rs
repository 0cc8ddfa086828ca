//! Every command gives from the archive what it gives from the CSV.

use std::fs::{self, File};

use model::rows::{GpuRow, ProcessRow};

use super::{ARCHIVE, DAY, archived};
use crate::explain::planted::cluster::Cluster;
use crate::export::site::{Site, gpu, process};
use crate::support::{assert_mentions, run};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
/// These are meant to match nothing.
const EMPTY: [&str; 3] = ["--since 2026-05-01", "--until 2026-02-01", "--host absent"];

fn cluster() -> Site {
    let site = Site::new();
    let cluster = Cluster { hosts: 3, days: 4, interval: 600, seed: 5, first_release: false };
    cluster.write(&site.path("logs")).unwrap();
    site.run(ARCHIVE).expect_code(0);
    site
}

/// `command` has `{}` for the path.
#[track_caller]
fn assert_same(site: &Site, command: &str, [csv, parquet]: [&str; 2]) {
    let expected = site.run(&command.replace("{}", csv)).expect_code(0);
    let found = site.run(&command.replace("{}", parquet)).expect_code(0);
    let has_rows = expected.stdout.lines().count() > 1 && !expected.stderr.contains("no rows");
    assert_eq!(has_rows, !EMPTY.iter().any(|flags| command.contains(flags)), "{command}");
    assert_eq!(found.stdout, expected.stdout, "{command}");
    assert_eq!(found.stderr, expected.stderr, "{command}");
}

#[test]
fn reports() {
    let site = cluster();
    for flags in [
        "--by user",
        "--by gpu",
        "--by host,day --timezone Asia/Kathmandu",
        "--by job,hour --host demo-02",
        "--by process --gpus 1,3",
        "--by process --figures reserved_gpu_hours",
        "--by model,weekday",
        "--by account --figures all --bill reserved --price-per-gpu-hour 2",
        "--by user --since 2026-03-02T07:13:00Z --until 2026-03-03T01:00:00Z",
        "--by gpu --since 2026-03-04 --host demo-03",
        "--by user --since 2026-05-01",
        "--by user --until 2026-02-01",
        "--by user --host absent",
    ] {
        assert_same(&site, &format!("report {{}} {flags} --format json"), ["logs", "tree"]);
    }
    let users = site.run("report logs --by user --format json").json();
    let user = users["rows"][0]["user"].as_str().unwrap();
    assert_same(
        &site,
        &format!("report {{}} --by job --user {user} --format csv"),
        ["logs", "tree"],
    );
    assert_same(&site, "report {}", ["logs", "tree"]);
}

#[test]
fn explanations_events_and_exports() {
    let site = cluster();
    let review = site.run("explain logs --format json").json();
    let job = review["findings"].as_array().unwrap().iter().find_map(|it| it["job"].as_str());
    for command in [
        "explain {} --format json",
        &format!("explain {{}} --job {} --format json", job.unwrap()),
        "explain {} --host demo-01 --since 2026-03-04",
        "events {} --format csv",
        "export {} -o - --table processes",
        "export {} -o - --table mig",
        "export {} -o - --table activity --resample 1h --host demo-01",
        "export {} -o - --table reservations --since 2026-03-03",
        "export {} -o -",
    ] {
        assert_same(&site, command, ["logs", "tree"]);
    }
}

#[test]
fn rows_in_any_order_give_the_same_answers() {
    let site = cluster();
    fs::create_dir(site.path("shuffled")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for table in ["gpus", "processes", "mig", "activity", "reservations", "runs", "hosts", "events"]
    {
        let sorted = site.run(&format!("export logs -o - --table {table}")).stdout;
        let mut lines: Vec<_> = sorted.split_inclusive('\n').collect();
        random.shuffle(&mut lines[1..]);
        fs::write(site.path(&format!("shuffled/{table}.csv")), lines.concat()).unwrap();
    }
    for command in ["explain {} --format json", "report {} --by job --figures all --format json"] {
        assert_same(&site, command, ["logs", "shuffled"]);
    }
}

#[test]
fn what_release_0_1_0_exported() {
    let site = Site::new();
    let paths = ["format-1", "parquet-0.1.0"].map(|name| format!("{FIXTURES}/{name}"));
    for table in ["gpus", "processes", "mig", "events"] {
        assert_same(&site, &format!("export {{}} -o - --table {table}"), [&paths[0], &paths[1]]);
    }
}

#[test]
fn single_files_under_any_name_or_through_a_pipe() {
    let site = archived(2);
    fs::create_dir(site.path("single")).unwrap();
    site.run("export logs -o single/one.parquet").expect_code(0);
    site.run("export logs --table processes --format parquet -o single/other").expect_code(0);
    assert_same(&site, "report {} --by user,day --format json", ["logs", "single"]);

    let piped = File::open(site.path("single/one.parquet")).unwrap();
    let report = run(site.command("report - --by host --format json").stdin(piped)).expect_code(0);
    assert_eq!(report.json()["rows"][0]["hours"], 2.0);
}

/// Past its dictionary's limit, the writer stores each row's text.
#[test]
fn more_texts_than_a_dictionary_holds_and_unknown_cells() {
    let site = Site::new();
    let mut rows: Vec<_> = (0..5000).map(|pid| process(&gpu("a", 0, 0), pid)).collect();
    for (pid, row) in rows.iter_mut().enumerate() {
        row.command = format!("=train \"{pid}\", {}", "é".repeat(100));
        row.gpu_time_s = Some(0.01);
        if pid % 3 == 0 {
            (row.idle_time_s, row.energy_j, row.user) = (None, None, String::new());
        }
    }
    site.log("a", 0, &rows);
    site.run(ARCHIVE).expect_code(0);
    assert_same(&site, "export {} -o - --table processes", ["logs", "tree"]);
    assert_same(&site, "report {} --by user --format json", ["logs", "tree"]);
}

#[test]
fn a_host_that_has_fallen_silent_is_named() {
    let site = archived(6);
    for day in 3..=6 {
        for table in ["gpus", "processes"] {
            fs::remove_file(site.path(&format!("tree/{table}/date=2026-03-0{day}/b.parquet")))
                .unwrap();
        }
    }
    let report = site.run("report tree --by user --since 2026-03-06").expect_code(0);
    assert_mentions(&report.stderr, &["b end 2026-03-02 01:00:00"]);
}

/// Parquet is read without the processes' `gpu_index` for as long as their UUIDs will do.
#[test]
fn a_process_whose_gpu_has_no_rows_or_no_uuid_keeps_its_index() {
    for uuid in ["GPU-without-rows", ""] {
        let site = archived(1);
        let other = |minute| GpuRow { gpu_uuid: uuid.to_owned(), ..gpu("a", 5, DAY + minute) };
        site.log("a", DAY, &Vec::from_iter((0..60).map(|minute| process(&other(minute), 8))));
        site.run(ARCHIVE).expect_code(0);
        let command = "report {} --by gpu,user --format csv";
        assert_same(&site, command, ["logs", "tree"]);
        assert_mentions(
            &site.run(&command.replace("{}", "tree")).stdout,
            &[&format!("a,5,{uuid},")],
        );
    }
}

/// Parquet is read without `gpu_memory_mib` where every peak is known.
#[test]
fn the_last_memory_of_a_process_stands_in_for_an_unknown_peak() {
    let site = archived(1);
    let row = |minute| ProcessRow {
        gpu_memory_mib: Some(70_000.0),
        gpu_memory_max_mib: None,
        ..process(&gpu("a", 0, minute), 7)
    };
    site.log("a", 0, &[process(&gpu("a", 0, 0), 7), row(1)]);
    site.run("export logs --format parquet --partitioned -o other").expect_code(0);
    let report = site.run("report other --by user --format json").expect_code(0).json();
    assert_eq!(report["rows"][0]["peak_process_memory_mib"], 70_000.0);
}
