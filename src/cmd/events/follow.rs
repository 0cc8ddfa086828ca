//! `events --follow`. It looks for the files anew each time, so it needs no notice of a rotation,
//! a new host or a compression, and works on a network file system.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use chrono::{DateTime, TimeDelta, Utc};

use super::listing::{EachEvent, Listing};
use crate::cli::events::EventsArgs;
use crate::cmd::{logs, warn};
use history::filter::Filter;
use history::source::{LogFile, Logs, Options};
use model::UsageError;
use model::rows::{AnyRow, EventRow, Table};

const SHORTEST_WAIT: Duration = Duration::from_millis(500);
/// In a large tree it waits this many times as long as a look took.
const WAIT_PER_LOOK: u32 = 10;
/// How far back the chosen processes are looked for again, once there are new events.
const RECENT: TimeDelta = TimeDelta::hours(6);

/// How much of a file has been read.
#[derive(Clone, Copy, Default)]
struct Progress {
    size: u64,
    rows: u64,
}

pub fn run(args: &EventsArgs) -> Result<ExitCode> {
    if args.logs.paths.iter().any(|path| path == Path::new("-")) {
        bail!(UsageError("--follow cannot read standard input again: name a directory".to_owned()));
    }
    let (paths, options) = logs::paths_and_options(&args.logs)?;
    let listing = Listing::new(args, options.hints.zone);
    let (read, warned) = Default::default();
    let mut follower = Follower { paths, options, listing: &listing, read, warned };
    let mut out = BufWriter::new(io::stdout().lock());
    follower.look()?;
    let mut wait = SHORTEST_WAIT;
    loop {
        listing.write_lines(&mut out)?;
        out.flush()?;
        sleep(wait);
        let started = Instant::now();
        // A file server may be away for a while.
        if let Err(error) = follower.look() {
            follower.warn_once(format!("{error:#}; still trying"));
        }
        wait = SHORTEST_WAIT.max(started.elapsed() * WAIT_PER_LOOK);
    }
}

struct Follower<'a> {
    paths: Vec<PathBuf>,
    options: Options,
    listing: &'a Listing,
    /// By each file's path without `.gz`, since compression keeps its rows.
    read: HashMap<PathBuf, Progress>,
    warned: HashSet<String>,
}

impl Follower<'_> {
    /// Adds what is new to the listing.
    fn look(&mut self) -> Result<()> {
        let mut logs = Logs::find(&self.paths, self.options.clone())?;
        let mut changed = logs.files_to_read().to_vec();
        changed.retain(|file| file.tables.contains(&Table::Events) && self.has_changed(file));
        if changed.is_empty() {
            return Ok(());
        }
        let last_row = self.locate_processes(&mut logs)?;
        let (filter, listing) = (logs.filter(), self.listing);
        let add = |event: &EventRow| match is_wanted(event, filter, last_row) {
            true => listing.add(event),
            false => Ok(()),
        };
        for file in &changed {
            // Unfiltered, so that the count of its rows does not depend on where the processes are.
            let one_file = logs.subset([file], Filter::default());
            let progress = self.read.entry(file.plain_path()).or_default();
            let rows =
                one_file.fold_in_order(EachEvent::new(&add).after(progress.rows))?.finish()?;
            *progress = Progress { size: file.size, rows: rows.max(progress.rows) };
            one_file.warnings().iter().for_each(|warning| self.warn_once(warning.to_string()));
        }
        Ok(())
    }

    fn has_changed(&self, file: &LogFile) -> bool {
        self.read.get(&file.plain_path()).is_none_or(|progress| progress.size != file.size)
    }

    /// Has the filter keep the events of the chosen processes' GPUs. Returns the end of the latest
    /// row, after which nothing says yet where they are.
    fn locate_processes(&self, logs: &mut Logs) -> Result<Option<DateTime<Utc>>> {
        if !logs.filter().picks_processes() {
            return Ok(None);
        }
        let last_row = logs.coverage()?.map(|(_, last)| last);
        let is_first_look = self.read.is_empty();
        if let (Some(last_row), false) = (last_row, is_first_look) {
            let mut recent = logs.filter().clone();
            recent.range.since = recent.range.since.max(Some(last_row - RECENT));
            logs.narrow(recent);
        }
        if !logs.filter().processes.accounts.is_empty() {
            logs::read_bookings(logs)?;
        }
        logs::follow_processes(logs, false)?;
        logs.filter_mut().range = self.options.filter.range;
        Ok(last_row)
    }

    fn warn_once(&mut self, message: String) {
        if !self.warned.contains(&message) {
            warn(&message);
            self.warned.insert(message);
        }
    }
}

/// Processes that were in the latest row are taken to be there still.
fn is_wanted(event: &EventRow, filter: &Filter, last_row: Option<DateTime<Utc>>) -> bool {
    if filter.accepts(AnyRow::Event(event)) {
        return true;
    }
    let is_after_the_rows = last_row.is_some() && event.timestamp > last_row;
    let at_last_row = EventRow { timestamp: last_row, ..event.clone() };
    is_after_the_rows && filter.accepts(AnyRow::Event(&at_last_row))
}
