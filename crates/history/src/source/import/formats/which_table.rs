//! Which of gpulogd's tables a header is of, though columns were added, dropped or moved.
//!
//! All of it follows from the tables' columns, so a new table needs nothing here.

use std::cmp::Reverse;
use std::path::Path;

use crate::source::import::cell::unit::Quantity;
use crate::source::import::text::header::squash;
use model::column::{Kind, Merge};
use model::file_name::FileName;
use model::rows::{ABSENT, Table};

/// They say when and where a row belongs, so they tell nothing of what it holds.
const PLACE_COLUMNS: [&str; 7] =
    ["timestamp", "interval_start", "duration_s", "host", "gpu_index", "gpu_uuid", "mig_uuid"];

#[derive(Debug, PartialEq, Eq)]
pub enum HeaderOf {
    Known(Table),
    /// A table of gpulogd's that this release does not have.
    UnknownTable,
    SomethingElse,
}

pub fn of_header(names: &[String], path: &Path, named: Option<Table>) -> HeaderOf {
    let squashed: Vec<_> = names.iter().map(|name| squash(name)).collect();
    let has = |name: &str| squashed.contains(&squash(name));
    // Every line that is no row comes here, and most can be dismissed at once.
    if !squashed
        .iter()
        .any(|name| ["time", "start", "duration"].iter().any(|part| name.contains(part)))
    {
        return HeaderOf::SomethingElse;
    }
    if let Some(table) = Table::ALL.into_iter().find(|table| table.column_names() == names) {
        return HeaderOf::Known(table);
    }
    if unknown_in_name(path).is_some() && ["timestamp", "host", "gpu_uuid"].into_iter().all(has) {
        return HeaderOf::UnknownTable;
    }
    let likeness = |table: &Table| {
        let columns = || table.columns().iter();
        let found = columns().filter(|it| has(it.name)).count();
        let missing_keys = columns().filter(|it| it.merge == Merge::Key && !has(it.name)).count();
        (Some(*table) == named, found, Reverse(missing_keys))
    };
    let candidates = Table::ALL.into_iter().filter(|table| may_be_of(*table, names, has, named));
    match candidates.max_by_key(likeness) {
        Some(table) => HeaderOf::Known(table),
        None if has("interval_start") && (has("gpu_uuid") || has("host")) => HeaderOf::UnknownTable,
        None => HeaderOf::SomethingElse,
    }
}

/// The table in a name such as the recorder gives, if this release does not have that table.
pub fn unknown_in_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let (table, rest) = name.split_once('-')?;
    let is_word = table.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let fits_the_scheme = FileName::parse(&format!("{}-{rest}", Table::ALL[0].name())).is_some();
    if is_word && fits_the_scheme && FileName::parse(name).is_none() { Some(table) } else { None }
}

/// Whether a header has enough of a table. `named` is the table in the file's name.
fn may_be_of(
    table: Table,
    names: &[String],
    has: impl Fn(&str) -> bool,
    named: Option<Table>,
) -> bool {
    let is_content = |name: &str| !PLACE_COLUMNS.contains(&name);
    let found: Vec<_> = table.columns().iter().filter(|column| has(column.name)).collect();
    let content: Vec<_> = found.iter().filter(|column| is_content(column.name)).collect();
    let is_known = |name: &str| found.iter().any(|column| squash(column.name) == squash(name));
    let others: Vec<_> = names.iter().filter(|name| !is_known(name)).collect();

    // It needs what sets the table apart from another tool's samples.
    let names_a_gpu = has("gpu_uuid") || has("gpu_index");
    let has_place = names_a_gpu || table.common().gpu_uuid == ABSENT && has("host");
    let is_ours = if table.has_intervals() {
        // No tool's samples have a length, or a share of one.
        let has_share = content.iter().any(|column| column.name.ends_with("_time_s"));
        let is_mostly_known = found.len() >= 8 || found.len() >= 3 && found.len() > others.len();
        has("interval_start") || is_mostly_known && (has_share || has("duration_s") && has_place)
    } else {
        let only_here = content.iter().filter(|column| tables_with(column.name) == 1);
        has("timestamp") && only_here.count() >= 2 && (names_a_gpu || others.is_empty())
    };
    if !is_ours {
        return false;
    }
    // With most of the table there, whatever else the header has was added to it.
    if content.len() * 3 >= table.columns().iter().filter(|it| is_content(it.name)).count() * 2 {
        return true;
    }
    // Figures are what is measured, rather than names and numbers of things.
    let has_unit = |name: &str| Quantity::of_column(name) != Quantity::Count;
    let figures = content.iter().filter(|column| {
        column.kind == Kind::Decimal
            || matches!(column.merge, Merge::Sum | Merge::Mean | Merge::Max)
            || has_unit(column.name)
    });
    match (figures.count(), others.iter().filter(|name| has_unit(name)).count()) {
        (0, 0) => content.len() > others.len() || named == Some(table),
        (figures, other_figures) => figures > other_figures,
    }
}

fn tables_with(column: &str) -> usize {
    Table::ALL.iter().filter(|table| table.column_names().contains(&column)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_is_known_with_its_columns_moved_one_dropped_and_one_added() {
        for table in Table::ALL {
            for dropped in table.column_names() {
                let kept = table.column_names().into_iter().rev().filter(|name| *name != dropped);
                let names: Vec<_> = kept.chain(["user", "Remarks"]).map(str::to_owned).collect();
                // Its only time cannot be spared.
                let expected = match dropped {
                    "timestamp" if !table.has_intervals() => HeaderOf::SomethingElse,
                    _ => HeaderOf::Known(table),
                };
                assert_eq!(of_header(&names, Path::new("Book1.csv"), None), expected, "{dropped}");
            }
        }
    }
}
