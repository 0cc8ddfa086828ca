use clap::builder::PossibleValuesParser;

use super::logs::LogArgs;
use model::event::{EventKind, Severity};

/// The events in the logs, whole and in time order
///
/// A filter on processes also keeps the events of their GPUs and hosts, from the time that they
/// were there.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct EventsArgs {
    /// Only events that are at least this severe
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    pub severity: Severity,

    /// Only events of these names, such as xid,oom_kill
    #[arg(long, value_name = "NAMES", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(EventKind::ALL.iter().map(|it| it.name())))]
    pub event: Vec<String>,

    /// A table for people, or CSV or JSON for programs
    #[arg(long, default_value = "table", ignore_case = true)]
    pub format: EventsFormat,

    /// Go on to print new events as they are logged, until Ctrl-C; JSON is then an object a line
    #[arg(short, long, conflicts_with_all = ["until", "at"])]
    pub follow: bool,

    #[command(flatten)]
    pub logs: LogArgs,
}

const EXAMPLES: &str = "\
Examples:
  gpulogd events --since 7d --severity warning
  gpulogd events --job 4242
  gpulogd events /shared/gpulogd --since 1h --follow --format json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum EventsFormat {
    Table,
    Csv,
    Json,
}
