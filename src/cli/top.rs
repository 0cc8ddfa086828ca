//! The flags of `top`.

use std::ffi::OsString;
use std::time::Duration;

use super::watch::{LiveArgs, interval};

/// Show who is on each GPU and which GPUs are free, on one screen that redraws
///
/// q quits. When its output is no terminal, it prints once.
#[derive(Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct TopArgs {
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
