//! Recognises a header, and so what the lines below it hold.

use super::own::OwnLayout;
use crate::model::file_name::Table;
use crate::store::read::cell::number::is_numeric;
use crate::store::read::foreign::ForeignLayout;
use crate::store::read::text::split::{Cuts, Separator};

/// Ample for every field that `nvidia-smi` has.
const LONGEST_HEADER: usize = 32 << 10;

pub enum Columns {
    Own(OwnLayout),
    Foreign(ForeignLayout),
}

pub struct Layout {
    pub separator: Separator,
    pub columns: Columns,
    /// The header's, without empty ones at its end.
    pub width: usize,
}

impl Layout {
    /// The reading of `line` that knows the most of its names, if any makes it a header.
    pub fn recognise(line: &[u8], given: &[String]) -> Option<Self> {
        if line.len() > LONGEST_HEADER {
            return None;
        }
        let mut cuts = Cuts::default();
        let layouts = Separator::ALL.into_iter().filter_map(|separator| {
            cuts.find(line, separator);
            let mut names: Vec<String> =
                cuts.texts(line).map(|name| name.trim().to_owned()).collect();
            let width = names.len();
            while names.last().is_some_and(String::is_empty) {
                names.pop();
            }
            let own = || OwnLayout::of(&names).filter(|_| separator != Separator::Blanks);
            let columns = match own().filter(|_| !names.iter().any(|name| is_numeric(name))) {
                Some(own) => Columns::Own(own),
                None => {
                    Columns::Foreign(ForeignLayout::of_header(&names, width, separator, given)?)
                }
            };
            Some(Self { separator, columns, width })
        });
        layouts
            .max_by_key(|layout| (layout.known_names(), layout.separator == Separator::Byte(b',')))
    }

    pub fn tables(&self) -> Vec<Table> {
        match &self.columns {
            Columns::Own(own) => vec![own.table],
            Columns::Foreign(foreign) => foreign.tables(),
        }
    }

    fn known_names(&self) -> usize {
        match &self.columns {
            Columns::Own(own) => own.known_names(),
            Columns::Foreign(foreign) => foreign.known_names(),
        }
    }
}

/// A column's name without its case, spaces and punctuation.
pub fn squash(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
