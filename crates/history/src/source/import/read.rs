//! The last pass over a file, which gives its rows.

use anyhow::Result;

use super::format::{Parsed, Refusal};
use super::input::{Hints, ImportFile};
use super::scan::Scan;
use super::series::arrange::Arranger;
use super::series::intervals::Intervals;
use super::survey::Recipe;
use crate::source::ColumnSet;
use crate::source::log_lines::Damage;
use model::rows::AnyRow;

/// Visits every row. Columns that are not `wanted` may be left unknown. Returns the lines that were
/// lost, and what else the reader of a report should know.
pub fn read<'a>(
    input: &'a ImportFile<'a>,
    hints: &'a Hints,
    recipe: &Recipe,
    wanted: ColumnSet,
    visit: &mut dyn FnMut(AnyRow<'_>),
) -> Result<(Damage, Vec<String>)> {
    let mut arranger = Arranger::new(&recipe.series);
    let mut intervals = Intervals::new(&recipe.series, input.host, hints.assume_interval);
    let scan = Scan::run(input, hints, &recipe.text, wanted, &mut |parsed| match parsed {
        Parsed::Row(row) => visit(row),
        Parsed::Observation(observation) => {
            arranger.push(observation, &mut |next| intervals.add(next, visit));
        }
    })?;
    arranger.finish(&mut |next| intervals.add(next, visit));
    intervals.finish(visit);

    let is_lost = scan.tables.is_empty() && !scan.is_empty() && scan.damage.count == 0;
    let (mut damage, mut notes) = (scan.damage, scan.file.notes);
    if is_lost {
        damage.add(1, "no header that gpulogd knows, so the whole file is lost");
    }
    if scan.refusal == Some(Refusal::UnknownTable) {
        notes.push("passed over a table that this release does not know".to_owned());
    }
    notes.extend(recipe.text.left_out.iter().map(ToString::to_string));
    if scan.file.spelling.date_order.overrules(hints.date_order) {
        notes.push("--date-order was not followed: some dates only fit the other order".to_owned());
    }
    if scan.file.spelling.decimal_mark.overrules(hints.decimal_mark) {
        notes.push("--decimal-mark was not followed: some numbers only fit the other".to_owned());
    }
    notes.extend(recipe.series.notes.iter().cloned());
    notes.extend(arranger.note());
    damage.merge(arranger.damage);
    Ok((damage, notes))
}
