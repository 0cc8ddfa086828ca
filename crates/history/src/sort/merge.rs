//! Several runs read as one.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;

use super::Cursor;
use super::run::{RunReader, SortedRun};

pub struct RunMerge(BinaryHeap<Reverse<Box<MergeInput>>>);

struct MergeInput {
    reader: RunReader,
    /// Breaks ties, which keeps the sort stable.
    age: usize,
}

impl RunMerge {
    /// `runs` are oldest first.
    pub fn of(runs: impl Iterator<Item = SortedRun>) -> io::Result<Self> {
        let mut sources = BinaryHeap::new();
        for (age, run) in runs.enumerate() {
            let reader = run.open()?;
            if reader.current().is_some() {
                sources.push(Reverse(Box::new(MergeInput { reader, age })));
            }
        }
        Ok(Self(sources))
    }
}

impl Cursor for RunMerge {
    fn current(&self) -> Option<(&[u8], &[u8])> {
        self.0.peek()?.0.reader.current()
    }

    fn advance(&mut self) -> io::Result<()> {
        if let Some(mut first) = self.0.peek_mut() {
            first.0.reader.advance()?;
            if first.0.reader.current().is_none() {
                PeekMut::pop(first);
            }
        }
        Ok(())
    }
}

impl MergeInput {
    fn rank(&self) -> (Option<&[u8]>, usize) {
        (self.reader.current().map(|(key, _)| key), self.age)
    }
}

impl Ord for MergeInput {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for MergeInput {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for MergeInput {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for MergeInput {}
