use super::Row;

#[track_caller]
pub fn assert_near(seen: f64, expected: f64, tolerance: f64) {
    assert!((seen - expected).abs() <= tolerance, "{seen} is not {expected} ± {tolerance}");
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Over one GPU's rows from one run: each begins where the last ended, so none is lost or doubled.
#[track_caller]
pub fn assert_unbroken(rows: &[Row]) {
    assert_eq!(rows[0].text("interval_start"), rows[0].text("timestamp"), "the first is missing");
    for pair in rows.windows(2) {
        assert_eq!(pair[1].text("interval_start"), pair[0].text("timestamp"), "{pair:#?}");
        assert_ne!(pair[1].text("timestamp"), pair[0].text("timestamp"), "{pair:#?}");
    }
}

/// The sum of the cells that are not empty.
pub fn total(rows: &[Row], column: &str) -> f64 {
    rows.iter().filter_map(|row| row.number(column)).sum()
}

pub fn highest(rows: &[Row], column: &str) -> Option<f64> {
    rows.iter().filter_map(|row| row.number(column)).reduce(f64::max)
}
