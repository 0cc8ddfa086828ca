//! Lines into records: finds the headers, and tells rows from titles, dates and damage.

mod fill;
mod layout;
mod noise;
mod own;
mod parser;
mod torn;

use std::io;

pub use self::layout::squash;
pub use self::parser::{Context, Parser, Record};
use super::text::lines::Lines;

/// A file whose first lines hold no header is not a log.
const MOST_LINES_BEFORE_HEADER: u64 = 500;
/// How far a quoted cell may run over line ends.
const MOST_LINES_IN_A_ROW: usize = 32;
const OPEN_QUOTE: &str = "a quote is not closed";

/// The lines since one that left a quote open. They are one row if the quote closes, else damage.
#[derive(Default)]
struct Unclosed {
    text: Vec<u8>,
    numbers: Vec<u64>,
}

pub struct Records<'a> {
    pub lines: Lines<'a>,
    pub parser: Parser<'a>,
    unclosed: Unclosed,
}

impl<'a> Records<'a> {
    pub fn new(lines: Lines<'a>, context: Context<'a>) -> Self {
        Self { lines, parser: Parser::new(context), unclosed: Unclosed::default() }
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<Record>> {
        while self.lines.advance()? {
            let (line, number) = (self.lines.line(), self.lines.number);
            let record = match self.parser.take(line, number, self.lines.unterminated) {
                Ok(record) => record,
                Err(_) if self.parser.left_a_quote_open() || !self.unclosed.numbers.is_empty() => {
                    match self.join() {
                        None => continue,
                        record => record,
                    }
                }
                Err(flaw) => {
                    self.lines.damage.add(number, flaw);
                    None
                }
            };
            self.lines.impatient = !self.parser.knows_the_format();
            if record.is_some() {
                self.give_up_on_quote();
                return Ok(record);
            }
            if self.lines.impatient && number >= MOST_LINES_BEFORE_HEADER {
                break;
            }
        }
        self.give_up_on_quote();
        Ok(None)
    }

    /// Takes the current line as part of a cell with a line break, as a spreadsheet may save one.
    fn join(&mut self) -> Option<Record> {
        let Self { lines, parser, unclosed } = self;
        let (line, odd) = (lines.line(), parser.left_a_quote_open());
        if !unclosed.numbers.is_empty() {
            unclosed.text.push(b'\n');
        }
        unclosed.text.extend_from_slice(line);
        unclosed.numbers.push(lines.number);
        let closes = odd && unclosed.numbers.len() > 1;
        if closes
            && noise::closes_a_cell(line)
            && let Ok(Some(record)) = parser.take(&unclosed.text, lines.number, lines.unterminated)
        {
            *unclosed = Unclosed::default();
            return Some(record);
        }
        if closes || unclosed.numbers.len() >= MOST_LINES_IN_A_ROW || unclosed.text.len() > 1 << 20
        {
            self.give_up_on_quote();
        }
        None
    }

    #[inline]
    fn give_up_on_quote(&mut self) {
        if !self.unclosed.numbers.is_empty() {
            let numbers = std::mem::take(&mut self.unclosed).numbers;
            numbers.into_iter().for_each(|number| self.lines.damage.add(number, OPEN_QUOTE));
        }
    }
}
