//! The command line: the source of help, man pages and completions.

pub mod events;
pub mod explain;
pub mod export;
pub mod free;
pub mod generate;
pub mod health;
mod help;
pub mod logs;
pub mod plot;
pub mod report;
pub mod runs;
pub mod settings;
pub mod time;
pub mod top;
pub mod typed_time;
pub mod watch;

use clap::{Parser, Subcommand};

/// Records what every NVIDIA GPU and every process on it is doing, in rotating CSV files
///
/// With no command, it records in the foreground until it is stopped. Each setting is also a key
/// in the --config file (log_dir) and a variable (GPULOGD_LOG_DIR). A flag beats a variable, which
/// beats the file. With no GPU at hand, try --demo.
#[derive(Debug, Parser)]
#[command(name = "gpulogd", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub record: settings::RecordArgs,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    Time(time::TimeArgs),
    Top(top::TopArgs),
    Watch(watch::WatchArgs),
    Free(free::FreeArgs),
    Report(report::ReportArgs),
    Runs(runs::RunsArgs),
    Explain(explain::ExplainArgs),
    Plot(plot::PlotArgs),
    Events(events::EventsArgs),
    Export(export::ExportArgs),
    Status(health::StatusArgs),
    Stop(health::StopArgs),
    AcceptLinks(health::AcceptLinksArgs),
    Doctor(health::DoctorArgs),
    Completions(generate::CompletionsArgs),
    ManPages(generate::ManPagesArgs),
}
