//! Many rows of one table, held column by column, as the readers of logs hold them.
//!
//! A [`Block`] has only the columns that were asked for. A [`View`] is one of its rows, with a typed
//! method for each column, which gives unknown for a column that was not read.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::iter;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::ptr;
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::column::{Cell, Kind};
use super::event::EventKind;
use super::periods::Period;
use super::rows::{EventRow, Row, Table};

/// A cell's text, with a number that stands for it in comparisons and keys. Empty is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Name {
    /// A hash of the text with a seed that is new in each run, so no one can make two collide.
    id: u64,
    text: Option<Arc<str>>,
}

pub static NO_NAME: Name = Name { id: 0, text: None };

impl Name {
    pub fn new(text: &str) -> Self {
        static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        if text.is_empty() {
            return Self::default();
        }
        Self { id: SEED.hash_one(text).max(1), text: Some(text.into()) }
    }

    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.id == 0
    }

    /// Itself, unless it is empty.
    #[inline]
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_empty() { other } else { self }
    }

    /// Becomes `newer`, unless that is empty.
    #[inline]
    pub fn update(&mut self, newer: &Self) {
        if self != newer && !newer.is_empty() {
            self.clone_from(newer);
        }
    }
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Name {}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id);
    }
}

/// By the text.
impl Ord for Name {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        if self == other { std::cmp::Ordering::Equal } else { str::cmp(self, other) }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        (*name).to_owned()
    }
}

/// One column. Text fills `codes` and `names`, any other kind fills `numbers`, and a column that was
/// not read fills none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cells {
    /// NaN is unknown. A time is in microseconds since the epoch.
    #[serde(with = "as_bytes")]
    pub numbers: Vec<f64>,
    /// Each row's position in `names`.
    #[serde(with = "as_bytes")]
    pub codes: Vec<u32>,
    pub names: Vec<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub table: Table,
    pub len: usize,
    /// One for each of the table's columns.
    pub columns: Vec<Cells>,
}

/// Numbers as they lie in memory, which is many times quicker than one by one.
mod as_bytes {
    use bytemuck::Pod;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<T: Pod, S: Serializer>(numbers: &[T], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytemuck::cast_slice(numbers))
    }

    pub fn deserialize<'a, T: Pod, D: Deserializer<'a>>(from: D) -> Result<Vec<T>, D::Error> {
        <&[u8]>::deserialize(from).map(bytemuck::pod_collect_to_vec)
    }
}

pub fn time_of_micros(micros: f64) -> Option<DateTime<Utc>> {
    if micros.is_nan() { None } else { DateTime::from_timestamp_micros(micros as i64) }
}

impl Block {
    pub fn new(table: Table) -> Self {
        Self { table, len: 0, columns: vec![Cells::default(); table.columns().len()] }
    }

    #[inline]
    pub fn row(&self, at: usize) -> View<'_> {
        View { block: self, at, row_type: PhantomData }
    }

    pub fn rows(&self) -> impl Iterator<Item = View<'_>> {
        (0..self.len).map(|at| self.row(at))
    }

    /// The stretches of rows that have the same times, each with its [`View::period`].
    pub fn intervals(&self) -> impl Iterator<Item = (Option<Period>, Range<usize>)> {
        let at = self.table.common();
        let (starts, ends, mut first) =
            (&self.columns[at.start].numbers, &self.columns[at.end].numbers, 0);
        iter::from_fn(move || {
            let alike = |times: &[f64], most: usize| match times.get(first..first + most) {
                Some([one, others @ ..]) => {
                    let is_same = |it: &f64| it.to_bits() == one.to_bits();
                    // Several at a time, which takes fewer branches.
                    let all_same =
                        |four: &&[f64; 4]| four.iter().fold(true, |all, it| all & is_same(it));
                    let count = 4 * others.as_chunks().0.iter().take_while(all_same).count();
                    1 + count + others[count..].iter().take_while(|it| is_same(it)).count()
                }
                _ => most,
            };
            let rows = first..first + alike(ends, alike(starts, self.len - first));
            first = rows.end;
            if rows.is_empty() { None } else { Some((self.row(rows.start).period(), rows)) }
        })
    }

    pub fn has_column(&self, position: usize) -> bool {
        let cells = &self.columns[position];
        !cells.numbers.is_empty() || !cells.codes.is_empty()
    }

    /// The rows at these positions, in that order, with only the names that they use.
    pub fn pick(&self, rows: &[usize]) -> Self {
        let mut picked = Self { len: rows.len(), ..Self::new(self.table) };
        for (from, to) in self.columns.iter().zip(&mut picked.columns) {
            if !from.numbers.is_empty() {
                to.numbers = rows.iter().map(|&at| from.numbers[at]).collect();
            } else if !from.codes.is_empty() {
                let mut codes = vec![u32::MAX; from.names.len()];
                let new_code = |&at: &usize| {
                    let old = from.codes[at] as usize;
                    if codes[old] == u32::MAX {
                        codes[old] = to.names.len() as u32;
                        to.names.push(from.names[old].clone());
                    }
                    codes[old]
                };
                to.codes = rows.iter().map(new_code).collect();
            }
        }
        picked
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let of_names = |names: &[Name]| names.iter().map(|name| 48 + name.len()).sum::<usize>();
        let of_cells = |it: &Cells| 8 * it.numbers.len() + 4 * it.codes.len() + of_names(&it.names);
        self.columns.iter().map(|cells| size_of::<Cells>() + of_cells(cells)).sum()
    }
}

/// Makes a block row by row.
pub struct BlockBuilder {
    block: Block,
    codes: Vec<HashMap<u64, u32, foldhash::fast::RandomState>>,
}

impl BlockBuilder {
    pub fn new(table: Table) -> Self {
        Self { block: Block::new(table), codes: vec![HashMap::default(); table.columns().len()] }
    }

    pub fn rows(&self) -> usize {
        self.block.len
    }

    /// Adds a row with those of its columns for whose positions `is_kept` holds.
    pub fn push_row<R: Row>(&mut self, row: &R, is_kept: impl Fn(usize) -> bool) {
        for (position, column) in R::COLUMNS.iter().enumerate().filter(|(at, _)| is_kept(*at)) {
            let (cell, cells) = ((column.get)(row), &mut self.block.columns[position]);
            if !column.kind.is_text() {
                cells.numbers.push(match cell {
                    Cell::Time(time) => time.timestamp_micros() as f64,
                    Cell::Integer(value) => value as f64,
                    Cell::Decimal(value) => value,
                    Cell::Unknown | Cell::Text(_) => f64::NAN,
                });
                continue;
            }
            match cells.codes.last() {
                Some(&above) if *cells.names[above as usize] == *cell.text() => {
                    cells.codes.push(above)
                }
                _ => self.push_name(position, &Name::new(cell.text()), 1),
            }
        }
        self.block.len += 1;
    }

    /// Adds copies of other blocks' rows, with every column.
    pub fn push_views(&mut self, rows: &[View<'_>]) {
        let follows = |a: &View<'_>, b: &View<'_>| ptr::eq(a.block, b.block) && a.at + 1 == b.at;
        for rows in rows.chunk_by(follows) {
            let range = rows[0].at..rows[0].at + rows.len();
            let columns = rows[0].block.columns.iter().zip(self.block.table.columns());
            for (position, (from, column)) in columns.enumerate() {
                let to = &mut self.block.columns[position];
                if let Some(numbers) = from.numbers.get(range.clone()) {
                    to.numbers.extend_from_slice(numbers);
                } else if let Some(codes) = from.codes.get(range.clone()) {
                    for same in codes.chunk_by(u32::eq) {
                        self.push_name(position, &from.names[same[0] as usize], same.len());
                    }
                } else if column.kind.is_text() {
                    self.push_name(position, &NO_NAME, rows.len());
                } else {
                    to.numbers.extend(iter::repeat_n(f64::NAN, rows.len()));
                }
            }
            self.block.len += rows.len();
        }
    }

    /// Adds a row, given its number or its name at each position.
    #[inline]
    pub fn push<'a>(
        &mut self,
        number: impl Fn(usize) -> Option<f64>,
        name: impl Fn(usize) -> &'a Name,
    ) {
        for (position, column) in self.block.table.columns().iter().enumerate() {
            if column.kind.is_text() {
                self.push_name(position, name(position), 1);
            } else {
                self.block.columns[position].numbers.push(number(position).unwrap_or(f64::NAN));
            }
        }
        self.block.len += 1;
    }

    #[inline]
    fn push_name(&mut self, position: usize, name: &Name, times: usize) {
        let cells = &mut self.block.columns[position];
        let code = *self.codes[position].entry(name.id()).or_insert_with(|| {
            cells.names.push(name.clone());
            cells.names.len() as u32 - 1
        });
        cells.codes.extend(iter::repeat_n(code, times));
    }

    /// The rows so far. It then starts anew.
    pub fn take(&mut self) -> Block {
        std::mem::replace(self, Self::new(self.block.table)).block
    }
}

/// One row of a block. `R` is its table's row type, or `()` in code that serves every table.
pub struct View<'a, R = ()> {
    block: &'a Block,
    at: usize,
    row_type: PhantomData<R>,
}

impl<R> Clone for View<'_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for View<'_, R> {}

impl<'a, R> View<'a, R> {
    /// `T` must be the row type of its table, or `()`.
    #[inline]
    pub fn typed<T>(self) -> View<'a, T> {
        View { block: self.block, at: self.at, row_type: PhantomData }
    }

    #[inline]
    pub fn table(self) -> Table {
        self.block.table
    }

    #[inline]
    pub fn number_at(self, position: usize) -> Option<f64> {
        let number = *self.block.columns.get(position)?.numbers.get(self.at)?;
        if number.is_nan() { None } else { Some(number) }
    }

    #[inline]
    pub fn integer_at(self, position: usize) -> Option<i64> {
        self.number_at(position).map(|number| number as i64)
    }

    #[inline]
    pub fn time_at(self, position: usize) -> Option<DateTime<Utc>> {
        self.number_at(position).and_then(time_of_micros)
    }

    #[inline]
    pub fn name_at(self, position: usize) -> &'a Name {
        let Some(cells) = self.block.columns.get(position) else { return &NO_NAME };
        cells.codes.get(self.at).map_or(&NO_NAME, |code| &cells.names[*code as usize])
    }

    pub fn has_column(self, position: usize) -> bool {
        self.block.has_column(position)
    }

    /// Whether both are of one block, and spelled alike in these columns.
    #[inline]
    pub fn agrees_with(self, other: Self, positions: &[usize]) -> bool {
        let agree = |&position: &usize| {
            let Cells { numbers, codes, .. } = &self.block.columns[position];
            match codes.get(self.at) {
                Some(code) => *code == codes[other.at],
                None => numbers.get(self.at) == numbers.get(other.at),
            }
        };
        ptr::eq(self.block, other.block) && positions.iter().all(agree)
    }

    pub fn cell_at(self, position: usize) -> Cell<'a> {
        let cell = match self.table().columns()[position].kind {
            Kind::Time => self.time_at(position).map(Cell::Time),
            Kind::Integer => self.integer_at(position).map(Cell::Integer),
            Kind::Decimal => self.number_at(position).map(Cell::Decimal),
            Kind::Text | Kind::FreeText => self.name_at(position).text.as_deref().map(Cell::Text),
        };
        cell.unwrap_or(Cell::Unknown)
    }

    /// Its interval, or an event's instant. `None` if it has no times.
    #[inline]
    pub fn period(self) -> Option<Period> {
        let common = self.table().common();
        let millis = |position| Some((self.number_at(position)? as i64).div_euclid(1000));
        let (start, end) = (millis(common.start), millis(common.end));
        let end = end.or(start)?;
        Some(Period { start: start.map_or(end, |start| start.min(end)), end })
    }

    /// Overwrites `row`, which must be of its table.
    pub fn fill<T: Row>(self, row: &mut T) {
        for (position, column) in T::COLUMNS.iter().enumerate() {
            (column.set)(row, self.cell_at(position));
        }
    }

    pub fn to_row<T: Row>(self) -> T {
        let mut row = T::default();
        self.fill(&mut row);
        row
    }
}

impl View<'_, EventRow> {
    #[inline]
    pub fn is(self, kind: EventKind) -> bool {
        **self.event() == *kind.name()
    }
}
