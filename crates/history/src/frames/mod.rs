//! Merges each host's tables and sources by time, and gives a [`Fold`] one [`Frame`] at a time.
//!
//! A file is decoded into blocks of columns, which `piece` splits by host and table. A host's pieces
//! are loaded as their time comes, rid of copies, and cut into frames.
//!
//! This is the one place that decides what the logs mean, so that no two questions can disagree:
//!
//! | Module | Decides |
//! |---|---|
//! | `hosts` | Which host a file's rows belong to, and when each file is read |
//! | `copies` | Which of two sources wins, and what is a copy |
//! | `cutter` | Which rows make one frame, and which of them the filter chooses |
//! | `roster` | Which GPU a row means |
//! | `accounts` | Which account a process belongs to |
//! | `runs` | Which run a process belongs to |
//! | `stay` | Who was where and when, and so whom an event concerns |
//! | `gaps` | What is missing |
//! | `extent` | Which GPUs and what time a chart has to make room for |

mod accounts;
mod copies;
mod cutter;
mod extent;
mod gaps;
mod hosts;
mod piece;
mod roster;
mod runs;
mod stay;

use std::ops::Deref;

use anyhow::Result;
use model::block::{Name, View};
use model::periods::Period;
use model::rows::{GpuRow, Row, Table};

pub use self::accounts::{AccountMap, Accounts, NO_KEY};
pub use self::extent::Extent;
pub use self::roster::{Gpu, Roster};
pub use self::runs::{KnownRuns, pids_of};
pub use self::stay::{NOTICED_WITHIN, ROW_JITTER, Stay};
use crate::source::ColumnSet;

/// Sees one host's frames in time order. Hosts are read side by side, each into a fold of its own,
/// and those are then merged.
pub trait Fold: Send {
    /// The tables and columns that `add` looks at. Other columns may be unknown, and frames may
    /// have other tables too. A row's GPU is its entry's `gpu`, which takes no column.
    fn wanted(&self) -> ColumnSet;

    /// An error ends the reading.
    fn add(&mut self, frame: &Frame<'_>) -> Result<()>;

    /// Takes a GPU's row that starts before the range and reaches into it.
    fn pass_over(&mut self, _row: View<'_, GpuRow>, _period: Period) {}

    /// Follows the host's last frame, with all that is known of its GPUs.
    fn end(&mut self, _roster: &Roster) -> Result<()> {
        Ok(())
    }

    /// `other` has seen the hosts whose names come next.
    fn merge(&mut self, other: Self) -> Result<()>
    where
        Self: Sized;
}

/// All that one host logged for one interval, with the events since the interval before.
///
/// The recorder's tables share their intervals, so a GPU normally has one row in a frame. It has
/// several where sources differ in their intervals, or where the clock was set back. A log without
/// dates is one frame.
pub struct Frame<'a> {
    pub host: &'a Name,
    /// `None` for rows without dates.
    pub span: Option<Period>,
    pub roster: &'a Roster,
    pub accounts: &'a Accounts,
    tables: &'a [Vec<Entry<'a>>; Table::COUNT],
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn rows<R: Row>(&self) -> impl ExactSizeIterator<Item = Entry<'a, R>> + use<'a, R> {
        self.tables[R::TABLE as usize].iter().map(|entry| entry.typed())
    }

    #[inline]
    pub fn chosen<R: Row>(&self) -> impl Iterator<Item = Entry<'a, R>> + use<'a, R> {
        self.rows().filter(|entry| entry.is_chosen)
    }

    pub fn table(&self, table: Table) -> &'a [Entry<'a>] {
        &self.tables[table as usize]
    }
}

/// The `gpu` of a row that names none, and so concerns its whole host.
pub const WHOLE_HOST: usize = usize::MAX;

/// A row in a frame. It has a method for each column of `R`'s table.
pub struct Entry<'a, R = ()> {
    pub row: View<'a, R>,
    /// Its interval, or an event's instant. Of no meaning in a frame without dates.
    pub period: Period,
    /// Its GPU's position in the roster, or [`WHOLE_HOST`].
    pub gpu: usize,
    /// Whether the filter on processes chooses it. Without such a filter, every row is chosen.
    pub is_chosen: bool,
    pub is_another_tools: bool,
}

impl<R> Clone for Entry<'_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Entry<'_, R> {}

impl<'a, R> Entry<'a, R> {
    /// `T` must be the row type of its table, or `()`.
    #[inline]
    pub fn typed<T>(self) -> Entry<'a, T> {
        let Self { row, period, gpu, is_chosen, is_another_tools } = self;
        Entry { row: row.typed(), period, gpu, is_chosen, is_another_tools }
    }
}

impl<'a, R> Deref for Entry<'a, R> {
    type Target = View<'a, R>;

    #[inline]
    fn deref(&self) -> &View<'a, R> {
        &self.row
    }
}

/// Two folds in one reading.
impl<A: Fold, B: Fold> Fold for (A, B) {
    fn wanted(&self) -> ColumnSet {
        self.0.wanted().and(self.1.wanted())
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        self.0.add(frame)?;
        self.1.add(frame)
    }

    fn pass_over(&mut self, row: View<'_, GpuRow>, period: Period) {
        self.0.pass_over(row, period);
        self.1.pass_over(row, period);
    }

    fn end(&mut self, roster: &Roster) -> Result<()> {
        self.0.end(roster)?;
        self.1.end(roster)
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.0.merge(other.0)?;
        self.1.merge(other.1)
    }
}
