//! Folds rows, in any order, into a history that is small enough to draw.

mod bins;
pub mod drawing;
mod events;
mod holders;
mod readings;
#[cfg(test)]
mod tests;
mod track;
mod view;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use self::bins::Spell;
use self::track::{Track, covered};
use crate::filter::ProcessFilter;
use crate::fold::{ColumnSet, Fold};
use crate::plot::drawing::{Events, Millis, Span};
use model::rows::{ActivityRow, AnyRow, GpuRow, Place, ProcessRow, Row, Table};

/// The most bins for one GPU, and for all together unless that leaves each with too few.
const MOST_BINS: usize = 1500;
const MOST_BINS_IN_ALL: usize = 250_000;
const FEWEST_BINS: usize = 24;

pub struct History {
    show_commands: bool,
    /// Set where only some processes are of interest: the time in which they ran.
    focus: Option<Span>,
    span: Option<Span>,
    /// Of every bin. It grows with the span and with the number of GPUs.
    width: Millis,
    hosts: BTreeMap<String, Vec<Track>>,
    tracks: usize,
    events: Events,
    may_have_had_processes: bool,
}

impl History {
    /// Unless `show_commands` is set, it keeps no process's arguments.
    /// With a `focus`, it keeps only that time, and only the GPUs that processes held.
    pub fn new(show_commands: bool, focus: Option<Span>) -> Self {
        Self {
            show_commands,
            focus,
            span: None,
            width: bins::NARROWEST,
            hosts: BTreeMap::new(),
            tracks: 0,
            events: Events::default(),
            may_have_had_processes: false,
        }
    }

    /// False if the GPUs' rows say that there were none, rather than not saying.
    pub fn may_have_had_processes(&self) -> bool {
        self.may_have_had_processes
    }

    pub fn events(&self) -> &Events {
        &self.events
    }

    pub fn add(&mut self, row: AnyRow<'_>) {
        let place = row.place();
        match row {
            AnyRow::Gpu(row) => {
                self.may_have_had_processes |= row.process_count != Some(0);
                let Some(whole) = covered(place, None, true) else { return };
                if !self.is_in_focus(whole) {
                    return;
                }
                let (track, width) = self.track(place, whole);
                track.add_gpu(row, whole, width);
            }
            AnyRow::Process(row) => {
                let Some(span) = held(row) else { return };
                let show_commands = self.show_commands;
                let (track, width) = self.track(place, span);
                track.add_process(row, show_commands, span, width);
            }
            AnyRow::Activity(row) => {
                if let Some(span) = covered(place, row.duration_s, true)
                    && self.is_in_focus(span)
                {
                    let (track, width) = self.track(place, span);
                    track.add_activity(row, span, width);
                }
            }
            AnyRow::Event(row) => {
                events::keep_if_recent(&mut self.events, row);
                let Some(fault) = events::fault(row) else { return };
                let (track, width) = self.track(place, Span { from: fault.at, to: fault.at });
                track.faults.add(fault.at, width, fault);
            }
            _ => {}
        }
    }

    /// Notes that a process which is not of interest had the GPU open, and nothing else about it.
    fn add_other(&mut self, row: &ProcessRow) {
        if let Some(span) = held(row)
            && self.is_in_focus(span)
        {
            let (track, width) = self.track(row.as_any().place(), span);
            track.others.spread(span, width, |piece, _| Spell::throughout(piece));
        }
    }

    fn is_in_focus(&self, span: Span) -> bool {
        self.focus.is_none_or(|focus| span.to > focus.from && span.from < focus.to)
    }

    /// The track of a row's GPU and the width of its bins, which are made ready to hold `span`.
    fn track(&mut self, place: Place<'_>, span: Span) -> (&mut Track, Millis) {
        if !self.hosts.contains_key(place.host) {
            self.hosts.insert(place.host.to_owned(), Vec::new());
        }
        let found = self.hosts[place.host].iter().position(|track| track.is_at(place));
        self.tracks += usize::from(found.is_none());
        self.make_room(span);
        let tracks = self.hosts.get_mut(place.host).expect("it was just inserted");
        let position = found.unwrap_or_else(|| {
            tracks.push(Track::new(place));
            tracks.len() - 1
        });
        (&mut tracks[position], self.width)
    }

    fn make_room(&mut self, span: Span) {
        let span = *self.span.insert(self.span.map_or(span, |known| known.joined(span)));
        let most = (MOST_BINS_IN_ALL / self.tracks).clamp(FEWEST_BINS, MOST_BINS) as Millis;
        let before = self.width;
        while span.length() > self.width * most {
            self.width = bins::wider_than(self.width);
        }
        if self.width != before {
            self.hosts.values_mut().flatten().for_each(|track| track.widen(self.width));
        }
    }
}

/// When a process held its GPU. A display server has it open, but is charged nothing.
fn held(row: &ProcessRow) -> Option<Span> {
    if row.gpu_time_s == Some(0.0) {
        return None;
    }
    covered(row.as_any().place(), row.duration_s, row.running != Some(0))
}

impl Fold for History {
    fn wanted(&self) -> ColumnSet {
        let place = ["host", "gpu_index", "gpu_uuid"];
        ColumnSet::default()
            .with::<GpuRow>(&place)
            .with::<GpuRow>(&track::GPU_COLUMNS)
            .with::<ProcessRow>(&place)
            .with::<ProcessRow>(&track::PROCESS_COLUMNS)
            .with::<ProcessRow>(if self.show_commands { &["command"] } else { &[] })
            .with::<ActivityRow>(&place)
            .with::<ActivityRow>(&["duration_s", "sm_active_pct", "tensor_active_pct"])
            .with_all(Table::Events)
    }

    fn add(&mut self, row: AnyRow<'_>) {
        History::add(self, row);
    }

    fn merge(&mut self, _other: Self) {
        unreachable!("all cores share one history");
    }
}

/// Takes everyone's processes, and adds those that `chosen` leaves out to a history.
pub struct OtherProcesses<'a> {
    pub history: &'a Mutex<History>,
    pub chosen: &'a ProcessFilter,
}

impl Fold for OtherProcesses<'_> {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default()
            .with::<ProcessRow>(&["host", "gpu_index", "gpu_uuid"])
            .with::<ProcessRow>(&["running", "duration_s", "gpu_time_s"])
            .with_those(|_, column| self.chosen.needs(column))
    }

    fn add(&mut self, row: AnyRow<'_>) {
        if let AnyRow::Process(row) = row
            && !self.chosen.accepts(row)
        {
            self.history.lock().unwrap_or_else(PoisonError::into_inner).add_other(row);
        }
    }

    fn merge(&mut self, _same: Self) {}
}
