//! A few hours of a few GPUs, in rows of a minute. Times are minutes since 2026-03-01 00:00 UTC.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::process::Command;

use chrono::{DateTime, TimeDelta, Utc};
use model::csv_line;
use model::rows::{EventRow, GpuRow, ProcessRow, Row, Rows, RunRow};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{gpulogd, run};
use model::rows::column;

pub fn at(minute: i64) -> Option<DateTime<Utc>> {
    Some("2026-03-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::minutes(minute))
}

/// GPUs 0 to 3 are node-07's, and 4 to 7 are node-08's 0 to 3.
fn place(gpu: i64) -> (String, Option<i64>, String) {
    (format!("node-0{}", 7 + gpu / 4), Some(gpu % 4), format!("GPU-{gpu}"))
}

/// One process. It is in no job if `job` is 0.
#[derive(Clone)]
pub struct Program {
    pub user: &'static str,
    pub job: i64,
    pub pid: i64,
    pub gpu: i64,
    pub minutes: Range<i64>,
    pub util_pct: fn(i64) -> f64,
    pub mib: fn(i64) -> f64,
}

pub const TRAINING: Program = Program {
    user: "ada",
    job: 4242,
    pid: 100,
    gpu: 0,
    minutes: 100..192,
    util_pct: |_| 97.0,
    mib: |_| 40_960.0,
};

#[derive(Default)]
pub struct Scene {
    pub rows: Rows,
}

impl Scene {
    /// Each GPU that a program uses has rows for five hours.
    pub fn of(programs: &[Program]) -> Self {
        let mut scene = Self::default();
        for minute in 0..300 {
            for gpu in (0..8).filter(|gpu| programs.iter().any(|program| program.gpu == *gpu)) {
                let mut there = programs.to_vec();
                there.retain(|program| program.gpu == gpu && program.minutes.contains(&minute));
                scene.add_minute(gpu, minute, &there);
            }
        }
        scene
    }

    fn add_minute(&mut self, gpu: i64, minute: i64, programs: &[Program]) {
        let (host, gpu_index, gpu_uuid) = place(gpu);
        let (interval_start, timestamp) = (at(minute), at(minute + 1));
        let (mut all_pct, mut all_mib) = (0.0, 0.0);
        for program in programs {
            let age = minute - program.minutes.start;
            let (pct, mib) = ((program.util_pct)(age), (program.mib)(age));
            (all_pct, all_mib) = (f64::min(all_pct + pct, 100.0), all_mib + mib);
            let share_s = 60.0 / programs.len() as f64;
            self.rows.processes.push(ProcessRow {
                timestamp,
                interval_start,
                host: host.clone(),
                gpu_index,
                gpu_uuid: gpu_uuid.clone(),
                pid: Some(program.pid),
                user: program.user.into(),
                job: if program.job == 0 {
                    String::new()
                } else {
                    format!("slurm:{}", program.job)
                },
                process_name: format!("{}-tool", program.user),
                command: format!("python {}.py", program.user),
                kind: "compute".into(),
                running: Some(1),
                duration_s: Some(60.0),
                gpu_memory_mib: Some(mib),
                gpu_memory_max_mib: Some(mib),
                sm_util_pct: Some(pct),
                gpu_time_s: Some(share_s),
                idle_time_s: Some(if pct == 0.0 { share_s } else { 0.0 }),
                energy_j: Some(600.0 * share_s),
                ..ProcessRow::default()
            });
        }
        self.rows.gpus.push(GpuRow {
            timestamp,
            interval_start,
            host,
            gpu_index,
            gpu_uuid,
            gpu_name: "NVIDIA H100 80GB HBM3".into(),
            status: "ok".into(),
            duration_s: Some(60.0),
            memory_used_mib: Some(all_mib),
            memory_used_max_mib: Some(all_mib),
            memory_total_mib: Some(81_559.0),
            gpu_util_pct: Some(all_pct),
            power_w: Some(600.0),
            power_limit_w: Some(700.0),
            energy_j: Some(36_000.0),
            temperature_c: Some(60),
            sm_clock_mhz: Some(1980),
            throttled_s: Some(0.0),
            ..GpuRow::default()
        });
    }

    pub fn change_gpu(&mut self, gpu: i64, minutes: Range<i64>, change: impl Fn(&mut GpuRow)) {
        let (uuid, times) = (place(gpu).2, at(minutes.start)..at(minutes.end));
        let rows = self.rows.gpus.iter_mut();
        rows.filter(|row| row.gpu_uuid == uuid && times.contains(&row.interval_start))
            .for_each(change);
    }

    /// Gives these programs, which are on one host, their rows of `runs`: two cores and 8 GiB.
    /// `change` gets each row with the run's age in minutes.
    pub fn add_run(&mut self, programs: &[Program], change: impl Fn(i64, &mut RunRow)) {
        let Program { user, job, pid, gpu, minutes, .. } = programs[0].clone();
        let job = if job == 0 { String::new() } else { format!("slurm:{job}") };
        let pids: Vec<_> = programs.iter().map(|program| format!("pid:{}", program.pid)).collect();
        for minute in minutes.clone() {
            let mut row = RunRow {
                timestamp: at(minute + 1),
                interval_start: at(minute),
                host: place(gpu).0,
                run_id: if job.is_empty() {
                    format!("run:0a1b2c3d-{}-7", pid - 1)
                } else {
                    job.clone()
                },
                user: user.into(),
                job: job.clone(),
                run_start: at(minutes.start),
                running: Some(i64::from(minute + 1 < minutes.end)),
                duration_s: Some(60.0),
                pids: pids.join("|"),
                process_count: Some(programs.len() as i64 + 1),
                cpu_time_s: Some(120.0),
                ram_mib: Some(8192.0),
                ram_max_mib: Some(8192.0),
                ram_source: "pss".into(),
                oom_kill_count: Some(0),
                command: format!("torchrun {user}.py"),
                ..RunRow::default()
            };
            change(minute - minutes.start, &mut row);
            self.rows.runs.push(row);
        }
    }

    /// Has the last row of `runs` say how its run ended.
    pub fn end_run(&mut self, ending: &str, exit_code: i64) {
        let last = self.rows.runs.last_mut().unwrap();
        (last.ending, last.exit_code) = (ending.into(), Some(exit_code));
    }

    pub fn set_command(&mut self, pid: i64, command: &str) {
        let rows = self.rows.processes.iter_mut().filter(|row| row.pid == Some(pid));
        rows.for_each(|row| row.command = command.into());
    }

    /// As a GPU reads while it waits in a collective.
    pub fn spin(&mut self, gpu: i64, minutes: Range<i64>) {
        self.change_gpu(gpu, minutes, |row| {
            (row.gpu_util_pct, row.memory_util_pct) = (Some(100.0), Some(0.0));
            row.power_w = Some(135.0);
        });
    }

    /// The host of this GPU writes nothing from this minute on.
    pub fn silence(&mut self, gpu: i64, minute: i64) {
        let host = place(gpu).0;
        let is_kept = |of: &str, start| of != host || start < at(minute);
        self.rows.gpus.retain(|row| is_kept(&row.host, row.interval_start));
        self.rows.processes.retain(|row| is_kept(&row.host, row.interval_start));
        self.rows.runs.retain(|row| is_kept(&row.host, row.interval_start));
    }

    /// An event about a job's whole run, which names no GPU.
    pub fn add_run_event(
        &mut self,
        of: &Program,
        minute: i64,
        severity: &str,
        name: &str,
    ) -> &mut EventRow {
        let event = self.add_event(of.gpu, minute, severity, name);
        (event.gpu_index, event.gpu_uuid) = (None, String::new());
        (event.user, event.job) = (of.user.into(), format!("slurm:{}", of.job));
        event.message = format!("{name} of {}-tool", of.user);
        event
    }

    pub fn overheat(&mut self, gpu: i64, minutes: Range<i64>) {
        self.change_gpu(gpu, minutes, |row| {
            (row.throttled_s, row.throttle_sw_thermal_s) = (Some(60.0), Some(60.0));
            (row.sm_clock_mhz, row.temperature_c) = (Some(690), Some(91));
        });
    }

    pub fn add_xid(&mut self, gpu: i64, minute: i64, code: i64) -> &mut EventRow {
        self.rows.events.push(xid(gpu, minute, code));
        self.rows.events.last_mut().unwrap()
    }

    pub fn add_event(
        &mut self,
        gpu: i64,
        minute: i64,
        severity: &str,
        name: &str,
    ) -> &mut EventRow {
        let row = self.add_xid(gpu, minute, 0);
        (row.severity, row.event, row.code) = (severity.into(), name.into(), None);
        row.message.clear();
        row
    }

    pub fn write(&self) -> Site {
        let site = Site(TempDir::new().unwrap());
        site.write_table(&self.rows.gpus);
        site.write_table(&self.rows.processes);
        site.write_table(&self.rows.reservations);
        site.write_table(&self.rows.activity);
        site.write_table(&self.rows.runs);
        site.write_table(&self.rows.hosts);
        site.write_table(&self.rows.events);
        site
    }
}

pub fn xid(gpu: i64, minute: i64, code: i64) -> EventRow {
    let (host, gpu_index, gpu_uuid) = place(gpu);
    EventRow {
        timestamp: at(minute),
        host,
        severity: "error".into(),
        event: "xid".into(),
        gpu_index,
        gpu_uuid,
        code: Some(code),
        message: format!(
            "Xid {code}. On the GPU: ada-tool (PID 100) of ada, ben-tool (PID 77) of ben"
        ),
        ..EventRow::default()
    }
}

/// As one line with single spaces.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A directory of logs.
pub struct Site(pub TempDir);

impl Site {
    fn write_table<R: Row>(&self, rows: &[R]) {
        let mut by_host = BTreeMap::new();
        for row in rows {
            let text = by_host.entry(row.get(column("host")).text());
            csv_line::push_row(text.or_insert_with(|| csv_line::header::<R>().into_bytes()), row);
        }
        for (host, text) in by_host {
            let name = format!("{}-{host}-20260301T000000Z.csv", R::TABLE.name());
            fs::write(self.0.path().join(name), text).unwrap();
        }
    }

    /// The arguments are split at spaces.
    pub fn command(&self, verb: &str, args: &str) -> Command {
        let mut command = gpulogd();
        command.args([verb, "."]).args(args.split_whitespace());
        command.current_dir(self.0.path()).env("TZ", "UTC");
        command
    }

    #[track_caller]
    pub fn text(&self, args: &str) -> String {
        run(&mut self.command("explain", args)).expect_code(0).stdout
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        run(self.command("explain", args).arg("--format=json")).expect_code(0).json()
    }

    /// The first finding of a kind.
    #[track_caller]
    pub fn finding(&self, args: &str, kind: &str) -> Value {
        let findings = self.json(args)["findings"].take();
        let found = findings.as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} among {findings:#}")).clone()
    }

    /// Each finding as its kind and its GPU's index, in alphabetical order: `idle 0, idle 1`.
    #[track_caller]
    pub fn kinds(&self, args: &str) -> String {
        let json = self.json(args);
        let show = |f: &Value| format!("{} {}", f["kind"].as_str().unwrap(), f["gpu_index"]);
        let mut kinds: Vec<_> = json["findings"].as_array().unwrap().iter().map(show).collect();
        kinds.sort();
        kinds.join(", ")
    }
}
