//! What the recorder asks of the writer, besides rows.

use chrono::{DateTime, Utc};

use model::state::RecorderState;

/// What the writer is to do once it has written the rows that came with or before it.
#[derive(Default)]
pub struct WriterTasks {
    pub state: Option<RecorderState>,
    pub sync: bool,
    pub tidy: bool,
    /// Try a failing disk again now.
    pub retry: bool,
    /// Close the files that a row starting at this time would not go to.
    pub rotate_at: Option<DateTime<Utc>>,
    pub close: bool,
}

impl WriterTasks {
    pub(super) fn is_empty(&self) -> bool {
        self.state.is_none()
            && self.rotate_at.is_none()
            && !(self.sync || self.tidy || self.retry || self.close)
    }

    pub(super) fn merge(&mut self, later: Self) {
        *self = Self {
            state: later.state.or(self.state.take()),
            sync: self.sync || later.sync,
            tidy: self.tidy || later.tidy,
            rotate_at: later.rotate_at.or(self.rotate_at),
            retry: self.retry || later.retry,
            close: self.close || later.close,
        };
    }
}
