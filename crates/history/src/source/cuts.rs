//! Finds the cells of a line that the recorder wrote, 64 bytes at a time.

use std::ops::Range;

use wide::u8x16;

use model::rows::Table;

const BLOCK: usize = 64;

/// More than any table has. The rest of a longer line counts as one cell.
const MOST_CELLS: usize = Table::MOST_COLUMNS + 1;

/// A power of two, so that a position needs no check.
const ROOM: usize = (MOST_CELLS + BLOCK + 2).next_power_of_two();

pub struct Cuts {
    /// Where each cell starts, and where one more would. It has room for a block of commas.
    starts: [u32; ROOM],
    cells: usize,
    needed: usize,
}

impl Cuts {
    /// Finds the first `needed` cells and the last one, and only counts the others.
    pub fn new(needed: usize) -> Self {
        Self { starts: [0; _], cells: 0, needed }
    }

    /// Cuts at each comma outside quotes. False if a quote is left open.
    #[inline(always)]
    pub fn find(&mut self, line: &[u8]) -> bool {
        let (blocks, rest) = line.as_chunks::<BLOCK>();
        // All ones while a quote is open.
        let mut open = 0;
        self.cells = 1;
        for (index, block) in blocks.iter().enumerate() {
            self.cut(positions(block, b','), positions(block, b'"'), index * BLOCK, &mut open);
        }
        if !rest.is_empty() {
            let mut padded = [0; BLOCK];
            // Reading the line's end in place is quicker than reading a fresh copy of it.
            let last = line.last_chunk().unwrap_or_else(|| {
                padded[BLOCK - rest.len()..].copy_from_slice(rest);
                &padded
            });
            let seen = BLOCK - rest.len();
            let (commas, quotes) = (positions(last, b',') >> seen, positions(last, b'"') >> seen);
            self.cut(commas, quotes, blocks.len() * BLOCK, &mut open);
        }
        self.starts[self.cells] = line.len() as u32 + 1;
        open == 0
    }

    /// Takes the bits of the block at `offset`.
    #[inline(always)]
    fn cut(&mut self, commas: u64, quotes: u64, offset: usize, open: &mut u64) {
        let quoted = if quotes == 0 { *open } else { between_pairs(quotes) ^ *open };
        *open = ((quoted as i64) >> 63) as u64;
        let (mut cuts, mut cells) = (commas & !quoted, self.cells);
        if cells > self.needed && cuts != 0 {
            cells += cuts.count_ones() as usize;
            self.starts[(cells - 1) % ROOM] = offset as u32 + u64::BITS - cuts.leading_zeros();
            cuts = 0;
        }
        while cuts != 0 {
            self.starts[cells % ROOM] = offset as u32 + 1 + cuts.trailing_zeros();
            cells += 1;
            cuts &= cuts - 1;
        }
        self.cells = cells.min(MOST_CELLS);
    }

    pub fn len(&self) -> usize {
        self.cells
    }

    /// In bytes.
    pub fn last_width(&self) -> usize {
        if self.cells < 2 { 0 } else { self.cell(self.cells - 1).len() }
    }

    /// Where a cell stands in the line. `index` must be below [`Self::len`].
    #[inline(always)]
    pub fn cell(&self, index: usize) -> Range<usize> {
        self.starts[index % ROOM] as usize..self.starts[(index + 1) % ROOM] as usize - 1
    }
}

/// A bit for each byte of the block that equals `byte`.
#[inline(always)]
fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |bits, (lane, bytes)| {
        bits | u64::from(u8x16::new(*bytes).simd_eq(u8x16::splat(byte)).to_bitmask()) << (lane * 16)
    })
}

/// Sets the bits from each odd set bit up to the next.
#[inline(always)]
fn between_pairs(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_csv_crates_cells_are_found(cells in prop::collection::vec("[a-c,;\" é]{0,70}", 2..12)) {
            let mut line = Vec::new();
            let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::Any(b'\n')).from_writer(&mut line);
            writer.write_record(&cells).unwrap();
            drop(writer);
            line.pop();
            let mut cuts = Cuts::new(MOST_CELLS);
            prop_assert!(cuts.find(&line));
            let unquoted = |index| match str::from_utf8(&line[cuts.cell(index)]).unwrap() {
                cell if cell.starts_with('"') => cell[1..cell.len() - 1].replace("\"\"", "\""),
                cell => cell.to_owned(),
            };
            prop_assert_eq!((0..cuts.len()).map(unquoted).collect::<Vec<_>>(), cells);
        }
    }
}
