use super::events::EventsFormat;
use super::logs::LogArgs;

/// What ran, how much it needed and how it ended, from the logs
///
/// A run is a job, a pod or a container, or else a GPU process with its launcher and all their
/// descendants. Runs are listed by their start. A run that a filter chooses in part is listed with
/// all its GPUs, but --since, --until and --host cut its figures.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RunsArgs {
    /// A table for people, or CSV or JSON for programs
    #[arg(long, default_value = "table", ignore_case = true)]
    pub format: EventsFormat,

    #[command(flatten)]
    pub logs: LogArgs,
}

const EXAMPLES: &str = "\
Examples:
  gpulogd runs --since today
  gpulogd runs --user ada --gpus 3 --format csv";
