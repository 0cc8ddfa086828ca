use std::path::PathBuf;

use super::logs::LogArgs;
use history::explain::Exemption;
use history::output::format_named_by;
use model::UsageError;

/// What went wrong with a job, and who is wasting what, from the logs
///
/// Its subject is what the filters select: a job, pod, process or user, or whatever ran on a host.
/// It leads with its findings, worst first, each with what to do. With no subject it reviews all
/// jobs: first the silent hosts, the open faults and the hangs, then the GPU-hours at stake by user.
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

    /// List only the findings with this many GPU-hours. Totals still have the others, and faults
    /// of the machines are always listed [default: 1 in a review's text and page and in messages,
    /// else 0]
    #[arg(long, value_name = "N", value_parser = hours, allow_negative_numbers = true, help_heading = REVIEW)]
    pub min_gpu_hours: Option<f64>,

    /// Do not judge these runs: user=NAME, account=NAME or partition=NAME. May be repeated
    #[arg(long, value_name = "WHO", help_heading = REVIEW)]
    pub exempt: Vec<Exemption>,

    /// Also write USER.txt here, a message to each user who has a finding, naming no one else. The
    /// messages of an earlier review are removed
    #[arg(long, value_name = "DIR", help_heading = REVIEW)]
    pub per_user: Option<PathBuf>,

    #[command(flatten)]
    pub logs: LogArgs,
}

fn hours(text: &str) -> Result<f64, &'static str> {
    let hours = text.parse().ok().filter(|hours: &f64| hours.is_finite() && *hours >= 0.0);
    hours.ok_or("give a number of GPU-hours that is 0 or more, such as 10 or 0.5")
}

const REVIEW: &str = "Review";

const EXAMPLES: &str = "\
Examples:
  gpulogd explain --job 4242
  gpulogd explain --host node-07 --since 03:00 --until 03:30
  gpulogd explain /shared/gpulogd --since 7d
  gpulogd explain --since 7d --exempt partition=debug --per-user messages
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
