//! The flags of `time`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueHint;

use super::settings::DriverArgs;
use history::report::prices::amount;

/// Run a command, and report its peak GPU memory, peak RAM and energy
///
/// It follows the command's whole process tree. The command keeps stdin, stdout, stderr and the
/// terminal. gpulogd exits with its status: 128 + N after signal N, 127 or 126 if it cannot be run.
/// The command can start a phase by appending its name, as a line, to the file $GPULOGD_MARKS.
#[derive(Debug, clap::Args)]
#[command(override_usage = "gpulogd time [OPTIONS] [--] COMMAND...\n       \
    gpulogd time [OPTIONS] --pid PID [--pid PID]...")]
pub struct TimeArgs {
    /// Also follow processes whose command line contains this, and their descendants; may be repeated
    #[arg(short = 'w', long = "keyword", value_name = "WORD", allow_hyphen_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub keywords: Vec<String>,
    /// Follow this running process and its descendants, until it ends or gpulogd is interrupted;
    /// may be repeated
    #[arg(long = "pid", id = "pid", value_name = "PID", conflicts_with = "command")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub pids: Vec<u32>,
    /// With --pid: the file to which the process appends the names of its phases
    #[arg(long, value_name = "FILE", requires = "pid", conflicts_with = "command")]
    pub marks: Option<PathBuf>,
    /// Write the report here, as its extension says: .txt, .csv, .json or .jsonl; - is stdout [default: stderr for text, otherwise stdout]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Add the report to that file; parallel runs may share it
    #[arg(long, requires = "output")]
    pub append: bool,
    /// The report's format [default: text, or by the extension of --output]
    #[arg(long, value_enum)]
    pub format: Option<RunFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// A name for this run, to tell it from the others of a sweep
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    pub label: Option<String>,
    /// Add the CO2 of the run's energy, at this many grams for each kWh
    #[arg(long, value_name = "GRAMS", value_parser = amount, allow_negative_numbers = true)]
    pub co2_per_kwh: Option<f64>,
    /// Measure only these GPUs: indexes or UUIDs, comma-separated [default: all]
    #[arg(long, value_name = "LIST")]
    pub gpus: Option<OsString>,
    /// Use simulated GPUs, with the command in the place of the first one's jobs
    #[arg(long)]
    pub demo: bool,
    /// Time between readings, 10ms or more [default: 100ms]
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true)]
    pub poll: Option<OsString>,
    /// Also record the run as normal logs, in this directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub log_dir: Option<OsString>,
    /// Time between the rows of those logs [default: 1s]
    #[arg(long, value_name = "DURATION", requires = "log_dir", allow_negative_numbers = true)]
    pub interval: Option<OsString>,
    /// The permissions of those logs, in octal [default: 0640, less what the umask removes]
    #[arg(long, value_name = "MODE", requires = "log_dir")]
    pub file_mode: Option<OsString>,
    /// The machine's name in the report and in those logs [default: the host name]
    #[arg(long, value_name = "NAME")]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RunFormat {
    Text,
    Json,
    /// JSON on one line
    Jsonl,
    /// One row for the run
    Csv,
}
