//! `gpulogd completions` and `gpulogd man-pages`, both made from the definitions behind `--help`.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use crate::cli::Cli;
use crate::cli::generate::{CompletionsArgs, ManPagesArgs};
use history::output::cannot_write;

pub fn completions(args: &CompletionsArgs) -> Result<ExitCode> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gpulogd", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man_pages(args: &ManPagesArgs) -> Result<ExitCode> {
    fs::create_dir_all(&args.dir)
        .and_then(|()| write_pages(&args.dir))
        .with_context(|| cannot_write(&args.dir))?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(dir: &Path) -> io::Result<()> {
    let mut recorder = Cli::command().disable_help_subcommand(true);
    recorder.build();
    write_page(dir, &recorder, include_str!("../cli/gpulogd.roff"))?;
    let mut commands = recorder.get_subcommands().filter(|command| !command.is_hide_set());
    commands.try_for_each(|command| write_page(dir, command, ".SH SEE ALSO\n.BR gpulogd (1)\n"))
}

fn write_page(dir: &Path, command: &Command, ending: &str) -> io::Result<()> {
    let man = Man::new(command.clone()).source(concat!("gpulogd ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    let page = String::from_utf8_lossy(&page).replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n");
    fs::write(dir.join(man.get_filename()), page + ending)
}
