//! Only the tables, days, hosts and columns that a question needs are read. The others are spoilt.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use parquet::file::metadata::ParquetMetaDataReader;

use super::{archived, hours};
use crate::export::site::Site;
use crate::support::assert_mentions;

fn spoil(site: &Site, is_spoilt: impl Fn(&str) -> bool) {
    for name in site.files("tree").iter().filter(|name| is_spoilt(name)) {
        fs::write(site.path("tree").join(name), "spoilt").unwrap();
    }
}

#[test]
fn days() {
    let site = archived(7);
    spoil(&site, |name| !name.contains("2026-03-04"));
    assert_eq!(hours(&site, "tree --since 2026-03-04 --until 2026-03-05"), (2.0, vec![]));
    assert_eq!(hours(&site, "tree").1.len(), 24);
}

#[test]
fn hosts() {
    let site = archived(2);
    spoil(&site, |name| name.ends_with("b.parquet"));
    assert_eq!(hours(&site, "tree --host a"), (2.0, vec![]));
}

#[test]
fn tables() {
    let site = archived(2);
    spoil(&site, |name| name.starts_with("processes"));
    let report = site.run("report tree --by host --format json --strict").expect_code(0);
    assert_eq!(report.json()["rows"][0]["hours"], 2.0);
}

#[test]
fn columns() {
    let site = archived(1);
    let path = site.path("tree/processes/date=2026-03-01/a.parquet");
    let file = File::options().read(true).write(true).open(path).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let mut chunks = footer.row_group(0).columns().iter();
    let chunk = chunks.find(|chunk| chunk.column_descr().name() == "process_name").unwrap();
    let (start, length) = chunk.byte_range();
    file.write_all_at(&vec![0xff; length as usize], start).unwrap();
    assert_eq!(hours(&site, "tree"), (2.0, vec![]));
    let report = site.run("report tree --by process").expect_code(0);
    assert_mentions(&report.stderr, &["a.parquet", "column process_name"]);
}

#[test]
fn a_name_that_is_not_the_files_host_is_not_believed() {
    let site = archived(2);
    for name in site.files("tree").iter().filter(|name| name.ends_with("a.parquet")) {
        let path = site.path("tree").join(name);
        fs::rename(&path, path.with_file_name("compacted.parquet")).unwrap();
    }
    assert_eq!(hours(&site, "tree --host a"), (2.0, vec![]));
}
