//! The flags of the commands that describe the command line itself.

use std::path::PathBuf;

use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  source <(gpulogd completions bash)
  gpulogd completions fish > ~/.config/fish/completions/gpulogd.fish";

/// Print the script that completes gpulogd's commands and flags in a shell
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CompletionsArgs {
    /// The shell that will read it
    pub shell: Shell,
}

/// Write a man page for each command
#[derive(Debug, clap::Args)]
#[command(hide = true)]
pub struct ManPagesArgs {
    /// Where to write them; created if missing
    pub dir: PathBuf,
}
