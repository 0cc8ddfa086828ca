//! What a row has for each key of a report.

use std::ops::Range;
use std::sync::LazyLock;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};
use model::block::{NO_NAME, Name, View};
use model::periods::MINUTE;
use model::rows::{ProcessColumn, ProcessRow, RunColumn, RunRow, Table, UNKNOWN_USER};
use model::zone::Zone;

use super::labels::{Label, Labels};
use super::totals::{By, RESERVED};
use crate::frames::{Accounts, Entry, Frame, KnownRuns, NO_KEY};
use crate::source::ColumnSet;

/// Adds `part` to a hash. The parts are mostly names' ids, so two keys are as good as never alike.
#[inline]
pub fn mix(hash: u64, part: u64) -> u64 {
    (hash.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 0x243f_6a88_85a3_08d3
}

/// A number for a date's or a time's key that sorts as people expect. `None` for any other key.
pub fn ordinal(by: By, clock: NaiveDateTime) -> Option<i32> {
    match by {
        By::Day => Some(clock.num_days_from_ce()),
        By::Month => Some(clock.year() * 12 + clock.month0() as i32),
        By::Week => Some(clock.iso_week().year() * 53 + clock.iso_week().week0() as i32),
        By::Weekday => Some(clock.weekday().num_days_from_monday() as i32),
        By::Hour => Some(clock.hour() as i32),
        _ => None,
    }
}

pub struct Keys {
    pub has_process: bool,
    of_owners: Vec<By>,
    of_calendar: Vec<By>,
    zone: Zone,
    /// The times for which the next two hold, since looking a time up in a zone is slow.
    valid: Range<i64>,
    clock: Option<NaiveDateTime>,
    calendar_hash: u64,
}

impl Keys {
    pub fn new(by: &[By], zone: Zone) -> Self {
        let those = |is_it: fn(By) -> bool| by.iter().copied().filter(|by| is_it(*by)).collect();
        Self {
            has_process: by.contains(&By::Process),
            of_owners: those(By::is_of_processes),
            of_calendar: those(By::is_of_calendar),
            zone,
            valid: 0..0,
            clock: None,
            calendar_hash: 0,
        }
    }

    /// Adds the columns that the keys and labels come from.
    pub fn with_columns(&self, wanted: ColumnSet) -> ColumnSet {
        use ProcessColumn as P;
        self.of_owners.iter().fold(wanted, |wanted, by| match by {
            By::Account | By::Partition => Accounts::with_columns(wanted),
            By::Job => wanted.with_common(|at| [at.job]),
            By::Pod => wanted.with_common(|at| [at.pod]),
            By::Container if wanted.has_table(Table::Runs) => {
                wanted.with(&[P::container]).with(&[RunColumn::container])
            }
            By::Container => wanted.with(&[P::container]),
            By::Run => KnownRuns::with_columns(wanted),
            By::Unit => wanted.with(&[P::unit]),
            By::Process => (wanted.with_common(|at| [at.user])).with(&[
                P::process_id,
                P::pid,
                P::process_name,
                P::command,
                P::process_start,
            ]),
            _ => wanted.with_common(|at| [at.user]),
        })
    }

    /// Of its owners and its time, but not of its GPU.
    #[inline(always)]
    pub fn hash(&mut self, table: Table, entry: &Entry<'_>, frame: &Frame<'_>) -> u64 {
        if !self.of_calendar.is_empty() {
            self.select(frame.span.map(|_| entry.period.start));
        }
        let mut hash = self.calendar_hash ^ table as u64;
        if table.has_owners() {
            for &by in &self.of_owners {
                hash = mix(hash, name_of(by, table, entry.row, frame.accounts).id());
                if by == By::Process {
                    hash = mix(hash, namesakes_apart(entry.row));
                } else if by == By::Run {
                    hash = mix(hash, run_name(entry.row, frame).id());
                }
            }
        }
        hash
    }

    #[inline]
    fn select(&mut self, time: Option<i64>) {
        // Whole hours and changes of the clocks fall on quarter hours in every zone of today.
        const QUARTER_HOUR: i64 = 15 * MINUTE;
        if time.is_some_and(|time| self.valid.contains(&time)) {
            return;
        }
        let instant = time.and_then(DateTime::from_timestamp_millis);
        self.clock = instant.map(|instant| self.zone.at(instant).naive_local());
        (self.valid, self.calendar_hash) = (0..0, 0);
        if let (Some(time), Some(clock)) = (time, self.clock) {
            let start = time - clock.and_utc().timestamp_millis().rem_euclid(QUARTER_HOUR);
            self.valid = start..start + QUARTER_HOUR;
            let ordinals = self.of_calendar.iter().filter_map(|by| ordinal(*by, clock));
            self.calendar_hash = ordinals.fold(1, |hash, ordinal| mix(hash, ordinal as u64));
        }
    }

    /// Those of the row that was hashed last.
    pub fn labels(&self, entry: &Entry<'_>, frame: &Frame<'_>) -> Labels {
        let mut labels = Labels::default();
        labels.clock = self.clock;
        labels.set(Label::Host, frame.host);
        if entry.table().has_owners() {
            for &by in &self.of_owners {
                labels.set(Label::of(by), name_of(by, entry.table(), entry.row, frame.accounts));
            }
            if self.of_owners.contains(&By::Run) {
                labels.set(Label::RunName, run_name(entry.row, frame));
            }
            self.update(&mut labels, entry, frame);
        }
        labels
    }

    /// A process is described by its latest row.
    #[inline]
    pub fn update(&self, labels: &mut Labels, entry: &Entry<'_>, frame: &Frame<'_>) {
        if !entry.table().has_owners() || !self.has_process {
            return;
        }
        labels.set(Label::User, name_of(By::User, entry.table(), entry.row, frame.accounts));
        if entry.table() != Table::Processes {
            return labels.set(Label::Command, without_process(entry.table()));
        }
        let row = entry.typed::<ProcessRow>();
        labels.pid = row.pid();
        labels.process_start = row.process_start();
        labels.set(Label::ProcessName, row.process_name());
        labels.set(Label::Command, row.command().or(row.process_name()));
    }
}

/// The key of a reservation, or of a run while it has no GPU process, where only a process has one.
fn without_process(table: Table) -> &'static Name {
    static NAMES: LazyLock<[Name; 2]> = LazyLock::new(|| [RESERVED, "(no GPU)"].map(Name::new));
    &NAMES[usize::from(table == Table::Runs)]
}

fn run_name<'a>(row: View<'a>, frame: &Frame<'a>) -> &'a Name {
    let runs = &frame.accounts.runs;
    runs.get(runs.id_of(row)).map_or(&NO_NAME, |run| &run.name)
}

/// Other tools' logs have only a PID, and reservations only an owner.
#[inline]
fn namesakes_apart(row: View<'_>) -> u64 {
    let process = row.typed::<ProcessRow>();
    match row.table() {
        Table::Processes if process.process_id().is_empty() => {
            process.pid().map_or(0, |pid| !pid as u64)
        }
        Table::Processes => 0,
        table => row.name_at(table.common().user).id(),
    }
}

#[inline(always)]
fn name_of<'a>(by: By, table: Table, row: View<'a>, accounts: &'a Accounts) -> &'a Name {
    static NO_USER: LazyLock<Name> = LazyLock::new(|| Name::new(UNKNOWN_USER));
    let (at, process) = (table.common(), row.typed::<ProcessRow>());
    let or = |name: &'a Name, other: &'static LazyLock<Name>| {
        if name.is_empty() { &**other } else { name }
    };
    match by {
        By::User => or(row.name_at(at.user), &NO_USER),
        By::Account => accounts.account(row),
        By::Partition => accounts.partition(row),
        By::Job => or(row.name_at(at.job), &NO_KEY),
        By::Pod => or(row.name_at(at.pod), &NO_KEY),
        By::Run => or(accounts.runs.id_of(row), &NO_KEY),
        By::Container if table == Table::Runs => or(row.typed::<RunRow>().container(), &NO_KEY),
        _ if table != Table::Processes => without_process(table),
        By::Container => or(process.container(), &NO_KEY),
        By::Unit => or(process.unit(), &NO_KEY),
        _ => process.process_id(),
    }
}
