//! An archive beside the logs that it was made from.

use std::fs;

use super::{ARCHIVE, DAY, archived, hours};
use crate::export::site::{gpu, process};
use crate::support::assert_mentions;

#[test]
fn one_command_covers_the_archive_and_the_last_few_days() {
    let site = archived(3);
    for name in site.files("logs").iter().filter(|name| name.contains("20260301")) {
        fs::remove_file(site.path("logs").join(name)).unwrap();
    }
    let today: Vec<_> = (0..30).map(|minute| gpu("a", 0, 3 * DAY + minute)).collect();
    site.log("a", 3 * DAY, &today);
    site.log("a", 3 * DAY, &today.iter().map(|gpu| process(gpu, 7)).collect::<Vec<_>>());
    assert_eq!(hours(&site, "tree logs"), (6.5, vec![]));
    assert_eq!(hours(&site, "logs tree tree/gpus --since 2026-03-03"), (2.5, vec![]));
    let exported = site.run("export tree logs -o -").expect_code(0);
    assert_eq!(exported.stdout.lines().count(), 1 + 390);
}

#[test]
fn the_recorders_rows_are_the_ones_that_count() {
    let site = archived(1);
    let path = site.path("logs/processes-a-20260301T000000Z.csv");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("user-a", "user-b")).unwrap();
    let report = site.run("report tree logs --by host,user --format json").expect_code(0).json();
    let rows = report["rows"].as_array().unwrap();
    let lines: Vec<_> =
        rows.iter().map(|row| format!("{} {}", row["user"], row["gpu_hours"])).collect();
    assert_eq!(lines, ["\"user-b\" 1.0", "\"user-a\" 1.0"]);
}

#[test]
fn two_archives_of_the_same_days_count_once() {
    let site = archived(2);
    site.run("export tree --format parquet --partitioned --resample 1h -o hourly").expect_code(0);
    site.run("export tree --table processes -o all.parquet").expect_code(0);
    assert_eq!(hours(&site, "hourly"), (4.0, vec![]));
    assert_eq!(hours(&site, "hourly tree all.parquet"), (4.0, vec![]));
}

#[test]
fn a_resampled_row_that_the_logs_cover_in_part_is_said_to_be_an_estimate() {
    let site = archived(1);
    site.run("export logs --format parquet --partitioned --resample 1h -o hourly").expect_code(0);
    fs::remove_dir_all(site.path("logs")).unwrap();
    fs::create_dir(site.path("logs")).unwrap();
    site.log("a", 45, &(45..60).map(|minute| process(&gpu("a", 0, minute), 7)).collect::<Vec<_>>());
    let (hours, warnings) = hours(&site, "hourly logs");
    assert_eq!((hours, warnings.len()), (2.0, 1));
    assert_mentions(&warnings[0], &["a.parquet", "estimated"]);
}

#[test]
fn an_export_among_the_logs_can_be_run_again() {
    let site = archived(1);
    for _ in 0..2 {
        site.run(&ARCHIVE.replace("tree", "logs/tree")).expect_code(0);
        site.run(&ARCHIVE.replace("tree", "logs")).expect_code(0);
        site.run("export logs -o logs/gpus.parquet").expect_code(0);
    }
    assert_eq!(hours(&site, "logs"), (2.0, vec![]));
    let refusal = site.run("export logs/gpus.parquet -o logs/gpus.parquet").expect_code(2);
    assert_mentions(&refusal.stderr, &["it is an input"]);
    let refusal = site.run("export tree --partitioned --resample 1h -o tree").expect_code(1);
    assert_mentions(&refusal.stderr, &["the output", "another"]);
    assert_eq!(hours(&site, "tree"), (2.0, vec![]));
}

#[test]
fn exports_that_are_named_like_parts_count_once() {
    let site = archived(2);
    for (directory, names) in
        [("dated", ["20260301", "20260302"]), ("counted", ["data-1", "data-2"])]
    {
        std::fs::create_dir(site.path(directory)).unwrap();
        for name in names {
            site.run(&format!("export logs --table processes -o {directory}/{name}.parquet"))
                .expect_code(0);
        }
        assert_eq!(hours(&site, directory).0, 4.0);
    }
}

#[test]
fn an_archive_below_the_output_is_read() {
    let site = archived(2);
    site.run(&ARCHIVE.replace("tree", "site/old")).expect_code(0);
    site.run("export site/old --partitioned -o site").expect_code(0);
    assert_eq!(hours(&site, "site/processes"), (4.0, vec![]));
}

#[test]
fn a_shorter_copy_of_a_day_does_not_replace_the_whole_day() {
    let site = archived(1);
    site.run("export logs --table processes --until 2026-03-01T00:30:00Z -o half.parquet")
        .expect_code(0);
    site.run("export half.parquet --partitioned -o tree").expect_code(0);
    assert_eq!(hours(&site, "tree"), (2.0, vec![]));
}
