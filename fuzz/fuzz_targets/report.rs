//! Any bytes as a log file, through the reader and out as a report.
//!
//! `fuzz/run` starts it. No input may panic, hang, or put a control character in the output.
#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use history::report::figure::Figure;
use history::report::prices::{Bill, Prices};
use history::report::totals::{By, Question};
use history::report::{Report, print};
use history::source::import::{DateOrder, Hints};
use history::source::{Logs, Options};
use tempfile::TempDir;

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    // The length chooses the flags, so that any real log is a seed.
    let chosen = |bit: usize| log.len() >> bit & 1 == 1;
    let columns = ["timestamp", "utilization.gpu", "memory.used"].map(String::from);
    let hints = Hints {
        zone: "Europe/Paris".parse().unwrap(),
        columns: if chosen(0) { columns.into() } else { Vec::new() },
        assume_interval: chosen(1).then_some(Duration::from_secs(1)),
        date_order: chosen(2).then_some(DateOrder::Dmy),
        ..Hints::default()
    };
    let options = Options { hints, ..Options::default() };
    let name = if chosen(3) { "processes-a-20260301T000000Z.csv" } else { "log" };
    let path = SCRATCH.path().join(name);
    std::fs::write(&path, log).unwrap();
    let Ok(logs) = Logs::find(&[path], options) else { return };
    let prices = Prices { bill: Bill::Reserved, ..Prices::default() };
    let figures = vec![Figure::Hours, Figure::Util, Figure::PeakGpus, Figure::BilledHours];
    let questions = [vec![By::Gpu], vec![By::Day, By::Gpu, By::Process]]
        .map(|by| Question { by, figures: figures.clone() });
    let report = logs.fold(|| Report::new(&questions, &prices, &logs));
    let mut out = Vec::new();
    for totals in report.and_then(Report::finish).unwrap_or_default() {
        print::table(&totals, &mut out).unwrap();
        print::csv(&totals, &mut out).unwrap();
        print::json(&totals, &[], &mut out).unwrap();
    }
    assert!(!String::from_utf8(out).unwrap().contains(|c: char| c.is_control() && c != '\n'));
});
