//! How one file spells what could be read in several ways. Its clear cells settle the others.

use anyhow::{Result, bail};

use crate::source::import::text::cells::Separator;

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

#[derive(Clone, Debug, Default)]
pub struct Spelling {
    pub date_order: Choice<DateOrder>,
    pub decimal_mark: Choice<DecimalMark>,
}

impl Spelling {
    pub fn new(date_order: Option<DateOrder>, decimal_mark: Option<DecimalMark>) -> Self {
        Self { date_order: Choice::new(date_order), decimal_mark: Choice::new(decimal_mark) }
    }

    /// Between commas or blanks, expect decimal points unless a quoted cell shows otherwise.
    pub fn heed(&mut self, separator: Separator) {
        if matches!(separator, Separator::Byte(b',') | Separator::Blanks) {
            self.decimal_mark.fallback.get_or_insert(DecimalMark::Point);
        }
    }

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

/// One of two ways to read a cell.
#[derive(Clone, Debug)]
pub struct Choice<T> {
    shown: Option<T>,
    contradicted: bool,
    /// What holds if the file does not show it, or shows both.
    pub fallback: Option<T>,
    /// What holds if there is no fallback either.
    usual: Option<T>,
    /// The first ambiguous cell, and how it was read.
    doubt: Option<(String, Option<T>)>,
}

impl<T: Copy + PartialEq> Default for Choice<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T: Copy + PartialEq> Choice<T> {
    pub fn new(fallback: Option<T>) -> Self {
        Self { shown: None, contradicted: false, fallback, usual: None, doubt: None }
    }

    /// A cell could only be read this way.
    pub fn witness(&mut self, way: T) {
        self.contradicted |= *self.shown.get_or_insert(way) != way;
    }

    /// Cells like this one are mostly read this way.
    pub fn presume(&mut self, way: T) {
        self.usual = Some(way);
    }

    pub fn is_shown(&self, way: T) -> bool {
        self.shown == Some(way) && !self.contradicted
    }

    /// How to read an ambiguous cell, as far as is known by now.
    pub fn decide(&mut self, cell: &str) -> Option<T> {
        let way = self.best();
        self.doubt.get_or_insert_with(|| (cell.chars().take(60).collect(), way));
        way
    }

    pub fn first_doubt(&self) -> Option<&str> {
        self.doubt.as_ref().map(|(cell, _)| cell.as_str())
    }

    /// Whether an ambiguous cell was read another way than `flag` asks, since clear cells show that.
    pub fn overrules(&self, flag: Option<T>) -> bool {
        flag.is_some() && self.doubt.is_some() && self.best() != flag
    }

    fn best(&self) -> Option<T> {
        let shown = if self.contradicted { None } else { self.shown };
        shown.or(self.fallback).or(self.usual)
    }

    /// Whether cells were read wrongly, or else the cell that cannot be read at all.
    pub fn settle(&mut self) -> Result<bool, String> {
        match (self.doubt.take(), self.best()) {
            (None, _) => Ok(false),
            (Some((cell, _)), None) => Err(cell),
            (Some((_, taken)), best) => Ok(taken != best),
        }
    }
}
