//! Judges a last line that has all its cells but no line end. Editors leave those, and so do crashes.

pub enum Verdict {
    Whole,
    Torn,
    /// A shorter number looks the same as one that was cut.
    Unsure,
}

/// What the last cell of the rows so far has looked like.
#[derive(Clone, Debug)]
pub struct LastCells {
    shortest: usize,
    longest: usize,
    some_end_in_a_digit: bool,
}

impl Default for LastCells {
    fn default() -> Self {
        Self { shortest: usize::MAX, longest: 0, some_end_in_a_digit: false }
    }
}

impl LastCells {
    #[inline]
    pub fn see(&mut self, cell: &[u8]) {
        let cell = cell.trim_ascii();
        self.shortest = self.shortest.min(cell.len());
        self.longest = self.longest.max(cell.len());
        self.some_end_in_a_digit |= cell.last().is_some_and(u8::is_ascii_digit);
    }

    pub fn judge(&self, cell: &[u8]) -> Verdict {
        let cell = cell.trim_ascii();
        let ends_in_a_digit =
            cell.last().is_some_and(|byte| byte.is_ascii_digit() || *byte == b'.');
        let is_closed =
            [&b"\""[..], b"]", b"%", b" W", b"iB", b"Hz"].iter().any(|end| cell.ends_with(end));
        let is_first = self.shortest == usize::MAX;
        if is_closed || is_first {
            Verdict::Whole
        } else if cell.len() < self.shortest
            || ends_in_a_digit && !self.some_end_in_a_digit && self.longest > 0
        {
            Verdict::Torn
        } else if ends_in_a_digit && cell.len() < self.longest {
            Verdict::Unsure
        } else {
            Verdict::Whole
        }
    }
}
