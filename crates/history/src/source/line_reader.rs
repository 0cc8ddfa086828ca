//! Gathers the wanted cells of the recorder's lines into a block.

use model::block::Block;
use model::column::Kind;
use model::rows::Table;

use super::columns::ColumnSet;
use super::cuts::Cuts;
use super::plain;
use super::recorded::SECTION_BYTES;
use super::stretch::Stretch;

pub struct LineReader {
    pub cuts: Cuts,
    block: Block,
    // The columns that are read, each by its position, and kind by kind so that no cell needs a choice.
    decimals: Vec<(usize, Vec<f64>)>,
    integers: Vec<(usize, Vec<f64>)>,
    times: Vec<(usize, Vec<f64>, TimeReader)>,
    stretches: Vec<Stretch>,
    /// The positions of decimals that are only checked.
    checked: Vec<usize>,
    /// Of the lines in the block.
    pub bytes: usize,
}

impl LineReader {
    pub fn new(table: Table, wanted: &ColumnSet) -> Self {
        let last = (0..table.columns().len()).rfind(|position| wanted.has_column(table, *position));
        let cuts = Cuts::new(last.map_or(0, |last| last + 1));
        let (decimals, integers, times, checked, bytes) = Default::default();
        let mut reader = Self {
            cuts,
            block: Block::new(table),
            decimals,
            integers,
            times,
            stretches: Stretch::all_of(table, wanted),
            checked,
            bytes,
        };
        for (position, column) in table.columns().iter().enumerate() {
            match column.kind {
                _ if !wanted.has_column(table, position) => {}
                _ if reader.stretches.iter().any(|it| it.has_column(position)) => {}
                Kind::Decimal if !wanted.uses_column(table, position) => {
                    reader.checked.push(position)
                }
                Kind::Decimal => reader.decimals.push((position, Vec::new())),
                Kind::Integer => reader.integers.push((position, Vec::new())),
                // Text is always in a stretch.
                _ => reader.times.push((position, Vec::new(), TimeReader::default())),
            }
        }
        reader
    }

    /// How many cells a row has.
    pub fn width(&self) -> usize {
        self.block.columns.len()
    }

    /// `None` if the recorder would not have written the line. The block is then of no use.
    pub fn push(&mut self, line: &[u8]) -> Option<()> {
        if self.cuts.find(line) { self.push_cut(line) } else { None }
    }

    /// The same for a line whose `cuts` have been found.
    #[inline(always)]
    pub fn push_cut(&mut self, line: &[u8]) -> Option<()> {
        if self.cuts.len() != self.width() {
            return None;
        }
        let cuts = &self.cuts;
        for position in &self.checked {
            plain::decimal(line, cuts.cell(*position))?;
        }
        for (position, numbers) in &mut self.decimals {
            // Making room first keeps the number in a register.
            numbers.push(0.0);
            *numbers.last_mut()? = plain::decimal(line, cuts.cell(*position))?;
        }
        for (position, numbers) in &mut self.integers {
            numbers.push(plain::integer(&line[cuts.cell(*position)])?);
        }
        for (position, numbers, reader) in &mut self.times {
            numbers.push(reader.read(&line[cuts.cell(*position)])?);
        }
        for stretch in &mut self.stretches {
            stretch.push(line, cuts)?;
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
        self.stretches.iter_mut().for_each(|stretch| stretch.reserve(rows));
    }

    pub fn finish(mut self) -> Block {
        let times = self.times.into_iter().map(|(position, numbers, _)| (position, numbers));
        for (position, mut numbers) in times.chain(self.decimals).chain(self.integers) {
            numbers.shrink_to_fit();
            self.block.columns[position].numbers = numbers;
        }
        self.stretches.into_iter().for_each(|stretch| stretch.finish(&mut self.block));
        self.block
    }
}

#[derive(Default)]
struct TimeReader {
    /// The cell above and its value. Most rows repeat it.
    above: Option<([u8; plain::TIME_BYTES], f64)>,
}

impl TimeReader {
    #[inline(always)]
    fn read(&mut self, cell: &[u8]) -> Option<f64> {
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
