//! Finds the cells of a line that the recorder wrote, 64 bytes at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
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

    /// Cuts at each comma outside quotes. False if a quote is left open or the line has a NUL.
    pub fn find(&mut self, line: &[u8]) -> bool {
        dispatch!(Level::new(), simd => self.find_before(simd, line, 1)) == Some(line.len())
    }

    /// The same for the text before its first byte that is under `lowest`. Returns its length.
    #[inline(always)]
    pub fn find_before(&mut self, simd: impl Simd, text: &[u8], lowest: u8) -> Option<usize> {
        // All ones while a quote is open.
        let (mut offset, mut open) = (0, 0);
        self.cells = 1;
        loop {
            let block = match text[offset..].first_chunk::<BLOCK>() {
                Some(block) => u8x64::from_slice(simd, block),
                None => u8x64::from_slice(simd, &padded(&text[offset..])),
            };
            let commas = block.simd_eq(b',').to_bitmask();
            let quotes = block.simd_eq(b'"').to_bitmask();
            let ends = block.simd_lt(lowest).to_bitmask();
            let in_line = !ends & ends.wrapping_sub(1);
            self.cut(commas & in_line, quotes & in_line, offset, &mut open);
            if ends != 0 {
                let length = offset + ends.trailing_zeros() as usize;
                self.starts[self.cells] = length as u32 + 1;
                return (open == 0).then_some(length);
            }
            offset += BLOCK;
        }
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

#[cold]
fn padded(end: &[u8]) -> [u8; BLOCK] {
    std::array::from_fn(|at| end.get(at).copied().unwrap_or_default())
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
        fn the_csv_crates_cells_are_found(cells in prop::collection::vec("[a-c,;\" é\t]{0,70}", 2..12)) {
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
