//! `gpulogd completions` and `gpulogd man-pages`, both made from the definitions behind `--help`.

use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::cli::Cli;
use crate::cli::generate::{CompletionsArgs, ManPagesArgs};
use crate::store::output::cannot_write;

pub fn completions(args: &CompletionsArgs) -> Result<ExitCode> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gpulogd", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man_pages(args: &ManPagesArgs) -> Result<ExitCode> {
    fs::create_dir_all(&args.dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &args.dir))
        .with_context(|| cannot_write(&args.dir))?;
    Ok(ExitCode::SUCCESS)
}
