//! `gpulogd watch`: a line per GPU at each tick, and the peaks and net changes at the end.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::live;
use super::poll_loop::{Ending, PollLoop, Polled, Wake};
use super::signals::Signals;
use crate::analysis::ticks::Ticks;
use crate::analysis::watch::Watch;
use crate::cli::settings::RecordArgs;
use crate::cli::watch::WatchArgs;
use crate::config::Config;
use crate::probe::monitor::{MonitorSettings, RELEASE_TIMEOUT};
use crate::probe::{PollOptions, clock};
use crate::render::top::terminal;
use crate::render::watch::{WatchTable, net_change, title};
use model::calendar::DAY;

/// How long the last tick's poll is waited for.
const LAST_POLL_TIMEOUT: Duration = Duration::from_millis(500);
/// Memory is read at least this often, however far apart the lines are.
const LONGEST_POLL: Duration = Duration::from_millis(100);

pub fn run(args: WatchArgs) -> Result<ExitCode> {
    let flags = RecordArgs {
        activity: Some("off".into()),
        reservations_dir: Some("off".into()),
        ..live::flags(&args.live)
    };
    let config = live::config(&flags, &[])?;
    super::block_on(async {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let period = poll_period(args.interval());
        let settings = MonitorSettings { poll: period, ..config.monitor.clone() };
        let ticks = Ticks::Every { period, since: clock::steady() };
        let (mut polls, mut screen) = (PollLoop::start(settings, ticks)?, Screen::new(&args));
        let outcome = tokio::select! {
            _ = signals.next() => Ok(()),
            outcome = watch(&args, &config, &mut polls, &mut screen) => outcome,
        };
        let outcome = outcome.and_then(|()| Ok(screen.show_summaries()?));
        polls.monitor.stop(RELEASE_TIMEOUT);
        outcome.map(|()| ExitCode::SUCCESS)
    })
}

/// A whole number of polls make up the interval.
fn poll_period(interval: Duration) -> Duration {
    interval / interval.as_nanos().div_ceil(LONGEST_POLL.as_nanos()) as u32
}

/// A jump is only worth marking if the lists are as fresh as the memory.
fn for_a_line() -> PollOptions {
    PollOptions { unpaced: true, ..PollOptions::default() }
}

async fn watch(
    args: &WatchArgs,
    config: &Config,
    polls: &mut PollLoop,
    screen: &mut Screen,
) -> Result<()> {
    // Without a duration, the monitor's own limit on starting ends the wait.
    let patience = args.duration().unwrap_or(DAY);
    let first = live::first_poll(polls, for_a_line(), config, patience).await?;
    print(first.poll.gpus.iter().map(|gpu| title(gpu, config.monitor.demo)))?;
    screen.add(&first)?;

    let (started, period) = (first.poll.at.steady, poll_period(args.interval()));
    polls.restart_ticks(Ticks::Every { period, since: started });
    let line_ticks = Ticks::Every { period: args.interval(), since: started };
    // Half a poll early, so that rounding cannot push a line to the poll after its own.
    let mut line_due = started + args.interval() - period / 2;
    let end = args.duration().map_or(Duration::MAX, |duration| started + duration);
    let mut is_line_awaited = false;
    loop {
        match polls.next(end).await? {
            Wake::Polled(polled) => {
                is_line_awaited = false;
                screen.add(&polled)?;
            }
            Wake::Tick if polls.is_waiting() => {}
            Wake::Tick if clock::steady() < line_due => polls.request(PollOptions::default()),
            Wake::Tick => {
                polls.request(for_a_line());
                is_line_awaited = true;
                line_due = line_ticks.next_after(clock::now() + period / 2) - period / 2;
            }
            Wake::Deadline => break,
        }
    }
    if !is_line_awaited && line_due + period / 2 > end {
        return Ok(());
    }
    loop {
        match polls.end_by(end + LAST_POLL_TIMEOUT, for_a_line()).await? {
            Ending::Earlier(polled) => screen.add(&polled)?,
            Ending::Last(polled) | Ending::GivenUp(polled) => return Ok(screen.add(&polled)?),
        }
    }
}

struct Screen {
    table: WatchTable,
    watch: Watch,
    /// None before the first header.
    lines_since_header: Option<usize>,
    driver_fault: Option<String>,
}

impl Screen {
    fn new(args: &WatchArgs) -> Self {
        Self {
            table: WatchTable::new(args.interval(), args.processes, live::wants_colour()),
            watch: Watch::new(args.threshold),
            lines_since_header: None,
            driver_fault: None,
        }
    }

    /// Prints a tick's lines, if the poll was asked for them.
    fn add(&mut self, polled: &Polled) -> io::Result<()> {
        let Polled { poll, steps, options, .. } = polled;
        live::new_limits(polled).for_each(super::warn);
        if *options != Some(for_a_line()) {
            self.watch.add_between_lines(poll, steps);
            return Ok(());
        }
        let fault = poll.driver_fault.as_ref().map(|fault| fault.cause.clone());
        if fault != self.driver_fault {
            fault.iter().for_each(super::warn);
            self.driver_fault = fault;
        }
        let mut lines = Vec::new();
        if poll.gpus.len() > 1 && self.lines_since_header.is_some() {
            lines.push(String::new());
        }
        let header_position = lines.len();
        for line in self.watch.add(poll, steps) {
            lines.extend(self.table.lines(poll.at.wall, &line));
        }
        // On a terminal, the header comes again before it scrolls out of sight.
        let height = terminal::size().map_or(usize::MAX, |(_, rows)| rows);
        match self.lines_since_header {
            Some(count) if count + lines.len() + 1 < height => {
                self.lines_since_header = Some(count + lines.len());
            }
            _ => {
                self.lines_since_header = Some(lines.len() - header_position);
                lines.insert(header_position, self.table.header());
            }
        }
        print(lines.into_iter())
    }

    fn show_summaries(&self) -> io::Result<()> {
        let summaries = self.watch.summaries();
        if summaries.is_empty() {
            return Ok(());
        }
        let mut lines = vec![String::new()];
        lines.extend(summaries.iter().map(|summary| self.table.peak(summary)));
        lines.extend(summaries.iter().map(net_change));
        print(lines.into_iter())
    }
}

/// One write, so that a reader gets whole ticks.
fn print(lines: impl Iterator<Item = String>) -> io::Result<()> {
    io::stdout().write_all(lines.map(|line| line + "\n").collect::<String>().as_bytes())
}
