//! Writes one table to standard output in place of files. A slow reader never holds up the clock,
//! and never gets part of a row, whenever the recorder ends.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Printed;
use super::backlog::{self, Backlog, Dropped, WriteBatch};
use model::event::Event;
use model::event::details::RowLoss;
use model::state::WriteHealth;
use model::units::Bytes;

pub struct RowStream {
    printed: Printed,
    shared: Arc<SharedStream>,
}

#[derive(Default)]
struct SharedStream {
    state: Mutex<StreamState>,
    changed: Condvar,
}

#[derive(Default)]
struct StreamState {
    /// The header waits for this, so that a failed start prints nothing.
    has_begun: bool,
    backlog: Backlog,
    /// How many rows are left of the batch that is being written.
    writing: Option<u64>,
    /// The rows that are left have been counted as lost, so none of them may be written.
    is_closed: bool,
    health: WriteHealth,
    events: Vec<Event>,
    has_ended: bool,
    has_reader_left: bool,
    error: Option<io::Error>,
}

impl RowStream {
    pub fn open(printed: Printed) -> io::Result<Self> {
        let shared = Arc::new(SharedStream::default());
        shared.lock().writing = Some(0);
        let (for_thread, header) = (Arc::clone(&shared), printed.header());
        std::thread::Builder::new().name("write".into()).spawn(move || {
            let error = for_thread.write_all(&header).err();
            let mut state = for_thread.lock();
            state.has_reader_left =
                error.as_ref().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
            (state.has_ended, state.error) = (true, error);
            for_thread.changed.notify_all();
        })?;
        Ok(Self { printed, shared })
    }

    /// Keeps those of its table.
    pub fn submit(&self, batches: Vec<WriteBatch>) {
        let mut state = self.shared.lock();
        state.has_begun = true;
        for batch in batches.into_iter().filter(|batch| batch.table == self.printed.table) {
            state.backlog.push(WriteBatch { lines: self.printed.cut(batch.lines), ..batch });
        }
        self.shared.changed.notify_all();
    }

    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut self.shared.lock().events)
    }

    /// Why no more can be written, as when the reader has left.
    pub fn take_error(&self) -> Option<io::Error> {
        self.shared.lock().error.take()
    }

    pub fn health(&self) -> WriteHealth {
        let state = self.shared.lock();
        WriteHealth { backlog: Bytes(state.backlog.bytes() as u64), ..state.health.clone() }
    }

    /// Waits for the reader to take what there is, and says whether that is done.
    pub fn settle(&self, patience: Duration) -> bool {
        let is_busy = |state: &mut StreamState| {
            let has_work = state.writing.is_some() || !state.backlog.is_empty();
            state.has_begun && has_work && !state.has_ended
        };
        let waited = self.shared.changed.wait_timeout_while(self.shared.lock(), patience, is_busy);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Says how many rows were dropped, or could not be written within `patience`. A reader that
    /// left wanted no more.
    pub fn close(self, patience: Duration) -> u64 {
        self.settle(patience);
        let mut state = self.shared.lock();
        state.is_closed = true;
        if state.has_reader_left {
            return 0;
        }
        state.health.rows_dropped + state.backlog.unwritten_rows() + state.writing.unwrap_or(0)
    }
}

impl SharedStream {
    fn lock(&self) -> MutexGuard<'_, StreamState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(&self, holds: impl Fn(&StreamState) -> bool) -> MutexGuard<'_, StreamState> {
        let waited = self.changed.wait_while(self.lock(), |state| !holds(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns only if a write fails.
    fn write_all(&self, header: &str) -> io::Result<()> {
        drop(self.wait_until(|state| state.has_begun));
        self.write_lines(header.as_bytes())?;
        loop {
            self.lock().writing = None;
            self.changed.notify_all();
            let mut state = self.wait_until(|state| !state.backlog.is_empty());
            let Some(batch) = state.backlog.pop() else { continue };
            state.writing = Some(batch.rows);
            drop(state);
            self.write_lines(&batch.lines)?;
            self.lock().note_written(&batch);
        }
    }

    /// Waits for room before each write, so that none is left half done by a stalled reader.
    fn write_lines(&self, mut lines: &[u8]) -> io::Result<()> {
        let stdout = rustix::stdio::stdout();
        while !lines.is_empty() {
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None))?;
            drop(self.wait_until(|state| !state.is_closed));
            let length = match rustix::io::write(stdout, first_piece(lines)) {
                Err(Errno::INTR | Errno::AGAIN) => continue,
                result => result?,
            };
            let rows = memchr::memchr_iter(b'\n', &lines[..length]).count() as u64;
            if let Some(left) = &mut self.lock().writing {
                *left = left.saturating_sub(rows);
            }
            lines = &lines[length..];
        }
        Ok(())
    }
}

impl StreamState {
    fn note_written(&mut self, batch: &WriteBatch) {
        self.health.rows_written += batch.rows;
        self.health.last_row = Some(batch.end);
        if let Some(Dropped { rows, from, to }) = self.backlog.dropped.take() {
            self.health.rows_dropped += rows;
            let loss = RowLoss::Overflow { from, to, room: backlog::ROOM };
            self.events.push(Event::RowsDropped { rows, loss });
        }
    }
}

/// As many whole lines as a pipe takes either entirely or not at all. Cells are cut short, so any
/// one row fits.
fn first_piece(lines: &[u8]) -> &[u8] {
    let piece = &lines[..lines.len().min(libc::PIPE_BUF)];
    memchr::memrchr(b'\n', piece).map_or(piece, |last| &piece[..=last])
}
