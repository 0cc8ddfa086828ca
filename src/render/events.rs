//! Events, whole, as lines for people or as JSON.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use model::column::Cell;
use model::rows::{EventRow, Row};
use model::text::escape_controls;
use model::zone::Zone;

const TITLES: [&str; 7] = ["Time", "Host", "GPU", "Severity", "Event", "User", "Job"];
/// One odd cell should not push every message off the screen. It is still shown whole.
const WIDEST_COLUMN: usize = 40;

/// The widths of the columns before the message, which is last and has no limit.
pub struct EventColumns {
    widths: [usize; TITLES.len()],
    zone: Zone,
}

impl EventColumns {
    pub fn new(zone: Zone) -> Self {
        Self { widths: TITLES.map(str::len), zone }
    }

    pub fn make_room_for(&mut self, event: &EventRow) {
        let cells = self.cells(event);
        for (width, cell) in self.widths.iter_mut().zip(cells) {
            *width = cell.chars().count().min(WIDEST_COLUMN).max(*width);
        }
    }

    pub fn header(&self) -> String {
        self.aligned(TITLES.map(str::to_owned), "Message")
    }

    pub fn line(&self, event: &EventRow) -> String {
        self.aligned(self.cells(event), &escape_controls(&event.message))
    }

    fn cells(&self, event: &EventRow) -> [String; TITLES.len()] {
        let time = event.timestamp.map(|time| self.zone.show(time)).unwrap_or_default();
        let gpu = event.gpu_index.map_or(event.gpu_uuid.clone(), |index| index.to_string());
        let cells =
            [&time, &event.host, &gpu, &event.severity, &event.event, &event.user, &event.job];
        cells
            .map(|cell| if cell.is_empty() { "-".to_owned() } else { escape_controls(cell).into() })
    }

    fn aligned(&self, cells: [String; TITLES.len()], message: &str) -> String {
        let mut line = String::new();
        for (cell, width) in cells.iter().zip(self.widths) {
            line += &format!("{cell:width$}  ");
        }
        (line + message).trim_end().to_owned()
    }
}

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
