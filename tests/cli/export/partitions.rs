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
fn hosts_share_a_tree_and_a_second_run_replaces_only_its_own_days() {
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
    assert_mentions(&site.run(EXPORT).expect_code(0).stderr, &["kept", "date=2026-03-01"]);
    assert_eq!(
        tree(&site),
        ["gpus/date=2026-03-01/a.parquet 3", "gpus/date=2026-03-02/a.parquet 1"]
    );
}

#[test]
fn a_filter_does_not_shrink_a_day() {
    let site = Site::new();
    site.log("a", 0, &[gpu("a", 0, 0), gpu("a", 1, 0)]);
    site.run(EXPORT).expect_code(0);
    assert_mentions(
        &site.run(&format!("{EXPORT} --gpus 0")).expect_code(0).stderr,
        &["kept", "--gpus"],
    );
    assert_eq!(tree(&site), ["gpus/date=2026-03-01/a.parquet 2"]);
}

#[test]
fn a_host_cell_cannot_choose_the_path() {
    let site = Site::new();
    site.log("a", 0, &[GpuRow { host: "../../x y".to_owned(), ..gpu("a", 0, 0) }]);
    site.run(EXPORT).expect_code(0);
    assert_eq!(tree(&site), ["gpus/date=2026-03-01/%2E.%2F..%2Fx%20y.parquet 1"]);
}
