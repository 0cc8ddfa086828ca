//! Any bytes as a log file, through the reader and out as a report.
//!
//! `fuzz/run` starts it. No input may panic, hang, or put a control character in the output.
#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use history::report::totals::{By, Prices};
use history::report::{OverviewFold, Summary};
use history::source::import::{DateOrder, Hints};
use history::report::print;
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
    let (zone, filter, prices) = (logs.zone(), logs.filter(), Prices::default());
    let by = [By::Day, By::Gpu, By::Process];
    let start = || (OverviewFold::new(&[By::User], zone, filter), Summary::new(&by, zone, filter));
    let Ok((overview, summary)) = logs.fold(start) else { return };
    let (Ok(overview), Ok(totals)) = (overview.finish(), summary.finish()) else { return };
    let mut out = Vec::new();
    report::overview(&overview, &prices, zone, &mut out).unwrap();
    report::csv(&totals, &prices, &mut out).unwrap();
    report::json(&totals, &prices, &[], &mut out).unwrap();
    assert!(!String::from_utf8(out).unwrap().contains(|c: char| c.is_control() && c != '\n'));
});
