//! The recorder, polling each millisecond. The soak's million polls would take three hours at the
//! fastest rate that `--poll` accepts.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use gpulogd::cli::Cli;
use gpulogd::config::Config;

fn main() -> anyhow::Result<ExitCode> {
    if gpulogd::probe::child::is_this_process() {
        return Ok(gpulogd::run());
    }
    let args = Cli::parse().record;
    let mut config = Config::load(&args)?;
    config.monitor.poll = Duration::from_millis(1);
    gpulogd::cmd::record::run_with(args, config)
}
