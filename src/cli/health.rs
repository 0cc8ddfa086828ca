//! The flags of `status`, `stop`, `accept-links` and `doctor`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::settings::DriverArgs;
use model::selection::GpuSelection;
use model::units::parse_duration;

/// Show how the recorder that owns a log directory is doing, or every host of a tree
///
/// Exits 0 only if rows are being written and every GPU is ok. With --all, that must hold for every
/// host.
#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub which: WhichRecorderArgs,
    /// A line for each host in the tree, worst first; --host then takes 'node-0*' or 'node-[01-07]'
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub silence: SilenceArgs,
    /// Also exit 1 if a GPU needs attention, as after a hardware Xid
    #[arg(long)]
    pub strict: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

// The flag that `status` and `top` share.
#[derive(Debug, clap::Args)]
pub struct SilenceArgs {
    /// For a tree that is copied late: call no host silent before it has had no row for this long
    /// [default: GPULOGD_SILENT_AFTER, else three of its intervals]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub silent_after: Option<Duration>,
}

/// End the recorder that owns a log directory, and wait until it has released the driver
///
/// It never signals a run of `gpulogd time`. Where it finds several recorders, it lists them and
/// exits 1.
#[derive(Debug, clap::Args)]
pub struct StopArgs {
    #[command(flatten)]
    pub which: WhichRecorderArgs,
}

/// Accept that PCIe links which are listed as degraded will stay so, as after a move to another slot
///
/// Each becomes the best that its GPU is held to. Stop the recorder first.
#[derive(Debug, clap::Args)]
pub struct AcceptLinksArgs {
    #[command(flatten)]
    pub which: WhichRecorderArgs,
    /// Only these GPUs, by index or UUID
    #[arg(long, value_name = "LIST", default_value = "all")]
    pub gpus: GpuSelection,
}

#[derive(Debug, clap::Args)]
pub struct WhichRecorderArgs {
    /// The recorder's directory [default: ./gpulogd-logs, else /var/log/gpulogd; if no recorder
    /// runs there, that of your own]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    /// The same as DIR
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    pub log_dir: Option<PathBuf>,
    /// The recorder's host name [default: this machine's, or the only one there]
    #[arg(long, value_name = "NAME")]
    pub host: Option<OsString>,
    /// Where your own recorder is looked for [default: /proc]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub proc_root: Option<OsString>,
}

/// Show what this machine can report, and what each query costs
#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Where the kernel's Xid messages are read [default: /dev/kmsg]
    #[arg(long, value_name = "PATH")]
    pub kmsg: Option<OsString>,
    #[command(flatten)]
    pub driver: DriverArgs,
}
