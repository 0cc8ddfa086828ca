//! Turns an interval's rows into one batch for each table.

use chrono::{DateTime, Utc};

use super::backlog::WriteBatch;
use model::csv_line::CsvLines;
use model::rows::{AnyRow, Table, with_row};

/// It is kept from one interval to the next, for its buffers.
#[derive(Default)]
pub struct IntervalBatches([Option<TableLines>; Table::COUNT]);

#[derive(Default)]
struct TableLines {
    lines: CsvLines,
    rows: u64,
    /// The earliest `interval_start`.
    start: Option<DateTime<Utc>>,
}

impl IntervalBatches {
    pub fn push(&mut self, row: AnyRow<'_>) {
        let Some(start) = row.start() else { return };
        let table = self.0[row.table() as usize].get_or_insert_default();
        with_row!(row, row => table.lines.push(row));
        table.rows += 1;
        table.start = Some(table.start.map_or(start, |earliest| earliest.min(start)));
    }

    /// One for each table that has rows in the interval that ends at `end`. `gpus` is last, so that
    /// whoever sees an interval there finds it in the other tables too.
    pub fn take(&mut self, end: DateTime<Utc>) -> impl Iterator<Item = WriteBatch> {
        Table::ALL.into_iter().rev().filter_map(move |table| {
            let pending = self.0[table as usize].as_mut()?;
            Some(WriteBatch {
                table,
                start: pending.start.take()?,
                end,
                rows: std::mem::take(&mut pending.rows),
                lines: pending.lines.take(),
            })
        })
    }
}
