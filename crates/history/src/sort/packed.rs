//! Rows as the values of sorted records, with nothing rounded or escaped.

use chrono::DateTime;

use model::column::{Cell, Kind};
use model::rows::{Row, Table};

/// Appends the table, a bit for each column that is known, and those columns' values.
pub fn pack<R: Row>(out: &mut Vec<u8>, row: &R) {
    const { assert!(Table::COUNT <= 1 << u8::BITS, "a table's number must fit one byte") };
    out.push(R::TABLE as u8);
    let mask_at = out.len();
    out.resize(mask_at + R::COLUMNS.len().div_ceil(8), 0);
    for (bit, column) in R::COLUMNS.iter().enumerate() {
        match (column.get)(row) {
            Cell::Unknown => continue,
            Cell::Time(time) => out.extend_from_slice(&time.timestamp_micros().to_le_bytes()),
            Cell::Integer(value) => out.extend_from_slice(&value.to_le_bytes()),
            Cell::Decimal(value) => out.extend_from_slice(&value.to_le_bytes()),
            Cell::Text(text) => {
                out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                out.extend_from_slice(text.as_bytes());
            }
        }
        out[mask_at + bit / 8] |= 1 << (bit % 8);
    }
}

/// `None` if `packed` is not a row of `R`'s table.
pub fn unpack<R: Row>(packed: &[u8]) -> Option<R> {
    let mut rest = packed.strip_prefix(&[R::TABLE as u8])?;
    let known = rest.split_off(..R::COLUMNS.len().div_ceil(8))?;
    let mut row = R::default();
    for (bit, column) in R::COLUMNS.iter().enumerate() {
        if known[bit / 8] & 1 << (bit % 8) == 0 {
            continue;
        }
        let cell = match column.kind {
            Kind::Time => {
                Cell::Time(DateTime::from_timestamp_micros(i64::from_le_bytes(take(&mut rest)?))?)
            }
            Kind::Integer => Cell::Integer(i64::from_le_bytes(take(&mut rest)?)),
            Kind::Decimal => Cell::Decimal(f64::from_le_bytes(take(&mut rest)?)),
            Kind::Text | Kind::FreeText => {
                let length = u32::from_le_bytes(take(&mut rest)?) as usize;
                Cell::Text(str::from_utf8(rest.split_off(..length)?).ok()?)
            }
        };
        (column.set)(&mut row, cell);
    }
    Some(row)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::rows::{GpuRow, ProcessRow};

    #[test]
    fn a_row_comes_back_exactly_and_only_as_its_own_table() {
        let row = ProcessRow {
            timestamp: "1969-03-29T00:59:59.123456Z".parse().ok(),
            pid: Some(-1),
            energy_j: Some(0.1 + 0.2),
            command: "a\0\n\"é".to_owned(),
            ..ProcessRow::default()
        };
        let mut packed = Vec::new();
        pack(&mut packed, &row);
        assert_eq!(unpack(&packed), Some(row));
        assert_eq!(unpack::<GpuRow>(&packed), None);
    }
}
