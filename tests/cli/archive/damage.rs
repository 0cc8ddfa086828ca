//! A damaged file costs only itself.

use std::fs;

use parquet::file::metadata::ParquetMetaDataReader;

use super::{ARCHIVE, archived, hours};
use crate::export::site::{Site, gpu, process};
use crate::support::assert_mentions;
use model::block::BlockBuilder;
use model::rows::{ProcessRow, Table};

const VICTIM: &str = "tree/processes/date=2026-03-01/a.parquet";

#[test]
fn a_file_that_is_empty_or_cut_short() {
    let site = archived(2);
    let whole = site.read(VICTIM);
    for length in [0, 3, whole.len() / 2, whole.len() - 1] {
        fs::write(site.path(VICTIM), &whole[..length]).unwrap();
        let (hours, warnings) = hours(&site, "tree");
        assert_eq!((hours, warnings.len()), (3.0, 1));
        assert_mentions(&warnings[0], &[VICTIM, "cut short"]);
    }
    assert_mentions(&site.run("report tree --strict").expect_code(1).stderr, &[VICTIM, "--strict"]);
    assert_mentions(&site.run(&format!("report {VICTIM}")).expect_code(1).stderr, &["cut short"]);
}

#[test]
fn the_logs_make_up_for_it() {
    let site = archived(2);
    fs::write(site.path(VICTIM), "").unwrap();
    assert_eq!(hours(&site, "tree logs").0, 4.0);
}

#[test]
fn changed_bytes_anywhere_never_end_the_report_or_give_a_wrong_sum() {
    let site = archived(2);
    let whole = site.read(VICTIM);
    let mut random = fastrand::Rng::with_seed(1);
    let mut losses = 0;
    for start in (4..whole.len() - 8).step_by(whole.len() / 150) {
        let mut damaged = whole.clone();
        random.fill(&mut damaged[start..start + 4]);
        fs::write(site.path(VICTIM), damaged).unwrap();
        let done = site.run("report tree --by user --format json").expect_code(0);
        assert!(!done.stderr.contains("panicked"), "at {start}: {}", done.stderr);
        let hours = done.json()["rows"][0]["gpu_hours"].as_f64().unwrap();
        assert!(
            hours == 4.0 || hours == 3.0 && done.stderr.contains(VICTIM),
            "at {start}: {hours}"
        );
        losses += usize::from(done.stderr.contains(VICTIM));
    }
    assert!(losses > 10, "{losses}");
}

/// Flips the last bit of the victim's `gpu_time_s`.
fn flip_a_bit(site: &Site) {
    let mut bytes = site.read(VICTIM);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone()));
    let footer = footer.unwrap();
    let mut chunks = footer.row_group(0).columns().iter();
    let chunk = chunks.find(|chunk| chunk.column_descr().name() == "gpu_time_s").unwrap();
    let (start, length) = chunk.byte_range();
    bytes[(start + length - 1) as usize] ^= 0x80;
    fs::write(site.path(VICTIM), bytes).unwrap();
}

#[test]
fn one_flipped_bit_is_noticed_and_a_backup_makes_up_for_it() {
    let site = archived(2);
    site.run(&ARCHIVE.replace("tree", "z-backup")).expect_code(0);
    flip_a_bit(&site);
    let (alone, warnings) = hours(&site, "tree");
    assert_eq!(alone, 3.0);
    assert_mentions(&warnings[0], &[VICTIM, "checksum"]);
    assert_eq!(hours(&site, "tree z-backup").0, 4.0);
}

#[test]
fn it_does_not_vouch_for_a_name_that_is_no_host() {
    let site = archived(3);
    for name in site.files("tree").iter().filter(|name| name.ends_with("a.parquet")) {
        let path = site.path("tree").join(name);
        fs::rename(&path, path.with_file_name("compacted.parquet")).unwrap();
        if !name.contains("03-02") {
            fs::write(path.with_file_name("compacted.parquet"), "").unwrap();
        }
    }
    assert_eq!(hours(&site, "tree --host a").0, 1.0);
}

#[test]
fn a_text_longer_than_any_logs_is_refused_by_its_limit() {
    let site = archived(1);
    let row = ProcessRow { command: "x".repeat(70 << 10), ..process(&gpu("a", 0, 0), 7) };
    let mut file = fs::File::create(site.path("long.parquet")).unwrap();
    let mut block = BlockBuilder::new(Table::Processes);
    block.push_row(&row, |_| true);
    let mut batches = [Ok(block.take().into())].into_iter();
    history::export::parquet::write(&mut file, Table::Processes, &mut batches).unwrap();
    let refusal = site.run("report long.parquet --by process --strict").expect_code(1).stderr;
    assert_mentions(&refusal, &["long.parquet", "64 KiB"]);
}
