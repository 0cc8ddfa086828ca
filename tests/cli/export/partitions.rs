//! `--partitioned`.

use std::fs::File;

use model::rows::GpuRow;
use parquet::file::metadata::ParquetMetaDataReader;

use super::site::{Site, gpu, process};
use crate::support::assert_mentions;

const EXPORT: &str = "export logs --format parquet --partitioned -o tree";
const DAY: i64 = 24 * 60;

/// Every file in the tree, with its number of rows.
fn tree(site: &Site) -> Vec<String> {
    let counted = |name| {
        let file = File::open(site.path("tree").join(&name)).unwrap();
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        format!("{name} {}", footer.file_metadata().num_rows())
    };
    site.files("tree").into_iter().map(counted).collect()
}

#[test]
fn hosts_share_a_tree_and_a_second_run_doubles_nothing() {
    let site = Site::new();
    site.log("a", 0, &[gpu("a", 0, 0), gpu("a", 0, DAY - 1), gpu("a", 0, DAY)]);
    site.log("a", 0, &[process(&gpu("a", 0, 0), 7)]);
    site.log("b", 0, &[gpu("b", 0, 0)]);
    site.run(&format!("{EXPORT} --host b")).expect_code(0);
    site.run(&format!("{EXPORT} --host a --timezone Asia/Tokyo")).expect_code(0);
    site.log("a", DAY + 1, &[gpu("a", 0, DAY + 1)]);
    site.run(&format!("{EXPORT} --host a")).expect_code(0);
    let expected = [
        "gpus/date=2026-03-01/a.parquet 2",
        "gpus/date=2026-03-01/b.parquet 1",
        "gpus/date=2026-03-02/a.parquet 2",
        "processes/date=2026-03-01/a.parquet 1",
    ];
    assert_eq!(tree(&site), expected);
}

#[test]
fn neither_a_range_nor_retention_shrinks_a_day() {
    let site = Site::new();
    let morning = site.log("a", 0, &[gpu("a", 0, 0)]);
    site.log("a", 720, &[gpu("a", 0, 720), gpu("a", 0, 1400), gpu("a", 0, DAY)]);
    let range = "--since 2026-03-01T06:00:00Z --until 2026-03-01T18:00:00Z";
    assert_mentions(&site.run(&format!("{EXPORT} {range}")).expect_code(0).stderr, &["whole days"]);
    assert_eq!(tree(&site), ["gpus/date=2026-03-01/a.parquet 3"]);
    std::fs::remove_file(site.path(&morning)).unwrap();
    site.run(EXPORT).expect_code(0);
    assert_eq!(
        tree(&site),
        ["gpus/date=2026-03-01/a.parquet 3", "gpus/date=2026-03-02/a.parquet 1"]
    );
}

#[test]
fn filtered_exports_add_up_to_the_day() {
    let site = Site::new();
    site.log("a", 0, &[gpu("a", 0, 0), gpu("a", 1, 0)]);
    for (gpus, rows) in [(0, 1), (1, 2), (0, 2)] {
        site.run(&format!("{EXPORT} --gpus {gpus}")).expect_code(0);
        assert_eq!(tree(&site), [format!("gpus/date=2026-03-01/a.parquet {rows}")]);
    }
}

/// The hours and the energy of the tree.
fn totals(site: &Site) -> (f64, f64) {
    let report = site.run("report tree --by host --format json --strict").expect_code(0).json();
    let sum =
        |name| report["rows"].as_array().unwrap().iter().filter_map(|row| row[name].as_f64()).sum();
    (sum("hours"), sum("energy_kwh"))
}

/// Power rises through the day, so that an estimate cannot pass for the truth.
fn log_minutes(site: &Site, minutes: std::ops::Range<i64>) -> String {
    let row = |start| GpuRow { energy_j: Some(3600.0 * start as f64), ..gpu("a", 0, start) };
    site.log("a", minutes.start, &minutes.map(row).collect::<Vec<_>>())
}

#[test]
fn a_day_keeps_what_only_the_tree_has_and_its_finer_rows() {
    let site = Site::new();
    let files = [0..70, 70..130, 130..240].map(|minutes| log_minutes(&site, minutes));
    site.run(EXPORT).expect_code(0);
    let whole = totals(&site);
    std::fs::remove_file(site.path(&files[1])).unwrap();
    for flags in ["", " --resample 1h"] {
        site.run(&format!("{EXPORT}{flags}")).expect_code(0);
        assert_eq!(tree(&site), ["gpus/date=2026-03-01/a.parquet 240"]);
        assert_eq!(totals(&site), whole);
    }
}

#[test]
fn a_whole_bin_replaces_a_partial_one_and_not_the_reverse() {
    let (site, export) = (Site::new(), format!("{EXPORT} --resample 1h"));
    let first = log_minutes(&site, 0..20);
    for minutes in [20..90, 90..200, 200..240] {
        site.run(&export).expect_code(0);
        log_minutes(&site, minutes);
    }
    site.run(&export).expect_code(0);
    std::fs::remove_file(site.path(&first)).unwrap();
    site.run(&export).expect_code(0);
    assert_eq!(tree(&site), ["gpus/date=2026-03-01/a.parquet 4"]);
    assert_eq!(totals(&site), (4.0, 28.68));
}

#[test]
fn two_machines_logs_that_name_no_host_are_both_kept() {
    let site = Site::new();
    for (name, watts) in [("one.csv", 100), ("other.csv", 300)] {
        let rows = (0..3).map(|minute| format!("2026/03/01 00:0{minute}:00.000, 0, {watts} W\n"));
        std::fs::write(
            site.path(name),
            rows.fold("timestamp, index, power.draw [W]\n".to_owned(), |all, row| all + &row),
        )
        .unwrap();
        for _twice in 0..2 {
            site.run(&format!("export {name} --partitioned -o tree")).expect_code(0);
        }
    }
    assert_eq!(tree(&site), ["gpus/date=2026-03-01/unknown.parquet 6"]);
}

#[test]
fn another_machines_coarser_log_is_not_taken_for_a_resampling() {
    let tables = [
        ("gpus", "index, name, power.draw [W]", "0"),
        ("processes", "pid, process_name, used_gpu_memory [MiB]", "7"),
    ];
    for (table, header, key) in tables {
        let site = Site::new();
        for (name, step) in [("fine", 1), ("coarse", 5)] {
            let row = |minute| format!("2026/03/01 00:{minute:02}:00.000, {key}, {name}, 100\n");
            let rows: String = (0..20).step_by(step).map(row).collect();
            std::fs::write(site.path("log.csv"), format!("timestamp, {header}\n{rows}")).unwrap();
            site.run("export log.csv --partitioned -o tree").expect_code(0);
        }
        assert_eq!(tree(&site), [format!("{table}/date=2026-03-01/unknown.parquet 24")]);
    }
}

#[test]
fn a_nameless_logs_resampling_is_told_from_another_machine_of_its_model() {
    let site = Site::new();
    for (name, step, watts) in [("fine.csv", 1, 100), ("coarse.csv", 5, 300)] {
        let row = |minute| format!("2026/03/01 00:{minute:02}:00.137, 0, T4, {}\n", watts + minute);
        let rows: String = (0..=20).step_by(step).map(row).collect();
        let text = format!("timestamp, index, name, power.draw [W]\n{rows}");
        std::fs::write(site.path(name), text).unwrap();
    }
    let export = |what: &str| {
        site.run(&format!("export {what} --partitioned -o tree")).expect_code(0);
        tree(&site)
    };
    export("fine.csv");
    assert_eq!(export("fine.csv --resample 5m"), ["gpus/date=2026-03-01/unknown.parquet 21"]);
    assert_eq!(export("coarse.csv"), ["gpus/date=2026-03-01/unknown.parquet 26"]);
}

#[test]
fn a_damaged_day_is_set_aside_and_not_overwritten() {
    let site = Site::new();
    log_minutes(&site, 0..5);
    site.run(EXPORT).expect_code(0);
    let day = site.path("tree/gpus/date=2026-03-01");
    std::fs::write(day.join("a.parquet"), "PAR1 cut short").unwrap();
    assert_mentions(&site.run(EXPORT).expect_code(0).stderr, &["a.parquet", "copy"]);
    let contents =
        std::fs::read_dir(day).unwrap().map(|it| std::fs::read(it.unwrap().path()).unwrap());
    assert_eq!(contents.filter(|content| content == b"PAR1 cut short").count(), 1);
    assert_eq!(totals(&site), (5.0 / 60.0, 0.01));
}

#[test]
fn a_host_cell_cannot_choose_the_path() {
    let site = Site::new();
    site.log("a", 0, &[GpuRow { host: "../../x y".to_owned(), ..gpu("a", 0, 0) }]);
    site.run(EXPORT).expect_code(0);
    assert_eq!(tree(&site), ["gpus/date=2026-03-01/%2E.%2F..%2Fx%20y.parquet 1"]);
}
