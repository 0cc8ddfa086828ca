//! Notices that a host lacks the rows of one table while its other tables show that it had some.

use std::collections::BTreeSet;

use foldhash::HashSet;
use model::event::EventKind;
use model::periods::{DAY, MINUTE, Period};
use model::rows::{EventRow, GpuColumn, GpuRow, ProcessRow, ReservationRow, Table};

use super::Frame;
use super::piece::{Loaded, Writer};
use crate::source::{ColumnSet, Logs};
use crate::words;

/// The tables are written one after the other, so a crash or a copy can leave one a row short.
const ONE_ROW_SHORT: i64 = 2 * MINUTE;

/// It judges only the tables that are read, and `processes` only where `process_count` is.
#[derive(Default)]
pub struct Gaps {
    gpus: Missing,
    processes: Missing,
    reservations: Missing,
    /// The processes' share of the time that `gpus` lacks.
    unrecorded_s: f64,
    /// Whether `gpus` was found in the recorder's own directory, where its other tables belong.
    is_recorders_directory: bool,
    stretch: Stretch,
    /// Those of the recorder's `gpus` files that have been loaded and are still to come.
    file_starts: BTreeSet<i64>,
    /// The jobs of which the recorder said why they have no reservation.
    excused_jobs: HashSet<u64>,
    /// By GPU: the tables that have a row of it in this frame.
    has_rows: Vec<[bool; Table::COUNT]>,
}

#[derive(Default)]
struct Missing {
    spans: Vec<Period>,
    /// Whether the table has had no rows since the last of them.
    is_open: bool,
    has_had_rows: bool,
}

impl Missing {
    #[inline]
    fn add(&mut self, lacked: Option<Period>, has_rows: bool) {
        self.has_had_rows |= has_rows;
        match (lacked, self.spans.last_mut()) {
            (Some(period), Some(last)) if self.is_open => *last = last.joined(period),
            (Some(period), _) => self.spans.push(period),
            (None, _) => {}
        }
        self.is_open = lacked.is_some() || self.is_open && !has_rows;
    }
}

/// The time of one file, or of a day in a longer one.
///
/// A job may well run without a reservation for a while, so only a whole file's absence is taken for
/// a gap: a stretch in which jobs ran, or through which one stayed reserved, and that has no such row.
#[derive(Default)]
struct Stretch {
    end: i64,
    recorded: Option<Period>,
    has_reservations: bool,
    /// For how long jobs ran before its first reservation.
    millis_with_jobs: i64,
    /// The jobs and pods that were reserved at the end of the last stretch that had any, and when.
    last_reserved: (Vec<u64>, i64),
    /// The stretches since then without any, and without jobs.
    quiet: Option<Period>,
}

impl Gaps {
    pub fn note_gpus(&mut self, Loaded { source, .. }: &Loaded<'_>) {
        if let (Writer::Recorder, Some(name)) = (source.writer, &source.file.name) {
            self.is_recorders_directory |= !source.file.named;
            self.file_starts.insert(name.start.timestamp_millis());
        }
    }

    pub fn add(&mut self, frame: &Frame<'_>, read: &ColumnSet) {
        let is_judged = read.uses(GpuColumn::process_count) && read.has_table(Table::Processes);
        let (true, Some(span)) = (is_judged, frame.span) else { return };
        self.has_rows.clear();
        self.has_rows.resize(frame.roster.gpus().len(), Default::default());
        for table in [Table::Gpus, Table::Processes] {
            frame.table(table).iter().for_each(|it| self.has_rows[it.gpu][table as usize] = true);
        }
        let (mut unlisted, mut unrecorded) = (None, None);
        for gpu in
            frame.rows::<GpuRow>().filter(|it| !self.has_rows[it.gpu][Table::Processes as usize])
        {
            if gpu.process_count() > Some(0) && !gpu.is_another_tools && gpu.period.millis() > 0 {
                unlisted = Period::around(unlisted, Some(gpu.period));
            }
        }
        let has_every_gpu = self.has_rows.iter().all(|it| it[Table::Gpus as usize]);
        for table in [Table::Processes, Table::Reservations].into_iter().filter(|_| !has_every_gpu)
        {
            for entry in frame.table(table) {
                let has_gpu =
                    self.has_rows.get(entry.gpu).is_some_and(|it| it[Table::Gpus as usize]);
                if !has_gpu && !entry.is_another_tools && entry.period.millis() > 0 {
                    unrecorded = Period::around(unrecorded, Some(entry.period));
                    if table == Table::Processes {
                        self.unrecorded_s +=
                            entry.typed::<ProcessRow>().gpu_time_s().unwrap_or(0.0);
                    }
                }
            }
        }
        self.processes.add(unlisted, !frame.table(Table::Processes).is_empty());
        self.gpus.add(unrecorded, !frame.table(Table::Gpus).is_empty());
        if read.has_table(Table::Reservations) {
            self.add_reservations(frame, span);
        }
    }

    fn add_reservations(&mut self, frame: &Frame<'_>, span: Period) {
        let middle = span.start + span.millis() / 2;
        while let Some(&start) = self.file_starts.first().filter(|start| **start <= middle) {
            self.file_starts.remove(&start);
            self.stretch.end = self.stretch.end.min(start);
        }
        if middle >= self.stretch.end {
            self.end_stretch();
            self.stretch.end = (middle.div_euclid(DAY) + 1) * DAY;
        }
        for event in frame.rows::<EventRow>() {
            // An event that names no job is about a pod, and pods' rows name none either.
            if event.is(EventKind::UnreservedUse)
                || event.is(EventKind::ReservationIgnored) && !event.job().is_empty()
            {
                self.excused_jobs.insert(event.job().id());
            }
        }
        let stretch = &mut self.stretch;
        let holders = || frame.rows::<ReservationRow>().map(|it| it.job().or(it.pod()).id());
        if holders().len() > 0 {
            let (before, until) = &stretch.last_reserved;
            let has_stayed = |quiet: &Period| {
                quiet.start <= *until
                    && span.start <= quiet.end
                    && holders().any(|it| before.contains(&it))
            };
            self.reservations.add(stretch.quiet.take().filter(has_stayed), false);
            self.reservations.add(None, true);
            stretch.has_reservations = true;
            // The next file may not have been read yet, so any frame could be its stretch's last.
            stretch.last_reserved.0.clear();
            stretch.last_reserved.0.extend(holders());
            stretch.last_reserved.1 = span.end;
        } else if !stretch.has_reservations {
            let has_jobs = frame.rows::<ProcessRow>().any(|it| {
                !it.job().or(it.pod()).is_empty() && !self.excused_jobs.contains(&it.job().id())
            });
            stretch.millis_with_jobs += if has_jobs { span.millis() } else { 0 };
            stretch.recorded = Period::around(stretch.recorded, Some(span));
        }
    }

    fn end_stretch(&mut self) {
        let ended = std::mem::take(&mut self.stretch);
        self.stretch.last_reserved = ended.last_reserved;
        if ended.millis_with_jobs > ONE_ROW_SHORT && !ended.has_reservations {
            self.reservations.add(ended.recorded, false);
        } else if !ended.has_reservations {
            self.stretch.quiet = Period::around(ended.quiet, ended.recorded);
        }
    }

    /// One for each table that has gaps.
    pub fn warnings(mut self, host: &str, logs: &Logs) -> Vec<String> {
        self.end_stretch();
        let has_file = |table: Table| {
            logs.all_files()
                .any(|file| file.only_host() == Some(host) && file.tables.contains(&table))
        };
        let unrecorded = format!(
            "processes or reservations then, so processes were charged {:.3} GPU-hours more than \
             the GPUs' rows hold, and free time is in no total",
            self.unrecorded_s / 3600.0
        );
        let mut warnings = Vec::new();
        for (table, mut missing, had) in [
            (Table::Gpus, self.gpus, unrecorded.as_str()),
            (Table::Processes, self.processes, "processes then, whose time now counts as no one's"),
            (
                Table::Reservations,
                self.reservations,
                "jobs then, which now lack their accounts and their reserved time",
            ),
        ] {
            missing.spans.retain(|span| span.millis() > ONE_ROW_SHORT || !missing.has_had_rows);
            let Some(first) = missing.spans.first() else { continue };
            // Otherwise the table was left out on purpose, or the host has no scheduler.
            let is_expected = match table {
                Table::Processes => self.is_recorders_directory || logs.has_table(table),
                Table::Reservations => missing.has_had_rows || has_file(table),
                _ => logs.has_table(table),
            };
            if !is_expected {
                continue;
            }
            let zone = logs.zone();
            let show = |at| zone.show(words::time(at));
            let (from, to, name) = (show(first.start), show(first.end), table.name());
            let more = match missing.spans.len() - 1 {
                0 => String::new(),
                count => format!(" and in {count} later spans"),
            };
            warnings.push(format!(
                "{host} has no {name} rows from {from} to {to} ({zone}){more}, although it had \
                 {had}: restore those files, or name the archive too"
            ));
        }
        warnings
    }
}
