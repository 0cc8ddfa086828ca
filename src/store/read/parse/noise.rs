//! Lines that are not rows, and that nobody would miss.

use crate::store::read::cell::Choice;
use crate::store::read::cell::number::{is_numeric, is_unknown};
use crate::store::read::cell::time::{self, Stamp};
use crate::store::read::text::split::{Cuts, Separator};

const SUMMING_UP: [&str; 6] = ["total", "totals", "sum", "average", "mean", "grand total"];

/// Rules, empty rows, comments, code fences, and what `nvidia-smi` says when there is nothing.
pub fn is_decoration(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.iter().all(|byte| b" \t,;|\"-=*_+:".contains(byte))
        || line == b"^C"
        || [&b"#"[..], b"\"#", b"```", b"sep=", b"No running "]
            .iter()
            .any(|start| line.starts_with(start))
}

/// A row that someone added below the data.
pub fn is_total(line: &[u8]) -> bool {
    let first = line.split(|byte| b",;\t|".contains(byte)).next().unwrap_or_default();
    let word = first.trim_ascii().strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
    let word = word.unwrap_or(first).trim_ascii();
    SUMMING_UP.iter().any(|total| word.eq_ignore_ascii_case(total.as_bytes()))
}

/// How many cells a line has if it looks like a row of readings, rather than a title.
pub fn cells_of_data(line: &[u8]) -> Option<usize> {
    let mut cuts = Cuts::default();
    let mut count = |separator| {
        cuts.find(line, separator);
        let is_value = |cell: &str| is_numeric(cell) || !cell.is_empty() && is_unknown(cell);
        let values = cuts.texts(line).filter(|cell| is_value(cell)).count();
        let is_data = match separator {
            Separator::Blanks => {
                values * 2 > cuts.len() || is_value(String::from_utf8_lossy(line).trim())
            }
            Separator::Byte(_) => cuts.len() > 1 && values > 0 && values * 4 >= cuts.len(),
        };
        is_data.then_some(cuts.len())
    };
    Separator::ALL.into_iter().find_map(&mut count)
}

/// Whether the line's first lone quote ends a cell. In a torn row it starts one.
pub fn closes_a_cell(line: &[u8]) -> bool {
    let mut rest = line;
    while let Some(at) = memchr::memchr(b'"', rest) {
        match rest.get(at + 1) {
            Some(b'"') => rest = &rest[at + 2..],
            next => return next.is_none_or(|byte| b",;\t|".contains(byte)),
        }
    }
    false
}

/// The line without what a terminal, a web page or an input method added, if they added anything:
/// colour codes, no-break spaces and full-width forms.
pub fn tidy(line: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(line).ok()?;
    let (mut tidied, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => drop(chars.find(char::is_ascii_alphabetic)),
            '\u{a0}' | '\u{3000}' => tidied.push(' '),
            '！'..='～' => {
                tidied.extend(char::from_u32(u32::from(c) - u32::from('！') + u32::from('!')))
            }
            _ => tidied.push(c),
        }
    }
    (tidied != text).then(|| tidied.into_bytes())
}

/// The line with a comma after its time, if `echo "$(date) $(nvidia-smi …)"` or a container's log
/// put the time into the first cell.
pub fn part_time(line: &[u8]) -> Option<Vec<u8>> {
    const LONGEST_CELL: usize = 120;
    let text = str::from_utf8(line).ok()?;
    let first = text.split_once(',').filter(|(first, _)| first.len() <= LONGEST_CELL)?.0;
    let is_time = |text: &str| {
        let stamp = time::read(text, &mut Choice::new(None));
        stamp.is_some_and(|stamp| !matches!(stamp, Stamp::Number(_) | Stamp::Day(_)))
    };
    if !first.contains(':') || is_time(first) {
        return None;
    }
    first.rmatch_indices(' ').find_map(|(at, _)| {
        let time = first[..at].trim_matches([' ', '[', ']', ':', '-', '|']);
        let starts_a_cell = first[at + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '[');
        (starts_a_cell && is_time(time)).then(|| format!("{time},{}", &text[at..]).into_bytes())
    })
}
