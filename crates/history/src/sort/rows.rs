//! The sorter as the log's rows use it.

use std::iter;
use std::path::Path;

use anyhow::Result;

use super::key::Key;
use super::packed::{pack, unpack};
use super::{Sorted, Sorter};
use model::rows::{AnyRow, Row, with_row};

/// Takes rows of any tables from any number of threads. Rows with equal keys keep their order.
pub struct RowSorter(Sorter);

impl RowSorter {
    /// Files in `scratch` have no names, so they vanish however the process ends.
    pub fn new(scratch: &Path) -> Self {
        Self(Sorter::new(scratch))
    }

    /// Leaves `key` empty, to be used again.
    pub fn push(&self, key: &mut Key, row: AnyRow<'_>) -> Result<()> {
        let (mut record, group_length) = key.take();
        let key_length = record.len();
        record.extend_from_slice(&(group_length as u32).to_le_bytes());
        with_row!(row, row => pack(&mut record, row));
        let pushed = self.0.push(&record[..key_length], &record[key_length..]);
        key.reuse(record);
        pushed
    }

    pub fn finish(self) -> Result<SortedRows> {
        Ok(SortedRows(self.0.finish()?))
    }
}

/// Rows whose keys agree up to [`Key::end_group`]. The default group holds every row.
#[derive(Default)]
pub struct KeyPrefix(Vec<u8>);

pub struct SortedRows(Sorted);

impl SortedRows {
    /// The group of the next row, if there is one.
    pub fn next_group(&self) -> Option<KeyPrefix> {
        let (key, value) = self.0.current()?;
        Some(KeyPrefix(key[..u32::from_le_bytes(*value.first_chunk()?) as usize].to_vec()))
    }

    /// The next row, if it is of `R`'s table and in `group`.
    pub fn peek<R: Row>(&self, group: &KeyPrefix) -> Option<R> {
        let (key, value) = self.0.current()?;
        if !key.starts_with(&group.0) {
            return None;
        }
        unpack(&value[size_of::<u32>()..])
    }

    /// Takes rows for as long as they are of `R`'s table and in `group`.
    pub fn take<R: Row>(&mut self, group: &KeyPrefix) -> impl Iterator<Item = Result<R>> {
        iter::from_fn(move || self.peek(group).map(|row| self.0.advance().map(|()| row)))
    }
}
