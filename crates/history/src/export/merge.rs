//! Gives the rows of many chunks back in time order.
//!
//! A chunk is unpacked only shortly before its first row is due, so about one of each host is in memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use model::block::{Block, View};
use model::rows::Row;
use rayon::prelude::*;

use super::chunks::{Chunk, Order};

/// Enough to share among the cores, and few enough to stay in their caches.
const BATCH_ROWS: usize = 8192;

/// Rows that follow each other in an export. They stay in their chunks' blocks.
#[derive(Default)]
pub struct Batch(Vec<(Arc<Block>, Range<usize>)>);

impl Batch {
    pub fn rows(&self) -> Vec<View<'_>> {
        self.0.iter().flat_map(|(block, rows)| rows.clone().map(|at| block.row(at))).collect()
    }

    pub fn row_count(&self) -> usize {
        self.0.iter().map(|(_, rows)| rows.len()).sum()
    }
}

impl From<Block> for Batch {
    fn from(block: Block) -> Self {
        let rows = 0..block.len;
        Self(vec![(Arc::new(block), rows)])
    }
}

/// The rows of some chunks of one table, in order. Rows that tie keep the order of their chunks.
pub fn merged<'a>(chunks: impl Iterator<Item = &'a Chunk>) -> impl Iterator<Item = Result<Batch>> {
    let mut waiting: Vec<_> = chunks.enumerate().collect();
    waiting.sort_by_key(|(number, chunk)| Reverse((&chunk.first, *number)));
    let mut merge = Merge { waiting, open: BTreeMap::new() };
    iter::from_fn(move || merge.next_batch().transpose())
}

/// For a writer that takes one row at a time. `R` must be the row type of the batches' table.
pub fn typed_rows<R: Row>(
    batches: impl Iterator<Item = Result<Batch>>,
) -> impl Iterator<Item = Result<R>> {
    batches.flat_map(|batch| match batch {
        Ok(batch) => batch.rows().into_iter().map(|row| Ok(row.to_row())).collect(),
        Err(error) => vec![Err(error)],
    })
}

struct Merge<'a> {
    /// Each with its number. The earliest is last.
    waiting: Vec<(usize, &'a Chunk)>,
    /// Each chunk's block and its next row, by that row's order and the chunk's number.
    open: BTreeMap<(Order, usize), (Arc<Block>, usize)>,
}

impl Merge<'_> {
    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let (mut batch, mut room) = (Batch::default(), BATCH_ROWS);
        while room > 0 {
            self.open_chunks_that_are_due()?;
            let Some(((_, number), (block, first))) = self.open.pop_first() else { break };
            let rival = self.next_waiting().into_iter().chain(self.next_open()).min();
            let is_later = |at: &usize| {
                rival.is_some_and(|(order, its_number)| {
                    order.compared_with(block.row(*at)).then(its_number.cmp(&number)).is_lt()
                })
            };
            let most = block.len.min(first + room);
            let end = (first + 1..most).find(is_later).unwrap_or(most);
            if end < block.len {
                self.open.insert((Order::of(block.row(end)), number), (Arc::clone(&block), end));
            }
            batch.0.push((block, first..end));
            room -= end - first;
        }
        Ok(if batch.0.is_empty() { None } else { Some(batch) })
    }

    fn next_waiting(&self) -> Option<(&Order, usize)> {
        self.waiting.last().map(|(number, chunk)| (&chunk.first, *number))
    }

    fn next_open(&self) -> Option<(&Order, usize)> {
        self.open.first_key_value().map(|((order, number), _)| (order, *number))
    }

    /// If one is due, it unpacks a batch's worth of them side by side.
    fn open_chunks_that_are_due(&mut self) -> Result<()> {
        let Some(waiting) = self.next_waiting() else { return Ok(()) };
        if self.next_open().is_some_and(|open| open < waiting) {
            return Ok(());
        }
        let (mut chunks, mut rows) = (Vec::new(), 0);
        while let Some((number, chunk)) = self.waiting.pop_if(|_| rows < BATCH_ROWS) {
            chunks.push((number, chunk));
            rows += chunk.len;
        }
        let unpack = |(number, chunk): (usize, &Chunk)| {
            Ok(((chunk.first.clone(), number), (Arc::new(chunk.rows.get()?), 0)))
        };
        self.open.extend(chunks.into_par_iter().map(unpack).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}
