//! A span of time goes from all tables together, and only once gzip can make no more room.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::Range;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use nvml_sim::Process;

use crate::support::*;

/// Logs of the past, with a row of 1,000 bytes for each hour. Gzip about halves them.
struct Past {
    machine: Machine,
    start: DateTime<Utc>,
}

impl Past {
    fn of_hours(hours: i64) -> Self {
        let machine = Machine::with_gpus(1);
        fs::create_dir(machine.log_dir()).unwrap();
        Self { machine, start: Utc::now().trunc_subsecs(0) - TimeDelta::hours(hours + 1) }
    }

    fn time(&self, hour: i64) -> DateTime<Utc> {
        self.start + TimeDelta::hours(hour)
    }

    /// A file from each of these hours to the next.
    fn write(&self, table: &str, cuts: &[i64]) {
        for pair in cuts.windows(2) {
            let mut text = "timestamp,interval_start,hour,noise\n".to_owned();
            for hour in pair[0]..pair[1] {
                let [end, start] = [hour + 1, hour].map(|it| self.time(it).format("%FT%T%.3fZ"));
                let noise: String = (0..945).map(|_| fastrand::digit(16)).collect();
                text += &format!("{end},{start},{hour:03},{noise}\n");
            }
            let stamp = self.time(pair[0]).format("%Y%m%dT%H%M%SZ");
            let file = self.machine.write(&format!("logs/{table}-node1-{stamp}.csv"), text);
            File::open(file).unwrap().set_modified(self.time(pair[1]).into()).unwrap();
        }
    }

    /// Runs a recorder, which tidies before it ends, and gives the hours left of each table.
    fn tidy(&self, flags: &[&str]) -> impl Fn(fn(&Logs) -> &Vec<Row>) -> Vec<i64> + use<> {
        let logs = self.machine.record_rows(1, flags);
        move |table| {
            let planted = table(&logs).iter().filter(|row| row.columns().count() == 4);
            planted.map(|row| row.known("hour") as i64).collect()
        }
    }

    #[track_caller]
    fn assert_left(&self, flags: &[&str], hours: Range<i64>) {
        let (left, hours) = (self.tidy(flags), Vec::from_iter(hours));
        assert_eq!(left(|logs| &logs.gpus), hours, "gpus");
        assert_eq!(left(|logs| &logs.processes), hours, "processes");
    }

    fn size(&self) -> u64 {
        Logs::files(&self.machine.log_dir()).iter().map(|it| it.metadata().unwrap().len()).sum()
    }
}

#[test]
fn the_oldest_files_are_gzipped_before_any_is_deleted() {
    let past = Past::of_hours(72);
    past.write("gpus", &[0, 24, 48, 72]);
    past.write("processes", &[0, 24, 48, 72]);
    past.assert_left(&["--max-total-size", "110KB"], 0..72);
    assert!(past.size() <= 110_000);
    let files = Logs::files_of("processes", &past.machine.log_dir());
    assert_eq!([0, 2].map(|day| files[day].extension().unwrap()), ["gz", "csv"]);

    past.assert_left(&["--max-total-size", "70KB"], 24..72);
    assert!(past.size() <= 70_000);
}

#[test]
fn a_day_goes_whole_however_its_tables_were_cut() {
    for (limit, first_kept) in [("160KB", 24), ("135KB", 24), ("100KB", 48)] {
        let past = Past::of_hours(72);
        past.write("gpus", &[0, 24, 48, 72]);
        past.write("processes", &[0, 6, 12, 18, 24, 30, 48, 72]);
        past.write("reservations", &[9, 20]);
        past.write("reservations", &[50, 55]);
        past.write("events", &[3, 4]);
        let flags = ["--max-total-size", limit, "--compress-after", "never"];
        past.assert_left(&flags, first_kept..72);
        let left = past.tidy(&[]);
        assert_eq!(left(|logs| &logs.reservations), Vec::from_iter(50..55));
        assert_eq!(left(|logs| &logs.events), [0; 0]);
    }
}

#[test]
fn a_file_that_reaches_past_the_span_loses_only_the_spans_rows() {
    for flags in [
        &["--max-total-size", "70KB"][..],
        &["--max-total-size", "120KB", "--compress-after", "never"],
        &["--keep", "30h"],
    ] {
        let past = Past::of_hours(72);
        past.write("gpus", &[0, 24, 48, 72]);
        past.write("processes", &[0, 10, 34, 58, 72]);
        past.assert_left(flags, 24..72);
        let first = Logs::files_of("processes", &past.machine.log_dir()).remove(0);
        let stamp = past.time(24).format("%Y%m%dT%H%M%SZ").to_string();
        assert_mentions(&first.to_string_lossy(), &[&stamp]);
        assert_eq!(first.metadata().unwrap().modified().unwrap(), past.time(34).into());
    }
}

#[test]
fn keep_waits_until_all_of_a_span_is_too_old() {
    let past = Past::of_hours(72);
    past.write("gpus", &[0, 24, 48, 72]);
    past.write("processes", &[0, 6, 24, 30, 36, 48, 72]);
    past.write("events", &[25, 26]);
    past.assert_left(&["--keep", "30h"], 24..72);
    assert_eq!(past.tidy(&[])(|logs| &logs.events), [25]);
}

#[test]
fn tables_that_grow_at_different_rates_keep_the_same_intervals() {
    for retention in [["--max-total-size", "16KiB"], ["--keep", "700ms"]] {
        let machine = Machine::with_gpu(|gpu| {
            gpu.processes = (5_000_000..5_000_005).map(|pid| Process::new(pid, 1)).collect();
        });
        machine.write_job_file("1", "job=pbs:1\ngpus=0");
        let flags = ["--interval", "50ms", "--max-file-size", "4KiB", "--reservations-dir", "jobs"];
        let recorder = machine.record(&[&flags[..], &retention].concat());
        recorder.wait_for_event("files_deleted");
        recorder.wait_for_intervals(10);
        let logs = recorder.stop();
        let times = |rows: &[Row]| BTreeSet::from_iter(rows.iter().map(|it| it.time("timestamp")));
        assert!(!logs.gpus.is_empty());
        assert_eq!(times(&logs.processes), times(&logs.gpus));
        assert_eq!(times(&logs.reservations), times(&logs.gpus));
    }
}
