//! What a format has to do, and what it has to work with.

use super::Hints;
use super::cell::spelling::Spelling;
use super::columns::tally::Tallies;
use super::series::observation::{Observation, SharedTexts};
use super::text::TextLine;
use super::text::clock::LineClock;
use crate::source::{ColumnSet, LogFile};
use model::rows::{AnyRow, Table};

/// Reads the lines below one header. Titles, `date` lines, rules, colour codes and the encoding are
/// dealt with before or after it, and so are gaps, order and energy.
pub trait Format {
    fn tables(&self) -> Vec<Table>;

    /// Gives `file.out` whatever the line completes. An error says why the line is no row; it
    /// counts as damage only if the line is nothing else either, such as a header or a date.
    fn read(&mut self, line: TextLine<'_>, file: &mut FileState<'_>) -> Result<(), String>;

    /// Sees the line that it was recognised by, and each repeat of that line that `read` refuses.
    fn start(&mut self, _header: TextLine<'_>, _file: &mut FileState<'_>) {}

    /// Whether a line that `read` refused is damage for sure, whatever else it resembles.
    fn claims(&self, _line: TextLine<'_>) -> bool {
        false
    }

    /// Judges a line that `read` refused, and that is no header and no date.
    fn judge(&mut self, _line: TextLine<'_>) -> OtherLine {
        OtherLine::Unexplained
    }

    /// Gives `file.out` what it has held back, when the file ends or another header comes.
    fn finish(&mut self, _file: &mut FileState<'_>) {}
}

/// What a format makes of a line that may be its header.
pub enum Recognition {
    No,
    Yes(Box<dyn Format>),
    /// It is known, and is not read.
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A table of gpulogd's that this release does not have.
    UnknownTable,
    /// Completes "cannot read FILE: ".
    Because(String),
}

pub enum OtherLine {
    Harmless,
    /// Damage, unless it is a rule, a comment or a total.
    Unexplained,
    /// A header that cannot be read. Its rows must not pass for those of the header before it.
    EndsTheFormat,
}

// It is only ever passed along, and a box would cost an allocation for each line.
#[allow(clippy::large_enum_variant)]
pub enum Parsed<'a> {
    /// It has its own interval.
    Row(AnyRow<'a>),
    /// It becomes a row once the time since the one before it is known.
    Observation(Observation),
}

pub type ParsedSink<'a> = dyn FnMut(Parsed<'_>) + 'a;

/// What lasts from the first line of a file to its last, whatever its headers.
pub struct FileState<'a> {
    pub input: &'a LogFile,
    pub hints: &'a Hints,
    pub wanted: ColumnSet,
    pub out: &'a mut ParsedSink<'a>,
    pub spelling: Spelling,
    pub clock: LineClock,
    pub tallies: Tallies,
    pub texts: SharedTexts,
    pub notes: Vec<String>,
}

impl FileState<'_> {
    /// Tells the reader of the report, once.
    pub fn note(&mut self, note: String) {
        const MOST_NOTES: usize = 5;
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
