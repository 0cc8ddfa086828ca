//! `status --all`, `top DIR` and the review, on made-up trees and on those that recorders write.

mod long_logs;
mod recorders;
mod review;
mod status;
mod top;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use flate2::write::GzEncoder;
use model::csv_line;
use model::file_name::FileName;
use model::rows::{self, EventRow, GpuRow, ProcessRow, ReservationRow, Rows};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;

/// A tree with a directory for each host. Times are minutes from when it was made.
struct Tree {
    root: TempDir,
    now: DateTime<Utc>,
}

/// The rows of one host, which are written when it is dropped.
struct Node<'a> {
    tree: &'a Tree,
    name: String,
    rows: Rows,
}

impl Tree {
    fn new() -> Self {
        Self { root: TempDir::new().unwrap(), now: Utc::now().trunc_subsecs(0) }
    }

    /// 100 GPUs and 39 users, with two dead nodes, a lost GPU, degraded memory, a degraded link
    /// and a hung job.
    fn month() -> Self {
        let tree = Self::new();
        for number in 1..=13 {
            let end = [(4, -12 * DAY), (9, -4 * HOUR)].into_iter().find(|it| it.0 == number);
            let (name, gpus) = (format!("n{number:02}"), if number == 13 { 4 } else { 8 });
            let mut node = tree.node(&name, gpus, -29 * DAY..end.map_or(0, |it| it.1), HOUR);
            node.event(-29 * DAY, "info started", None);
            (1..29).for_each(|day| _ = node.event(-day * DAY, "info process_started", Some(0)));
            match number {
                1 => node.work(0, -HOUR..0, "ada", 97.0).work(1, -HOUR..0, "ben", 0.0),
                2 => node.reserve(0, -HOUR..0, "cyd"),
                3 => node.lose(2, -2 * DAY),
                5 => node.event(-18 * DAY, "error memory_degraded", Some(1)),
                6 => node.event(-25 * DAY, "warning link_degraded", Some(3)),
                7 => node.event(-9 * DAY, "warning link_degraded", Some(3)),
                8 => node.hang(0..8, -5 * HOUR..0),
                10..=12 => node.leave_idle(13 * (number - 10)..13 * (number - 9)),
                _ => continue,
            };
            if number == 7 {
                node.event(-8 * DAY, "info health_recovered", Some(3));
            }
        }
        tree
    }

    fn at(&self, minute: i64) -> Option<DateTime<Utc>> {
        Some(self.now + TimeDelta::minutes(minute))
    }

    fn time(&self, minute: i64, format: &str) -> String {
        self.at(minute).unwrap().format(format).to_string()
    }

    fn json_time(&self, minute: i64) -> String {
        self.time(minute, "%FT%TZ")
    }

    /// Free GPUs with a row every `every` minutes.
    fn node(&self, name: &str, gpus: i64, minutes: Range<i64>, every: i64) -> Node<'_> {
        let mut rows = Rows::default();
        for minute in minutes.step_by(every as usize) {
            rows.gpus.extend((0..gpus).map(|index| GpuRow {
                timestamp: self.at(minute + every),
                interval_start: self.at(minute),
                host: name.into(),
                gpu_index: Some(index),
                gpu_uuid: format!("GPU-{name}-{index}"),
                gpu_name: "NVIDIA L40S".into(),
                status: "ok".into(),
                duration_s: Some(60.0 * every as f64),
                process_count: Some(0),
                memory_used_mib: Some(0.0),
                memory_total_mib: Some(46_068.0),
                gpu_util_pct: Some(0.0),
                memory_util_pct: Some(0.0),
                power_w: Some(30.0),
                power_limit_w: Some(350.0),
                ..GpuRow::default()
            }));
        }
        Node { tree: self, name: name.into(), rows }
    }

    /// One whose rows are long enough that it stays alive for as long as any test takes.
    fn live(&self, name: &str, gpus: i64) -> Node<'_> {
        self.node(name, gpus, -HOUR..0, 5)
    }

    fn path(&self, host: &str) -> PathBuf {
        self.root.path().join(host)
    }

    fn command(&self, args: &str) -> Command {
        in_tree(self.root.path(), args)
    }

    fn run(&self, args: &str) -> Finished {
        run(&mut self.command(args))
    }
}

/// `gpulogd VERB TREE FLAGS`, with `args` split at spaces.
fn in_tree(tree: &Path, args: &str) -> Command {
    let (mut command, mut words) = (gpulogd(), args.split(' '));
    command.args(words.next()).arg(tree).args(words).env("TZ", "UTC");
    command
}

impl Node<'_> {
    fn change(&mut self, gpu: i64, minutes: Range<i64>, change: impl FnMut(&mut GpuRow)) {
        let times = self.tree.at(minutes.start)..self.tree.at(minutes.end);
        let rows = self.rows.gpus.iter_mut().filter(|row| row.gpu_index == Some(gpu));
        rows.filter(|row| times.contains(&row.interval_start)).for_each(change);
    }

    fn work(&mut self, gpu: i64, minutes: Range<i64>, user: &str, util_pct: f64) -> &mut Self {
        let mut processes = Vec::new();
        self.change(gpu, minutes, |row| {
            (row.process_count, row.memory_used_mib) = (Some(1), Some(9000.0));
            (row.gpu_util_pct, row.memory_util_pct) = (Some(util_pct), Some(util_pct / 2.0));
            processes.push(ProcessRow {
                timestamp: row.timestamp,
                interval_start: row.interval_start,
                host: row.host.clone(),
                gpu_index: row.gpu_index,
                gpu_uuid: row.gpu_uuid.clone(),
                pid: Some(4100 + gpu),
                user: user.into(),
                kind: "compute".into(),
                running: Some(1),
                duration_s: row.duration_s,
                gpu_memory_mib: Some(9000.0),
                gpu_time_s: row.duration_s,
                idle_time_s: if util_pct == 0.0 { row.duration_s } else { Some(0.0) },
                command: format!("python {user}.py"),
                ..ProcessRow::default()
            });
        });
        self.rows.processes.extend(processes);
        self
    }

    /// Ada's job 4242 spins.
    fn hang(&mut self, gpus: Range<i64>, minutes: Range<i64>) -> &mut Self {
        for gpu in gpus {
            self.work(gpu, minutes.start - 2 * HOUR..minutes.end, "ada", 100.0);
            self.change(gpu, minutes.clone(), |row| row.memory_util_pct = Some(0.0));
        }
        self.rows.processes.iter_mut().for_each(|row| row.job = "slurm:4242".into());
        self
    }

    /// Each of these users holds a GPU and does no work: `u00` for 10 hours, `u01` for 11 and so on.
    fn leave_idle(&mut self, users: Range<i64>) -> &mut Self {
        for user in users {
            let start = -(3 + 4 * (user % 13 / 8)) * DAY;
            self.work(
                user % 13 % 8,
                start..start + (10 + user) * HOUR,
                &format!("u{user:02}"),
                0.0,
            );
        }
        self
    }

    fn reserve(&mut self, gpu: i64, minutes: Range<i64>, user: &str) -> &mut Self {
        let mut reservations = Vec::new();
        self.change(gpu, minutes, |row| {
            reservations.push(ReservationRow {
                timestamp: row.timestamp,
                interval_start: row.interval_start,
                host: row.host.clone(),
                gpu_index: row.gpu_index,
                gpu_uuid: row.gpu_uuid.clone(),
                owner: user.into(),
                job: format!("slurm:77{gpu}"),
                duration_s: row.duration_s,
                ..ReservationRow::default()
            });
        });
        self.rows.reservations.extend(reservations);
        self
    }

    fn lose(&mut self, gpu: i64, minute: i64) -> &mut Self {
        self.change(gpu, minute..0, |row| {
            (row.status, row.process_count, row.duration_s) = ("lost".into(), None, Some(0.0));
        });
        self.event(minute, "error gpu_lost", Some(gpu))
    }

    /// `what` is its severity and its name, and may go on with its code.
    fn event(&mut self, minute: i64, what: &str, gpu: Option<i64>) -> &mut Self {
        let words: Vec<_> = what.split(' ').collect();
        self.rows.events.push(EventRow {
            timestamp: self.tree.at(minute),
            host: self.name.clone(),
            severity: words[0].into(),
            event: words[1].into(),
            code: words.get(2).map(|code| code.parse().unwrap()),
            gpu_index: gpu,
            gpu_uuid: gpu.map(|index| format!("GPU-{}-{index}", self.name)).unwrap_or_default(),
            message: if words[1] == "xid" { "On the GPU: secret of ada" } else { "words" }.into(),
            ..EventRow::default()
        });
        self
    }

    /// A file for each day, gzipped but for today's.
    fn write<R: rows::Row>(&self, rows: &[R]) {
        let start = |row: &R| row.as_any().start().unwrap();
        let (mut rows, mut days) = (rows.to_vec(), BTreeMap::new());
        rows.sort_by_key(start);
        for row in &rows {
            let new = || (start(row), csv_line::header::<R>().into_bytes());
            csv_line::push_row(&mut days.entry(start(row).date_naive()).or_insert_with(new).1, row);
        }
        let dir = self.tree.path(&self.name);
        fs::create_dir_all(&dir).unwrap();
        for (day, (start, mut text)) in days {
            let gzipped = day < self.tree.now.date_naive();
            if gzipped {
                let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
                packer.write_all(&text).unwrap();
                text = packer.finish().unwrap();
            }
            let host = self.name.clone();
            let name = FileName { table: R::TABLE, host, start, sequence: 1, gzipped };
            fs::write(dir.join(name.to_string()), text).unwrap();
        }
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.write(&self.rows.gpus);
        self.write(&self.rows.processes);
        self.write(&self.rows.reservations);
        self.write(&self.rows.runs);
        self.write(&self.rows.events);
    }
}

#[track_caller]
fn host<'a>(json: &'a Value, name: &str) -> &'a Value {
    let found = json["hosts"].as_array().unwrap().iter().find(|host| host["host"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {json:#}"))
}

/// Each host's name and state, in their order: `a silent, b ok`.
fn states(json: &Value) -> String {
    let state = |it: &Value| [&it["host"], &it["state"]].map(|it| it.as_str().unwrap()).join(" ");
    json["hosts"].as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(", ")
}

/// The line that starts with a host's name, with single spaces.
#[track_caller]
fn line(text: &str, host: &str) -> String {
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let words = lines.find(|words| words.first() == Some(&host));
    words.unwrap_or_else(|| panic!("no {host} in\n{text}")).join(" ")
}
