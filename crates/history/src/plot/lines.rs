//! The fold behind `gpulogd plot`: the tracks of every GPU, or of some runs.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use model::event::EventKind;
use model::mean::{Mean, accumulate};
use model::periods::{Period, SECOND};
use model::rows::{
    ActivityColumn, ActivityRow, EventRow, GpuRow, HostColumn, HostRow, ProcessColumn, ProcessRow,
    RunColumn, RunRow, Table,
};

use super::{Curve, Track, Usage, events};
use crate::frames::{Entry, Fold, Frame, Gpu, NOTICED_WITHIN, Roster, Stay, WHOLE_HOST};
use crate::runs::utilization::{self, MOST_OF_THE_TIME};
use crate::runs::{PeakTogether, Run, Runs};
use crate::source::ColumnSet;

/// Bins for each track while there are few, and once there are many.
const FINE_BINS: usize = 3000;
const COARSE_BINS: usize = 400;
const MOST_FINE_PARTS: usize = 64;
/// A mark in an inner loop would otherwise pile up.
const MOST_PHASES: usize = 500;

/// The runs to draw, and when each had each GPU.
pub struct Subject<'a> {
    pub(super) all: &'a Runs,
    /// Each with the time that is drawn. Its start is 0 on the axis.
    pub(super) runs: Vec<(&'a Run, Period)>,
    /// By position in the list of GPUs, and then in `runs`.
    stays: HashMap<usize, BTreeMap<usize, Stay>>,
}

impl<'a> Subject<'a> {
    pub fn new(all: &'a Runs, chosen: &[&'a Run]) -> Self {
        let mut subject = Self { all, runs: Vec::new(), stays: HashMap::default() };
        for (number, run) in chosen.iter().enumerate() {
            let mut first_use = run.span.end;
            for stay in all.stays_of(run).filter(|stay| stay.is_chosen) {
                let of_gpu = subject.stays.entry(stay.gpu).or_default();
                let known = of_gpu.entry(number).or_insert_with(|| stay.stay.clone());
                known.hold(stay.span());
                first_use = first_use.min(stay.span().start);
            }
            // A notebook's kernel may be days older than its first use of a GPU.
            let is_mostly_without = first_use - run.span.start > 3 * (run.span.end - first_use);
            let start = if is_mostly_without { first_use } else { run.span.start };
            subject.runs.push((run, Period { start, ..run.span }));
        }
        subject
    }

    pub fn span(&self) -> Option<Period> {
        self.runs.iter().map(|(_, span)| *span).reduce(Period::joined)
    }
}

/// What is drawn of one GPU or one host, for one run or for everyone.
pub(super) struct Part {
    /// Its position among the subject's runs, or 0.
    pub run: usize,
    /// That of a host's part names only the host.
    pub gpu: Gpu,
    pub is_host: bool,
    pub readings: Track,
    /// The memory and the utilization that the run's processes have by their own rows.
    pub processes: Track,
    /// Whether other processes were on the GPU with the run.
    pub is_shared: bool,
    /// Rows without dates are laid end to end, and this is where the next one starts.
    next_start: i64,
}

/// Where some of a GPU's rows go.
struct Window<'a> {
    run: usize,
    /// Only this time is drawn.
    period: Period,
    origin: i64,
    stay: Option<&'a Stay>,
}

impl Window<'_> {
    const ALL: Period = Period { start: i64::MIN, end: i64::MAX };

    /// The part of `period` that is drawn, on the axis.
    fn place(&self, period: Period) -> Option<Period> {
        let (start, end) = (period.start.max(self.period.start), period.end.min(self.period.end));
        // A row or a stay may be a mere instant.
        let is_instant = period.start == period.end || self.period.start == self.period.end;
        let is_inside = start < end || start == end && is_instant;
        is_inside.then(|| Period { start: start - self.origin, end: end - self.origin })
    }
}

pub struct Lines<'a> {
    pub(super) subject: Option<&'a Subject<'a>>,
    /// Whether the GPUs' rows may be missing, or lack what the processes' rows have.
    needs_processes: bool,
    /// The host's, by run and by position in its roster.
    open: BTreeMap<(usize, usize), Part>,
    pub(super) parts: Vec<Part>,
    /// Each with its run and its start.
    pub(super) phases: Vec<(usize, i64, String)>,
    pub(super) longest_row: i64,
    pub(super) has_dates: bool,
    /// Whether some rows have neither a date nor a length, and are counted instead.
    pub(super) counts_rows: bool,
}

impl<'a> Lines<'a> {
    pub fn new(subject: Option<&'a Subject<'a>>, needs_processes: bool) -> Self {
        let (open, parts, phases, longest_row, has_dates, counts_rows) = Default::default();
        Self { subject, needs_processes, open, parts, phases, longest_row, has_dates, counts_rows }
    }

    fn part(&mut self, run: usize, gpu: usize) -> &mut Part {
        self.open.entry((run, gpu)).or_insert_with(|| Part {
            run,
            gpu: Gpu::default(),
            is_host: gpu == WHOLE_HOST,
            readings: Track::new(FINE_BINS),
            processes: Track::new(FINE_BINS),
            is_shared: false,
            next_start: 0,
        })
    }

    fn windows(&self, frame: &Frame<'_>, gpu: usize) -> Vec<Window<'a>> {
        let Some(subject) = self.subject else {
            return vec![Window { run: 0, period: Window::ALL, origin: 0, stay: None }];
        };
        let window = |run: usize, stay: Option<&'a Stay>| {
            let drawn = subject.runs[run].1;
            Window { run, period: stay.map_or(drawn, Stay::span), origin: drawn.start, stay }
        };
        if gpu == WHOLE_HOST {
            let is_here = |run| subject.all.hosts_of(run).any(|part| part.host == *frame.host);
            let runs = subject.runs.iter().enumerate().filter(|(_, (run, _))| is_here(run));
            return runs.map(|(run, _)| window(run, None)).collect();
        }
        let position = subject.all.gpus.position(&frame.roster[gpu]);
        let stays = position.and_then(|position| subject.stays.get(&position));
        stays.into_iter().flatten().map(|(run, stay)| window(*run, Some(stay))).collect()
    }

    fn add_gpu(&mut self, frame: &Frame<'_>, gpu: usize, window: &Window<'_>) {
        let subject = self.subject;
        let is_own = |row: &Entry<'_, ProcessRow>| {
            row.is_chosen
                && subject
                    .is_none_or(|it| it.all.has_process(it.runs[window.run].0, frame.host, row.row))
        };
        let when = |row: &Entry<'_, ProcessRow>| Stay::period_of(*row, frame.table(Table::Events));
        let (own, mut others): (Vec<_>, Vec<_>) =
            frame.rows::<ProcessRow>().filter(|row| row.gpu == gpu).partition(is_own);
        others.retain(|row| &**row.kind() != "graphics");
        let mut shares = Vec::new();
        for rows in own.chunk_by(|one, next| one.period == next.period) {
            let share = Share::of(frame, rows);
            let period = rows.iter().map(when).reduce(Period::joined);
            if let Some(span) = period.and_then(|period| window.place(period)) {
                let part = self.part(window.run, gpu);
                part.processes.add_own(span, share.memory_mib, share.util_pct);
                let is_beside = |row: &Entry<'_, ProcessRow>| {
                    window.place(when(row)).is_some_and(|it| it.overlap(span) > SECOND)
                };
                part.is_shared |= others.iter().any(is_beside);
            }
            shares.push((rows[0].period, share));
        }

        for row in frame.rows::<GpuRow>().filter(|row| row.gpu == gpu) {
            let Some(period) = window.place(row.period) else { continue };
            let fraction = period.millis().max(1) as f64 / row.period.millis().max(1) as f64;
            self.longest_row = self.longest_row.max(row.period.millis());
            let mut own = Vec::new();
            if let Some((_, share)) = shares.iter().find(|(its, _)| *its == row.period)
                && fraction < MOST_OF_THE_TIME
            {
                let power_w =
                    share.power_w.map(|watts| watts.min(row.power_max_w().unwrap_or(watts)));
                // The row's peaks are the run's unless someone else had the GPU too.
                let peak = |highest: Option<f64>| highest.filter(|_| others.is_empty());
                own = vec![
                    (Curve::Utilization, share.gpu_util_pct, peak(row.gpu_util_max_pct())),
                    (Curve::Power, power_w, peak(row.power_max_w())),
                ];
            }
            let throttled_s = row.throttled_s().map(|seconds| seconds * fraction);
            let track = &mut self.part(window.run, gpu).readings;
            track.add_gpu(Entry { period, ..row }, throttled_s, &own);
        }
        for row in frame.rows::<ActivityRow>().filter(|row| row.gpu == gpu) {
            let is_its = window.stay.is_none_or(|stay| stay.is_in_reach_of(row.mig_uuid()));
            let span = window.place(row.period.part(row.duration_s(), true));
            let Some(span) = span.filter(|_| is_its) else { continue };
            let track = &mut self.part(window.run, gpu).readings;
            track.add_activity(row, span);
            if !row.mig_uuid().is_empty() {
                track.add_own(span, None, row.active_pct());
            }
        }
    }

    fn add_host(&mut self, frame: &Frame<'_>, window: &Window<'_>) {
        let Some(subject) = self.subject else {
            for row in frame.rows::<HostRow>() {
                self.part(0, WHOLE_HOST)
                    .readings
                    .add_usage(Usage::of_host(row), row.period.part(row.duration_s(), true));
            }
            return;
        };
        let id = &subject.runs[window.run].0.label.id;
        for row in frame.rows::<RunRow>().filter(|row| row.run_id() == id) {
            if let Some(span) = window.place(row.period) {
                self.part(window.run, WHOLE_HOST).readings.add_run(row, span);
            }
        }
    }

    fn add_event(&mut self, frame: &Frame<'_>, event: Entry<'_, EventRow>) {
        for window in self.windows(frame, event.gpu) {
            let label = self.subject.map(|subject| &subject.runs[window.run].0.label);
            let is_of_a_run = event.is(EventKind::Phase) || event.is(EventKind::OomKill);
            let is_its = match window.stay {
                _ if is_of_a_run => label.is_none_or(|label| label.owns(event.row)),
                Some(stay) => stay.is_in_reach_of(event.mig_uuid()),
                None => true,
            };
            let (at, Period { start, end }) = (event.period.start, window.period);
            if !is_its || at < start && !is_of_a_run || at > end.saturating_add(NOTICED_WITHIN) {
                continue;
            }
            let at = at.clamp(start, end) - window.origin;
            if event.is(EventKind::Phase) && self.phases.len() < MOST_PHASES {
                self.phases.push((window.run, at, event.message().to_string()));
            } else if let Some(mut fault) = events::fault(event) {
                fault.at = at;
                self.part(window.run, event.gpu).readings.add_fault(fault);
            }
        }
    }

    /// A log without dates is one frame, whose rows are in the order of the file.
    fn add_undated(&mut self, frame: &Frame<'_>) {
        for row in frame.rows::<GpuRow>() {
            self.counts_rows |= row.duration_s().is_none();
            let millis = row.duration_s().map_or(SECOND, |it| (it.clamp(0.0, 1e6) * 1e3) as i64);
            let part = self.part(0, row.gpu);
            let period = Period { start: part.next_start, end: part.next_start + millis };
            part.next_start = period.end;
            part.readings.add_gpu(Entry { period, ..row }, row.throttled_s(), &[]);
        }
    }
}

/// What some processes had of one GPU in one row.
struct Share {
    memory_mib: Option<f64>,
    util_pct: Option<f64>,
    /// The GPU's, while they had it.
    gpu_util_pct: Option<f64>,
    power_w: Option<f64>,
}

impl Share {
    fn of(frame: &Frame<'_>, rows: &[Entry<'_, ProcessRow>]) -> Self {
        let (mut memory, mut gpu_util) = (PeakTogether::default(), Mean::default());
        let (mut busy, mut energy_j, mut gpu_time_s) = (None, None, None);
        for row in rows {
            memory.add(*row);
            gpu_util.add(utilization::while_there(frame, *row), row.gpu_time_s().unwrap_or(0.0));
            accumulate(&mut busy, row.sm_util_pct());
            accumulate(&mut energy_j, row.energy_j());
            accumulate(&mut gpu_time_s, row.gpu_time_s());
        }
        let power_w = match (energy_j, gpu_time_s) {
            (Some(joules), Some(seconds)) if seconds > 0.0 => Some(joules / seconds),
            _ => None,
        };
        let util_pct = busy.map(|pct| pct.min(100.0));
        Self {
            memory_mib: memory.at_least_mib,
            util_pct,
            gpu_util_pct: gpu_util.get_pct(),
            power_w,
        }
    }
}

impl Fold for Lines<'_> {
    fn wanted(&self) -> ColumnSet {
        use {ActivityColumn as A, HostColumn as H, ProcessColumn as P, RunColumn as R};
        let mut wanted =
            Track::with_columns(ColumnSet::default()).with(&[A::mig_uuid, A::active_pct]);
        if self.subject.is_some() || self.needs_processes {
            wanted = utilization::with_columns(Stay::with_columns(wanted)).with(&[
                P::kind,
                P::gpu_memory_mib,
                P::gpu_memory_max_mib,
                P::energy_j,
            ]);
        }
        match self.subject {
            Some(_) => wanted
                .with(&[R::run_id, R::run_start, R::duration_s, R::cpu_time_s, R::cpu_limit_pct])
                .with(&[R::ram_mib, R::ram_max_mib, R::ram_limit_mib]),
            None => wanted.with(&[H::duration_s, H::cpu_count, H::cpu_util_pct]).with(&[
                H::ram_used_mib,
                H::ram_used_max_mib,
                H::ram_total_mib,
            ]),
        }
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        if frame.span.is_none() {
            // They come last, and have no place on an axis of dates.
            if !self.has_dates && self.subject.is_none() {
                self.add_undated(frame);
            }
            return Ok(());
        }
        self.has_dates = true;
        for gpu in 0..frame.roster.gpus().len() {
            self.windows(frame, gpu).iter().for_each(|window| self.add_gpu(frame, gpu, window));
        }
        self.windows(frame, WHOLE_HOST).iter().for_each(|window| self.add_host(frame, window));
        frame.rows::<EventRow>().for_each(|event| self.add_event(frame, event));
        Ok(())
    }

    fn end(&mut self, roster: &Roster) -> Result<()> {
        for ((_, gpu), part) in std::mem::take(&mut self.open) {
            let host = Gpu { host: roster.host().clone(), ..Gpu::default() };
            self.parts.push(Part { gpu: roster.gpus().get(gpu).cloned().unwrap_or(host), ..part });
        }
        Ok(())
    }

    fn merge(&mut self, mut other: Self) -> Result<()> {
        if other.has_dates && !self.has_dates {
            std::mem::swap(self, &mut other);
        }
        if self.has_dates != other.has_dates {
            return Ok(());
        }
        let has_several_hosts = !self.parts.is_empty() && !other.parts.is_empty();
        self.parts.extend(other.parts);
        if has_several_hosts && self.parts.len() > MOST_FINE_PARTS {
            for track in self.parts.iter_mut().flat_map(|it| [&mut it.readings, &mut it.processes])
            {
                track.widen_for(track.span.unwrap_or_default(), COARSE_BINS);
            }
        }
        self.phases.extend(other.phases);
        self.counts_rows |= other.counts_rows;
        self.longest_row = self.longest_row.max(other.longest_row);
        Ok(())
    }
}
