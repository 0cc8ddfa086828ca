//! Writes made-up history in gpulogd's format, the same for the same flags.
//!
//! `cargo run --release --example history -- DIR --hosts 13 --days 7` is the benchmark's week.

mod cluster;
mod files;
mod rows;
mod runs;

use std::path::PathBuf;

use anyhow::Result;
use chrono::{NaiveDate, NaiveTime, TimeDelta};
use clap::Parser;
use rayon::prelude::*;

use cluster::Node;
use files::Files;

/// Writes made-up history in gpulogd's format.
#[derive(Parser)]
struct Args {
    dir: PathBuf,
    #[arg(long, default_value_t = 1)]
    hosts: u64,
    /// On each host
    #[arg(long, default_value_t = 8)]
    gpus: usize,
    #[arg(long, default_value_t = 30)]
    days: i64,
    /// The first day
    #[arg(long, default_value = "2026-03-01")]
    start: NaiveDate,
    /// Seconds between rows; it should divide a day
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(i64).range(1..=86_400))]
    interval: i64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Jobs of a few minutes, each with one process and a long command line
    #[arg(long)]
    short_jobs: bool,
    /// Write .csv.gz
    #[arg(long)]
    gzip: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    std::fs::create_dir_all(&args.dir)?;
    (0..args.hosts).into_par_iter().try_for_each(|number| write_host(&args, number + 1))
}

fn write_host(args: &Args, number: u64) -> Result<()> {
    let mut node = Node::new(number, args.gpus, args.seed, args.short_jobs);
    let mut files = Files::new(&args.dir, &node.host, args.gzip);
    let start = args.start.and_time(NaiveTime::MIN).and_utc();
    let mut previous = None;
    let mut tick = start;
    while tick <= start + TimeDelta::days(args.days) {
        // The recorder wakes a little after each multiple of the interval.
        let now = tick + TimeDelta::milliseconds(node.random.i64(0..4));
        let rows = node.interval(previous, now);
        rows.gpus.iter().try_for_each(|row| files.push(row.interval_start, row))?;
        rows.processes.iter().try_for_each(|row| files.push(row.interval_start, row))?;
        rows.activity.iter().try_for_each(|row| files.push(row.interval_start, row))?;
        rows.reservations.iter().try_for_each(|row| files.push(row.interval_start, row))?;
        rows.runs.iter().try_for_each(|row| files.push(row.interval_start, row))?;
        rows.hosts.iter().try_for_each(|row| files.push(row.interval_start, row))?;
        rows.events.iter().try_for_each(|row| files.push(row.timestamp, row))?;
        let missed = node.outage(args.interval);
        previous = (missed == 0).then_some(now);
        tick += TimeDelta::seconds(args.interval * (1 + missed));
    }
    files.close()
}
