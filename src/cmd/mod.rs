//! One module per command. Only these join the probe, the folds, the store and the renderers.

mod export;
pub mod html;
pub mod log_dir;
pub mod logs;
mod report;

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::{Cli, Command};

pub fn run(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        Command::Report(args) => report::run(&args),
        Command::Export(args) => export::run(args),
    }
}
