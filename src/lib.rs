//! The insides of the `gpulogd` binary.
//!
//! This library is not an API. The stable interface is the command line and the log files; what is
//! public here serves the tests and benchmarks, and changes without notice.

pub mod analysis;
pub mod cli;
pub mod cmd;
pub mod config;
pub mod probe;
pub mod render;
pub mod store;

use std::io::{self, Write};
use std::process::ExitCode;

use model::{UsageError, text};

/// Runs the command line and returns the exit status.
pub fn run() -> ExitCode {
    if probe::child::is_this_process() {
        return probe::child::run();
    }
    if cmd::hook_runner::is_this_process() {
        return cmd::hook_runner::run();
    }
    cmd::run(cli::Cli::parse_for_people()).unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    let reader_left = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
    if reader_left {
        return ExitCode::SUCCESS;
    }
    // Messages quote file names and values, which may hold escape codes.
    let message = format!("{error:#}");
    let lines: Vec<_> = message.split('\n').map(text::escape_controls).collect();
    let _ = match cmd::stderr_is_journal() {
        true => writeln!(io::stderr(), "<3>{}", lines.join("\n<3>")),
        false => writeln!(io::stderr(), "gpulogd: {}", lines.join("\n")),
    };
    let misused = error.chain().any(|cause| cause.is::<UsageError>());
    ExitCode::from(if misused { 2 } else { 1 })
}
