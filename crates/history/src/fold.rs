//! What the reader hands to whatever sums its rows up.

use std::sync::{Mutex, PoisonError};

use super::batch::AlikeRows;
use model::column::places_the_row;
use model::rows::{AnyRow, Row, Table, with_row_type};

/// Sums up rows that arrive in no particular order, one copy on each core.
pub trait Fold: Send {
    /// The tables and columns that `add` looks at. Other columns may be left unknown.
    fn wanted(&self) -> ColumnSet;
    fn add(&mut self, row: AnyRow<'_>);
    fn merge(&mut self, other: Self)
    where
        Self: Sized;

    /// Itself, if it can also take many rows at once.
    fn as_batch_fold(&mut self) -> Option<&mut dyn BatchFold> {
        None
    }

    /// Whether it has passed a limit and can only fail, so that reading may stop.
    fn is_full(&self) -> bool {
        false
    }
}

pub trait BatchFold {
    /// Has the effect of [`Fold::add`] for each row.
    fn add_alike(&mut self, rows: AlikeRows<'_>);
}

/// A choice of columns in each table. The times come with every table that is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnSet([[Want; Table::MOST_COLUMNS]; Table::COUNT]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Want {
    Nothing,
    /// Only that a cell of text which is not a value makes its row count as damaged.
    Check,
    /// Only in the rows that lack the column at this position.
    InPlaceOf(u8),
    Value,
}

impl Default for ColumnSet {
    fn default() -> Self {
        Self([[Want::Nothing; Table::MOST_COLUMNS]; Table::COUNT])
    }
}

impl ColumnSet {
    pub const EVERYTHING: Self = Self([[Want::Value; Table::MOST_COLUMNS]; Table::COUNT]);

    /// Every table, and no more than its times.
    pub fn times() -> Self {
        let with_times = |set: Self, table| with_row_type!(table, R => set.with::<R>(&[]));
        Table::ALL.into_iter().fold(Self::default(), with_times)
    }

    /// Adds these columns of `R`'s table. Panics on a name that the table lacks.
    pub fn with<R: Row>(mut self, names: &[&str]) -> Self {
        assert_eq!(R::COLUMNS[0].name, "timestamp", "every table starts with that column");
        for name in names {
            assert!(R::COLUMNS.iter().any(|column| column.name == *name), "no column {name}");
        }
        for (position, column) in R::COLUMNS.iter().enumerate() {
            if places_the_row(column.name) || names.contains(&column.name) {
                self.0[R::TABLE as usize][position] = Want::Value;
            }
        }
        self
    }

    /// Adds columns of `R`'s table whose values are not needed, but whose damage must be noticed.
    pub fn checking<R: Row>(mut self, names: &[&str]) -> Self {
        for (column, want) in R::COLUMNS.iter().zip(&mut self.0[R::TABLE as usize]) {
            if names.contains(&column.name) {
                *want = Want::Check.max(*want);
            }
        }
        self
    }

    /// Adds a column of `R`'s table that is needed only where `preferred` is unknown.
    pub fn falling_back<R: Row>(mut self, preferred: &str, fallback: &str) -> Self {
        let position = |name| R::COLUMNS.iter().position(|it| it.name == name).expect("a column");
        let want = &mut self.0[R::TABLE as usize][position(fallback)];
        *want = Want::InPlaceOf(position(preferred) as u8).max(*want);
        self
    }

    /// Adds, in the tables that it has already, the columns for whose names `is_needed` holds.
    pub fn with_those(mut self, is_needed: impl Fn(Table, &str) -> bool) -> Self {
        for table in Table::ALL {
            if !self.has_table(table) {
                continue;
            }
            for (position, name) in table.column_names().into_iter().enumerate() {
                if is_needed(table, name) {
                    self.0[table as usize][position] = Want::Value;
                }
            }
        }
        self
    }

    /// Adds every column of a table.
    pub fn with_all(mut self, table: Table) -> Self {
        self.0[table as usize].fill(Want::Value);
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        for (mine, theirs) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *mine = (*mine).max(*theirs);
        }
        self
    }

    #[inline]
    pub fn has_table(&self, table: Table) -> bool {
        // Its first column is `timestamp`.
        self.has_column(table, 0)
    }

    /// `position` is the column's in [`Row::COLUMNS`].
    #[inline]
    pub fn has_column(&self, table: Table, position: usize) -> bool {
        self.0[table as usize][position] != Want::Nothing
    }

    /// Whether its values are needed, rather than only checked.
    pub fn uses_column(&self, table: Table, position: usize) -> bool {
        self.0[table as usize][position] > Want::Check
    }

    /// The position of the column that makes this one needless wherever it is known.
    pub fn preferred_to(&self, table: Table, position: usize) -> Option<usize> {
        match self.0[table as usize][position] {
            Want::InPlaceOf(preferred) => Some(preferred.into()),
            _ => None,
        }
    }
}

/// Several folds of one kind in one reading.
impl<F: Fold> Fold for Vec<F> {
    fn wanted(&self) -> ColumnSet {
        self.iter().map(F::wanted).fold(ColumnSet::default(), ColumnSet::and)
    }

    #[inline]
    fn add(&mut self, row: AnyRow<'_>) {
        self.iter_mut().for_each(|fold| fold.add(row));
    }

    fn merge(&mut self, other: Self) {
        self.iter_mut().zip(other).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    fn as_batch_fold(&mut self) -> Option<&mut dyn BatchFold> {
        match &mut self[..] {
            [only] => only.as_batch_fold(),
            _ => None,
        }
    }

    fn is_full(&self) -> bool {
        self.iter().any(F::is_full)
    }
}

/// Two folds in one reading.
impl<A: Fold, B: Fold> Fold for (A, B) {
    fn wanted(&self) -> ColumnSet {
        self.0.wanted().and(self.1.wanted())
    }

    fn add(&mut self, row: AnyRow<'_>) {
        self.0.add(row);
        self.1.add(row);
    }

    fn merge(&mut self, other: Self) {
        self.0.merge(other.0);
        self.1.merge(other.1);
    }

    fn is_full(&self) -> bool {
        self.0.is_full() || self.1.is_full()
    }
}

/// One fold for all cores, so that its memory does not grow with their number. Reading goes on
/// when it is full.
impl<F: Fold> Fold for &Mutex<F> {
    fn wanted(&self) -> ColumnSet {
        self.lock().unwrap_or_else(PoisonError::into_inner).wanted()
    }

    fn add(&mut self, row: AnyRow<'_>) {
        self.lock().unwrap_or_else(PoisonError::into_inner).add(row);
    }

    fn merge(&mut self, _same: Self) {}
}
