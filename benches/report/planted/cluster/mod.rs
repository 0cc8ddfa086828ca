//! A made-up cluster whose jobs are healthy, or have one known problem each.

#[path = "../../history/files.rs"]
mod files;
mod job;
mod rows;
mod schedule;

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use model::rows::{Row, Rows};
use rayon::prelude::*;
use serde::Serialize;

use self::files::Files;
use self::job::{Job, Problem, Shape};
use self::rows::Interval;

const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Cluster {
    /// With four GPUs each. On every third host, the last GPU is split by MIG
    #[arg(long, default_value_t = 25)]
    pub hosts: i64,
    #[arg(long, default_value_t = 30)]
    pub days: i64,
    /// Seconds between rows; it should divide a day
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(i64).range(1..=600))]
    pub interval: i64,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Leave out the activity, reservations and runs tables, as release 0.1.0 did
    #[arg(long)]
    pub first_release: bool,
}

/// What `explain` has to say of one job.
#[derive(Debug, Serialize)]
pub struct Expected {
    pub job: String,
    /// The kind of finding, with the host and the index of any GPU. `None` for a healthy job.
    pub planted: Option<(&'static str, String, Option<i64>)>,
    /// Other kinds that are true of it too.
    pub allowed: Vec<&'static str>,
}

impl Cluster {
    pub fn write(&self, dir: &Path) -> Result<Vec<Expected>> {
        let hosts = (0..self.hosts).into_par_iter().map(|number| self.write_host(dir, number));
        Ok(hosts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn write_host(&self, dir: &Path, number: i64) -> Result<Vec<Expected>> {
        let host = format!("demo-{:02}", number + 1);
        let mut random = Rng::with_seed(self.seed << 20 | number as u64);
        let has_mig = number % 3 == 2;
        let jobs = schedule::jobs(number, has_mig, self.days * DAY, self.interval, &mut random);
        let holes: Vec<_> = jobs.iter().filter_map(Job::hole).collect();
        let mut files = Files::new(dir, &host, false);
        for start in (0..self.days * DAY).step_by(self.interval as usize) {
            if holes.iter().any(|hole| hole.contains(&start)) {
                continue;
            }
            let interval = Interval { host: &host, has_mig, seconds: start..start + self.interval };
            let mut rows = Rows::default();
            interval.measure(&jobs, &mut random, &mut rows);
            push(&mut files, &rows.gpus)?;
            push(&mut files, &rows.processes)?;
            push(&mut files, &rows.mig)?;
            rows.events.retain(|event| !self.first_release || event.event != "oom_kill");
            push(&mut files, &rows.events)?;
            if !self.first_release {
                push(&mut files, &rows.activity)?;
                push(&mut files, &rows.reservations)?;
                push(&mut files, &rows.runs)?;
            }
        }
        files.close()?;
        Ok(jobs.iter().map(|job| self.expected(job, &host, &holes)).collect())
    }

    fn expected(&self, job: &Job, host: &str, holes: &[std::ops::Range<i64>]) -> Expected {
        use Problem::*;
        let (kind, mut allowed) = match job.problem {
            None if job.shape == Shape::FullCache => (None, vec!["memory_full"]),
            None => (None, vec![]),
            // It takes the newer tables to see these.
            Some(UnusedGpu | FewCores | Quota | SlowDisk | OomKill | Crash)
                if self.first_release =>
            {
                (None, vec![])
            }
            Some(Xid) => (Some("fault"), vec![]),
            Some(Heat) => (Some("throttled"), vec!["straggler"]),
            Some(LockedClock) => (Some("straggler"), vec![]),
            Some(UnusedGpu) => (Some("unused_gpu"), vec![]),
            Some(Stall) => (Some("idle"), vec![]),
            Some(Hang) => (Some("hang"), vec![]),
            Some(Light | FewCores) => (Some("low_activity"), vec![]),
            Some(OneCore | Quota | SlowDisk) => (Some("starved"), vec![]),
            Some(RamLeak) => (Some("ram_growth"), vec![]),
            Some(OutOfMemory) => (Some("out_of_memory"), vec!["memory_full"]),
            Some(CrowdedOut) => (Some("out_of_memory"), vec!["memory_full", "neighbour"]),
            Some(OomKill) => (Some("out_of_ram"), vec![]),
            Some(Crash) => (Some("crashed"), vec![]),
            Some(HostCrash) => (Some("host_lost"), vec![]),
            Some(Tiny) => (Some("oversized"), vec!["low_activity"]),
            Some(NearlyFull) => (Some("memory_full"), vec![]),
            Some(Leak) => (Some("memory_growth"), vec![]),
            Some(Intruder) => (Some("neighbour"), vec![]),
            Some(Outage) => (Some("no_data"), vec![]),
        };
        if holes.iter().any(|hole| hole.start < job.time.end && job.time.start < hole.end) {
            allowed.push("no_data");
        }
        let is_of_the_host = matches!(job.problem, Some(RamLeak | OomKill | Crash | HostCrash));
        let gpu = if is_of_the_host { None } else { Some(job.seats[0].gpu) };
        let planted = kind.map(|kind| (kind, host.to_owned(), gpu));
        Expected { job: job.name(), planted, allowed }
    }
}

fn push<R: Row>(files: &mut Files, rows: &[R]) -> Result<()> {
    rows.iter().try_for_each(|row| files.push(row.as_any().start(), row))
}
