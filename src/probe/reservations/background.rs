//! Runs the scanner on a thread of its own, and keeps its latest answer.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::directory_watch::DirectoryWatch;
use super::scanner::{Disproof, ReservationSources, Scanner, SchedulerListing};
use crate::probe::host::pool::{Pool, Urgency};
use crate::probe::{clock, locked};
use model::reservation::ReservationProblem;

/// Polls that come faster share a scan.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// The kernel tells of no change that another machine makes to a shared file system.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long the first poll waits for the first scan, since it may be the only poll.
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// How long a poll waits for the scan that a change has set off, so that the change counts from then.
const WAIT_FOR_A_CHANGE: Duration = Duration::from_millis(20);
const STUCK_AFTER: Duration = Duration::from_secs(30);

pub struct BackgroundScanner {
    sources: ReservationSources,
    proc_root: PathBuf,
    /// Opened by its first scan.
    scanner: Arc<Mutex<Option<Scanner>>>,
    watch: Arc<DirectoryWatch>,
    disproof: Disproof,
    /// The latest listing stands until a directory changes.
    is_settled: bool,
    thread: Pool<(), SchedulerListing>,
    listings: Receiver<SchedulerListing>,
    asked_at: Option<Duration>,
    is_awaited: bool,
    pub has_answered: bool,
    patience: Duration,
}

impl BackgroundScanner {
    pub fn new(sources: ReservationSources, proc_root: &Path, disproof: Disproof) -> Self {
        let (sender, listings) = channel();
        // Closing a watch takes milliseconds, so only the recorder, which has this file, opens one.
        let watch = match sources.started_jobs_file {
            Some(_) => DirectoryWatch::open(),
            None => DirectoryWatch::default(),
        };
        Self {
            sources,
            proc_root: proc_root.to_owned(),
            scanner: Arc::default(),
            watch: Arc::new(watch),
            disproof,
            is_settled: false,
            thread: Pool::new(1, sender),
            listings,
            asked_at: None,
            is_awaited: false,
            has_answered: false,
            patience: FIRST_WAIT,
        }
    }

    pub fn reads(&self, sources: &ReservationSources, proc_root: &Path) -> bool {
        self.sources == *sources && self.proc_root == proc_root
    }

    pub fn request(&mut self) {
        let now = clock::steady();
        let has_paused = |pause| self.asked_at.is_none_or(|at| now >= at + pause);
        if self.is_awaited || !has_paused(SHORTEST_PAUSE) {
            return;
        }
        if self.watch.take_change() {
            self.patience = self.patience.max(WAIT_FOR_A_CHANGE);
        } else if self.is_settled && !has_paused(LONGEST_PAUSE) {
            return;
        }
        let (scanner, watch) = (Arc::clone(&self.scanner), Arc::clone(&self.watch));
        let (sources, proc_root) = (self.sources.clone(), self.proc_root.clone());
        let disproof = Arc::clone(&self.disproof);
        self.is_awaited = self.thread.ask((), Urgency::Last, move || {
            locked(&scanner)
                .get_or_insert_with(|| Scanner::open(sources, &proc_root, watch, disproof))
                .scan()
        });
        self.asked_at = Some(now);
    }

    /// Has the next request scan, although no directory has changed.
    pub fn unsettle(&mut self) {
        self.is_settled = false;
    }

    /// The answer to the latest request, if it has come.
    pub fn take_listing(&mut self) -> Option<SchedulerListing> {
        if !self.is_awaited {
            return None;
        }
        let listing = self.listings.recv_timeout(std::mem::take(&mut self.patience)).ok()?;
        (self.is_awaited, self.is_settled) = (false, listing.is_settled);
        self.has_answered = true;
        Some(listing)
    }

    /// Says so while a scan hangs.
    pub fn problem(&self) -> Option<ReservationProblem> {
        if !self.is_awaited || clock::steady() < self.asked_at? + STUCK_AFTER {
            return None;
        }
        let path = self.sources.jobs_dir.clone().or(self.sources.kubelet_dir.clone())?;
        let explanation = "reading the reservations hangs, so those last read stay in force: check \
                           the file systems of --reservations-dir, --kubelet-dir and --log-dir";
        Some(ReservationProblem { path, explanation: explanation.to_owned() })
    }
}
