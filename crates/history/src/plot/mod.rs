//! Frames into time series that are small enough to draw, and the drawing of them.
//!
//! A [`Track`] keeps one GPU's readings, holders and faults in bins that widen as its history grows.
//! Two folds fill tracks: [`History`] for the report's page, and [`Lines`] for `gpulogd plot`. A
//! track's `view` thins it to what there is room for.
//!
//! [`chart`] draws such series with plotters, and is the only drawing there is. A [`Picture`] is a
//! set of charts with its titles, which `svg` and `terminal` lay out.

pub mod axis;
pub(crate) mod bins;
pub mod chart;
mod curve;
pub mod drawing;
mod events;
mod holders;
mod lines;
mod picture;
mod readings;
mod svg;
mod terminal;
#[cfg(test)]
mod tests;
mod track;
mod view;

use anyhow::Result;
use model::block::Name;
use model::periods::Period;
use model::rows::{ActivityRow, EventRow, GpuColumn, GpuRow, ProcessColumn, ProcessRow, Table};

pub use self::curve::Curve;
use self::drawing::Events;
pub use self::lines::{Lines, Subject};
pub use self::picture::{MOST_LINES, Picture};
pub use self::readings::Usage;
pub use self::svg::POINTS as SVG_POINTS;
pub use self::terminal::{Screen, block};
pub use self::track::{Track, readings_of};
use crate::frames::{Fold, Frame, Roster, Stay, WHOLE_HOST};
use crate::source::ColumnSet;

/// The most bins for one GPU, and for all together unless that leaves each with too few.
const MOST_BINS: usize = 1500;
const MOST_BINS_IN_ALL: usize = 250_000;
const FEWEST_BINS: usize = 24;

pub struct History {
    show_commands: bool,
    /// Set where only some processes are of interest: the time in which they ran.
    focus: Option<Period>,
    span: Option<Period>,
    /// The one that is being read.
    host: HostTracks,
    hosts: Vec<HostTracks>,
    pub events: Events,
    /// False if the GPUs' rows say that there were none, rather than not saying.
    pub may_have_had_processes: bool,
}

struct HostTracks {
    name: Name,
    /// By position in the roster.
    gpus: Vec<Track>,
    /// Has the faults that name no GPU.
    whole: Track,
}

impl Default for HostTracks {
    fn default() -> Self {
        Self { name: Name::default(), gpus: Vec::new(), whole: Track::new(MOST_BINS) }
    }
}

impl History {
    /// Unless `show_commands` is set, it keeps no process's arguments.
    /// With a `focus`, it keeps only that time, and only the GPUs that chosen processes held.
    pub fn new(show_commands: bool, focus: Option<Period>) -> Self {
        let (span, host, hosts, events, may_have_had_processes) = Default::default();
        Self { show_commands, focus, span, host, hosts, events, may_have_had_processes }
    }
}

impl Fold for History {
    fn wanted(&self) -> ColumnSet {
        use ProcessColumn as P;
        Stay::with_columns(Track::with_columns(ColumnSet::default()))
            .with(&[GpuColumn::process_count])
            .with(&[P::user, P::job, P::process_name, P::gpu_time_s, P::idle_time_s])
            .with(if self.show_commands { &[P::command][..] } else { &[] })
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        self.may_have_had_processes |=
            frame.rows::<GpuRow>().any(|row| row.process_count() != Some(0));
        frame.chosen::<EventRow>().for_each(|event| self.events.add(event.to_row()));
        if frame.span.is_none() {
            return Ok(());
        }
        let HostTracks { gpus, whole, .. } = &mut self.host;
        gpus.resize_with(frame.roster.gpus().len(), || Track::new(MOST_BINS));
        let is_in_focus =
            |span: Period| self.focus.is_none_or(|it| span.end > it.start && span.start < it.end);
        for row in frame.rows::<GpuRow>().filter(|row| is_in_focus(row.period)) {
            gpus[row.gpu].add_gpu(row, row.throttled_s(), &[]);
        }
        // A display server has its GPU open, but is charged nothing.
        for row in frame.rows::<ProcessRow>().filter(|row| row.gpu_time_s() != Some(0.0)) {
            let span = Stay::period_of(row, frame.table(Table::Events));
            if row.is_chosen || is_in_focus(span) {
                gpus[row.gpu].add_process(row, self.show_commands, span);
            }
        }
        for row in frame.rows::<ActivityRow>().filter(|row| is_in_focus(row.period)) {
            gpus[row.gpu].add_activity(row, row.period.part(row.duration_s(), true));
        }
        for event in frame.chosen::<EventRow>() {
            let track = if event.gpu == WHOLE_HOST { &mut *whole } else { &mut gpus[event.gpu] };
            events::fault(event).into_iter().for_each(|fault| track.add_fault(fault));
        }
        Ok(())
    }

    fn end(&mut self, roster: &Roster) -> Result<()> {
        let mut host = HostTracks { name: roster.host().clone(), ..std::mem::take(&mut self.host) };
        host.gpus.iter_mut().zip(roster.gpus()).for_each(|(track, gpu)| track.gpu = gpu.clone());
        host.gpus.retain(|track| track.span.is_some());
        self.span = host
            .gpus
            .iter()
            .chain([&host.whole])
            .map(|track| track.span)
            .fold(None, Period::around);
        self.hosts.push(host);
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.span = Period::around(self.span, other.span);
        self.hosts.extend(other.hosts);
        self.events.merge(other.events);
        self.may_have_had_processes |= other.may_have_had_processes;
        let count: usize = self.hosts.iter().map(|host| host.gpus.len()).sum();
        let most = (MOST_BINS_IN_ALL / count.max(1)).clamp(FEWEST_BINS, MOST_BINS);
        for HostTracks { gpus, whole, .. } in &mut self.hosts {
            gpus.iter_mut()
                .chain([whole])
                .for_each(|it| it.widen_for(self.span.unwrap_or_default(), most));
        }
        Ok(())
    }
}
