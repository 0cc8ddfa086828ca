//! Gathers the wanted cells of the recorder's lines into a block.

use foldhash::HashMap;
use model::block::{Block, Cells, Name};
use model::column::{Kind, places_the_row};
use model::rows::Table;
use model::text::strip_formula_guard;

use super::columns::ColumnSet;
use super::cuts::Cuts;
use super::plain;
use super::recorded::SECTION_BYTES;

pub struct LineReader {
    pub cuts: Cuts,
    block: Block,
    // The columns that are read, each by its position, and kind by kind so that no cell needs a choice.
    decimals: Vec<(usize, Vec<f64>)>,
    integers: Vec<(usize, Vec<f64>)>,
    times: Vec<(usize, Vec<f64>, TimeReader)>,
    texts: Vec<(usize, TextReader)>,
    /// The positions of decimals that are only checked.
    checked: Vec<usize>,
    /// Of the lines in the block.
    pub bytes: usize,
}

impl LineReader {
    pub fn new(table: Table, wanted: &ColumnSet) -> Self {
        let last = (0..table.columns().len()).rfind(|position| wanted.has_column(table, *position));
        let cuts = Cuts::new(last.map_or(0, |last| last + 1));
        let (decimals, integers, times, texts, checked, bytes) = Default::default();
        let mut reader = Self {
            cuts,
            block: Block::new(table),
            decimals,
            integers,
            times,
            texts,
            checked,
            bytes,
        };
        for (position, column) in table.columns().iter().enumerate() {
            match column.kind {
                _ if !wanted.has_column(table, position) => {}
                Kind::Decimal if !wanted.uses_column(table, position) => {
                    reader.checked.push(position)
                }
                Kind::Decimal => reader.decimals.push((position, Vec::new())),
                Kind::Integer => reader.integers.push((position, Vec::new())),
                Kind::Time => {
                    reader.times.push((position, Vec::new(), TimeReader::of(column.name)))
                }
                Kind::Text | Kind::FreeText => reader.texts.push((position, TextReader::default())),
            }
        }
        reader
    }

    /// How many cells a row has.
    pub fn width(&self) -> usize {
        self.block.columns.len()
    }

    /// `None` if the recorder would not have written the line. The block is then of no use.
    #[inline(always)]
    pub fn push(&mut self, line: &[u8]) -> Option<()> {
        if !self.cuts.find(line) || self.cuts.len() != self.width() {
            return None;
        }
        let cuts = &self.cuts;
        for position in &self.checked {
            plain::decimal(line, cuts.cell(*position))?;
        }
        for (position, numbers) in &mut self.decimals {
            numbers.push(plain::decimal(line, cuts.cell(*position))?);
        }
        for (position, numbers) in &mut self.integers {
            numbers.push(plain::integer(&line[cuts.cell(*position)])?);
        }
        for (position, numbers, reader) in &mut self.times {
            numbers.push(reader.read(&line[cuts.cell(*position)])?);
        }
        for (position, reader) in &mut self.texts {
            reader.push(&line[cuts.cell(*position)])?;
        }
        if self.block.len == 0 {
            self.reserve(SECTION_BYTES / line.len() * 9 / 8);
        }
        self.block.len += 1;
        self.bytes += line.len();
        Some(())
    }

    /// Growing by doubling would copy each column, and touch twice its memory.
    #[cold]
    fn reserve(&mut self, rows: usize) {
        let times = self.times.iter_mut().map(|(_, numbers, _)| numbers);
        let others = self.decimals.iter_mut().chain(&mut self.integers).map(|(_, numbers)| numbers);
        times.chain(others).for_each(|numbers| numbers.reserve_exact(rows));
        self.texts.iter_mut().for_each(|(_, reader)| reader.cells.codes.reserve_exact(rows));
    }

    pub fn finish(mut self) -> Block {
        let times = self.times.into_iter().map(|(position, numbers, _)| (position, numbers));
        for (position, numbers) in times.chain(self.decimals).chain(self.integers) {
            self.block.columns[position].numbers = numbers;
        }
        self.texts
            .into_iter()
            .for_each(|(position, reader)| self.block.columns[position] = reader.cells);
        for cells in &mut self.block.columns {
            cells.numbers.shrink_to_fit();
            cells.codes.shrink_to_fit();
        }
        self.block
    }
}

struct TimeReader {
    may_be_empty: bool,
    /// The cell above and its value. Most rows repeat it.
    above: Option<([u8; plain::TIME_BYTES], f64)>,
}

impl TimeReader {
    fn of(column: &str) -> Self {
        Self { may_be_empty: !places_the_row(column), above: None }
    }

    #[inline(always)]
    fn read(&mut self, cell: &[u8]) -> Option<f64> {
        if cell.is_empty() && self.may_be_empty {
            return Some(f64::NAN);
        }
        // As arrays, which takes no call to compare.
        let cell: &[u8; plain::TIME_BYTES] = cell.try_into().ok()?;
        if let Some((above, micros)) = &self.above
            && above == cell
        {
            return Some(*micros);
        }
        let micros = plain::time(cell)?.timestamp_micros() as f64;
        self.above = Some((*cell, micros));
        Some(micros)
    }
}

/// Decodes each distinct cell of a block once.
#[derive(Default)]
struct TextReader {
    cells: Cells,
    codes: HashMap<Box<[u8]>, u32>,
    /// By code: the cell, and the code of the last other cell that came below it.
    known: Vec<(Box<[u8]>, u32)>,
    above: u32,
}

impl TextReader {
    /// `None` if the cell is not UTF-8.
    #[inline(always)]
    fn push(&mut self, cell: &[u8]) -> Option<()> {
        // Each interval's rows mostly come in the order of the last one's.
        self.above = match self.known.get(self.above as usize) {
            Some((above, _)) if are_equal(above, cell) => self.above,
            Some((_, next)) if are_equal(&self.known[*next as usize].0, cell) => *next,
            _ => self.look_up(cell)?,
        };
        self.cells.codes.push(self.above);
        Some(())
    }

    fn look_up(&mut self, cell: &[u8]) -> Option<u32> {
        let code = self.codes.get(cell).copied().or_else(|| self.add(cell))?;
        self.known[self.above as usize].1 = code;
        Some(code)
    }

    #[cold]
    fn add(&mut self, cell: &[u8]) -> Option<u32> {
        let code = self.known.len() as u32;
        let inner = match cell {
            [b'"', inner @ .., b'"'] => inner,
            bare => bare.trim_ascii(),
        };
        let text = strip_formula_guard(str::from_utf8(inner).ok()?).replace("\"\"", "\"");
        self.cells.names.push(Name::new(&text));
        self.codes.insert(cell.into(), code);
        self.known.push((cell.into(), code));
        Some(code)
    }
}

/// Cells are so short that a call of `memcmp` would cost more than the comparison.
#[inline(always)]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    if one.len() != other.len() {
        return false;
    }
    match one.len() {
        0..4 => one.iter().zip(other).all(|(a, b)| a == b),
        4..8 => {
            one.first_chunk::<4>() == other.first_chunk()
                && one.last_chunk::<4>() == other.last_chunk()
        }
        _ => {
            let mut words = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
            one.last_chunk::<8>() == other.last_chunk() && words.all(|(a, b)| a == b)
        }
    }
}
