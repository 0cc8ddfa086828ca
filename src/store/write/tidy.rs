//! Compression and retention, on a thread that starts when they are first turned on.

use std::fs;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::gzip;
use super::retention::Retention;
use super::shared::{SharedStore, wait_while};
use crate::store::listing::{self, Entry};
use model::event::Event;
use model::event::details::{Deletion, WriteFailure};
use model::units::Bytes;

/// A pass runs when the next file comes of age, within these bounds. The longer one catches what
/// cannot be foreseen, such as a file that someone has put back, or a deletion that failed.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Tidier {
    shared: Arc<SharedStore>,
    has_thread: bool,
}

impl Tidier {
    pub fn new(shared: Arc<SharedStore>) -> Self {
        Self { shared, has_thread: false }
    }

    /// Asks for a pass now, without waiting for it.
    pub fn request(&mut self) {
        let mut state = self.shared.lock();
        state.tidying.due_after_bytes = None;
        if state.settings.retention.is_off() {
            return;
        }
        if !self.has_thread {
            let shared = Arc::clone(&self.shared);
            let thread = std::thread::Builder::new().name("tidy".into());
            self.has_thread = thread.spawn(move || run(&shared)).is_ok();
        }
        state.tidying.is_wanted = self.has_thread;
        self.shared.tidying_changed.notify_all();
    }

    /// Abandons a gzip in progress, which leaves the plain file.
    pub fn cancel(&self) {
        let mut state = self.shared.lock();
        state.tidying.is_cancelled = true;
        self.shared.tidying_changed.notify_all();
        drop(wait_while(&self.shared.changed, state, None, |state| state.tidying.is_running));
    }
}

fn run(shared: &SharedStore) {
    let mut next_pass = None;
    // So that a lasting failure is reported once.
    let mut previous_failure = None;
    loop {
        let mut state = wait_while(&shared.tidying_changed, shared.lock(), next_pass, |state| {
            !state.tidying.is_wanted && !state.tidying.is_cancelled
        });
        if state.tidying.is_cancelled {
            return;
        }
        state.tidying.is_wanted = false;
        state.tidying.is_running = true;
        let (retention, now) = (state.settings.retention, state.retention_now());
        drop(state);

        let mut pass = TidyPass { shared, retention, now, pause: LONGEST_PAUSE, failure: None };
        next_pass = None;
        if !retention.is_off() {
            pass.run();
            next_pass = Some(Instant::now() + pass.pause.max(SHORTEST_PAUSE));
        }
        let failure = pass.failure.as_ref().map(io::Error::kind);
        if let Some(error) = &pass.failure
            && failure != previous_failure
            && !pass.is_cancelled()
        {
            let (dir, error) = (shared.dir.clone(), error.to_string());
            shared.log(Event::WriteFailed { failure: WriteFailure::Retention { dir, error } });
        }
        previous_failure = failure;
        shared.lock().tidying.is_running = false;
        shared.changed.notify_all();
    }
}

struct TidyPass<'a> {
    shared: &'a SharedStore,
    retention: Retention,
    now: DateTime<Utc>,
    /// Until the next pass.
    pause: Duration,
    /// The first. It does not stop the later steps: deleting may be what a full disk needs.
    failure: Option<io::Error>,
}

impl TidyPass<'_> {
    fn run(&mut self) {
        let Some((closed, _)) = self.closed_files() else { return };
        let (too_old, kept): (Vec<_>, Vec<_>) = closed
            .into_iter()
            .partition(|entry| self.retention.is_too_old(self.closed_at(entry), self.now));
        self.delete(&too_old, "--keep");
        for entry in &kept {
            if let Some(wait) = self.retention.time_until_due(self.closed_at(entry), self.now) {
                self.pause = self.pause.min(wait);
            }
            self.compress_if_due(entry);
        }
        // Files that are yet to be compressed would count for too much.
        if !self.is_cancelled() {
            self.apply_size_limit();
        }
    }

    fn compress_if_due(&mut self, entry: &Entry) {
        let is_due = self.retention.is_due_for_gzip(self.closed_at(entry), self.now);
        if entry.name.gzipped || !is_due || self.is_cancelled() {
            return;
        }
        let mode = self.shared.lock().settings.file_mode;
        if let Err(error) =
            gzip::compress(&self.shared.dir, &entry.name, mode, || self.is_cancelled())
        {
            self.failure.get_or_insert(error);
        }
    }

    fn apply_size_limit(&mut self) {
        let Some(limit) = self.retention.max_total_size else { return };
        let written = self.shared.lock().bytes_written;
        let Some((closed, total)) = self.closed_files() else { return };
        let excess = self.retention.excess(total, closed.iter().map(size));
        let freed = self.delete(&closed[..excess], "--max-total-size");
        let has_more_to_delete = excess < closed.len();
        if has_more_to_delete && let Some(room) = limit.0.checked_sub(total.0 - freed.0) {
            self.shared.lock().tidying.due_after_bytes = Some(written.saturating_add(room));
        }
    }

    /// Oldest first, and the size of all of our files, open ones included.
    fn closed_files(&mut self) -> Option<(Vec<Entry>, Bytes)> {
        let mut entries = match listing::list(&self.shared.dir, &self.shared.host) {
            Ok(entries) => entries,
            // The writer makes a deleted directory again, and says so.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => {
                self.failure.get_or_insert(error);
                return None;
            }
        };
        entries.retain(|entry| entry.is_ours() && !entry.is_temporary);
        let total = entries.iter().map(size).sum();
        // Only after the listing: a file that was created meanwhile is in this set by now.
        let open = self.shared.lock().open_files.clone();
        entries.retain(|entry| open.get(&entry.name.table) != Some(&entry.name));
        Some((entries, total))
    }

    /// Says how much that freed.
    fn delete(&mut self, entries: &[Entry], setting: &'static str) -> Bytes {
        let mut deleted = Vec::new();
        for entry in entries {
            match fs::remove_file(&entry.path) {
                Ok(()) => deleted.push(entry),
                Err(error) => self.failure = self.failure.take().or(Some(error)),
            }
        }
        let size = deleted.iter().copied().map(size).sum();
        if let (Some(first), Some(last)) = (deleted.first(), deleted.last()) {
            let (first, last) = (first.name.clone(), last.name.clone());
            let deletion = Deletion { setting, count: deleted.len(), first, last, size };
            self.shared.log(Event::FilesDeleted { deletion });
        }
        size
    }

    fn closed_at(&self, entry: &Entry) -> DateTime<Utc> {
        entry.metadata.modified().map_or(self.now, DateTime::from)
    }

    fn is_cancelled(&self) -> bool {
        self.shared.lock().tidying.is_cancelled
    }
}

fn size(entry: &Entry) -> Bytes {
    Bytes(entry.metadata.len())
}
