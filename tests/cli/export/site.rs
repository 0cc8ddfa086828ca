//! A directory of logs written row by row, and the binary run beside it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use chrono::{DateTime, TimeDelta, Utc};
use model::csv_line;
use model::rows::{GpuRow, ProcessRow};
use tempfile::TempDir;

use crate::support::{Finished, Row, gpulogd, run};

/// Minutes after 2026-03-01T00:00Z.
pub fn minute(minutes: i64) -> Option<DateTime<Utc>> {
    Some("2026-03-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::minutes(minutes))
}

/// A minute of a GPU that is half busy.
pub fn gpu(host: &str, index: i64, start: i64) -> GpuRow {
    GpuRow {
        interval_start: minute(start),
        timestamp: minute(start + 1),
        host: host.to_owned(),
        gpu_index: Some(index),
        gpu_uuid: format!("GPU-{host}-{index}"),
        gpu_name: "Test GPU".to_owned(),
        status: "ok".to_owned(),
        duration_s: Some(60.0),
        memory_used_mib: Some(1000.0),
        memory_total_mib: Some(8192.0),
        gpu_util_pct: Some(50.0),
        power_w: Some(100.0),
        energy_j: Some(6000.0),
        ..GpuRow::default()
    }
}

/// A process that has all of a GPU's row to itself.
pub fn process(gpu: &GpuRow, pid: i64) -> ProcessRow {
    ProcessRow {
        interval_start: gpu.interval_start,
        timestamp: gpu.timestamp,
        host: gpu.host.clone(),
        gpu_index: gpu.gpu_index,
        gpu_uuid: gpu.gpu_uuid.clone(),
        pid: Some(pid),
        process_id: format!("0000abcd-{pid}-1"),
        user: "user-a".to_owned(),
        process_name: "python".to_owned(),
        kind: "compute".to_owned(),
        running: Some(1),
        duration_s: gpu.duration_s,
        gpu_memory_mib: Some(900.0),
        gpu_time_s: gpu.duration_s,
        idle_time_s: Some(0.0),
        energy_j: gpu.energy_j,
        ..ProcessRow::default()
    }
}

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        fs::create_dir(site.path("logs")).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file in `logs` that is named as starting at minute `start`.
    pub fn log<R: model::rows::Row>(&self, host: &str, start: i64, rows: &[R]) -> String {
        let stamp = minute(start).unwrap().format("%Y%m%dT%H%M%SZ");
        let name = format!("logs/{}-{host}-{stamp}.csv", R::TABLE.name());
        let mut text = csv_line::header::<R>().into_bytes();
        rows.iter().for_each(|row| csv_line::push_row(&mut text, row));
        fs::write(self.path(&name), text).unwrap();
        name
    }

    /// `arguments` are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = gpulogd();
        command.args(arguments.split(' ')).current_dir(&self.0).env("TZ", "UTC");
        command.env_remove("TMPDIR");
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        run(&mut self.command(arguments))
    }

    /// The rows that `export logs -o -` prints with these flags.
    #[track_caller]
    pub fn exported(&self, flags: &str) -> Vec<Row> {
        let done = self.run(format!("export logs -o - {flags}").trim_end()).expect_code(0);
        Row::parse_all(done.stdout.as_bytes())
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Every file below `directory`, hidden ones too, as sorted relative paths.
    pub fn files(&self, directory: &str) -> Vec<String> {
        let mut found = Vec::new();
        for entry in fs::read_dir(self.path(directory)).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_dir() {
                let below = self.files(&format!("{directory}/{name}"));
                found.extend(below.into_iter().map(|file| format!("{name}/{file}")));
            } else {
                found.push(name);
            }
        }
        found.sort();
        found
    }
}
