//! One table in the log's own format.

use std::io::Write;

use anyhow::Result;

use crate::model::column::Row;
use crate::model::csv_line;

pub fn write<R: Row>(mut out: impl Write, rows: impl Iterator<Item = Result<R>>) -> Result<()> {
    out.write_all(csv_line::header::<R>().as_bytes())?;
    let mut line = Vec::new();
    for row in rows {
        line.clear();
        csv_line::push_row(&mut line, &row?);
        out.write_all(&line)?;
    }
    Ok(())
}
