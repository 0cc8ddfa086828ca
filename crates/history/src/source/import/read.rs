//! The last pass over a file, which gives its rows.

use anyhow::Result;

use super::Survey;
use super::format::{Parsed, Refusal};
use super::scan::scan;
use super::series::arrange::Arranger;
use super::series::intervals::Intervals;
use crate::source::{ColumnSet, Decoder, LogFile};
use model::rows::AnyRow;

/// Visits every row. Columns that are not `wanted` may be left unknown. Warns of the lines that
/// were lost, and of what else the reader of a report should know.
pub fn read(
    Decoder { hints, warnings, progress, .. }: &Decoder<'_>,
    input: &LogFile,
    Survey { recipe, refusal, .. }: &Survey,
    wanted: ColumnSet,
    visit: &mut dyn FnMut(AnyRow<'_>),
) -> Result<()> {
    let mut arranger = Arranger::new(&recipe.series);
    let mut intervals = Intervals::new(&recipe.series, &input.host, hints.assume_interval);
    let lines = input.lines(progress)?;
    let found = scan(input, lines, hints, &recipe.text, wanted, &mut |parsed| match parsed {
        Parsed::Row(row) => visit(row),
        Parsed::Observation(observation) => {
            arranger.push(observation, &mut |next| intervals.add(next, visit));
        }
    })?;
    arranger.finish(&mut |next| intervals.add(next, visit));
    intervals.finish(visit);

    let is_lost = found.tables.is_empty() && !found.is_empty() && found.damage.count == 0;
    let (mut damage, mut notes) = (found.damage, found.notes);
    if is_lost {
        damage.add(1, "no header that gpulogd knows, so the whole file is lost");
    }
    if found.refusal == Some(Refusal::UnknownTable) {
        notes.push("passed over a table that this release does not know".to_owned());
    }
    notes.extend(recipe.text.left_out.iter().map(|column| column.note.clone()));
    if found.spelling.date_order.overrules(hints.date_order) {
        notes.push("--date-order was not followed: some dates only fit the other order".to_owned());
    }
    if found.spelling.decimal_mark.overrules(hints.decimal_mark) {
        notes.push("--decimal-mark was not followed: some numbers only fit the other".to_owned());
    }
    notes.extend(recipe.series.notes.iter().cloned());
    notes.extend(arranger.note());
    damage.merge(arranger.damage);
    if let (Some(Refusal::Because(why)), 1..) = (refusal, damage.holes) {
        notes.push(why.clone());
    }
    warnings.damage(&input.path, &damage);
    notes.into_iter().for_each(|note| warnings.note(&input.path, note));
    Ok(())
}
