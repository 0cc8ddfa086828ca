//! Aligned columns for a terminal.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use crate::model::text::escape_controls;

pub const UNKNOWN: &str = "-";

pub struct GridColumn {
    pub title: String,
    pub right_aligned: bool,
    pub cells: Vec<String>,
}

impl GridColumn {
    /// Text from the logs, made inert and cut to `widest` characters.
    pub fn text<T: AsRef<str>>(title: &str, widest: usize, cells: impl Iterator<Item = T>) -> Self {
        let cell = |text: T| match escape_controls(text.as_ref()) {
            text if text.is_empty() => UNKNOWN.to_owned(),
            text if text.chars().count() > widest => {
                text.chars().take(widest - 1).chain(['…']).collect()
            }
            text => text.into_owned(),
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

    pub fn is_unknown(&self) -> bool {
        self.cells.iter().all(|cell| cell == UNKNOWN)
    }
}

/// Leaves out the text columns that say nothing.
pub fn write(mut columns: Vec<GridColumn>, out: &mut impl Write) -> io::Result<()> {
    columns.retain(|column| column.right_aligned || !column.is_unknown());
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|column| &column.title));
    for row in 0..columns.first().map_or(0, |column| column.cells.len()) {
        table.add_row(columns.iter().map(|column| &column.cells[row]));
    }
    for (laid_out, column) in table.column_iter_mut().zip(&columns) {
        laid_out.set_padding((0, 2));
        if column.right_aligned {
            laid_out.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}
