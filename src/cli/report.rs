use super::logs::LogArgs;

/// Totals from logs: who used the GPUs, who left them idle, and what it cost
#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub logs: LogArgs,
}
