//! Reads a line of one of gpulogd's own tables, whatever has become of its columns.

use chrono::{DateTime, TimeDelta, Utc};

use super::fill::{Binding, fill};
use super::layout::squash;
use super::parser::Context;
use crate::model::column::Row;
use crate::model::file_name::Table;
use crate::model::fold::AnyRow;
use crate::model::rows::{EventRow, GpuRow, MigRow, ProcessRow};
use crate::store::read::cell::Spelling;
use crate::store::read::text::split::Cuts;

/// The latest row of each table. Reusing them spares an allocation for each cell of text.
#[derive(Default)]
pub struct Latest {
    pub gpu: GpuRow,
    pub process: ProcessRow,
    pub mig: MigRow,
    pub event: EventRow,
}

/// Runs `$body` with `$row` as the latest row of a table.
macro_rules! with_row {
    ($latest:expr, $table:expr, |$row:ident| $body:expr) => {
        match $table {
            Table::Gpus => {
                let $row = &mut $latest.gpu;
                $body
            }
            Table::Processes => {
                let $row = &mut $latest.process;
                $body
            }
            Table::Mig => {
                let $row = &mut $latest.mig;
                $body
            }
            Table::Events => {
                let $row = &mut $latest.event;
                $body
            }
        }
    };
}

impl Latest {
    #[inline]
    pub fn of(&self, table: Table) -> AnyRow<'_> {
        match table {
            Table::Gpus => AnyRow::Gpu(&self.gpu),
            Table::Processes => AnyRow::Process(&self.process),
            Table::Mig => AnyRow::Mig(&self.mig),
            Table::Events => AnyRow::Event(&self.event),
        }
    }
}

pub struct OwnLayout {
    pub table: Table,
    /// Each column's name, and its place in a line.
    places: Vec<(&'static str, Option<usize>)>,
    bindings: Vec<Binding>,
    /// The fewest cells that a row has.
    pub least: usize,
    lacks_a_time: bool,
}

impl OwnLayout {
    pub fn of(names: &[String]) -> Option<Self> {
        let names: Vec<_> = names.iter().map(|name| squash(name)).collect();
        let has = |wanted: &[&str]| wanted.iter().any(|name| names.contains(&squash(name)));
        let table = if has(&["event"]) && has(&["severity", "message"]) && has(&["timestamp"]) {
            Table::Events
        } else if !has(&["interval_start", "duration_s", "gpu_time_s"]) {
            return None;
        } else if has(&["pid", "process_id", "user", "gpu_time_s"]) {
            Table::Processes
        } else if has(&["mig_uuid", "profile", "gpu_instance"]) {
            Table::Mig
        } else {
            Table::Gpus
        };
        let columns = with_row!(Latest::default(), table, |row| names_of(row));
        let place = |name| (name, names.iter().position(|found| *found == squash(name)));
        let places: Vec<_> = columns.into_iter().map(place).collect();
        let least = places.iter().filter_map(|(_, cell)| *cell).max()? + 1;
        let layout = Self { table, places, bindings: Vec::new(), least, lacks_a_time: false };
        let known = layout.known_names();
        let about_gpus = has(&["gpu_uuid", "gpu_index", "gpu_time_s", "interval_start"]);
        (about_gpus && (known >= 8 || known >= 3 && known * 2 > names.len())).then_some(layout)
    }

    pub fn known_names(&self) -> usize {
        self.places.iter().filter(|(_, cell)| cell.is_some()).count()
    }

    /// Chooses the columns to read. Returns those that are wanted and missing.
    pub fn bind(&mut self, context: &Context<'_>, latest: &mut Latest) -> Vec<&'static str> {
        let is_timing = |name: &str| matches!(name, "timestamp" | "interval_start" | "duration_s");
        self.lacks_a_time =
            self.places.iter().any(|(name, cell)| is_timing(name) && cell.is_none());
        let mut missing = Vec::new();
        for (column, &(name, cell)) in self.places.iter().enumerate() {
            let wanted =
                context.wanted.has_column(self.table, column) || context.filter.needs(name);
            match cell {
                Some(cell) if wanted || self.lacks_a_time && is_timing(name) => {
                    self.bindings.push(Binding { cell, column, previous: None });
                }
                None if wanted => missing.push(name),
                _ => {}
            }
        }
        with_row!(latest, self.table, |row| {
            *row = Default::default();
            context.host.clone_into(&mut row.host);
        });
        missing
    }

    #[inline]
    pub fn read(
        &mut self,
        line: &[u8],
        cuts: &Cuts,
        spelling: &mut Spelling,
        latest: &mut Latest,
    ) -> Result<(), String> {
        if !self.lacks_a_time {
            return with_row!(latest, self.table, |row| fill(
                row,
                &mut self.bindings,
                line,
                cuts,
                spelling
            ));
        }
        macro_rules! fill_and_complete {
            ($row:expr) => {{
                ($row.interval_start, $row.timestamp, $row.duration_s) = (None, None, None);
                self.bindings.iter_mut().for_each(|binding| binding.previous = None);
                fill(&mut $row, &mut self.bindings, line, cuts, spelling)?;
                complete(&mut $row.interval_start, &mut $row.timestamp, &mut $row.duration_s);
            }};
        }
        match self.table {
            Table::Gpus => fill_and_complete!(latest.gpu),
            Table::Processes => fill_and_complete!(latest.process),
            Table::Mig => fill_and_complete!(latest.mig),
            Table::Events => fill(&mut latest.event, &mut self.bindings, line, cuts, spelling)?,
        }
        Ok(())
    }
}

fn names_of<R: Row>(_: &R) -> Vec<&'static str> {
    R::COLUMNS.iter().map(|column| column.name).collect()
}

/// Works out whichever of the three is missing.
fn complete(
    start: &mut Option<DateTime<Utc>>,
    end: &mut Option<DateTime<Utc>>,
    seconds: &mut Option<f64>,
) {
    let length = TimeDelta::milliseconds((seconds.unwrap_or(0.0) * 1e3).round() as i64);
    match (*start, *end) {
        (None, Some(end)) => *start = end.checked_sub_signed(length),
        (Some(start), None) => *end = start.checked_add_signed(length),
        (Some(start), Some(end)) => *seconds = Some((end - start).as_seconds_f64().max(0.0)),
        (None, None) => {}
    }
}
