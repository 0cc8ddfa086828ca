//! A damaged file costs only itself.

use std::fs;

use super::{archived, hours};
use crate::support::assert_mentions;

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
fn changed_bytes_anywhere_never_end_the_report_or_add_hours() {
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
        assert!((3.0..=4.0).contains(&hours), "at {start}: {hours}");
        losses += usize::from(done.stderr.contains(VICTIM));
    }
    assert!(losses > 10, "{losses}");
}
