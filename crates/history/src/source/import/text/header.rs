//! A line, taken as the names of columns.

use super::cells::{LineCells, Separator, is_a_jobs_output};
use crate::source::import::cell::number::is_numeric;
use crate::source::import::cell::time;
use crate::source::import::columns::meaning;

#[derive(Clone)]
pub struct Header {
    /// Without the empty ones at its end.
    pub names: Vec<String>,
    pub separator: Separator,
    /// With those.
    pub width: usize,
    /// How many cells a time took that a script put before the header, and so before each row.
    pub prefix: usize,
    /// Whether each line starts with its source, as `pdsh` and `srun --label` write `node1: `.
    pub labelled: bool,
}

impl Header {
    pub fn new(mut names: Vec<String>, separator: Separator) -> Self {
        let width = names.len();
        while names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        Self { names, separator, width, prefix: 0, labelled: false }
    }

    pub fn has_numbers(&self) -> bool {
        self.names.iter().any(|name| is_numeric(name))
    }

    pub fn is_prose(&self) -> bool {
        self.names.iter().any(|name| name.contains('`') || name.split_whitespace().count() > 8)
    }

    /// Without the time or label that a script put before it. `None` if the rest is no header.
    pub fn without_prefix(mut self) -> Option<Self> {
        let first = self.names.first()?;
        self.prefix = match self.separator {
            Separator::Blanks => self.names.iter().position(|n| n.starts_with('#')).unwrap_or(0),
            Separator::Byte(_) if first.contains(':') && time::is_time(first) => 1,
            Separator::Byte(_) => 0,
        };
        if self.prefix > 0 && !time::is_time(&self.names[..self.prefix].join(" ")) {
            return None;
        }
        let has_lone_mark = self.separator == Separator::Blanks && self.names[self.prefix] == "#";
        let skipped = self.prefix + usize::from(has_lone_mark);
        self.names.drain(..skipped);
        self.width -= skipped;
        let names = self.names.iter().map(String::as_str);
        if self.has_numbers() || is_a_jobs_output(names, self.names.len()) {
            return None;
        }
        if let Some((_, name)) = self.names.first()?.rsplit_once(": ")
            && meaning::of_name(name).is_some()
        {
            (self.names[0], self.labelled) = (name.to_owned(), true);
        }
        if self.is_prose() { None } else { Some(self) }
    }
}

/// Cuts lines at each separator in turn.
pub struct HeaderCutter([LineCells; Separator::ALL.len()]);

impl Default for HeaderCutter {
    fn default() -> Self {
        Self(Separator::ALL.map(LineCells::new))
    }
}

impl HeaderCutter {
    /// The line as each separator in it cuts it. The comma stands for a single column too.
    pub fn cuts<'a>(&'a mut self, line: &'a str) -> impl Iterator<Item = &'a LineCells> {
        self.0.iter_mut().filter_map(|cells| {
            let is_cut = cells.cut(line).is_ok()
                && (cells.len() > 1
                    || matches!(cells.separator, Separator::Byte(b',') | Separator::Blanks));
            if is_cut { Some(&*cells) } else { None }
        })
    }

    pub fn headers(&mut self, line: &str) -> Vec<Header> {
        let names = |cells: &LineCells| cells.iter().map(|name| name.trim().to_owned()).collect();
        self.cuts(line).map(|cells| Header::new(names(cells), cells.separator)).collect()
    }
}

/// A column's name without its case, spaces and punctuation.
pub fn squash(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
