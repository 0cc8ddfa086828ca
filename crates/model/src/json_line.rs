//! Events and cells as JSON on one line, for the commands and for the `--on-event` program.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use crate::column::Cell;
use crate::rows::{EventRow, Row};
use crate::text::escape_controls;

/// On one line, with the columns as keys, in their order.
pub fn json_row(event: &EventRow) -> String {
    let members =
        EventRow::COLUMNS.iter().map(|column| (column.name, json_value((column.get)(event))));
    json_object(members.collect())
}

pub fn json_object(members: Vec<(&str, Value)>) -> String {
    let members: Vec<_> =
        members.iter().map(|(key, value)| format!("\"{key}\": {value}")).collect();
    format!("{{{}}}", members.join(", "))
}

pub fn json_value(cell: Cell<'_>) -> Value {
    match cell {
        Cell::Unknown | Cell::Text("") => Value::Null,
        Cell::Time(time) => json!(time.to_rfc3339_opts(SecondsFormat::Millis, true)),
        Cell::Integer(value) => json!(value),
        Cell::Decimal(value) => json!(value),
        Cell::Text(text) => json!(escape_controls(text)),
    }
}
