//! Notices that a host lacks the rows of one table while its other tables show that it had some.

use chrono::DateTime;
use foldhash::HashSet;
use model::event::EventKind;
use model::periods::{DAY, MINUTE, Period};
use model::rows::{EventRow, GpuColumn, GpuRow, ProcessRow, ReservationRow, Table};

use super::Frame;
use super::piece::{Source, Writer};
use crate::source::{ColumnSet, Logs};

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
    today: ReservationDay,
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

/// A job may well run without a reservation for a while, so only a whole file's absence is taken for
/// a gap: a day on which jobs ran, or through which one stayed reserved, and that has no such row.
#[derive(Default)]
struct ReservationDay {
    number: i64,
    recorded: Option<Period>,
    has_reservations: bool,
    has_jobs: bool,
    /// Whether the recorder said why a job has no reservation.
    is_explained: bool,
    /// The jobs and pods in the last frame that had reservations, and when that ended.
    last_reserved: (HashSet<u64>, i64),
    /// The days since then without any, and without jobs.
    quiet: Option<Period>,
}

impl Gaps {
    pub fn note_source(&mut self, source: &Source<'_>) {
        self.is_recorders_directory |= source.writer == Writer::Recorder && !source.file.named;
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
        if span.start.div_euclid(DAY) != self.today.number {
            self.end_day();
            self.today.number = span.start.div_euclid(DAY);
        }
        let today = &mut self.today;
        let holders = || frame.rows::<ReservationRow>().map(|it| it.job().or(it.pod()).id());
        if holders().len() > 0 {
            let (before, until) = &today.last_reserved;
            let has_stayed = |quiet: &Period| {
                quiet.start <= *until
                    && span.start <= quiet.end
                    && holders().any(|it| before.contains(&it))
            };
            self.reservations.add(today.quiet.take().filter(has_stayed), false);
            self.reservations.add(None, true);
            today.has_reservations = true;
            // Only the last frame of a day can matter.
            if span.end >= (today.number + 1) * DAY {
                today.last_reserved = (holders().collect(), span.end);
            }
        } else if !today.has_reservations {
            let has_job = |it: super::Entry<ProcessRow>| !it.job().or(it.pod()).is_empty();
            let explains = |event: super::Entry<EventRow>| {
                let kinds = [EventKind::UnreservedUse, EventKind::ReservationIgnored];
                kinds.iter().any(|kind| **event.event() == *kind.name())
            };
            today.has_jobs |= frame.rows().any(has_job);
            today.is_explained |= frame.rows().any(explains);
            today.recorded = Period::around(today.recorded, Some(span));
        }
    }

    fn end_day(&mut self) {
        let day = std::mem::take(&mut self.today);
        self.today.last_reserved = day.last_reserved;
        if !day.has_reservations && !day.is_explained {
            let recorded = Period::around(day.quiet, day.recorded);
            if day.has_jobs {
                self.reservations.add(day.recorded, false);
            } else {
                self.today.quiet = recorded;
            }
        }
    }

    /// One for each table that has gaps.
    pub fn warnings(mut self, host: &str, logs: &Logs) -> Vec<String> {
        self.end_day();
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
            let show = |at| zone.show(DateTime::from_timestamp_millis(at).unwrap_or_default());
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
