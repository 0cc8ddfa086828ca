//! One module per command. Only these join the probe, the folds, the store and the renderers.

mod doctor;
mod export;
mod generate;
pub mod html;
pub mod log_dir;
pub mod logs;
mod record;
mod report;
mod status;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

pub use self::record::stderr_is_journal;
use crate::cli::{Cli, Command};
use crate::model::text::escape_controls;

pub fn run(cli: Cli) -> Result<ExitCode> {
    let Some(command) = cli.command else { return record::run(cli.record) };
    match command {
        Command::Report(args) => report::run(&args),
        Command::Export(args) => export::run(args),
        Command::Status(args) => status::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => generate::completions(&args),
        Command::ManPages(args) => generate::man_pages(&args),
    }
}

/// Runs a command that waits on the probe, timers and signals, all on this thread.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// Prints a result as JSON or for people.
fn print<T: serde::Serialize>(json: bool, result: &T, text: fn(&T) -> Vec<String>) -> Result<()> {
    let lines = match json {
        true => vec![serde_json::to_string_pretty(result)?],
        false => text(result).iter().map(|line| escape_controls(line).into_owned()).collect(),
    };
    Ok(writeln!(std::io::stdout(), "{}", lines.join("\n"))?)
}
