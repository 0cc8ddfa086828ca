//! `gpulogd top`: one screen that redraws, or the same printed once.

mod keys;
mod logs;

use std::ffi::c_int;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use signal_hook::consts::{
    SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH, SIGXCPU,
};
use tokio::sync::mpsc;

use self::keys::Key;
use super::live;
use super::poll_loop::{PollLoop, Polled, Wake};
use super::signals::Signals;
use crate::analysis::ticks::Ticks;
use crate::analysis::top::Top;
use crate::cli::settings::RecordArgs;
use crate::cli::top::{ReservationArgs, TopArgs};
use crate::cli::watch::LiveArgs;
use crate::config::Config;
use crate::probe::monitor::{MonitorSettings, RELEASE_TIMEOUT};
use crate::probe::{PollOptions, clock};
use crate::render::top::terminal::{self, FullScreen};
use crate::render::top::{ScreenFormat, Source, screen};
use model::calendar::DAY;

/// SM activity and idleness are measured between two polls that are this far apart.
const ONCE_SPAN: Duration = Duration::from_millis(1050);
const USUAL_SIZE: (usize, usize) = (80, 24);
/// Left alone, each would end the process with the terminal still taken.
const ENDING_SIGNALS: [c_int; 8] =
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];

pub fn run(args: TopArgs) -> Result<ExitCode> {
    let is_once = args.once || args.json || !live::has_terminal();
    if args.reads_logs() {
        return logs::run(&args, is_once);
    }
    let config = config(&args.reservations, &args.live)?;
    let period = if is_once { ONCE_SPAN } else { args.interval };
    super::block_on(async {
        let settings = MonitorSettings { poll: period, ..config.monitor.clone() };
        let mut polls = PollLoop::start(settings, Ticks::Every { period, since: clock::steady() })?;
        let outcome = async {
            let first = live::first_poll(&mut polls, poll_options(), &config, DAY).await?;
            polls.restart_ticks(Ticks::Every { period, since: first.poll.at.steady });
            if is_once {
                print_once(&mut polls, &first, &config, args.json).await
            } else {
                redraw_until_quit(&mut polls, &first, &config).await
            }
        }
        .await;
        polls.monitor.stop(RELEASE_TIMEOUT);
        outcome.map(|()| ExitCode::SUCCESS)
    })
}

pub(super) fn config(reservations: &ReservationArgs, live: &LiveArgs) -> Result<Config> {
    let flags = RecordArgs {
        reservations_dir: reservations.reservations_dir.clone(),
        reservation_numbers: reservations.reservation_numbers.clone(),
        kubelet_dir: reservations.kubelet_dir.clone(),
        ..live::flags(live)
    };
    let own_keys = [
        "reservations_dir",
        "reservation_numbers",
        "kubelet_dir",
        "activity",
        "host_stats",
        "host",
    ];
    Ok(live::config(&flags, &own_keys)?)
}

/// As for a row: every process list is read, and a span of activity ends.
pub(super) fn poll_options() -> PollOptions {
    PollOptions { closing: true, ..PollOptions::default() }
}

/// Cancel-safe.
pub(super) async fn next_poll(polls: &mut PollLoop) -> io::Result<Polled> {
    loop {
        match polls.next(Duration::MAX).await? {
            Wake::Polled(polled) => return Ok(*polled),
            Wake::Tick | Wake::Deadline => polls.request(poll_options()),
        }
    }
}

/// Each comes with one poll only, and holds from then on.
pub(super) fn new_warnings(polled: &Polled) -> impl Iterator<Item = String> {
    let problems = polled.poll.reservations.new_problems.iter();
    let problems = problems.map(|it| format!("{}: {}", it.path.display(), it.explanation));
    live::new_limits(polled).chain(problems)
}

fn format(config: &Config, width: usize, height: Option<usize>) -> ScreenFormat {
    let source = if config.monitor.demo { Source::Demo } else { Source::Driver };
    ScreenFormat { width, height, with_colour: live::wants_colour(), source }
}

async fn print_once(
    polls: &mut PollLoop,
    first: &Polled,
    config: &Config,
    as_json: bool,
) -> Result<()> {
    let second = next_poll(polls).await?;
    if let Some(fault) = &second.poll.driver_fault {
        bail!("{}", fault.cause);
    }
    new_warnings(first).chain(new_warnings(&second)).for_each(super::warn);
    let mut top = Top::new(config.host.clone());
    top.add(&first.poll, &first.steps);
    let snapshot = top.add(&second.poll, &second.steps);
    let text = if as_json {
        serde_json::to_string_pretty(&snapshot)?
    } else {
        let (width, _) = terminal::size().unwrap_or(USUAL_SIZE);
        screen(&snapshot, &[], format(config, width, None)).join("\n")
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

async fn redraw_until_quit(polls: &mut PollLoop, first: &Polled, config: &Config) -> Result<()> {
    let mut top = Top::new(config.host.clone());
    let mut snapshot = top.add(&first.poll, &first.steps);
    let mut warnings: Vec<_> = new_warnings(first).collect();
    let mut driver_fault = None;

    let mut full_screen = Screen::enter()?;
    loop {
        let warning = driver_fault.as_ref().or(warnings.last()).cloned();
        full_screen.draw(|width, height| {
            screen(&snapshot, warning.as_slice(), format(config, width, Some(height)))
        })?;
        tokio::select! {
            biased;
            input = full_screen.next_input() => if let Input::Quit = input? {
                break;
            },
            polled = next_poll(polls) => {
                let polled = polled?;
                snapshot = top.add(&polled.poll, &polled.steps);
                warnings.extend(new_warnings(&polled));
                driver_fault = polled.poll.driver_fault.map(|fault| fault.cause);
            }
        }
    }
    drop(full_screen);
    // The screen had room for only the start of the latest one.
    warnings.iter().chain(&driver_fault).for_each(super::warn);
    Ok(())
}

/// The terminal while it is taken, with the keys and signals that concern it.
struct Screen {
    terminal: FullScreen,
    signals: Signals,
    keys: mpsc::Receiver<Key>,
}

enum Input {
    Quit,
    Redraw,
    Key(Key),
}

impl Screen {
    fn enter() -> io::Result<Self> {
        let signals = Signals::new(ENDING_SIGNALS.into_iter().chain([SIGWINCH, SIGTSTP]))?;
        Ok(Self { signals, terminal: FullScreen::enter()?, keys: keys::listen()? })
    }

    /// `lines` is given the width and the height.
    fn draw(&mut self, lines: impl FnOnce(usize, usize) -> Vec<String>) -> io::Result<()> {
        let (width, height) = terminal::size().unwrap_or(USUAL_SIZE);
        self.terminal.draw(&lines(width, height), height)
    }

    /// Cancel-safe.
    async fn next_input(&mut self) -> io::Result<Input> {
        let key = tokio::select! {
            biased;
            Some(key) = self.keys.recv() => key,
            signal = self.signals.next() => match signal {
                SIGWINCH => return Ok(Input::Redraw),
                SIGTSTP => Key::Suspend,
                _ => Key::Quit,
            },
        };
        match key {
            Key::Quit => Ok(Input::Quit),
            Key::Suspend => self.terminal.suspend().map(|()| Input::Redraw),
            key => Ok(Input::Key(key)),
        }
    }
}
