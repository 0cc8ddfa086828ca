//! What `watch` and `top` share: their settings, their first poll and their terminal.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, bail};

use super::poll_loop::{PollLoop, Polled};
use crate::cli::settings::RecordArgs;
use crate::cli::watch::LiveArgs;
use crate::config::Config;
use crate::probe::{PollOptions, clock};
use model::UsageError;
use model::event::Severity;

const SLOW_START: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub fn flags(args: &LiveArgs) -> RecordArgs {
    RecordArgs {
        gpus: args.gpus.clone(),
        // One hung GPU holds up the others' lines for this long.
        stall_timeout: args.driver.stall_timeout.clone().or(Some("1s".into())),
        demo: args.demo.then(|| "true".into()),
        ..(&args.driver).into()
    }
}

/// Heeds the variables that both commands do, and those of `own_keys`.
pub fn config(flags: &RecordArgs, own_keys: &[&str]) -> Result<Config, UsageError> {
    Config::load_for(flags, &[&["nvml_library", "proc_root", "gpus", "demo"], own_keys].concat())
}

/// Fails if there is no driver, or `--gpus` names a GPU that is not there.
pub async fn first_poll(
    polls: &mut PollLoop,
    options: PollOptions,
    config: &Config,
    patience: Duration,
) -> Result<Polled> {
    let started = clock::steady();
    polls.request(options.clone());
    let mut first = polls.poll_by(started + SLOW_START).await?;
    if first.is_none() {
        super::say("waiting for the NVIDIA driver to start");
        first = polls.poll_by(started + patience).await?;
    }
    let will_pass = |it: &Polled| it.poll.driver_fault.as_ref().is_some_and(|it| it.will_pass);
    while first.as_ref().is_some_and(will_pass) && clock::steady() < started + patience {
        // Waiting for a poll is also what starts the next probe.
        polls.poll_by(clock::steady() + RETRY_PAUSE).await?;
        polls.request(options.clone());
        first = polls.poll_by(started + patience).await?;
    }
    let first = first.unwrap_or_else(|| polls.give_up());
    if let Some(fault) = &first.poll.driver_fault {
        bail!("{}", fault.cause);
    }
    polls.monitor.check_selection(&config.monitor.gpus, &config.gpus_origin, &first.poll)?;
    Ok(first)
}

/// What this poll has shown that cannot be seen from here, where that is worth a warning.
pub fn new_limits(polled: &Polled) -> impl Iterator<Item = String> {
    let serious = polled.limits.iter().filter(|limit| limit.severity() > Severity::Info);
    serious.map(ToString::to_string)
}

/// Whether standard output is a terminal that takes escape codes.
pub fn has_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn wants_colour() -> bool {
    has_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
