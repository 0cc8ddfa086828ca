//! `events --follow`. It looks for the files anew each time, so it needs no notice of a rotation,
//! a new host or a compression, and works on a network file system.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use chrono::TimeDelta;
use history::source::{LogFile, Logs, Options};
use model::UsageError;
use model::csv_line;
use model::rows::{EventRow, Table};

use super::listing::{self, Listing};
use crate::cli::events::EventsArgs;
use crate::cmd::{logs, warn};

const SHORTEST_WAIT: Duration = Duration::from_millis(500);
/// In a large tree it waits this many times as long as a look took.
const WAIT_PER_LOOK: u32 = 10;
/// How far back the chosen processes are looked for again, once there are new events.
const RECENT: TimeDelta = TimeDelta::hours(6);

pub fn run(args: &EventsArgs) -> Result<ExitCode> {
    if args.logs.paths.iter().any(|path| path == Path::new("-")) {
        bail!(UsageError("--follow cannot read standard input again: name a directory".to_owned()));
    }
    let (paths, mut options) = logs::paths_and_options(&args.logs)?;
    options.filter.is_live = true;
    options.filter = logs::find_with(&paths, options.clone(), &args.logs)?.filter().clone();
    let (sizes, shown, hasher, warned) = Default::default();
    let listing = Listing::new(args);
    let mut follower = Follower { args, paths, options, listing, sizes, shown, hasher, warned };
    follower.look()??;
    let mut wait = SHORTEST_WAIT;
    loop {
        sleep(wait);
        let started = Instant::now();
        match follower.look() {
            Ok(written) => written?,
            // A file server may be away for a while.
            Err(error) => follower.warn_once(format!("{error:#}; still trying")),
        }
        wait = SHORTEST_WAIT.max(started.elapsed() * WAIT_PER_LOOK);
    }
}

struct Follower<'a> {
    args: &'a EventsArgs,
    paths: Vec<PathBuf>,
    options: Options,
    listing: Listing,
    /// Of each file of events, when it was last read.
    sizes: HashMap<PathBuf, u64>,
    /// By the hash of an event: how many like it have been shown.
    shown: HashMap<u64, u32>,
    hasher: RandomState,
    warned: HashSet<String>,
}

impl Follower<'_> {
    /// Writes what is new. The outer error is of reading, and the inner one of writing.
    fn look(&mut self) -> Result<Result<()>> {
        let mut logs = Logs::find(&self.paths, self.options.clone())?;
        let has_events = |file: &LogFile| file.tables.contains(&Table::Events);
        let mut changed = logs.files_to_read().to_vec();
        changed.retain(|file| has_events(file) && self.sizes.get(&file.path) != Some(&file.size));
        if changed.is_empty() && !self.sizes.is_empty() {
            return Ok(Ok(()));
        }
        let mut recent = self.options.filter.clone();
        if recent.picks_processes() && !self.sizes.is_empty() {
            recent.range.since =
                recent.range.since.max(logs.first_and_last()?.map(|(_, last)| last - RECENT));
            logs.narrow(recent);
        }
        let others = logs.files_to_read().iter().filter(|file| !has_events(file));
        let logs = logs.subset(others.chain(&changed).cloned(), self.options.filter.clone());
        let mut seen = HashMap::<u64, u32>::new();
        let is_new = |event: &EventRow| {
            let mut line = Vec::new();
            csv_line::push_row(&mut line, event);
            let hash = self.hasher.hash_one(line);
            let (seen, shown) =
                (seen.entry(hash).or_default(), self.shown.entry(hash).or_default());
            *seen += 1;
            let is_new = seen > shown;
            *shown = (*shown).max(*seen);
            is_new
        };
        let mut out = BufWriter::new(io::stdout().lock());
        let written = self.listing.write(&listing::read(self.args, &logs)?, is_new, &mut out);
        self.sizes.extend(changed.into_iter().map(|file| (file.path, file.size)));
        logs.warnings().iter().for_each(|warning| self.warn_once(warning.to_string()));
        Ok(written)
    }

    fn warn_once(&mut self, message: String) {
        if !self.warned.contains(&message) {
            warn(&message);
            self.warned.insert(message);
        }
    }
}
