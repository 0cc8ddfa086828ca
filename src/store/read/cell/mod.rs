//! Reads numbers and times, however they are spelled.

mod date;
pub mod number;
pub mod time;
pub mod unit;

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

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

/// How one file spells what could be read in two ways. Its unambiguous cells settle the others.
#[derive(Clone, Debug)]
pub struct Spelling {
    pub date_order: Choice<DateOrder>,
    pub decimal_mark: Choice<DecimalMark>,
}

impl Spelling {
    /// Whether the cells read so far have to be read again. An error if there is no telling how.
    pub fn settle(&mut self) -> Result<bool> {
        let dates = self.date_order.settle();
        let numbers = self.decimal_mark.settle();
        match (dates, numbers) {
            (Err(cell), _) => bail!(
                "cannot tell whether the day or the month comes first in \"{cell}\": pass \
                 --date-order dmy or --date-order mdy"
            ),
            (_, Err(cell)) => bail!(
                "cannot tell whether \"{cell}\" has decimals or thousands: pass --decimal-mark \
                 point or --decimal-mark comma"
            ),
            (Ok(dates), Ok(numbers)) => Ok(dates || numbers),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Choice<T> {
    shown: Option<T>,
    contradicted: bool,
    /// What holds if the file does not show it, or shows both.
    pub fallback: Option<T>,
    /// The first ambiguous cell, and how it was read.
    doubt: Option<(String, Option<T>)>,
}

impl<T: Copy + PartialEq> Choice<T> {
    pub fn new(fallback: Option<T>) -> Self {
        Self { shown: None, contradicted: false, fallback, doubt: None }
    }

    /// A cell could only be read this way.
    pub fn witness(&mut self, way: T) {
        self.contradicted |= *self.shown.get_or_insert(way) != way;
    }

    #[inline]
    pub fn is_shown(&self, way: T) -> bool {
        self.shown == Some(way) && !self.contradicted
    }

    /// How to read an ambiguous cell, as far as is known by now.
    pub fn decide(&mut self, cell: &str) -> Option<T> {
        let way = self.best();
        self.doubt.get_or_insert_with(|| (cell.chars().take(60).collect(), way));
        way
    }

    fn best(&self) -> Option<T> {
        self.shown.filter(|_| !self.contradicted).or(self.fallback)
    }

    fn settle(&mut self) -> Result<bool, String> {
        match (self.doubt.take(), self.best()) {
            (None, _) => Ok(false),
            (Some((cell, _)), None) => Err(cell),
            (Some((_, taken)), best) => Ok(taken != best),
        }
    }
}
