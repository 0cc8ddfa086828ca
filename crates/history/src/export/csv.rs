//! One table in the log's own format.

use std::io::{self, Write};

use anyhow::Result;
use foldhash::HashMap;
use model::block::View;
use model::csv_line::{self, CsvWriter};
use model::rows::Table;
use rayon::prelude::*;

use super::merge::Batch;

/// One core's share of a batch.
const ROWS_AT_A_TIME: usize = 512;
const USUAL_CELL_BYTES: usize = 12;

pub fn write(
    out: &mut (dyn Write + Send),
    table: Table,
    batches: &mut dyn Iterator<Item = Result<Batch>>,
) -> Result<()> {
    let mut write = |parts: &[Vec<u8>]| parts.iter().try_for_each(|part| out.write_all(part));
    let mut parts = vec![csv_line::header_of(table).into_bytes()];
    for batch in batches {
        let batch = batch?;
        let format =
            || batch.rows().par_chunks(ROWS_AT_A_TIME).map(|it| lines(it, table)).collect();
        // One batch is written while the next is formatted.
        let (written, next): (_, io::Result<_>) = rayon::join(|| write(&parts), format);
        parts = written.and(next)?;
    }
    Ok(write(&parts)?)
}

/// It formats a column at a time, as the rows lie in memory, and each of its values only once.
fn lines(rows: &[View<'_>], table: Table) -> io::Result<Vec<u8>> {
    let (mut distinct, mut known) = (CsvWriter::new(io::sink()), HashMap::default());
    // Row by row: each cell's position among the distinct ones.
    let width = table.columns().len();
    let mut cells = vec![0; rows.len() * width];
    for (at, column) in table.columns().iter().enumerate() {
        let mut above = None;
        known.clear();
        for (row, cells) in rows.iter().zip(cells.chunks_exact_mut(width)) {
            let value = match column.kind.is_text() {
                true => row.name_at(at).id(),
                false => row.number_at(at).unwrap_or(f64::NAN).to_bits(),
            };
            cells[at] = match above {
                Some((same, position)) if same == value => position,
                _ => *known.entry(value).or_insert_with(|| {
                    distinct.cell(row.cell_at(at), column.kind);
                    distinct.cells_in_line() - 1
                }),
            };
            above = Some((value, cells[at]));
        }
    }
    let mut text = Vec::with_capacity(cells.len() * USUAL_CELL_BYTES);
    let mut writer = CsvWriter::new(&mut text);
    for row in cells.chunks_exact(width) {
        row.iter().for_each(|position| writer.copy_cell(&distinct, *position));
        writer.end_line()?;
    }
    writer.finish()?;
    Ok(text)
}
