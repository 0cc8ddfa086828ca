//! Sort keys: cells as bytes that compare as the cells do.

use std::mem;

use model::column::Cell;

const KNOWN: u8 = 0;
const UNKNOWN: u8 = 1;
const SIGN: u64 = 1 << 63;

#[derive(Default)]
pub struct Key {
    bytes: Vec<u8>,
    group_length: usize,
}

impl Key {
    /// Unknown sorts last.
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> &mut Self {
        cells.into_iter().for_each(|cell| push(&mut self.bytes, cell));
        self
    }

    /// The cells so far name the row's group.
    pub fn end_group(&mut self) -> &mut Self {
        self.group_length = self.bytes.len();
        self
    }

    /// The bytes, and how many of them name the group.
    pub(super) fn take(&mut self) -> (Vec<u8>, usize) {
        (mem::take(&mut self.bytes), mem::take(&mut self.group_length))
    }

    pub(super) fn reuse(&mut self, buffer: Vec<u8>) {
        self.bytes = buffer;
        self.bytes.clear();
    }
}

/// No cell's bytes begin another's.
fn push(key: &mut Vec<u8>, cell: Cell<'_>) {
    let number = match cell {
        Cell::Unknown => return key.push(UNKNOWN),
        Cell::Text(text) => {
            key.push(KNOWN);
            // UTF-8 has no 0xff, so adding one frees zero to mark the end.
            key.extend(text.bytes().map(|byte| byte + 1));
            return key.push(0);
        }
        Cell::Time(time) => time.timestamp_micros() as u64 ^ SIGN,
        Cell::Integer(value) => value as u64 ^ SIGN,
        Cell::Decimal(value) if value.is_sign_negative() => !value.to_bits(),
        Cell::Decimal(value) => value.to_bits() ^ SIGN,
    };
    key.push(KNOWN);
    key.extend_from_slice(&number.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key(text: &str, integer: i64, decimal: f64) -> Vec<u8> {
        let mut key = Vec::new();
        for cell in [Cell::Text(text), Cell::Integer(integer), Cell::Decimal(decimal)] {
            push(&mut key, cell);
        }
        key
    }

    proptest! {
        #[test]
        fn keys_compare_as_their_cells_do(
            a in ("[\0aé]{0,2}", -1..2i64, -9.0..9.0f64),
            b in ("[\0aé]{0,2}", -1..2i64, -9.0..9.0f64),
        ) {
            prop_assert_eq!(Some(key(&a.0, a.1, a.2).cmp(&key(&b.0, b.1, b.2))), a.partial_cmp(&b));
        }
    }
}
