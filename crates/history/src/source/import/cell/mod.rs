//! Reads numbers and times, however they are spelled.

mod date;
pub mod number;
pub mod spelling;
pub mod time;
pub mod unit;

/// A cell that is not what its column holds.
#[derive(Debug, PartialEq, Eq)]
pub struct Unreadable;

/// Why a line gave no row.
pub fn flaw(column: &str, cell: &str) -> String {
    const QUOTED: usize = 40;
    let ellipsis = if cell.chars().count() > QUOTED { "…" } else { "" };
    format!("{column} cannot be \"{}{ellipsis}\"", cell.chars().take(QUOTED).collect::<String>())
}

pub fn miscount(cells: usize, columns: usize) -> String {
    format!("{cells} {} under a header of {columns}", if cells == 1 { "cell" } else { "cells" })
}
