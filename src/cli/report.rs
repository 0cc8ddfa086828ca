/// Reads logs.
#[derive(Debug, clap::Args)]
pub struct ReportArgs {}
