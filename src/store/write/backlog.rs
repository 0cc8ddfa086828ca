//! Rows that wait for the disk, within a bound.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};

use model::csv_line;
use model::rows::{Row, Table};
use model::units::Bytes;

/// How much may wait.
pub const ROOM: Bytes = Bytes(16 << 20);
/// Events explain the holes, so they are dropped last, unless this many crowd out the rows.
const MOST_SPARED_EVENTS: usize = 5000;

/// Lines of one table that go to one file in one write.
pub struct WriteBatch {
    pub table: Table,
    /// Their `interval_start`, which decides the file.
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub rows: u64,
    pub lines: Vec<u8>,
}

/// What decides whether a batch can go to the open file of its table.
#[derive(Clone, Copy)]
pub struct BatchOutline {
    pub table: Table,
    pub start: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
}

impl WriteBatch {
    pub(super) fn outline(&self) -> BatchOutline {
        let Self { table, start, rows, .. } = *self;
        BatchOutline { table, start, rows, bytes: self.lines.len() as u64 }
    }

    /// None if there are no rows.
    pub fn new<R: Row>(rows: &[R], start: DateTime<Utc>, end: DateTime<Utc>) -> Option<Self> {
        if rows.is_empty() {
            return None;
        }
        let mut lines = Vec::with_capacity(rows.len() * 400);
        csv_line::push_rows(&mut lines, rows);
        lines.shrink_to_fit();
        Some(Self { table: R::TABLE, start, end, rows: rows.len() as u64, lines })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Dropped {
    pub rows: u64,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

#[derive(Default)]
pub struct Backlog {
    batches: VecDeque<WriteBatch>,
    bytes: usize,
    /// Since this was last taken.
    pub dropped: Option<Dropped>,
}

impl Backlog {
    pub fn push(&mut self, batch: WriteBatch) {
        self.bytes += batch.lines.len();
        self.batches.push_back(batch);
        while self.bytes as u64 > ROOM.0 {
            let mut oldest = self.batches.iter().take(MOST_SPARED_EVENTS);
            let position = oldest.position(|batch| batch.table != Table::Events).unwrap_or(0);
            let Some(batch) = self.batches.remove(position) else { break };
            self.bytes -= batch.lines.len();
            let dropped =
                self.dropped.get_or_insert(Dropped { rows: 0, from: batch.start, to: batch.end });
            dropped.rows += batch.rows;
            dropped.to = dropped.to.max(batch.end);
        }
    }

    pub fn pop(&mut self) -> Option<WriteBatch> {
        let batch = self.batches.pop_front()?;
        self.bytes -= batch.lines.len();
        Some(batch)
    }

    /// A batch that has just been popped, and those of its interval that follow it.
    pub fn interval_from(&self, popped: &WriteBatch) -> Vec<BatchOutline> {
        let batches = std::iter::once(popped).chain(&self.batches);
        let is_of_it =
            |batch: &&WriteBatch| batch.table != Table::Events && batch.end == popped.end;
        batches.take_while(is_of_it).map(WriteBatch::outline).collect()
    }

    pub fn put_back(&mut self, batch: WriteBatch) {
        self.bytes += batch.lines.len();
        self.batches.push_front(batch);
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Those that wait, and those dropped whose loss has not been reported.
    pub fn unwritten_rows(&self) -> u64 {
        self.batches.iter().map(|batch| batch.rows).sum::<u64>()
            + self.dropped.as_ref().map_or(0, |d| d.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_oldest_rows_go_and_the_events_stay() {
        let at = |second| DateTime::from_timestamp(second, 0).unwrap();
        let mut backlog = Backlog::default();
        for second in 0..20 {
            let table = if second == 0 { Table::Events } else { Table::Gpus };
            backlog.push(WriteBatch {
                table,
                start: at(second),
                end: at(second + 1),
                rows: 10,
                lines: vec![0; 1 << 20],
            });
        }
        assert_eq!(backlog.dropped, Some(Dropped { rows: 40, from: at(1), to: at(5) }));
        let left: Vec<_> =
            std::iter::from_fn(|| backlog.pop()).map(|batch| batch.start.timestamp()).collect();
        assert_eq!(left, [0].into_iter().chain(5..20).collect::<Vec<_>>());
    }
}
