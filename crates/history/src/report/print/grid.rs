//! Aligned columns for a terminal.

use std::io::{self, Write};

use crate::words::shortened;
use unicode_width::UnicodeWidthStr;

pub const UNKNOWN: &str = "-";
const GAP: &str = "  ";

pub struct GridColumn {
    pub title: String,
    pub right_aligned: bool,
    pub cells: Cells,
}

/// In one buffer, since a table can have millions of lines.
#[derive(Default)]
pub struct Cells {
    text: String,
    ends: Vec<usize>,
}

impl Cells {
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub fn get(&self, row: usize) -> &str {
        let start = row.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[row]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.ends.len()).map(|row| self.get(row))
    }
}

impl FromIterator<String> for Cells {
    fn from_iter<I: IntoIterator<Item = String>>(cells: I) -> Self {
        let mut all = Self::default();
        cells.into_iter().for_each(|cell| all.push(&cell));
        all
    }
}

impl GridColumn {
    /// Text from the logs, made inert and cut to `widest` characters.
    pub fn text<T: AsRef<str>>(title: &str, widest: usize, cells: impl Iterator<Item = T>) -> Self {
        let cell = |text: T| match text.as_ref() {
            "" => UNKNOWN.to_owned(),
            text => shortened(text, widest),
        };
        Self { title: title.to_owned(), right_aligned: false, cells: cells.map(cell).collect() }
    }

    /// Fractional figures get more than `decimals` where all of them are small, as in a short log.
    pub fn figures(
        title: &str,
        decimals: usize,
        values: impl Iterator<Item = Option<f64>>,
    ) -> Self {
        let values: Vec<_> = values.collect();
        let largest = values.iter().flatten().fold(0.0, |largest, value| value.max(largest));
        let for_three_digits = (2.0 - largest.log10().floor()).clamp(0.0, 7.0) as usize;
        let decimals =
            if decimals > 0 && largest > 0.0 { decimals.max(for_three_digits) } else { decimals };
        let cell =
            |value: Option<f64>| value.map_or(UNKNOWN.to_owned(), |v| format!("{v:.decimals$}"));
        Self {
            title: title.to_owned(),
            right_aligned: true,
            cells: values.into_iter().map(cell).collect(),
        }
    }

    fn width(&self) -> usize {
        self.cells.iter().map(str::width).fold(self.title.width(), usize::max)
    }

    pub fn is_unknown(&self) -> bool {
        self.cells.iter().all(|cell| cell == UNKNOWN)
    }
}

/// Of these columns, each with the gap that follows it.
pub fn width(columns: &[GridColumn]) -> usize {
    columns.iter().map(|column| column.width() + GAP.len()).sum()
}

/// Leaves out the text columns that say nothing.
pub fn write(mut columns: Vec<GridColumn>, out: &mut impl Write) -> io::Result<()> {
    columns.retain(|column| column.right_aligned || !column.is_unknown());
    let widths: Vec<_> = columns.iter().map(GridColumn::width).collect();
    write_line(&columns, &widths, |column| &column.title, out)?;
    for row in 0..columns.first().map_or(0, |column| column.cells.iter().len()) {
        write_line(&columns, &widths, |column| column.cells.get(row), out)?;
    }
    Ok(())
}

fn write_line(
    columns: &[GridColumn],
    widths: &[usize],
    cell: impl Fn(&GridColumn) -> &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut line = String::new();
    for (column, width) in columns.iter().zip(widths) {
        let text = cell(column);
        let padding = " ".repeat(width - text.width());
        line.extend(if column.right_aligned { [&padding, text] } else { [text, &padding] });
        line.push_str(GAP);
    }
    writeln!(out, "{}", line.trim_end())
}
