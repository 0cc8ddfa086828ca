//! A directory of logs, the report on it, and a small known history.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use chrono::{DateTime, TimeDelta, Utc};
use flate2::Compression;
use flate2::write::GzEncoder;
use model::csv_line;
use model::rows::{GpuRow, ProcessRow, ReservationRow, Row};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Finished, assert_near, gpulogd, run};

pub const GPUS: &str = "gpus-node1-20260313T220000Z.csv";
pub const PROCESSES: &str = "processes-node1-20260313T220000Z.csv";
pub const RESERVATIONS: &str = "reservations-node1-20260313T220000Z.csv";

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write(name, content);
        scratch
    }

    pub fn with_history() -> Self {
        let scratch = Self::with(GPUS, csv(&gpu_rows()));
        scratch.write(PROCESSES, csv(&process_rows()));
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Runs `report` here, in UTC. The arguments are split at spaces.
    pub fn run(&self, args: &str) -> Finished {
        let args = args.split_whitespace();
        run(gpulogd().arg("report").args(args).current_dir(self.path()).env("TZ", "UTC"))
    }

    #[track_caller]
    pub fn report(&self, args: &str) -> Report {
        let finished = self.run(&format!("{args} --format json"));
        assert!(finished.status.success(), "{finished:#?}");
        let json: Value = serde_json::from_str(&finished.stdout).unwrap();
        let warnings = json["warnings"].as_array().unwrap().iter();
        let warnings = warnings.map(|warning| warning.as_str().unwrap().to_owned()).collect();
        Report { rows: json["rows"].as_array().unwrap().clone(), warnings, json }
    }

    /// What it says on failing with `status`.
    #[track_caller]
    pub fn refusal(&self, args: &str, status: i32) -> String {
        let finished = self.run(args);
        assert_eq!(finished.status.code(), Some(status), "{finished:#?}");
        finished.stderr
    }
}

#[derive(Debug)]
pub struct Report {
    pub json: Value,
    pub rows: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Report {
    pub fn column(&self, name: &str) -> Value {
        self.rows.iter().map(|row| row.get(name).expect(name).clone()).collect()
    }

    /// Compares a column, times `scale`, with what is expected. NaN stands for unknown.
    #[track_caller]
    pub fn expect(&self, name: &str, scale: f64, expected: &[f64]) {
        assert_eq!(self.rows.len(), expected.len(), "{self:#?}");
        for (row, expected) in self.rows.iter().zip(expected) {
            match row.get(name).expect(name).as_f64() {
                Some(seen) => assert_near(seen * scale, *expected, 1e-4),
                None => assert!(expected.is_nan(), "{name} is unknown in {self:#?}"),
            }
        }
    }

    #[track_caller]
    pub fn only_warning(&self) -> &str {
        assert_eq!(self.warnings.len(), 1, "{self:#?}");
        &self.warnings[0]
    }
}

/// Scales for [`Report::expect`].
pub const AS_IS: f64 = 1.0;
pub const SECONDS: f64 = 3600.0;
pub const JOULES: f64 = 3.6e6;
pub const UNKNOWN: f64 = f64::NAN;

pub fn fixture(name: &str) -> String {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/other-logs");
    fs::read_to_string(fixtures.join(name)).unwrap()
}

pub fn csv<R: Row>(rows: &[R]) -> String {
    let mut text = csv_line::header::<R>().into_bytes();
    rows.iter().for_each(|row| csv_line::push_row(&mut text, row));
    String::from_utf8(text).unwrap()
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(text.as_ref()).unwrap();
    packer.finish().unwrap()
}

/// Counted from 22:00 UTC on 13 March 2026.
pub fn hour(hours: i64) -> Option<DateTime<Utc>> {
    Some("2026-03-13T22:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::hours(hours))
}

/// An hour at 50% and 1 kW.
pub fn gpu_row(index: i64, start: i64) -> GpuRow {
    GpuRow {
        interval_start: hour(start),
        timestamp: hour(start + 1),
        host: "node1".into(),
        gpu_index: Some(index),
        gpu_uuid: format!("GPU-{index}"),
        gpu_name: "Simulated GPU".into(),
        duration_s: Some(3600.0),
        memory_used_max_mib: Some(12_345.5),
        gpu_util_pct: Some(50.0),
        power_w: Some(1000.0),
        energy_j: Some(3.6e6),
        throttled_s: Some(0.0),
        driver_version: "v550.120".into(),
        ..GpuRow::default()
    }
}

/// GPU 0 for 3.5 hours of four, over midnight. GPU 1 for two, with no power or utilization.
pub fn gpu_rows() -> Vec<GpuRow> {
    let dark = |start| GpuRow {
        power_w: None,
        energy_j: None,
        gpu_util_pct: None,
        throttled_s: None,
        ..gpu_row(1, start)
    };
    let stalled = GpuRow {
        duration_s: Some(1800.0),
        gpu_util_pct: Some(85.0),
        energy_j: Some(1.8e6),
        ..gpu_row(0, 3)
    };
    let capped =
        GpuRow { throttled_s: Some(900.0), throttle_sw_power_cap_s: Some(900.0), ..gpu_row(0, 1) };
    vec![gpu_row(0, 0), dark(0), capped, dark(1), gpu_row(0, 2), stalled]
}

/// On GPU 0, charged `share` of an hour.
pub fn process_row(user: &str, pid: i64, start: i64, share: f64) -> ProcessRow {
    ProcessRow {
        interval_start: hour(start),
        timestamp: hour(start + 1),
        host: "node1".into(),
        gpu_index: Some(0),
        gpu_uuid: "GPU-0".into(),
        pid: Some(pid),
        user: user.into(),
        process_name: "python".into(),
        duration_s: Some(3600.0),
        gpu_memory_max_mib: Some(8000.0 * share),
        gpu_time_s: Some(3600.0 * share),
        idle_time_s: Some(0.0),
        energy_j: Some(3.6e6 * share),
        process_id: format!("0badb007-{pid}-1"),
        command: "python train.py --lr 1,2; \"x\"".into(),
        ..ProcessRow::default()
    }
}

/// All of a GPU for an hour, in use. The account is named after the owner.
pub fn reservation_row(owner: &str, job: u32, index: i64, start: i64) -> ReservationRow {
    ReservationRow {
        interval_start: hour(start),
        timestamp: hour(start + 1),
        host: "node1".into(),
        gpu_index: Some(index),
        gpu_uuid: format!("GPU-{index}"),
        owner: owner.into(),
        job: format!("slurm:{job}"),
        account: format!("{owner}-lab"),
        partition: "batch".into(),
        duration_s: Some(3600.0),
        reserved_time_s: Some(3600.0),
        unused_time_s: Some(0.0),
        reserved_energy_j: Some(3.6e6),
        ..ReservationRow::default()
    }
}

/// demo-ada's job has 1.75 hours. demo-ben idles for 1.25.
pub fn process_rows() -> Vec<ProcessRow> {
    let ada = |start, share| ProcessRow {
        job: "slurm:77".into(),
        ..process_row("demo-ada", 100, start, share)
    };
    let ben = |start, share| ProcessRow {
        idle_time_s: Some(3600.0 * share),
        ..process_row("demo-ben", 200, start, share)
    };
    vec![ada(0, 1.0), ada(1, 0.75), ben(1, 0.25), ben(2, 1.0)]
}
