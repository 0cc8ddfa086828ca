use std::path::PathBuf;

use super::logs::LogArgs;
use history::output::format_named_by;
use model::UsageError;

/// What went wrong with a job, and who is wasting what, from the logs
///
/// Its subject is what the filters select: a job, pod, process or user, or whatever ran on a host.
/// It leads with its findings, worst first, each with what to do. With no subject it reviews all
/// jobs, by user and by the GPU-hours at stake.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ExplainArgs {
    /// Text for people, JSON for programs, or a page with charts [default: text, or by the
    /// extension of --output]
    #[arg(long, ignore_case = true)]
    format: Option<ExplainFormat>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Name no other user, job, process or command, so that the result can go to the job's owner
    #[arg(long)]
    pub hide_others: bool,

    #[command(flatten)]
    pub logs: LogArgs,
}

const EXAMPLES: &str = "\
Examples:
  gpulogd explain --job 4242
  gpulogd explain --host node-07 --since 03:00 --until 03:30
  gpulogd explain /shared/gpulogd --since 7d
  gpulogd explain --job 4242 --hide-others -o job-4242.html";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExplainFormat {
    Text,
    Json,
    Html,
}

impl ExplainArgs {
    pub fn format(&self) -> Result<ExplainFormat, UsageError> {
        use ExplainFormat::{Html, Json, Text};
        let named = [("json", Json), ("html", Html), ("htm", Html)];
        self.format.map_or_else(|| format_named_by(self.output.as_deref(), Text, &named), Ok)
    }
}
