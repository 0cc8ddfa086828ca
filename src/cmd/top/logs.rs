//! `gpulogd top DIR`: the latest rows of a tree, or those of a moment in the past.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{DateTime, Local, TimeDelta, Utc};
use rayon::prelude::*;
use serde::Serialize;

use super::keys::Key;
use super::{Input, Screen, USUAL_SIZE};
use crate::analysis::top::snapshot::HostSnapshot;
use crate::analysis::top::{LONGEST_HISTORY, logged};
use crate::cli::top::TopArgs;
use crate::cmd::fleet::{Fleet, Host};
use crate::cmd::{live, log_dir, warn};
use crate::render::top::fleet::FleetView;
use crate::render::top::{ScreenFormat, Source, terminal};
use history::fleet::Pulse;
use model::UsageError;
use model::periods::SECOND;
use model::rules::spin::HANG_S;
use model::selection::GpuSelection;
use model::zone::Zone;

/// What Page Up and Page Down move by.
const PAGE: TimeDelta = TimeDelta::hours(1);
/// Of a host whose rows are so short that the usual number cannot show a hang.
const MOST_INTERVALS: usize = 2000;

struct Reader {
    fleet: Fleet,
    gpus: GpuSelection,
    is_host_named: bool,
}

/// The fleet at one moment.
#[derive(Serialize)]
struct Picture {
    hosts: Vec<HostSnapshot>,
    #[serde(skip)]
    warnings: Vec<String>,
    /// `None` for now.
    #[serde(skip)]
    at: Option<DateTime<Utc>>,
    /// Of the host with the latest row.
    #[serde(skip)]
    pulse: Option<Pulse>,
}

pub fn run(args: &TopArgs, is_once: bool) -> Result<ExitCode> {
    let patterns = args.host.iter().flat_map(|list| list.0.clone()).collect();
    let fleet = Fleet::new(log_dir::for_reading(args.dir.as_deref())?, patterns, &args.silence)?;
    let gpus = args.live.gpus.as_ref().map_or("all".into(), |list| list.to_string_lossy());
    let gpus =
        gpus.parse().map_err(|why| UsageError(format!("invalid value for --gpus: {why}")))?;
    let mut reader = Reader { fleet, gpus, is_host_named: !args.host.is_empty() };
    let at = args.at.map(|at| at.resolve(Utc::now(), Zone::Local));
    if let Some(at) = at.filter(|at| *at > Utc::now()) {
        let at = at.with_timezone(&Local).format("%F %T");
        bail!(UsageError(format!("--at {at} is in the future: leave it out to see the present")));
    }
    let first = reader.read(at)?;
    if first.hosts.is_empty() {
        bail!("{}", first.warnings.join("\n"));
    }
    let is_detailed = reader.is_host_named || first.hosts.len() == 1;
    if !is_once {
        crate::cmd::block_on(browse(reader, first, is_detailed, args.interval))?;
        return Ok(ExitCode::SUCCESS);
    }
    first.warnings.iter().for_each(warn);
    let text = match args.json {
        true => serde_json::to_string_pretty(&first)?,
        false => {
            let (width, _) = terminal::size().unwrap_or(USUAL_SIZE);
            first.view(&[], is_detailed).screen(format(width, None), &mut 0).join("\n")
        }
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}

fn format(width: usize, height: Option<usize>) -> ScreenFormat {
    ScreenFormat { width, height, with_colour: live::wants_colour(), source: Source::Logs }
}

impl Reader {
    fn read(&mut self, at: Option<DateTime<Utc>>) -> Result<Picture> {
        let hosts = self.fleet.hosts(at, LONGEST_HISTORY)?;
        let pulse = hosts.iter().filter_map(|host| host.pulse).max_by_key(|pulse| pulse.last_row);
        let mut picture = Picture { hosts: Vec::new(), warnings: Vec::new(), at, pulse };
        let read = |host: Host| (host.files.name.clone(), self.snapshot(host));
        for (name, snapshot) in hosts.into_par_iter().map(read).collect::<Vec<_>>() {
            match snapshot {
                Ok(snapshot) => picture.hosts.extend(snapshot),
                Err(error) => picture.warnings.push(format!("{name} is left out: {error}")),
            }
        }
        if picture.hosts.is_empty() {
            picture.warnings.truncate(1);
        }
        if picture.hosts.is_empty() && picture.warnings.is_empty() {
            picture.warnings.push(match at {
                Some(_) => "no host had written a row by then: choose a later time".to_owned(),
                None => "no host has written a row: gpulogd status --all says why".to_owned(),
            });
        }
        Ok(picture)
    }

    fn snapshot(&self, host: Host) -> Result<Option<HostSnapshot>> {
        let Host { files, gpus, pulse, is_silent, .. } = host;
        let mut rows = files.around(gpus?, LONGEST_HISTORY)?;
        let (Some(mut snapshot), Some(pulse)) = (logged::snapshot(&files.name, &rows), pulse)
        else {
            return Ok(None);
        };
        let needed = (2 * HANG_S as i64 * SECOND / pulse.interval()) as usize;
        let may_hang =
            snapshot.gpus.iter().any(|it| it.spinning_s.is_some() && it.may_have_spun_longer);
        if may_hang && needed > LONGEST_HISTORY {
            rows.gpus = files.gpus(pulse.last_row - 1, needed.min(MOST_INTERVALS))?;
            snapshot = logged::snapshot(&files.name, &rows).unwrap_or(snapshot);
        }
        let gpus = &mut snapshot.gpus;
        gpus.retain(|gpu| self.gpus.matches(gpu.gpu_index, gpu.gpu_uuid.as_deref().unwrap_or("")));
        Ok(Some(HostSnapshot::new(snapshot, is_silent)))
    }
}

impl Picture {
    fn view<'a>(&'a self, warnings: &'a [String], is_detailed: bool) -> FleetView<'a> {
        let (time, is_past) = (self.at.unwrap_or_else(Utc::now), self.at.is_some());
        FleetView { hosts: &self.hosts, warnings, time, is_past, is_detailed }
    }
}

/// The moment that `key` leads to from `at`, where `None` is now. `pulse` is the fleet's latest.
fn step(at: Option<DateTime<Utc>>, key: Key, pulse: Pulse) -> Option<DateTime<Utc>> {
    let interval = TimeDelta::milliseconds(pulse.interval());
    // Rows are a few milliseconds off, which must not add up.
    let interval = match interval.as_seconds_f64().round() as i64 {
        0 => interval,
        seconds => TimeDelta::seconds(seconds),
    };
    // In the middle of a row, a step cannot miss the next.
    let from =
        at.or(DateTime::from_timestamp_millis(pulse.last_row).map(|end| end - interval / 2))?;
    let to = match key {
        Key::Left => from - interval,
        Key::PageUp => from - PAGE,
        Key::Right => at? + interval,
        Key::PageDown => at? + PAGE,
        _ => return None,
    };
    (to < Utc::now()).then_some(to)
}

async fn browse(
    mut reader: Reader,
    first: Picture,
    is_detailed: bool,
    every: Duration,
) -> Result<()> {
    let (requests, requested) = mpsc::channel();
    let (sender, mut pictures) = tokio::sync::mpsc::channel(1);
    let (mut at, mut pulse) = (first.at, first.pulse);
    // A file server that hangs must not take the keys with it.
    std::thread::Builder::new().name("reader".into()).spawn(move || {
        loop {
            match requested.recv_timeout(every) {
                Ok(next) => at = requested.try_iter().last().unwrap_or(next),
                Err(RecvTimeoutError::Timeout) if at.is_some() => continue,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if sender.blocking_send(reader.read(at)).is_err() {
                return;
            }
        }
    })?;

    let (mut screen, mut picture, mut scroll, mut failure) = (Screen::enter()?, first, 0, None);
    loop {
        let warning = failure.as_ref().or(picture.warnings.first()).cloned();
        screen.draw(|width, height| {
            picture
                .view(warning.as_slice(), is_detailed)
                .screen(format(width, Some(height)), &mut scroll)
        })?;
        tokio::select! {
            biased;
            input = screen.next_input() => match input? {
                Input::Quit => break,
                Input::Redraw => {}
                Input::Key(Key::Up) => scroll = scroll.saturating_sub(1),
                Input::Key(Key::Down) => scroll += 1,
                Input::Key(key) => {
                    at = pulse.and_then(|pulse| step(at, key, pulse));
                    requests.send(at)?;
                }
            },
            Some(read) = pictures.recv() => match read {
                Ok(read) => (pulse, picture, failure) = (read.pulse.or(pulse), read, None),
                Err(error) => failure = Some(error.to_string()),
            }
        }
    }
    drop(screen);
    picture.warnings.iter().chain(&failure).for_each(warn);
    Ok(())
}
