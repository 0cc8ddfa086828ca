//! The flags of `watch`.

use std::ffi::OsString;
use std::time::Duration;

use super::settings::DriverArgs;
use model::units::{BYTES_PER_MIB, Bytes, parse_duration, parse_size};

/// Show a scrolling table of the GPUs, and name the process behind each jump in memory
#[derive(Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct WatchArgs {
    /// Time between lines, from 10ms to 24h
    #[arg(default_value = "2s", value_parser = interval)]
    interval: Duration,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(value_parser = duration)]
    duration: Option<Duration>,
    /// The same as INTERVAL
    #[arg(long = "interval", value_name = "INTERVAL", value_parser = interval)]
    #[arg(conflicts_with = "interval")]
    interval_flag: Option<Duration>,
    /// The same as DURATION
    #[arg(long = "duration", value_name = "DURATION", value_parser = duration)]
    #[arg(conflicts_with = "duration")]
    duration_flag: Option<Duration>,
    /// Mark a larger change in memory as SPIKE or DROP; a bare number is MiB
    #[arg(long, value_name = "SIZE", default_value = "100MiB", value_parser = size)]
    pub threshold: Bytes,
    /// List each process and its memory under its GPU
    #[arg(long)]
    pub processes: bool,
    #[command(flatten)]
    pub live: LiveArgs,
}

impl WatchArgs {
    pub fn interval(&self) -> Duration {
        self.interval_flag.unwrap_or(self.interval)
    }

    pub fn duration(&self) -> Option<Duration> {
        self.duration_flag.or(self.duration)
    }
}

// The flags that `watch` and `top` share.
#[derive(Debug, clap::Args)]
pub struct LiveArgs {
    /// Show only these GPUs: indexes or UUIDs, comma-separated [default: all]
    #[arg(long, value_name = "LIST")]
    pub gpus: Option<OsString>,
    /// Show simulated GPUs and jobs
    #[arg(long)]
    pub demo: bool,
    #[command(flatten)]
    pub driver: DriverArgs,
}

pub fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(86_400);
    let interval = Some(parse_duration(text)?).filter(|interval| allowed.contains(interval));
    interval.ok_or_else(|| "expected 10ms to 24h".to_owned())
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = Some(parse_duration(text)?).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "expected a duration above 0".to_owned())
}

/// A bare number is MiB.
pub(super) fn size(text: &str) -> Result<Bytes, String> {
    match text.parse::<f64>() {
        Ok(mib) if mib.is_finite() && mib >= 0.0 => Ok(Bytes((mib * BYTES_PER_MIB as f64) as u64)),
        _ => parse_size(text),
    }
}
