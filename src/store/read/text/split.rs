//! Finds the cells of a line, 64 bytes at a time.
//!
//! A CSV crate would let a torn line's open quote swallow the rows after it; here damage ends with
//! its line.

use std::borrow::Cow;

use wide::u8x16;

const BLOCK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    Byte(u8),
    /// Any run of blanks, as in aligned columns.
    Blanks,
}

impl Separator {
    /// Commas come late, since they may be decimal marks.
    pub const ALL: [Self; 5] =
        [Self::Byte(b';'), Self::Byte(b'\t'), Self::Byte(b','), Self::Byte(b'|'), Self::Blanks];
}

/// Where each cell of a line ends.
#[derive(Default)]
pub struct Cuts(Vec<u32>);

impl Cuts {
    /// Cuts at each separator outside quotes. False if a quote is left open.
    #[inline]
    pub fn find(&mut self, line: &[u8], separator: Separator) -> bool {
        self.0.clear();
        match separator {
            Separator::Byte(delimiter) => self.find_delimited(line, delimiter),
            Separator::Blanks => {
                let ends_word = |&at: &usize| {
                    !line[at].is_ascii_whitespace()
                        && line.get(at + 1).is_none_or(u8::is_ascii_whitespace)
                };
                self.0.extend((0..line.len()).filter(ends_word).map(|at| at as u32 + 1));
                true
            }
        }
    }

    fn find_delimited(&mut self, line: &[u8], delimiter: u8) -> bool {
        let (mut offset, mut open) = (0, 0);
        // The first `seen` bytes of the block have been looked at.
        let mut scan = |block: &[u8; BLOCK], seen: usize| {
            let quotes = positions(block, b'"') >> seen;
            let quoted = if quotes == 0 { open } else { between_pairs(quotes) ^ open };
            open = ((quoted as i64) >> 63) as u64;
            let mut cuts = positions(block, delimiter) >> seen & !quoted;
            while cuts != 0 {
                self.0.push(offset + cuts.trailing_zeros());
                cuts &= cuts - 1;
            }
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
        self.0.push(line.len() as u32);
        open == 0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// A cell as it stands in the line. Those past the end are empty.
    #[inline]
    pub fn raw<'a>(&self, line: &'a [u8], index: usize) -> &'a [u8] {
        let Some(&end) = self.0.get(index) else { return &[] };
        let start = index.checked_sub(1).map_or(0, |before| self.0[before] + 1);
        &line[start as usize..end as usize]
    }

    pub fn texts<'a>(&self, line: &'a [u8]) -> impl Iterator<Item = Cow<'a, str>> {
        (0..self.len()).map(|index| unquote(self.raw(line, index)))
    }

    /// Makes one cell of the cell at `index` and the `more` that follow it.
    pub fn join(&mut self, index: usize, more: usize) {
        self.0.drain(index..index + more);
    }

    /// Whether the line has `count` cells, give or take empty ones at its end, and at least `least`.
    #[inline]
    pub fn fits(&self, line: &[u8], least: usize, count: usize) -> bool {
        self.len() >= least
            && (count..self.len()).all(|index| unquote(self.raw(line, index)).is_empty())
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

/// A cell's text, without its padding and quotes. What is not UTF-8 is taken as Windows-1252.
#[inline]
pub fn unquote(raw: &[u8]) -> Cow<'_, str> {
    let (inner, quoted) = match raw.trim_ascii() {
        [b'"', inner @ .., b'"'] => (inner, true),
        bare => (bare, false),
    };
    let text = str::from_utf8(inner).map_or_else(
        |_| encoding_rs::WINDOWS_1252.decode_without_bom_handling(inner).0,
        Cow::Borrowed,
    );
    if quoted && inner.contains(&b'"') { text.replace("\"\"", "\"").into() } else { text }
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
            prop_assert!(cuts.find(&line, Separator::Byte(b',')));
            let found: Vec<_> = cuts.texts(&line).map(|cell| cell.trim().to_owned()).collect();
            prop_assert_eq!(found, cells.iter().map(|cell| cell.trim()).collect::<Vec<_>>());
        }
    }
}
