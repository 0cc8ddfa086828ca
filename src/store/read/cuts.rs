//! Finds the cells of a line that the recorder wrote, 64 bytes at a time.

use wide::u8x16;

use crate::model::rows::Table;

const BLOCK: usize = 64;

/// More than any table has. The rest of a longer line counts as one cell.
const MOST_CELLS: usize = Table::MOST_COLUMNS + 1;

/// Where each cell of a line ends.
pub struct Cuts {
    /// With room for a block that is all commas.
    ends: [u32; MOST_CELLS + BLOCK + 1],
    count: usize,
}

impl Default for Cuts {
    fn default() -> Self {
        Self { ends: [0; _], count: 0 }
    }
}

impl Cuts {
    /// Cuts at each comma outside quotes. False if a quote is left open.
    #[inline]
    pub fn find(&mut self, line: &[u8]) -> bool {
        let (mut count, mut offset, mut open) = (0, 0, 0);
        // The first `seen` bytes of the block have been looked at.
        let mut scan = |block: &[u8; BLOCK], seen: usize| {
            let quotes = positions(block, b'"') >> seen;
            let quoted = if quotes == 0 { open } else { between_pairs(quotes) ^ open };
            open = ((quoted as i64) >> 63) as u64;
            let mut cuts = positions(block, b',') >> seen & !quoted;
            while cuts != 0 {
                self.ends[count] = offset + cuts.trailing_zeros();
                count += 1;
                cuts &= cuts - 1;
            }
            count = count.min(MOST_CELLS);
            offset += BLOCK as u32;
        };
        let (blocks, rest) = line.as_chunks::<BLOCK>();
        let mut padded = [0; BLOCK];
        // Reading the line's end in place is quicker than reading a fresh copy of it.
        let last = line.last_chunk().unwrap_or_else(|| {
            padded[BLOCK - rest.len()..].copy_from_slice(rest);
            &padded
        });
        for index in 0..line.len().div_ceil(BLOCK) {
            let (block, seen) = blocks.get(index).map_or((last, BLOCK - rest.len()), |it| (it, 0));
            scan(block, seen);
        }
        self.ends[count] = line.len() as u32;
        self.count = count + 1;
        open == 0
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// In bytes.
    pub fn last_width(&self) -> u32 {
        match self.ends[..self.count] {
            [.., before, end] => end - before - 1,
            _ => 0,
        }
    }

    /// A cell as it stands in the line. Those past the end are empty.
    #[inline]
    pub fn raw<'a>(&self, line: &'a [u8], index: usize) -> &'a [u8] {
        let Some(&end) = self.ends[..self.count].get(index) else { return &[] };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        &line[start as usize..end as usize]
    }
}

/// A bit for each byte of the block that equals `byte`.
#[inline]
fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |bits, (lane, bytes)| {
        bits | u64::from(u8x16::new(*bytes).simd_eq(u8x16::splat(byte)).to_bitmask()) << (lane * 16)
    })
}

/// Sets the bits from each odd set bit up to the next.
#[inline]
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
            let mut cuts = Cuts::default();
            prop_assert!(cuts.find(&line));
            let unquoted = |index| match str::from_utf8(cuts.raw(&line, index)).unwrap() {
                cell if cell.starts_with('"') => cell[1..cell.len() - 1].replace("\"\"", "\""),
                cell => cell.to_owned(),
            };
            prop_assert_eq!((0..cuts.len()).map(unquoted).collect::<Vec<_>>(), cells);
        }
    }
}
