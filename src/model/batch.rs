//! Many rows of one table, held column by column as Parquet gives them, and summed that way.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use foldhash::fast::RandomState;

use super::column::{Cell, Kind};
use super::rows::{Row, Table};

pub struct Batch {
    pub table: Table,
    pub rows: usize,
    pub columns: Vec<BatchColumn>,
}

pub struct BatchColumn {
    /// In [`Row::COLUMNS`].
    pub position: usize,
    pub name: &'static str,
    pub kind: Kind,
    pub cells: ColumnCells,
}

/// A column of text fills `codes` and `texts`, and any other fills `numbers`.
#[derive(Default)]
pub struct ColumnCells {
    /// NaN is unknown. A time is in microseconds since the epoch.
    pub numbers: Vec<f64>,
    /// Each row's position in `texts`.
    pub codes: Vec<u32>,
    pub texts: Vec<String>,
}

pub fn time_of_micros(micros: f64) -> Option<DateTime<Utc>> {
    if micros.is_nan() { None } else { DateTime::from_timestamp_micros(micros as i64) }
}

impl BatchColumn {
    #[inline]
    fn cell(&self, row: usize) -> Cell<'_> {
        let ColumnCells { numbers, codes, texts } = &self.cells;
        match self.kind {
            Kind::Text | Kind::FreeText => Cell::Text(&texts[codes[row] as usize]),
            _ if numbers[row].is_nan() => Cell::Unknown,
            Kind::Time => time_of_micros(numbers[row]).map_or(Cell::Unknown, Cell::Time),
            Kind::Integer => Cell::Integer(numbers[row] as i64),
            Kind::Decimal => Cell::Decimal(numbers[row]),
        }
    }

    /// The same for two rows only if their cells are.
    #[inline]
    fn identity(&self, row: usize) -> u64 {
        match self.kind {
            Kind::Text | Kind::FreeText => self.cells.codes[row].into(),
            _ => self.cells.numbers[row].to_bits(),
        }
    }

    fn is_constant(&self) -> bool {
        let ColumnCells { numbers, codes, .. } = &self.cells;
        codes.iter().all(|code| *code == codes[0])
            && numbers.iter().all(|number| number.to_bits() == numbers[0].to_bits())
    }
}

impl Batch {
    /// Empty for a column that it does not have.
    pub fn numbers(&self, name: &str) -> &[f64] {
        let column = self.columns.iter().find(|column| column.name == name);
        column.map_or(&[], |column| &column.cells.numbers)
    }

    /// `R` must be the row type of its table.
    pub fn each_row<R: Row>(&self, mut visit: impl FnMut(&R)) {
        let mut row = R::default();
        for at in 0..self.rows {
            for column in &self.columns {
                // Most cells repeat the one above, and then the value stands.
                if at == 0 || column.identity(at) != column.identity(at - 1) {
                    (R::COLUMNS[column.position].set)(&mut row, column.cell(at));
                }
            }
            visit(&row);
        }
    }

    /// Keeps the rows for which `is_kept` is true.
    pub fn retain(&mut self, is_kept: &[bool]) {
        fn retain<T>(cells: &mut Vec<T>, is_kept: &[bool]) {
            let mut is_kept = is_kept.iter();
            cells.retain(|_| is_kept.next() == Some(&true));
        }
        for column in &mut self.columns {
            retain(&mut column.cells.numbers, is_kept);
            retain(&mut column.cells.codes, is_kept);
        }
        self.rows = is_kept.iter().filter(|is_kept| **is_kept).count();
    }

    /// Visits its rows in sets that agree on every column of text or whole numbers.
    pub fn each_alike(&self, mut visit: impl FnMut(AlikeRows<'_>)) {
        let mut sets = vec![(0..self.rows as u32).collect::<Vec<_>>()];
        for column in &self.columns {
            if !matches!(column.kind, Kind::Time | Kind::Decimal) && !column.is_constant() {
                sets = sets.iter().flat_map(|set| split(set, column)).collect();
            }
        }
        for positions in sets.iter().filter(|set| !set.is_empty()) {
            visit(AlikeRows { batch: self, positions });
        }
    }
}

fn split(positions: &[u32], column: &BatchColumn) -> Vec<Vec<u32>> {
    let mut sets: Vec<Vec<u32>> = Vec::new();
    let mut set_of_cell = HashMap::<u64, usize, RandomState>::default();
    for run in
        positions.chunk_by(|a, b| column.identity(*a as usize) == column.identity(*b as usize))
    {
        let set = *set_of_cell.entry(column.identity(run[0] as usize)).or_insert(sets.len());
        if set == sets.len() {
            sets.push(Vec::new());
        }
        run.iter().for_each(|position| sets[set].push(*position));
    }
    sets
}

/// One or more rows of a batch that differ only in their times and decimals.
#[derive(Clone, Copy)]
pub struct AlikeRows<'a> {
    batch: &'a Batch,
    positions: &'a [u32],
}

impl<'a> AlikeRows<'a> {
    pub fn table(self) -> Table {
        self.batch.table
    }

    pub fn count(self) -> usize {
        self.positions.len()
    }

    /// Gives nothing for a column that was not read.
    #[inline]
    pub fn numbers(self, name: &str) -> impl Iterator<Item = Option<f64>> + use<'a> {
        let numbers = self.batch.numbers(name);
        let positions = if numbers.is_empty() { &[] } else { self.positions };
        positions.iter().map(|position| {
            let number = numbers[*position as usize];
            if number.is_nan() { None } else { Some(number) }
        })
    }

    /// The first of those that end last. `R` must be the row type of the table.
    pub fn latest<R: Row>(self) -> R {
        let (mut latest, mut latest_end) = (self.positions[0], None);
        for (position, end) in self.positions.iter().zip(self.numbers("timestamp")) {
            if end > latest_end {
                (latest, latest_end) = (*position, end);
            }
        }
        let mut row = R::default();
        for column in &self.batch.columns {
            (R::COLUMNS[column.position].set)(&mut row, column.cell(latest as usize));
        }
        row
    }

    /// Cuts them before each row for whose start `begins_a_run` holds. It is asked of every row.
    pub fn runs(self, mut begins_a_run: impl FnMut(Option<DateTime<Utc>>) -> bool) -> Vec<Self> {
        let (mut runs, mut from) = (Vec::new(), 0);
        for (at, start) in self.numbers("interval_start").enumerate() {
            if begins_a_run(start.and_then(time_of_micros)) && at > 0 {
                runs.push(Self { positions: &self.positions[from..at], ..self });
                from = at;
            }
        }
        runs.push(Self { positions: &self.positions[from..], ..self });
        runs
    }
}
