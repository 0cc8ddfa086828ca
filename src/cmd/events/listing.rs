//! Writes events as lines, under a header the first time.

use std::io::Write;
use std::mem;

use anyhow::Result;
use history::events::EventColumns;
use history::export::chunks::{Chunk, Chunks, Gathering};
use history::export::merge::{merged, typed_rows};
use history::source::Logs;
use history::spool::scratch;
use model::block::View;
use model::csv_line;
use model::event::Severity;
use model::json_line::json_row;
use model::rows::{EventRow, Table};

use crate::cli::events::{EventsArgs, EventsFormat};
use crate::cmd::logs;

/// The events that pass the filters.
pub fn read(args: &EventsArgs, logs: &Logs) -> Result<Vec<Chunk>> {
    let keeps = &|row: View<'_>| {
        let event = row.typed::<EventRow>();
        let is_named = args.event.is_empty() || args.event.iter().any(|it| **it == **event.event());
        is_named && Severity::of_cell(event.severity()) >= args.severity
    };
    let gathering = Gathering { keeps, ..Gathering::new(&[Table::Events], logs, &scratch(None)) };
    Ok(logs::fold(logs, || Chunks::new(&gathering))?.all)
}

pub fn in_order(chunks: &[Chunk]) -> impl Iterator<Item = Result<EventRow>> {
    typed_rows(merged(chunks.iter()))
}

pub struct Listing {
    format: EventsFormat,
    columns: EventColumns,
    has_header: bool,
}

impl Listing {
    pub fn new(args: &EventsArgs) -> Self {
        Self {
            format: args.format,
            columns: EventColumns::new(args.logs.timezone),
            has_header: false,
        }
    }

    /// Leaves out those for which `is_new` does not hold.
    pub fn write(
        &mut self,
        chunks: &[Chunk],
        mut is_new: impl FnMut(&EventRow) -> bool,
        out: &mut impl Write,
    ) -> Result<()> {
        if self.format == EventsFormat::Table {
            let had_jobs = self.columns.has_jobs;
            in_order(chunks)
                .try_for_each(|event| event.map(|it| self.columns.make_room_for(&it)))?;
            self.has_header &= had_jobs == self.columns.has_jobs;
        }
        if self.format == EventsFormat::Csv && !mem::replace(&mut self.has_header, true) {
            out.write_all(csv_line::header::<EventRow>().as_bytes())?;
        }
        for event in in_order(chunks).filter(|event| event.as_ref().map_or(true, &mut is_new)) {
            let event = event?;
            match self.format {
                EventsFormat::Table => {
                    if !mem::replace(&mut self.has_header, true) {
                        writeln!(out, "{}", self.columns.header())?;
                    }
                    writeln!(out, "{}", self.columns.line(&event))?;
                }
                EventsFormat::Csv => {
                    let mut line = Vec::new();
                    csv_line::push_row(&mut line, &event);
                    out.write_all(&line)?;
                }
                EventsFormat::Json => writeln!(out, "{}", json_row(&event))?,
            }
        }
        Ok(out.flush()?)
    }
}
