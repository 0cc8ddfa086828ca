//! Many rows of one table, held column by column, so that they can be summed that way.

use chrono::{DateTime, Utc};

use model::column::{Cell, Kind};
use model::rows::{Row, Table};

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
    pub has_unknown_numbers: bool,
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
        let ColumnCells { numbers, codes, texts, .. } = &self.cells;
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

    /// Puts the rows at `positions` whose cells agree together, and keeps their order otherwise.
    /// Returns the length of each set.
    fn gather_equal(&self, positions: &mut [u32]) -> Vec<usize> {
        let identity = |position: &u32| self.identity(*position as usize);
        let first = identity(&positions[0]);
        if positions.iter().all(|position| identity(position) == first) {
            return vec![positions.len()];
        }
        let ColumnCells { codes, texts, .. } = &self.cells;
        if (1..positions.len()).contains(&texts.len()) {
            return counting_sort(positions, codes, texts.len());
        }
        positions.sort_by_key(identity);
        positions.chunk_by(|a, b| identity(a) == identity(b)).map(<[u32]>::len).collect()
    }
}

/// Sorts `positions` by their codes, and returns how many there are of each code that occurs.
fn counting_sort(positions: &mut [u32], codes: &[u32], distinct: usize) -> Vec<usize> {
    let mut counts = vec![0; distinct];
    for position in &*positions {
        counts[codes[*position as usize] as usize] += 1;
    }
    let mut next_place = vec![0; distinct];
    for code in 1..distinct {
        next_place[code] = next_place[code - 1] + counts[code - 1];
    }
    let unsorted = positions.to_vec();
    for position in unsorted {
        let place = &mut next_place[codes[position as usize] as usize];
        positions[*place] = position;
        *place += 1;
    }
    counts.retain(|count| *count > 0);
    counts
}

impl Batch {
    /// Empty for a column that it does not have.
    pub fn numbers(&self, name: &str) -> &[f64] {
        self.column(name).map_or(&[], |column| &column.cells.numbers)
    }

    fn column(&self, name: &str) -> Option<&BatchColumn> {
        self.columns.iter().find(|column| column.name == name)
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
        if self.rows == 0 {
            return;
        }
        let mut positions: Vec<_> = (0..self.rows as u32).collect();
        let mut sets = vec![&mut positions[..]];
        let of_kind = |kind| self.columns.iter().filter(move |column| column.kind == kind);
        // Text first, which is quicker to sort by and mostly settles the numbers too.
        for column in [Kind::Text, Kind::FreeText, Kind::Integer].into_iter().flat_map(of_kind) {
            for mut set in std::mem::take(&mut sets) {
                for length in column.gather_equal(set) {
                    sets.extend(set.split_off_mut(..length));
                }
            }
        }
        sets.into_iter().for_each(|positions| visit(AlikeRows { batch: self, positions }));
    }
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

    /// NaN is unknown. Gives nothing for a column that was not read.
    #[inline]
    pub fn numbers(self, name: &str) -> impl Iterator<Item = f64> + use<'a> {
        let numbers = self.batch.numbers(name);
        let positions = if numbers.is_empty() { &[] } else { self.positions };
        positions.iter().map(|position| numbers[*position as usize])
    }

    /// False only if the column is known in all of them.
    pub fn may_lack(self, name: &str) -> bool {
        self.batch.column(name).is_none_or(|column| column.cells.has_unknown_numbers)
    }

    /// `R` must be the row type of the table.
    pub fn first<R: Row>(self) -> R {
        let mut row = R::default();
        for column in &self.batch.columns {
            (R::COLUMNS[column.position].set)(&mut row, column.cell(self.positions[0] as usize));
        }
        row
    }

    /// Cuts them before each row for whose start `begins_a_run` holds. It is asked of every row.
    pub fn runs(self, mut begins_a_run: impl FnMut(Option<DateTime<Utc>>) -> bool) -> Vec<Self> {
        let (mut runs, mut from) = (Vec::new(), 0);
        for (at, start) in self.numbers("interval_start").enumerate() {
            if begins_a_run(time_of_micros(start)) && at > 0 {
                runs.push(Self { positions: &self.positions[from..at], ..self });
                from = at;
            }
        }
        runs.push(Self { positions: &self.positions[from..], ..self });
        runs
    }
}
