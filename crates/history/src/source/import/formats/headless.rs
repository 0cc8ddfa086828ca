//! A log with no header that gpulogd knows, whose cells `--columns` names.

use super::column_log::ColumnLog;
use crate::source::import::format::{FileState, Format};
use crate::source::import::text::TextLine;
use crate::source::import::text::cells::Separator;

/// Reads the line, which has about this many `cells`, with whichever separator fits `--columns`.
pub fn read_first_row(
    line: TextLine<'_>,
    cells: usize,
    file: &mut FileState<'_>,
) -> Result<Box<dyn Format>, String> {
    let count = file.hints.columns.len();
    if count == 0 {
        return Err("a row before any header".to_owned());
    }
    let mut flaw = format!("{cells} cells, where --columns names {count}");
    for separator in Separator::ALL {
        let mut log = ColumnLog::of_given(separator, file);
        match log.read(TextLine { unterminated: false, ..line }, file) {
            Ok(()) => {
                file.spelling.heed(separator);
                return Ok(Box::new(log));
            }
            Err(reason) if log.cells_in_last_line() == count => flaw = reason,
            Err(_) => {}
        }
    }
    Err(flaw)
}
