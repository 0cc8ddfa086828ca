//! What a rule makes of one reading.

use model::event::problem::Problem;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The reading is missing or decides nothing, so what was known stands.
    Undecided,
    Sound,
    Found(Problem),
}

/// Tells whether a running total has grown. A first value has not, however high it is.
#[derive(Clone, Copy, Default)]
pub struct Growth(Option<u64>);

impl Growth {
    pub fn has_grown(&mut self, total: u64) -> bool {
        self.0.replace(total).is_some_and(|before| total > before)
    }
}
