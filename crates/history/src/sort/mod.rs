//! Sorts any number of rows in bounded memory, by way of compressed temporary files.
//!
//! Merging the log files directly would take a descriptor and a buffer for each of thousands of
//! hosts, and would trust files that a spreadsheet has reordered.

mod buffer;
mod key;
mod merge;
mod packed;
mod rows;
mod run;

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use buffer::SortBuffer;
pub use key::Key;
use merge::RunMerge;
pub use rows::{KeyPrefix, RowSorter, SortedRows};
use run::SortedRun;

/// Two batches exist at once: one fills while the other is written.
const BATCH_BYTES: usize = 32 << 20;

/// How many runs are merged at a time, each with a descriptor and a decompressor.
const FAN_IN: usize = 24;

/// Takes records from any number of threads. Records with equal keys keep their order.
struct Sorter {
    scratch: PathBuf,
    batch_bytes: usize,
    batch: Mutex<SortBuffer>,
    /// Oldest first, each with the number of merges that it has been through.
    runs: Mutex<Vec<(u32, SortedRun)>>,
}

impl Sorter {
    fn new(scratch: &Path) -> Self {
        Self::with_batches_of(BATCH_BYTES, scratch)
    }

    fn with_batches_of(batch_bytes: usize, scratch: &Path) -> Self {
        let batch = Mutex::new(SortBuffer::new(batch_bytes));
        Self { scratch: scratch.to_owned(), batch_bytes, batch, runs: Mutex::default() }
    }

    fn push(&self, key: &[u8], value: &[u8]) -> Result<()> {
        let mut batch = self.batch.lock().unwrap_or_else(PoisonError::into_inner);
        batch.push(key, value);
        if batch.size() < self.batch_bytes {
            return Ok(());
        }
        // Taken before the batch is let go, so that a third one cannot start to fill.
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        let full = mem::replace(&mut *batch, SortBuffer::new(self.batch_bytes));
        drop(batch);
        spill(full, &mut runs, &self.scratch).with_context(|| no_room(&self.scratch))
    }

    fn finish(self) -> Result<Sorted> {
        let batch = self.batch.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut runs = self.runs.into_inner().unwrap_or_else(PoisonError::into_inner);
        if runs.is_empty() {
            return Ok(Sorted(Box::new(batch.sorted())));
        }
        spill(batch, &mut runs, &self.scratch).with_context(|| no_room(&self.scratch))?;
        Ok(Sorted(Box::new(RunMerge::of(runs.into_iter().map(|(_, run)| run))?)))
    }
}

fn spill(
    batch: SortBuffer,
    runs: &mut Vec<(u32, SortedRun)>,
    scratch: &Path,
) -> std::io::Result<()> {
    runs.push((0, SortedRun::write(batch.sorted(), scratch)?));
    while let Some(first) = runs.len().checked_sub(FAN_IN)
        && runs[first].0 == runs[runs.len() - 1].0
    {
        let merges = runs[first].0 + 1;
        let merged = RunMerge::of(runs.drain(first..).map(|(_, run)| run))?;
        runs.push((merges, SortedRun::write(merged, scratch)?));
    }
    Ok(())
}

fn no_room(scratch: &Path) -> String {
    let remedy = "set TMPDIR to a directory with room";
    format!("cannot sort the rows in {} ({remedy})", scratch.display())
}

/// A position among records that are in the order of their keys.
trait Cursor {
    /// The key and the value, or `None` past the last record.
    fn current(&self) -> Option<(&[u8], &[u8])>;
    fn advance(&mut self) -> std::io::Result<()>;
}

/// The records that a [`Sorter`] was given, in the order of their keys.
struct Sorted(Box<dyn Cursor>);

impl Sorted {
    /// The key and the value, or `None` past the last record.
    fn current(&self) -> Option<(&[u8], &[u8])> {
        self.0.current()
    }

    fn advance(&mut self) -> Result<()> {
        self.0.advance().context("cannot read the sorted rows back")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(12))]

        /// At one record a batch, the longer inputs go through two rounds of merging.
        #[test]
        fn agrees_with_a_stable_sort(
            keys in prop::collection::vec(prop::collection::vec(0..3u8, 0..4), 0..1200),
            batch_bytes in prop::sample::select(vec![1, 300, 1 << 20]),
        ) {
            let numbered = keys.into_iter().zip((0..u32::MAX).map(|n| n.to_le_bytes().to_vec()));
            let mut expected: Vec<_> = numbered.collect();
            let scratch = tempfile::tempdir().unwrap();
            let sorter = Sorter::with_batches_of(batch_bytes, scratch.path());
            for (key, value) in &expected {
                sorter.push(key, value).unwrap();
                prop_assert!(sorter.runs.lock().unwrap().len() < 3 * FAN_IN);
            }
            prop_assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
            expected.sort_by(|a, b| a.0.cmp(&b.0));
            let mut sorted = sorter.finish().unwrap();
            for (key, value) in &expected {
                prop_assert_eq!(sorted.current(), Some((&key[..], &value[..])));
                sorted.advance().unwrap();
            }
            prop_assert_eq!(sorted.current(), None);
        }
    }
}
