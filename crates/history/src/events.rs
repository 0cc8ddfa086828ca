//! Events, whole, as lines for people.

use model::rows::EventRow;
use model::text::escape_controls;
use model::zone::Zone;

const TITLES: [&str; 7] = ["Time", "Host", "GPU", "Severity", "Event", "User", "Job"];
/// One odd cell should not push every message off the screen. It is still shown whole.
const WIDEST_COLUMN: usize = 40;

/// The widths of the columns before the message, which is last and has no limit.
pub struct EventColumns {
    widths: [usize; TITLES.len()],
    /// The last column is left out until an event names a job.
    pub has_jobs: bool,
    zone: Zone,
}

impl EventColumns {
    pub fn new(zone: Zone) -> Self {
        Self { widths: TITLES.map(str::len), has_jobs: false, zone }
    }

    pub fn make_room_for(&mut self, event: &EventRow) {
        self.has_jobs |= !event.job.is_empty();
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
        for (cell, width) in
            cells.iter().zip(self.widths).take(TITLES.len() - usize::from(!self.has_jobs))
        {
            line += &format!("{cell:width$}  ");
        }
        (line + message).trim_end().to_owned()
    }
}
