//! Cuts one line into cells. A line at a time, so that a torn line's open quote swallows no other.

use std::ops::Range;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};

use crate::source::import::cell::number::is_numeric;

pub const OPEN_QUOTE: &str = "a quote is not closed";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    Byte(u8),
    /// Any run of blanks, as in aligned columns.
    Blanks,
}

impl Separator {
    /// Commas come late, since they may be decimal marks.
    pub const ALL: [Self; 5] =
        [Self::Byte(b';'), Self::Byte(b'\t'), Self::Byte(b','), Self::Byte(b'|'), Self::Blanks];
}

/// The cells of the line that was cut last.
pub struct LineCells {
    pub separator: Separator,
    /// Built when first needed, which takes longer than most lines do.
    csv: Option<Box<Reader>>,
    ends: Vec<usize>,
    text: String,
    ranges: Vec<Range<usize>>,
}

impl LineCells {
    pub fn new(separator: Separator) -> Self {
        Self { separator, csv: None, ends: Vec::new(), text: String::new(), ranges: Vec::new() }
    }

    pub fn cut(&mut self, line: &str) -> Result<(), String> {
        self.text.clear();
        self.ranges.clear();
        match self.separator {
            Separator::Blanks => line.split_ascii_whitespace().for_each(|word| self.push(word)),
            Separator::Byte(byte) if !line.as_bytes().contains(&byte) && !line.contains('"') => {
                self.push(line);
            }
            Separator::Byte(delimiter) => return self.cut_csv(line, delimiter),
        }
        Ok(())
    }

    fn cut_csv(&mut self, line: &str, delimiter: u8) -> Result<(), String> {
        let reader = self.csv.get_or_insert_with(|| {
            let mut builder = ReaderBuilder::new();
            Box::new(builder.delimiter(delimiter).terminator(Terminator::Any(b'\n')).build())
        });
        reader.reset();
        let mut output = std::mem::take(&mut self.text).into_bytes();
        output.resize(line.len() + 2, 0);
        self.ends.resize(memchr::memchr_iter(delimiter, line.as_bytes()).count() + 2, 0);
        let (_, _, written, cut) = reader.read_record(line.as_bytes(), &mut output, &mut self.ends);
        let (result, _, _, last) =
            reader.read_record(b"\n", &mut output[written..], &mut self.ends[cut..]);
        if result != ReadRecordResult::Record {
            return Err(OPEN_QUOTE.to_owned());
        }
        output.truncate(written);
        // Only quotes and separators were taken out, so it is still UTF-8.
        self.text = String::from_utf8(output).map_err(|error| error.to_string())?;
        let mut start = 0;
        for &end in &self.ends[..cut + last] {
            self.ranges.push(start..end);
            start = end;
        }
        Ok(())
    }

    fn push(&mut self, cell: &str) {
        self.ranges.push(self.text.len()..self.text.len() + cell.len());
        self.text.push_str(cell);
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    /// Without its padding and quotes. Those past the end are empty.
    pub fn get(&self, index: usize) -> &str {
        let Some(range) = self.ranges.get(index) else { return "" };
        let cell = &self.text[range.clone()];
        // A CSV reader leaves the quotes that follow a space.
        match cell.strip_prefix(" \"").and_then(|rest| rest.trim_ascii_end().strip_suffix('"')) {
            Some(inner) => inner,
            None => cell.trim_ascii(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn last(&self) -> &str {
        self.get(self.len().saturating_sub(1))
    }

    /// The first `count` cells, with spaces between them.
    pub fn first(&self, count: usize) -> String {
        self.iter().take(count).collect::<Vec<_>>().join(" ")
    }

    pub fn have_numbers(&self) -> bool {
        self.iter().any(is_numeric)
    }

    /// Whether there are at least `least`, and any past the first `most` are empty.
    pub fn fit(&self, least: usize, most: usize) -> bool {
        self.len() >= least && (most..self.len()).all(|index| self.get(index).is_empty())
    }

    /// Whether they are a word for each of `width` columns.
    pub fn look_like_a_header(&self, width: usize) -> bool {
        if self.separator == Separator::Blanks || self.len() != width || width < 2 {
            return false;
        }
        !is_a_jobs_output(self.iter(), width)
            && self.iter().all(|cell| cell.starts_with(char::is_alphabetic))
    }

    pub fn remove_first(&mut self, count: usize) {
        self.ranges.drain(..count.min(self.len()));
    }

    pub fn insert_empty_first(&mut self) {
        self.ranges.insert(0, 0..0);
    }

    /// Makes one cell of the cell at `index` and the `more` that follow it.
    pub fn join(&mut self, index: usize, more: usize) {
        let separator = match self.separator {
            Separator::Byte(byte) => char::from(byte),
            Separator::Blanks => ' ',
        };
        let parts: Vec<_> =
            self.ranges.drain(index..=index + more).map(|r| &self.text[r]).collect();
        let joined = parts.join(&separator.to_string());
        self.push(&joined);
        self.ranges[index..].rotate_right(1);
    }

    /// Takes `node1: ` from the start of the first cell, and returns `node1`.
    pub fn take_label(&mut self) -> Option<&str> {
        let first = self.ranges.first_mut()?;
        let (label, _) = self.text[first.clone()].rsplit_once(": ")?;
        first.start += label.len() + ": ".len();
        Some(label.trim())
    }
}

/// Whether half of these `count` cells end in a figure, as in "epoch 1, loss=0.4".
pub fn is_a_jobs_output<'a>(cells: impl Iterator<Item = &'a str>, count: usize) -> bool {
    let last_words = cells.filter_map(|cell| cell.rsplit([' ', '=', ':']).next());
    last_words.filter(|word| is_numeric(word)).count() * 2 >= count
}
