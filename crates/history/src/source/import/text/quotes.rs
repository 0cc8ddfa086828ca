//! A quoted cell that runs over line ends.

use super::cells::OPEN_QUOTE;
use crate::source::log_lines::Damage;

const MOST_LINES: usize = 32;
const MOST_BYTES: usize = 1 << 20;

/// The lines since one that left a quote open. They are one row if the quote closes, else damage.
#[derive(Default)]
pub struct OpenQuote {
    text: String,
    numbers: Vec<u64>,
}

impl OpenQuote {
    /// Whether a line that is no row opens a quote, or follows one that did.
    pub fn takes(&self, line: &str) -> bool {
        !self.numbers.is_empty() || has_lone_quote(line)
    }

    /// Such a line could pass for a row that lacks its first cell.
    pub fn may_end_in(&self, line: &str) -> bool {
        !self.numbers.is_empty() && has_lone_quote(line)
    }

    /// Returns all its lines as one, if this one closes the quote.
    pub fn push(&mut self, line: &str, number: u64, damage: &mut Damage) -> Option<&str> {
        let is_first = self.numbers.is_empty();
        if !is_first {
            self.text.push('\n');
        }
        self.text.push_str(line);
        self.numbers.push(number);
        let is_last = !is_first && has_lone_quote(line);
        if is_last && closes_a_cell(line) {
            return Some(&self.text);
        }
        if is_last || self.numbers.len() >= MOST_LINES || self.text.len() > MOST_BYTES {
            self.give_up(damage);
        }
        None
    }

    pub fn give_up(&mut self, damage: &mut Damage) {
        self.text.clear();
        self.numbers.drain(..).for_each(|number| damage.add(number, OPEN_QUOTE));
    }
}

fn has_lone_quote(line: &str) -> bool {
    line.matches('"').count() % 2 == 1
}

/// Whether the line's first quote that is not doubled ends a cell. In a torn row it starts one.
fn closes_a_cell(line: &str) -> bool {
    match line.replace("\"\"", "").split_once('"') {
        Some((_, rest)) => rest.is_empty() || rest.starts_with([',', ';', '\t', '|']),
        None => false,
    }
}
