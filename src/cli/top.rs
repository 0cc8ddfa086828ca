//! The flags of `top`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::health::SilenceArgs;
use super::logs::{HostList, host_list};
use super::typed_time::TypedTime;
use super::watch::{LiveArgs, interval};

/// Show who is on each GPU and which GPUs are free, on one screen that redraws
///
/// With DIR, --host or --at it shows the hosts of a log tree, and needs no driver. The left and right
/// arrows then step through time. q quits. When its output is no terminal, it prints once.
#[derive(Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(group = clap::ArgGroup::new("logs").multiple(true).conflicts_with("demo"))]
pub struct TopArgs {
    /// A log directory, or a tree of them, to show instead of this machine
    #[arg(value_hint = clap::ValueHint::DirPath, group = "logs")]
    pub dir: Option<PathBuf>,
    /// Only these hosts of the tree, in detail: node-01,node-02 or 'node-0*' or 'node-[01-07]'
    #[arg(long, value_name = "NAMES", value_parser = host_list, group = "logs")]
    pub host: Vec<HostList>,
    /// The tree as it was at this moment: 03:00, "tuesday 15:00", 2h
    #[arg(long, value_name = "TIME", group = "logs")]
    pub at: Option<TypedTime>,
    #[command(flatten)]
    pub silence: SilenceArgs,
    /// Print once and exit
    #[arg(long)]
    pub once: bool,
    /// Print JSON once and exit
    #[arg(long)]
    pub json: bool,
    /// Time between readings, from 10ms to 24h
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    pub interval: Duration,
    #[command(flatten)]
    pub reservations: ReservationArgs,
    #[command(flatten)]
    pub live: LiveArgs,
}

impl TopArgs {
    pub fn reads_logs(&self) -> bool {
        self.dir.is_some() || !self.host.is_empty() || self.at.is_some()
    }
}

// The flags that `top` and `free` share.
#[derive(Debug, clap::Args)]
pub struct ReservationArgs {
    /// Where a scheduler's hook leaves a file for each job [default: /run/gpulogd-jobs]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub reservations_dir: Option<OsString>,
    /// What a bare GPU number in those files is: auto, index, minor, or its place in a list of
    /// devices [default: auto]
    #[arg(long, value_name = "MODE")]
    pub reservation_numbers: Option<OsString>,
    /// Also count the GPUs that this kubelet has given to pods as reserved [default: off]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub kubelet_dir: Option<OsString>,
}
