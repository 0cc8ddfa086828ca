//! One table in the log's own format.

use std::io::Write;

use anyhow::Result;

use model::csv_line::CsvWriter;
use model::rows::Row;

pub fn write<R: Row>(out: impl Write, rows: impl Iterator<Item = Result<R>>) -> Result<()> {
    let mut writer = CsvWriter::new(out);
    writer.header(R::TABLE.column_names())?;
    for row in rows {
        writer.row(&row?)?;
    }
    Ok(writer.finish()?)
}
