//! Records held in memory.

use std::io;

use super::Cursor;

/// Room for the record that fills a batch, so that its buffer never doubles.
const SLACK: usize = 1 << 20;

pub struct SortBuffer {
    bytes: Vec<u8>,
    records: Vec<Offsets>,
}

/// Offsets into a batch's bytes.
#[derive(Clone, Copy)]
struct Offsets {
    key: u32,
    value: u32,
    end: u32,
}

impl Offsets {
    fn parts(self, bytes: &[u8]) -> (&[u8], &[u8]) {
        bytes[self.key as usize..self.end as usize].split_at((self.value - self.key) as usize)
    }
}

impl SortBuffer {
    pub fn new(size: usize) -> Self {
        Self { bytes: Vec::with_capacity(size + SLACK), records: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        let (value, end) = (start + key.len() as u32, self.bytes.len() as u32);
        self.records.push(Offsets { key: start, value, end });
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.records.len() * size_of::<Offsets>()
    }

    pub fn sorted(mut self) -> SortedBatch {
        let bytes = &self.bytes;
        self.records.sort_by(|a, b| a.parts(bytes).0.cmp(b.parts(bytes).0));
        SortedBatch { batch: self, position: 0 }
    }
}

pub struct SortedBatch {
    batch: SortBuffer,
    position: usize,
}

impl Cursor for SortedBatch {
    fn current(&self) -> Option<(&[u8], &[u8])> {
        Some(self.batch.records.get(self.position)?.parts(&self.batch.bytes))
    }

    fn advance(&mut self) -> io::Result<()> {
        self.position += 1;
        Ok(())
    }
}
