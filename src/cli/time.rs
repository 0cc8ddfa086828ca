//! The flags of `time`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueHint;

use super::settings::DriverArgs;

/// Run a command, and report its peak GPU memory, peak RAM and energy
///
/// It follows the command's whole process tree. The command keeps stdin, stdout, stderr and the
/// terminal. gpulogd exits with its status: 128 + N after signal N, 127 or 126 if it cannot be run.
#[derive(Debug, clap::Args)]
#[command(override_usage = "gpulogd time [OPTIONS] [--] COMMAND...\n       \
    gpulogd time [OPTIONS] --pid PID")]
pub struct TimeArgs {
    /// Also follow processes whose command line contains this; may be repeated
    #[arg(short = 'w', long = "keyword", value_name = "WORD", allow_hyphen_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub keywords: Vec<String>,
    /// Follow this running process and its descendants, until it ends or gpulogd is interrupted
    #[arg(long, conflicts_with = "command", value_parser = clap::value_parser!(u32).range(1..))]
    pub pid: Option<u32>,
    /// Write the report here; - is stdout [default: stderr, or stdout with --json]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Report as JSON
    #[arg(long)]
    pub json: bool,
    /// Time between readings, 10ms or more [default: 100ms]
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true)]
    pub poll: Option<OsString>,
    /// Also record the run as normal logs, in this directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub log_dir: Option<OsString>,
    /// Time between the rows of those logs [default: 1s]
    #[arg(long, value_name = "DURATION", requires = "log_dir", allow_negative_numbers = true)]
    pub interval: Option<OsString>,
    /// The name in those logs [default: the host name]
    #[arg(long, value_name = "NAME", requires = "log_dir")]
    pub host: Option<OsString>,
    /// How command lines are shown: redacted, full or off [default: redacted]
    #[arg(long, value_name = "MODE")]
    pub command_line: Option<OsString>,
    #[command(flatten)]
    pub driver: DriverArgs,
    /// The command. Every flag after its name is its own
    #[arg(trailing_var_arg = true, required_unless_present = "pid")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}
