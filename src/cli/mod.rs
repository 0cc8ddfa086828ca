//! The command line: the source of help, man pages and completions.

pub mod export;
pub mod logs;
pub mod report;

use clap::{Parser, Subcommand};

/// Records what every NVIDIA GPU and every process on it is doing, in rotating CSV files.
#[derive(Debug, Parser)]
#[command(name = "gpulogd", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    Report(report::ReportArgs),
    Export(export::ExportArgs),
}
