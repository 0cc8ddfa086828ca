//! Judges a last line that has all its cells but no line end. Editors leave those, and so do crashes.

use super::TextLine;
use crate::source::import::format::FileState;
use crate::source::log_lines::CUT_SHORT;

/// What the last cell of the rows so far has looked like.
#[derive(Default)]
pub struct LastCells {
    shortest: Option<usize>,
    longest: usize,
    some_end_in_a_digit: bool,
}

impl LastCells {
    /// Takes the last cell of a row. An error if it is torn. If it may be, `file` gets a note.
    pub fn check(
        &mut self,
        cell: &str,
        line: TextLine,
        file: &mut FileState,
    ) -> Result<(), String> {
        if !line.unterminated {
            self.shortest = Some(self.shortest.unwrap_or(usize::MAX).min(cell.len()));
            self.longest = self.longest.max(cell.len());
            self.some_end_in_a_digit |= cell.ends_with(|c: char| c.is_ascii_digit());
            return Ok(());
        }
        let Some(shortest) = self.shortest else { return Ok(()) };
        if ["\"", "]", "%", " W", "iB", "Hz"].iter().any(|end| line.text.trim_end().ends_with(end))
        {
            return Ok(());
        }
        let ends_in_a_digit = cell.ends_with(|c: char| c.is_ascii_digit() || c == '.');
        let has_lost_its_unit = ends_in_a_digit && !self.some_end_in_a_digit && self.longest > 0;
        if cell.len() < shortest || has_lost_its_unit {
            return Err(CUT_SHORT.to_owned());
        }
        // A shorter number looks the same as one that was cut.
        if ends_in_a_digit && cell.len() < self.longest {
            let note = "has no line end, so its last number may be cut short";
            file.note(format!("line {} {note}", line.number));
        }
        Ok(())
    }
}
