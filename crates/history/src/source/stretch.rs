//! Reads neighbouring columns that say what a row is about, such as those from `host` to `user`.
//!
//! Their bytes come again in every interval. So they are compared as a whole, and each distinct
//! spelling of a block is decoded once.

use foldhash::HashMap;
use model::block::{Block, Cells, Name};
use model::column::{Kind, Merge, places_the_row};
use model::rows::Table;
use model::text::strip_formula_guard;

use super::columns::ColumnSet;
use super::cuts::Cuts;
use super::plain;

#[derive(Default)]
pub struct Stretch {
    /// The positions of its first and its last column.
    ends: (usize, usize),
    /// The wanted ones.
    columns: Vec<StretchColumn>,
    /// Each distinct spelling, with the number of the one that last followed it.
    spellings: Vec<(Box<[u8]>, u32)>,
    numbers: HashMap<Box<[u8]>, u32>,
    /// The number of each row's spelling.
    rows: Vec<u32>,
}

/// One column's cell in each spelling.
struct StretchColumn {
    position: usize,
    kind: Kind,
    cells: Cells,
    codes: HashMap<Box<[u8]>, u32>,
}

impl Stretch {
    /// One for each series of neighbouring labels that is wanted, with any steady integers between
    /// them. A label is a text, or a time that does not place the row.
    pub fn all_of(table: Table, wanted: &ColumnSet) -> Vec<Self> {
        let (columns, mut all) = (table.columns(), Vec::new());
        let is_label = |at: &usize| match columns[*at].kind {
            Kind::Time => !places_the_row(columns[*at].name),
            kind => kind.is_text(),
        };
        let is_steady = |at: &usize| {
            let is_kept = matches!(columns[*at].merge, Merge::Key | Merge::Last);
            is_label(at) || columns[*at].kind == Kind::Integer && is_kept
        };
        // Events seldom come again.
        let go_together =
            |a: &usize, b: &usize| table.has_intervals() && is_steady(a) && is_steady(b);
        for neighbours in Vec::from_iter(0..columns.len()).chunk_by(go_together) {
            let read = || neighbours.iter().copied().filter(|at| wanted.has_column(table, *at));
            let Some(ends) = read().find(is_label).zip(read().rfind(is_label)) else { continue };
            let within = read().filter(|at| (ends.0..=ends.1).contains(at));
            let columns = within.map(|at| StretchColumn::new(at, columns[at].kind)).collect();
            all.push(Self { ends, columns, ..Self::default() });
        }
        all
    }

    pub fn has_column(&self, position: usize) -> bool {
        self.columns.iter().any(|column| column.position == position)
    }

    pub fn reserve(&mut self, rows: usize) {
        self.rows.reserve_exact(rows);
    }

    /// `None` if the recorder would not have written one of its cells.
    #[inline(always)]
    pub fn push(&mut self, line: &[u8], cuts: &Cuts) -> Option<()> {
        let text = &line[cuts.cell(self.ends.0).start..cuts.cell(self.ends.1).end];
        let above = self.rows.last().copied().unwrap_or_default();
        // Each interval's rows mostly come in the order of the last one's.
        let number = match self.spellings.get(above as usize) {
            Some((_, next)) if are_equal(&self.spellings[*next as usize].0, text) => *next,
            Some((same, _)) if are_equal(same, text) => above,
            _ => {
                let number =
                    self.numbers.get(text).copied().or_else(|| self.add(text, line, cuts))?;
                self.spellings[above as usize].1 = number;
                number
            }
        };
        self.rows.push(number);
        Some(())
    }

    #[cold]
    fn add(&mut self, text: &[u8], line: &[u8], cuts: &Cuts) -> Option<u32> {
        self.columns.iter_mut().try_for_each(|it| it.push(&line[cuts.cell(it.position)]))?;
        let number = self.spellings.len() as u32;
        self.spellings.push((text.into(), number));
        self.numbers.insert(text.into(), number);
        Some(number)
    }

    pub fn finish(self, block: &mut Block) {
        fn by_row<T: Copy + PartialEq>(by_spelling: &[T], rows: &[u32]) -> Vec<T> {
            match by_spelling {
                [] => Vec::new(),
                [one, others @ ..] if others.iter().all(|it| it == one) => vec![*one; rows.len()],
                _ => rows.iter().map(|number| by_spelling[*number as usize]).collect(),
            }
        }
        for StretchColumn { position, cells: Cells { numbers, codes, names }, .. } in self.columns {
            let (numbers, codes) = (by_row(&numbers, &self.rows), by_row(&codes, &self.rows));
            block.columns[position] = Cells { numbers, codes, names };
        }
    }
}

impl StretchColumn {
    fn new(position: usize, kind: Kind) -> Self {
        Self { position, kind, cells: Cells::default(), codes: HashMap::default() }
    }

    fn push(&mut self, cell: &[u8]) -> Option<()> {
        let Cells { numbers, codes, names } = &mut self.cells;
        match (self.kind, self.codes.get(cell)) {
            (Kind::Time, _) if !cell.is_empty() => {
                numbers.push(plain::time(cell)?.timestamp_micros() as f64);
            }
            // An empty time is unknown, as an empty integer is.
            (Kind::Time | Kind::Integer, _) => numbers.push(plain::integer(cell)?),
            (_, Some(code)) => codes.push(*code),
            (_, None) => {
                codes.push(names.len() as u32);
                self.codes.insert(cell.into(), names.len() as u32);
                names.push(name_in(cell)?);
            }
        }
        Some(())
    }
}

/// `None` if it is not UTF-8.
fn name_in(cell: &[u8]) -> Option<Name> {
    let inner = match cell {
        [b'"', inner @ .., b'"'] => inner,
        bare => bare.trim_ascii(),
    };
    Some(Name::new(&strip_formula_guard(str::from_utf8(inner).ok()?).replace("\"\"", "\"")))
}

/// Most are so short that a call of `memcmp` would cost more than the comparison.
#[inline(always)]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn by_words<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        let mut words = one.as_chunks::<N>().0.iter().zip(other.as_chunks::<N>().0);
        one.last_chunk::<N>() == other.last_chunk() && words.all(|(a, b)| a == b)
    }
    match one.len() {
        length if length != other.len() => false,
        0..4 => by_words::<1>(one, other),
        4..16 => by_words::<4>(one, other),
        _ => by_words::<16>(one, other),
    }
}
