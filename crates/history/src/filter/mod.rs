//! Which rows a command that reads logs is about.

mod processes;
mod stays;
mod values;

use std::sync::Arc;

pub use self::processes::ProcessFilter;
pub use self::stays::{GpuStay, Stays};
pub use self::values::{FlagValues, Seen, Values};
pub use model::host_pattern::HostPattern;
use model::range::Range;
use model::rows::{AnyRow, Table, with_row};
use model::selection::GpuChoice;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub range: Range,
    pub hosts: Values<HostPattern>,
    pub gpus: Values<GpuChoice>,
    pub processes: ProcessFilter,
    /// Where and when the chosen processes were, once a first reading has found out. Events then
    /// pass if they happened there, whoever they name.
    pub stays: Option<Arc<Stays>>,
    /// Whether `stays` also narrows the tables that have no owners, such as `gpus`.
    pub only_held: bool,
    /// By table: whether a row in the range has been put to this filter.
    pub tables_in_range: [Seen; Table::COUNT],
}

impl Filter {
    /// Whether it picks among processes. Tables that have no owners stay whole, unless `only_held`.
    pub fn picks_processes(&self) -> bool {
        !self.processes.is_empty()
    }

    /// The same hosts and GPUs, with everyone's processes, in `range`.
    pub fn of_everyone(&self, range: Range) -> Self {
        Self { range, hosts: self.hosts.clone(), gpus: self.gpus.clone(), ..Self::default() }
    }

    /// Whether `accepts` looks at this column, besides the times.
    pub fn needs(&self, column: &str) -> bool {
        if self.processes.needs(column) {
            return true;
        }
        let has_stays = self.stays.is_some();
        match column {
            "host" => has_stays || !self.hosts.is_empty(),
            "gpu_index" | "gpu_uuid" => has_stays || !self.gpus.is_empty(),
            "mig_uuid" => has_stays,
            _ => false,
        }
    }

    /// For ruling out a file by its name. Unlike a row, that does not count as a match.
    pub fn accepts_host(&self, host: &str) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|pattern| pattern.matches(host))
    }

    pub fn takes_all(&self) -> bool {
        *self == Self::default()
    }

    /// Whether rows in the range pass or fail by their text and whole numbers alone.
    pub fn judges_alike_rows_alike(&self) -> bool {
        self.stays.is_none() && self.processes.accounts.is_empty()
    }

    pub fn accepts(&self, row: AnyRow<'_>) -> bool {
        let (table, place) = (row.table(), row.place());
        if !self.range.contains(place.start) {
            return false;
        }
        self.tables_in_range[table as usize].set();
        // Every list sees the row, so that no value is blamed for what another ruled out.
        let has_host = self.hosts.accept(|pattern| pattern.matches(place.host));
        let index = place.gpu_index.and_then(|index| u32::try_from(index).ok());
        // An event that names no GPU concerns them all.
        let is_host_wide = table == Table::Events && index.is_none() && place.gpu_uuid.is_empty();
        let has_gpu = is_host_wide || self.gpus.accept(|gpu| gpu.matches(index, place.gpu_uuid));
        let has_process = !self.picks_processes() || self.concerns_the_processes(row);
        has_host && has_gpu && has_process
    }

    fn concerns_the_processes(&self, row: AnyRow<'_>) -> bool {
        let is_during_a_stay = || self.stays.as_ref().is_some_and(|stays| stays.include(row));
        if !row.table().has_owners() {
            return !self.only_held || is_during_a_stay();
        }
        let is_theirs = with_row!(row, row => self.processes.accepts(row));
        is_theirs || row.table() == Table::Events && is_during_a_stay()
    }

    pub fn has_seen(&self, table: Table) -> bool {
        self.tables_in_range[table as usize].get()
    }
}
