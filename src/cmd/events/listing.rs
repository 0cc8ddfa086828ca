//! Takes events from any core in any order, and writes them in time order.

use std::io::{self, Write};
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Error, Result};

use crate::cli::events::{EventsArgs, EventsFormat};
use history::events::EventColumns;
use history::fold::{ColumnSet, Fold};
use history::sort::{Key, RowSorter};
use model::column::Field;
use model::csv_line;
use model::event::Severity;
use model::json_line::json_row;
use model::rows::{AnyRow, EventRow, Table};
use model::zone::Zone;

pub struct Listing {
    least_severity: Severity,
    format: EventsFormat,
    state: Mutex<State>,
}

struct State {
    waiting: RowSorter,
    columns: EventColumns,
    has_header: bool,
}

impl Listing {
    pub fn new(args: &EventsArgs, zone: Zone) -> Self {
        let state =
            State { waiting: sorter(), columns: EventColumns::new(zone), has_header: false };
        Self { least_severity: args.severity, format: args.format, state: Mutex::new(state) }
    }

    pub fn add(&self, event: &EventRow) -> Result<()> {
        if Severity::of_cell(&event.severity) < self.least_severity {
            return Ok(());
        }
        let mut state = self.state();
        if self.format == EventsFormat::Table {
            state.columns.make_room_for(event);
        }
        let mut key = Key::default();
        key.push([event.timestamp.cell(), event.host.cell()]);
        state.waiting.push(&mut key, AnyRow::Event(event))
    }

    /// Visits the events that were added since the last call, and returns their number.
    pub fn take_each(&self, mut visit: impl FnMut(&EventRow) -> io::Result<()>) -> Result<usize> {
        let mut sorted = mem::replace(&mut self.state().waiting, sorter()).finish()?;
        let (all, mut count) = (Default::default(), 0);
        for event in sorted.take::<EventRow>(&all) {
            visit(&event?)?;
            count += 1;
        }
        Ok(count)
    }

    /// [`Self::take_each`], a line each, under a header the first time.
    pub fn write_lines(&self, out: &mut impl Write) -> Result<usize> {
        if self.format == EventsFormat::Csv && !mem::replace(&mut self.state().has_header, true) {
            out.write_all(csv_line::header::<EventRow>().as_bytes())?;
        }
        self.take_each(|event| match self.format {
            EventsFormat::Table => {
                let mut state = self.state();
                if !mem::replace(&mut state.has_header, true) {
                    writeln!(out, "{}", state.columns.header())?;
                }
                writeln!(out, "{}", state.columns.line(event))
            }
            EventsFormat::Csv => {
                let mut line = Vec::new();
                csv_line::push_row(&mut line, event);
                out.write_all(&line)
            }
            EventsFormat::Json => writeln!(out, "{}", json_row(event)),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn sorter() -> RowSorter {
    RowSorter::new(&std::env::temp_dir())
}

type EventVisitor<'a> = &'a (dyn Fn(&EventRow) -> Result<()> + Sync);

/// Visits the events of the logs, up to the first visit that fails.
pub struct EachEvent<'a> {
    visit: EventVisitor<'a>,
    /// How many to pass over at the start, which makes sense for a single file only.
    skipped: u64,
    read: u64,
    failure: Option<Error>,
}

impl<'a> EachEvent<'a> {
    pub fn new(visit: EventVisitor<'a>) -> Self {
        Self { visit, skipped: 0, read: 0, failure: None }
    }

    pub fn after(self, skipped: u64) -> Self {
        Self { skipped, ..self }
    }

    /// Returns how many were read.
    pub fn finish(self) -> Result<u64> {
        self.failure.map_or(Ok(self.read), Err)
    }
}

impl Fold for EachEvent<'_> {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with_all(Table::Events)
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let AnyRow::Event(event) = row else { return };
        self.read += 1;
        if self.read > self.skipped && self.failure.is_none() {
            self.failure = (self.visit)(event).err();
        }
    }

    fn merge(&mut self, other: Self) {
        self.read += other.read;
        self.failure = self.failure.take().or(other.failure);
    }
}
