//! Reads a cell of another tool's log by its column's meaning.

use super::map::MappedColumn;
use super::vocabulary::Content;
use crate::source::import::cell::spelling::Spelling;
use crate::source::import::cell::unit::Quantity;
use crate::source::import::cell::{Unreadable, number};
use crate::source::import::series::observation::{Draft, Measure, OptionalText};
use model::text;
use model::throttle::Reasons;

pub fn read_cell(
    draft: &mut Draft,
    column: &MappedColumn,
    cell: &str,
    spelling: &mut Spelling,
) -> Result<(), Unreadable> {
    let content = column.meaning.content;
    if number::is_unknown(cell) {
        return Ok(());
    }
    let mut read = |cell, quantity| {
        number::read(
            cell,
            quantity,
            column.meaning.scale.unwrap_or(1.0),
            &mut spelling.decimal_mark,
        )
    };
    let mut whole = |cell| match read(cell, Quantity::Count)? {
        Some(value) if value >= 0.0 && value.fract() == 0.0 => Ok(value as i64),
        _ => Err(Unreadable),
    };
    // No-break spaces come of copying from a web page.
    let tidied = || text::clean(text::strip_formula_guard(&cell.replace('\u{a0}', " ")));
    let keep = |slot: &mut OptionalText| slot.offer(tidied);
    match content {
        Content::Time | Content::Date | Content::Elapsed | Content::Unused => {}
        Content::Host => keep(&mut draft.gpu.host),
        Content::GpuName => keep(&mut draft.names.gpu),
        Content::Serial => keep(&mut draft.names.serial),
        Content::Driver => keep(&mut draft.names.driver),
        Content::ProcessName => keep(&mut draft.names.process),
        Content::ProcessKind => keep(&mut draft.names.kind),
        Content::User => keep(&mut draft.names.user),
        Content::Pid => draft.pid = Some(whole(cell)?),
        Content::Gpu if is_bus_id(cell) => keep(&mut draft.gpu.bus),
        Content::Gpu if is_uuid(cell, &column.name) => keep(&mut draft.gpu.uuid),
        Content::Gpu => match index_in(cell) {
            Some(index) => match whole(index)? {
                index @ ..MOST_GPUS => draft.gpu.index = Some(index),
                _ => return Err(Unreadable),
            },
            None if column.name.eq_ignore_ascii_case("index") => return Err(Unreadable),
            None => keep(&mut draft.names.gpu),
        },
        Content::Value(measure) => {
            let cell =
                if measure == Measure::Pstate { cell.trim_start_matches(['P', 'p']) } else { cell };
            match read(cell, measure.quantity())? {
                Some(value) if value > measure.most() => return Err(Unreadable),
                Some(value) if value >= 0.0 => draft.values.offer(measure, value),
                // Scripts write -1 for what they could not read.
                _ => {}
            }
        }
        Content::ReasonMask => {
            let hexadecimal = cell.strip_prefix("0x").or(cell.strip_prefix("0X"));
            let mask =
                hexadecimal.map_or_else(|| cell.parse(), |digits| u64::from_str_radix(digits, 16));
            draft.values.reasons |= Reasons(mask.map_err(|_| Unreadable)?);
            draft.values.known_reasons = Reasons(u64::MAX);
        }
        Content::Reason(reason) => {
            let active = match cell.to_lowercase().replace('\u{a0}', " ").as_str() {
                "active" | "on" | "true" | "yes" => true,
                "not active" | "off" | "false" | "no" => false,
                _ => read(cell, Quantity::Percent)? > Some(0.0),
            };
            if active {
                draft.values.reasons |= reason;
            }
            draft.values.known_reasons |= reason;
        }
    }
    Ok(())
}

/// A larger index is a count of rows.
const MOST_GPUS: i64 = 256;

fn is_bus_id(cell: &str) -> bool {
    cell.contains(':')
        && cell.contains('.')
        && cell
            .trim_start_matches("pci:")
            .chars()
            .all(|c| c.is_ascii_hexdigit() || ":.".contains(c))
}

fn is_uuid(cell: &str, column: &str) -> bool {
    let prefixed = cell
        .get(..4)
        .is_some_and(|start| ["GPU-", "MIG-"].contains(&start.to_uppercase().as_str()));
    prefixed || column.to_lowercase().contains("uuid") && !number::is_numeric(cell)
}

/// The number in `0`, `GPU 0` or `cuda:0`.
fn index_in(cell: &str) -> Option<&str> {
    let number = cell.trim_start_matches(|c: char| c.is_ascii_alphabetic() || " :_".contains(c));
    let prefix = cell[..cell.len() - number.len()].trim_end_matches([' ', ':', '_']).to_lowercase();
    let names_a_gpu = ["", "gpu", "cuda", "card", "nvidia"].contains(&prefix.as_str());
    if names_a_gpu && number::is_numeric(number) { Some(number) } else { None }
}
