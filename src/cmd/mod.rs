//! One module per command. Only these join the probe, the folds, the store and the renderers.

mod accept_links;
mod doctor;
mod events;
mod explain;
mod export;
mod fleet;
mod free;
mod generate;
pub mod hook_runner;
mod live;
mod lock_holder;
mod log_dir;
mod logbook;
mod logs;
mod plot;
mod poll_loop;
pub mod record;
mod report;
mod runs;
mod signals;
mod status;
mod stop;
mod time;
mod top;
mod watch;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

pub use self::record::stderr_is_journal;
use crate::cli::{Cli, Command};
use model::text::escape_controls;

pub fn run(cli: Cli) -> Result<ExitCode> {
    let Some(command) = cli.command else { return record::run(cli.record) };
    match command {
        Command::Time(args) => time::run(args),
        Command::Top(args) => top::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Free(args) => free::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Runs(args) => runs::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Plot(args) => plot::run(&args),
        Command::Events(args) => events::run(&args),
        Command::Export(args) => export::run(args),
        Command::Status(args) => status::run(args),
        Command::Stop(args) => stop::run(args),
        Command::AcceptLinks(args) => accept_links::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => generate::completions(&args),
        Command::ManPages(args) => generate::man_pages(&args),
    }
}

/// Runs a command that waits on the probe, timers and signals, all on this thread.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// A result as JSON or for people.
fn format<T: Serialize>(json: bool, result: &T, text: fn(&T) -> Vec<String>) -> Result<String> {
    Ok(match json {
        true => serde_json::to_string_pretty(result)? + "\n",
        false => text(result).iter().map(|line| escape_controls(line) + "\n").collect(),
    })
}

fn print<T: Serialize>(json: bool, result: &T, text: fn(&T) -> Vec<String>) -> Result<()> {
    Ok(std::io::stdout().write_all(format(json, result, text)?.as_bytes())?)
}

/// A line on stderr, which may be closed.
fn say(message: impl Display) {
    let line = format!("gpulogd: {}\n", escape_controls(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}
