//! Reads each cell of another tool's log by its column's meaning.

use super::fields::Field;
use super::layout::Bound;
use super::sample::{GpuId, Label, Measure, Names, Values};
use crate::model::text;
use crate::model::throttle::Reasons;
use crate::store::read::cell::unit::Quantity;
use crate::store::read::cell::{Spelling, Unreadable, number};

/// A sample, as far as its cells have been read.
#[derive(Default)]
pub struct Draft {
    pub gpu: GpuId,
    pub names: Names,
    pub pid: Option<i64>,
    pub reasons: Reasons,
    pub known_reasons: Reasons,
    pub values: Values,
}

impl Draft {
    pub fn take(
        &mut self,
        column: &Bound,
        cell: &str,
        spelling: &mut Spelling,
    ) -> Result<(), Unreadable> {
        let field = column.meaning.field;
        if number::is_unknown(cell) {
            return Ok(());
        }
        let mut read = |cell, quantity| {
            number::read(cell, quantity, column.meaning.scale, &mut spelling.decimal_mark)
        };
        let mut whole = |cell| match read(cell, Quantity::Count)? {
            Some(value) if value >= 0.0 && value.fract() == 0.0 => Ok(value as i64),
            _ => Err(Unreadable),
        };
        // No-break spaces come of copying from a web page.
        let tidied = || text::clean(text::strip_formula_guard(&cell.replace('\u{a0}', " ")));
        let keep = |slot: &mut Label| slot.offer(tidied);
        match field {
            Field::Time | Field::Date | Field::Elapsed | Field::Unused => {}
            Field::Host => keep(&mut self.gpu.host),
            Field::GpuName => keep(&mut self.names.gpu),
            Field::Serial => keep(&mut self.names.serial),
            Field::Driver => keep(&mut self.names.driver),
            Field::ProcessName => keep(&mut self.names.process),
            Field::ProcessKind => keep(&mut self.names.kind),
            Field::User => keep(&mut self.names.user),
            Field::Pid => self.pid = Some(whole(cell)?),
            Field::Gpu if is_bus_id(cell) => keep(&mut self.gpu.bus),
            Field::Gpu if is_uuid(cell, &column.name) => keep(&mut self.gpu.uuid),
            Field::Gpu => match index_in(cell) {
                Some(index) => {
                    self.gpu.index = Some(
                        whole(index).ok().filter(|index| *index < MOST_GPUS).ok_or(Unreadable)?,
                    )
                }
                None if column.name.eq_ignore_ascii_case("index") => return Err(Unreadable),
                None => keep(&mut self.names.gpu),
            },
            Field::Value(measure) => {
                let cell = if measure == Measure::Pstate {
                    cell.trim_start_matches(['P', 'p'])
                } else {
                    cell
                };
                match read(cell, measure.quantity())? {
                    Some(value) if value > measure.most() => return Err(Unreadable),
                    Some(value) if value >= 0.0 => self.values.offer(measure, value),
                    // Scripts write -1 for what they could not read.
                    _ => {}
                }
            }
            Field::ReasonMask => {
                let hexadecimal = cell.strip_prefix("0x").or(cell.strip_prefix("0X"));
                let mask = hexadecimal
                    .map_or_else(|| cell.parse(), |digits| u64::from_str_radix(digits, 16));
                self.reasons |= Reasons(mask.map_err(|_| Unreadable)?);
                self.known_reasons = Reasons(u64::MAX);
            }
            Field::Reason(reason) => {
                let active = match cell.to_lowercase().replace('\u{a0}', " ").as_str() {
                    "active" | "on" | "true" | "yes" => true,
                    "not active" | "off" | "false" | "no" => false,
                    _ => read(cell, Quantity::Percent)? > Some(0.0),
                };
                self.reasons |= if active { reason } else { Reasons::default() };
                self.known_reasons |= reason;
            }
        }
        Ok(())
    }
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
    (["", "gpu", "cuda", "card", "nvidia"].contains(&prefix.as_str()) && number::is_numeric(number))
        .then_some(number)
}
