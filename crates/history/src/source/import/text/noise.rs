//! Lines that are not rows, and what terminals and scripts add to those that are.

use super::cells::Separator;
use super::header::HeaderCutter;
use crate::source::import::cell::number::{is_numeric, is_unknown};
use crate::source::import::cell::spelling::Choice;
use crate::source::import::cell::time::{self, Stamp};

const SUMMING_UP: [&str; 6] = ["total", "totals", "sum", "average", "mean", "grand total"];

/// Rules, empty rows, comments, code fences, and what `nvidia-smi` says when there is nothing.
pub fn is_decoration(line: &str) -> bool {
    let line = line.trim_ascii();
    line.chars().all(|c| " \t,;|\"-=*_+:~.─━═—".contains(c))
        || line == "^C"
        || is_windows_prompt(line)
        || ["#", "\"#", "```", "sep=", "No running ", "---", "===", "***"]
            .iter()
            .any(|start| line.starts_with(start))
}

/// A batch file repeats each of its commands, as in `C:\logs>date /T`.
fn is_windows_prompt(line: &str) -> bool {
    line.get(1..3) == Some(":\\") && line.contains('>')
}

/// A row that someone added below the data.
pub fn is_total(line: &str) -> bool {
    let first = line.split([',', ';', '\t', '|']).next().unwrap_or_default();
    let word = first.trim_matches([' ', '"']);
    SUMMING_UP.iter().any(|total| word.eq_ignore_ascii_case(total))
}

pub fn starts_with_a_digit(line: &str) -> bool {
    line.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit())
}

pub fn has_words(line: &str) -> bool {
    line.split(|c: char| !c.is_alphabetic()).any(|word| word.len() >= 3)
}

/// How many cells a line has if it looks like a row of readings, rather than a title.
pub fn cells_of_data(line: &str, cutter: &mut HeaderCutter) -> Option<usize> {
    let is_value = |cell: &str| is_numeric(cell) || !cell.is_empty() && is_unknown(cell);
    for cells in cutter.cuts(line) {
        let values = cells.iter().filter(|cell| is_value(cell)).count();
        let is_data = match cells.separator {
            Separator::Blanks => values * 2 > cells.len() || is_value(line.trim()),
            Separator::Byte(_) => cells.len() > 1 && values > 0 && values * 4 >= cells.len(),
        };
        if is_data {
            return Some(cells.len());
        }
    }
    None
}

/// The line without what a terminal, a web page, an input method or a joined file added, if they
/// added anything: colour codes, no-break spaces, full-width forms and spaces before quotes.
pub fn tidy(line: &str) -> Option<String> {
    let (mut tidied, mut chars) = (String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => drop(chars.find(char::is_ascii_alphabetic)),
            '\u{feff}' => {}
            '\u{a0}' | '\u{3000}' => tidied.push(' '),
            '！'..='～' => {
                tidied.extend(char::from_u32(u32::from(c) - u32::from('！') + u32::from('!')));
            }
            _ => tidied.push(c),
        }
    }
    let tidied = tidied.replace(", \"", ",\"");
    if tidied == line { None } else { Some(tidied) }
}

/// The line with a comma after its time, if `echo "$(date) $(nvidia-smi …)"` or a container's log
/// put the time into the first cell.
pub fn part_time(line: &str) -> Option<String> {
    const LONGEST_CELL: usize = 120;
    let is_time = |text: &str| {
        let stamp = time::read(text, &mut Choice::new(None));
        stamp.is_some_and(|stamp| !matches!(stamp, Stamp::Number(_) | Stamp::Day(_)))
    };
    let (first, _) = line.split_once(',')?;
    if first.len() > LONGEST_CELL || !first.contains(':') || is_time(first) {
        return None;
    }
    for (at, _) in first.rmatch_indices(' ') {
        let time = first[..at].trim_matches([' ', '[', ']', ':', '-', '|']);
        let starts_a_cell = first[at + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '[');
        if starts_a_cell && is_time(time) {
            return Some(format!("{time},{}", &line[at..]));
        }
    }
    None
}
