//! Compression and retention, on a thread that starts when they are first turned on.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::gzip::Rewriter;
use super::retention::Retention;
use super::shared::{SharedStore, wait_while};
use super::span::{self, Removal, Span};
use crate::store::listing::{self, Entry};
use model::event::Event;
use model::event::details::{Deletion, WriteFailure};
use model::file_name::FileName;
use model::rows::Table;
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

/// The host's files that the recorder's user owns, oldest first.
struct OwnFiles {
    all: Vec<Entry>,
    open: BTreeMap<Table, FileName>,
}

impl OwnFiles {
    fn is_closed(&self, file: &Entry) -> bool {
        self.open.get(&file.name.table) != Some(&file.name)
    }

    fn closed(&self) -> impl Iterator<Item = &Entry> {
        self.all.iter().filter(|file| self.is_closed(file))
    }

    fn spans(&self) -> Vec<Span<'_>> {
        span::closed_spans(&self.all, |file| self.is_closed(file))
    }

    fn total(&self) -> Bytes {
        total_size(&self.all)
    }
}

impl TidyPass<'_> {
    fn run(&mut self) {
        if self.retention.keep.is_some() {
            self.apply_keep();
        }
        let Some(files) = self.list() else { return };
        for file in files.closed() {
            let closed_at = self.closed_at(file);
            if let Some(wait) = self.retention.time_until_due(closed_at, self.now) {
                self.pause = self.pause.min(wait);
            }
            if !file.name.gzipped && self.retention.is_due_for_gzip(closed_at, self.now) {
                let _ = self.rewrite(|rewriter| rewriter.compress(file));
            }
        }
        if let Some(limit) = self.retention.max_total_size {
            self.apply_size_limit(limit);
        }
    }

    fn apply_keep(&mut self) {
        let Some(files) = self.list() else { return };
        // Those that follow each other are removed in one step.
        let mut due = Vec::new();
        for mut span in files.spans() {
            if self.is_too_old(&span) {
                span.files.retain(|file| self.retention.is_too_old(self.closed_at(file), self.now));
                due.push(span);
            } else {
                self.remove(&std::mem::take(&mut due), "--keep");
            }
        }
        self.remove(&due, "--keep");
    }

    /// Whether its `gpus` file is, and each table's that was open at the same time.
    fn is_too_old(&self, span: &Span<'_>) -> bool {
        let Some(gpus) = span.gpus else { return true };
        let overlaps = |file: &&&Entry| {
            file.name.table != Table::Events && file.name.start <= self.closed_at(gpus)
        };
        let mut files = span.files.iter().filter(overlaps).chain([&gpus]);
        files.all(|file| self.retention.is_too_old(self.closed_at(file), self.now))
    }

    fn apply_size_limit(&mut self, limit: Bytes) {
        // The oldest spans may turn out to hold only files that reach into later ones.
        let mut fewest_spans = 1;
        loop {
            let has_disk_room = self.retention.never_compress || self.compress_down_to(limit);
            let written = self.shared.lock().bytes_written;
            let Some(files) = self.list() else { return };
            let spans = files.spans();
            // After a cancelled gzip, files would count for too much.
            if self.is_cancelled() || spans.len() < fewest_spans {
                return;
            }
            if let Some(room) = limit.0.checked_sub(files.total().0) {
                self.shared.lock().tidying.due_after_bytes = Some(written.saturating_add(room));
                return;
            }
            let sizes = spans.iter().map(|span| total_size(span.files.iter().copied()));
            // On a full disk, one span may make the room that it takes to gzip the others.
            let excess =
                if has_disk_room { self.retention.excess(files.total(), sizes) } else { 1 };
            let count = excess.max(fewest_spans);
            let has_deleted = self.remove(&spans[..count], "--max-total-size");
            fewest_spans = if has_deleted { 1 } else { count + 1 };
        }
    }

    /// Gzips as few of the oldest files as will do. False if the disk is too full for that.
    fn compress_down_to(&mut self, limit: Bytes) -> bool {
        let Some(files) = self.list() else { return true };
        let mut total = files.total().0;
        for file in files.closed().filter(|file| !file.name.gzipped) {
            if total <= limit.0 {
                break;
            }
            match self.rewrite(|rewriter| rewriter.compress(file)) {
                Ok(gzipped) => total = total - file.metadata.len() + gzipped.0,
                Err(kind) if is_disk_full(kind) => return false,
                Err(_) => {}
            }
        }
        true
    }

    fn list(&mut self) -> Option<OwnFiles> {
        let mut all = match listing::list(&self.shared.dir, &self.shared.host) {
            // The writer makes a deleted directory again, and says so.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            listed => self.note_failure(listed).ok()?,
        };
        all.retain(|entry| entry.is_ours() && !entry.is_temporary);
        // Only after the listing: a file that was created meanwhile is in this set by now.
        Some(OwnFiles { all, open: self.shared.lock().open_files.clone() })
    }

    /// Says whether any file was deleted.
    fn remove(&mut self, spans: &[Span<'_>], setting: &'static str) -> bool {
        let Removal { whole_files, straddlers } = Removal::of(spans);
        // Each span's `gpus` file is its first, so a crash leaves no GPU without its processes.
        let mut deleted = whole_files;
        deleted.retain(|file| self.note_failure(fs::remove_file(&file.path)).is_ok());
        let (Some(first), Some(last)) = (deleted.first(), deleted.last()) else { return false };
        let (first, last) = (first.name.clone(), last.name.clone());
        let deletion =
            Deletion { setting, count: deleted.len(), first, last, size: total_size(deleted) };
        self.shared.log(Event::FilesDeleted { deletion });
        for straddler in straddlers {
            let _ = self.rewrite(|rewriter| straddler.drop_first_rows(rewriter));
        }
        true
    }

    fn rewrite<T>(
        &mut self,
        step: impl FnOnce(&Rewriter<'_>) -> io::Result<T>,
    ) -> Result<T, io::ErrorKind> {
        if self.is_cancelled() {
            return Err(io::ErrorKind::Interrupted);
        }
        let mode = self.shared.lock().settings.file_mode;
        let result =
            step(&Rewriter { dir: &self.shared.dir, mode, is_cancelled: &|| self.is_cancelled() });
        self.note_failure(result)
    }

    fn note_failure<T>(&mut self, result: io::Result<T>) -> Result<T, io::ErrorKind> {
        result.map_err(|error| {
            let kind = error.kind();
            self.failure.get_or_insert(error);
            kind
        })
    }

    fn closed_at(&self, entry: &Entry) -> DateTime<Utc> {
        entry.metadata.modified().map_or(self.now, DateTime::from)
    }

    fn is_cancelled(&self) -> bool {
        self.shared.lock().tidying.is_cancelled
    }
}

pub fn is_disk_full(kind: io::ErrorKind) -> bool {
    matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

fn total_size<'a>(files: impl IntoIterator<Item = &'a Entry>) -> Bytes {
    files.into_iter().map(|file| Bytes(file.metadata.len())).sum()
}
