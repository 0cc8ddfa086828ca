//! Who was where and when. The filters, `explain` and the page all go by this.

use model::block::Name;
use model::event::{EventKind, Severity};
use model::periods::{Period, Periods, SECOND};
use model::rows::{EventColumn, EventRow, ProcessColumn, ProcessRow, ReservationRow, Table};

use super::{Entry, WHOLE_HOST};
use crate::filter::Filter;
use crate::source::ColumnSet;

/// A fault that ends a process can be logged this long after the process was last seen.
pub const NOTICED_WITHIN: i64 = 30 * SECOND;
/// Rows that are this close are taken to follow each other.
pub const ROW_JITTER: i64 = 2 * SECOND;
/// A row's seconds and its times come from two clocks, and may differ by this much.
const ROUNDING: i64 = 5;

/// Someone's time on one GPU or MIG instance.
#[derive(Clone, Debug, Default)]
pub struct Stay {
    pub mig_uuid: Name,
    /// When a process had the GPU open.
    pub held: Periods,
    pub reserved: Periods,
}

impl Stay {
    /// Adds the columns that [`Self::period_of`] looks at.
    pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
        use ProcessColumn as P;
        let wanted = wanted.with(&[P::pid, P::running, P::duration_s, P::process_start]);
        wanted.with(&[EventColumn::event, EventColumn::pid])
    }

    /// When a process was on its GPU. Its row only says for how long, and whether it was there at
    /// the end. If it was not, the `events` of its frame or else its own start place that time.
    #[inline]
    pub fn period_of(process: Entry<'_, ProcessRow>, events: &[Entry<'_>]) -> Period {
        let (interval, seconds) = (process.period, process.duration_s());
        if process.running() != Some(0) {
            return interval.part(seconds, true);
        }
        let length = interval.part(seconds, false).millis();
        let is_within = |time: &i64| (interval.start..=interval.end).contains(time);
        let time_of = |kind: EventKind| {
            let events = events.iter().map(|event| event.typed::<EventRow>());
            let its_own = events.filter(|it| it.pid() == process.pid() && it.gpu == process.gpu);
            let of_kind = its_own.filter(|event| event.is(kind));
            of_kind.map(|event| event.period.start).find(is_within)
        };
        let born = process.process_start().map(|time| time.timestamp_millis()).filter(is_within);
        let start = match (time_of(EventKind::ProcessStarted), born) {
            // An event at the very start may be that of the row before.
            (Some(seen), _) => seen,
            (None, Some(born)) => {
                time_of(EventKind::ProcessEnded).map_or(born, |end| end - length).max(born)
            }
            (None, None) => interval.start,
        };
        let start = start.min(interval.end - length);
        Period { start, end: start + length }
    }

    #[inline]
    pub fn hold(&mut self, period: Period) {
        self.held.add_bridging(period, ROW_JITTER);
    }

    /// Takes a row after those of the processes in its frame. Returns when it was reserved.
    #[inline]
    pub fn reserve(&mut self, row: Entry<'_, ReservationRow>) -> Period {
        let interval = row.period;
        let mut period = interval.part(row.duration_s(), true);
        // A row does not say which part of its interval was reserved.
        if interval.millis() - period.millis() > ROUNDING {
            let first_use = self.held.touching(interval).iter().find(|it| it.end > interval.start);
            let start = match first_use {
                _ if self.reserved.meet(Period::at(interval.start)) => interval.start,
                Some(used) => used.start.clamp(interval.start, period.start),
                None => period.start,
            };
            period = Period { start, end: start + period.millis() };
        }
        self.reserved.add_bridging(period, ROW_JITTER);
        period
    }

    /// When it held or reserved the GPU.
    pub fn periods(&self) -> Periods {
        let mut periods = self.held.clone();
        periods.add_all(&self.reserved);
        periods
    }

    /// From the first of that to the last.
    pub fn span(&self) -> Period {
        Period::around(self.held.span(), self.reserved.span()).unwrap_or_default()
    }

    /// Whether something in this MIG instance, or in none, can touch it.
    pub fn is_in_reach_of(&self, mig_uuid: &str) -> bool {
        mig_uuid.is_empty() || self.mig_uuid.is_empty() || *self.mig_uuid == *mig_uuid
    }

    /// Whether an event of its GPU or its host happened while it was there or, if that is a warning
    /// or an error, just after it left.
    fn is_concerned_by(&self, event: Entry<'_, EventRow>, at: i64) -> bool {
        let is_info = Severity::of_cell(event.severity()) == Severity::Info;
        // These are about whoever holds the GPU now, and cannot be why another left it.
        let of_holders = [EventKind::HeldIdle, EventKind::HangSuspected, EventKind::UnreservedUse];
        let is_of_a_holder = of_holders.iter().any(|kind| event.is(*kind));
        let delay = if is_info || is_of_a_holder { ROUNDING } else { NOTICED_WITHIN };
        let just_before = Period { start: at - delay, end: at + ROUNDING };
        let was_there = |periods: &Periods| !periods.touching(just_before).is_empty();
        self.is_in_reach_of(event.mig_uuid())
            && (was_there(&self.held) || was_there(&self.reserved))
    }
}

/// The stays of all that a filter on processes chooses, on one host.
#[derive(Default)]
pub struct ChosenStays {
    /// Each with its GPU.
    stays: Vec<(usize, Stay)>,
    last_row: Option<i64>,
}

impl ChosenStays {
    pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
        let wanted = Stay::with_columns(wanted).with(&[EventColumn::severity]);
        wanted.with_table(Table::Reservations).with_common(|at| [at.mig_uuid, at.duration])
    }

    /// Takes a frame's rows, of which those with owners have been put to the filter. Also chooses
    /// the events that concern them and, with `only_held`, no other rows but those of their stays.
    pub fn choose(&mut self, tables: &mut [Vec<Entry<'_>>], is_dated: bool, filter: &Filter) {
        let chosen =
            |table: Table| tables[table as usize].iter().filter(|it| it.is_chosen && is_dated);
        for process in chosen(Table::Processes) {
            let period = Stay::period_of(process.typed(), &tables[Table::Events as usize]);
            self.stay_of(process).hold(period);
        }
        for reservation in chosen(Table::Reservations) {
            self.stay_of(reservation).reserve(reservation.typed());
        }
        for (table, entries) in Table::ALL.into_iter().zip(tables) {
            if table.has_intervals() {
                self.last_row = self.last_row.max(entries.last().map(|entry| entry.period.end));
            }
            for entry in entries {
                if table == Table::Events {
                    let now = entry.period.start;
                    let at = self.last_row.filter(|_| filter.is_live).map_or(now, |it| it.min(now));
                    let event = entry.typed::<EventRow>();
                    // One about a run concerns only those whom it names.
                    let is_of_a_run = EventKind::OF_RUNS.iter().any(|kind| event.is(*kind));
                    entry.is_chosen |=
                        !is_of_a_run && self.any(entry.gpu, |it| it.is_concerned_by(event, at));
                } else if filter.only_held && !table.has_owners() {
                    let instance = entry.name_at(table.common().mig_uuid);
                    let is_held =
                        |it: &Stay| it.is_in_reach_of(instance) && it.held.meet(entry.period);
                    entry.is_chosen = self.any(entry.gpu, is_held);
                }
            }
        }
    }

    fn any(&self, gpu: usize, is_it: impl Fn(&Stay) -> bool) -> bool {
        self.stays.iter().any(|(own, stay)| (gpu == *own || gpu == WHOLE_HOST) && is_it(stay))
    }

    fn stay_of(&mut self, entry: &Entry<'_>) -> &mut Stay {
        let mig_uuid = entry.name_at(entry.table().common().mig_uuid);
        let is_it = |(gpu, stay): &(usize, Stay)| *gpu == entry.gpu && stay.mig_uuid == *mig_uuid;
        let position = self.stays.iter().position(is_it).unwrap_or_else(|| {
            self.stays.push((entry.gpu, Stay { mig_uuid: mig_uuid.clone(), ..Stay::default() }));
            self.stays.len() - 1
        });
        &mut self.stays[position].1
    }
}
