//! Leaves out of a file's rows the time that a better source covers.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use chrono::DateTime;
use foldhash::quality::FixedState;

use model::column::{Cell, Field, Merge};
use model::periods::{Period, Periods};
use model::rows::{AnyRow, Row, Table, column, with_row};

/// A spreadsheet drops the milliseconds of a time.
pub const SLACK_MILLIS: i64 = 1000;

/// What a row is about, as far as it says. Its texts are hashed, so that it is cheap to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowSubject {
    table: Table,
    host: Option<u64>,
    gpu_uuid: Option<u64>,
    gpu_index: Option<i64>,
    /// Which process, instance or event on that GPU.
    part: Option<u64>,
}

impl RowSubject {
    /// Whether [`Self::of`] looks at this column, in a table that has it.
    pub fn needs(table: Table, name: &str) -> bool {
        match table {
            Table::Gpus | Table::Processes | Table::Events => matches!(
                name,
                "host" | "gpu_index" | "gpu_uuid" | "duration_s" | "pid" | "event" | "code"
            ),
            _ => true,
        }
    }

    pub fn of(row: AnyRow<'_>) -> Self {
        let place = row.place();
        let known = |text: &str| if text.is_empty() { None } else { Some(hash(text)) };
        let part = match row {
            // The PID is all that every layout has.
            AnyRow::Process(process) => process.pid.map(hash),
            AnyRow::Event(event) => Some(hash((&event.event, event.code, event.pid))),
            other => with_row!(other, row => keys_within_the_gpu(row)),
        };
        let (host, gpu_uuid) = (known(place.host), known(place.gpu_uuid));
        Self { table: row.table(), host, gpu_uuid, gpu_index: place.gpu_index, part }
    }

    pub fn is_a_gpu_without_a_host(self) -> bool {
        self.table == Table::Gpus && self.gpu_uuid.is_some() && self.host.is_none()
    }

    /// The one form in which it is looked for in better sources. `None` if it names no GPU.
    ///
    /// | A row from | Has | Is looked for as |
    /// |---|---|---|
    /// | An export | node1, GPU-a, index 0 | node1, GPU-a |
    /// | Another tool | n1.example, GPU-a, index 0 | GPU-a |
    /// | Either, without a UUID | node1, index 0 | node1, index 0 |
    pub fn search_form(self, is_another_tools: bool) -> Option<Self> {
        if self.gpu_uuid.is_some() {
            // Another tool has its own name for a host, or none.
            let host = if is_another_tools { None } else { self.host };
            return Some(Self { host, gpu_index: None, ..self });
        }
        if self.gpu_index.is_some() || self.table == Table::Events { Some(self) } else { None }
    }

    /// Every form in which a worse source may look for it: the three in [`Self::search_form`]'s
    /// table, each with its PID or other part and without.
    pub fn forms(self) -> impl Iterator<Item = Self> {
        let by_uuid = Self { gpu_index: None, ..self };
        let gpus = [by_uuid, Self { host: None, ..by_uuid }, Self { gpu_uuid: None, ..self }];
        gpus.into_iter().flat_map(|gpu| [gpu, Self { part: None, ..gpu }])
    }
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn keys_within_the_gpu<R: Row>(row: &R) -> Option<u64> {
    let mut combined = None;
    for column in R::COLUMNS {
        if column.merge == Merge::Key && !matches!(column.name, "host" | "gpu_uuid") {
            combined = match (column.get)(row) {
                Cell::Text(text) => Some(hash((combined, text))),
                Cell::Integer(number) => Some(hash((combined, number))),
                _ => combined,
            };
        }
    }
    combined
}

/// For each subject, the time that the sources of each rank cover. Rank 0 is the best.
#[derive(Debug, Default)]
pub struct RankedTime(pub HashMap<RowSubject, Vec<(usize, Periods)>>);

impl RankedTime {
    /// Whether the recorder's files have it, at any time.
    pub fn is_recorded(&self, subject: RowSubject) -> bool {
        self.0.get(&subject).into_iter().flatten().any(|(rank, _)| *rank == 0)
    }

    /// What sources better than `rank` cover in and around `period`.
    pub fn above(&self, rank: usize, subject: RowSubject, period: Period) -> Periods {
        let mut covered = Periods::default();
        let nearby = period.widened(SLACK_MILLIS);
        for (_, periods) in self.0.get(&subject).into_iter().flatten().filter(|(of, _)| *of < rank)
        {
            periods.touching(nearby).iter().for_each(|&period| covered.add(period));
        }
        covered
    }
}

/// A file's place among sources that cover some of the same time.
#[derive(Clone, Debug)]
pub struct Outranked {
    pub rank: usize,
    pub is_another_tools: bool,
    pub time: Arc<RankedTime>,
}

impl Outranked {
    /// Visits what is left of `row`: all of it, a part or nothing. True if it was a part.
    pub fn visit_rest(&self, row: AnyRow<'_>, visit: &mut dyn FnMut(AnyRow<'_>)) -> bool {
        let subject = RowSubject::of(row).search_form(self.is_another_tools);
        let (Some(subject), Some(period)) = (subject, Period::of(row.place())) else {
            visit(row);
            return false;
        };
        let better = self.time.above(self.rank, subject, period);
        if period.millis() == 0 {
            if better.is_empty() {
                visit(row);
            }
            return false;
        }
        // A resampled row lasts its whole bin, but may have readings for only some of that.
        let seconds = with_row!(row, row => row.get(const { column("duration_s") }).decimal());
        let own = seconds.map_or(period.millis(), |s| period.millis().min((s * 1e3) as i64));
        let (covered, slack) = (better.millis_within(period), SLACK_MILLIS.min(own / 2));
        if covered <= slack {
            visit(row);
            return false;
        }
        // Another tool's sample does not say for how much of its interval a process was there.
        let is_process_sample = self.is_another_tools && row.table() == Table::Processes;
        if covered + slack >= own || is_process_sample {
            return false;
        }
        let (rest, share) = (better.trim(period), (own - covered) as f64 / own as f64);
        with_row!(row, row => visit(part_of(row, rest, share).as_any()));
        true
    }
}

/// The row for a shorter period, with that share of each sum.
fn part_of<R: Row>(row: &R, period: Period, share: f64) -> R {
    let mut part = row.clone();
    part.set(R::INTERVAL_START, DateTime::from_timestamp_millis(period.start).cell());
    part.set(R::TIMESTAMP, DateTime::from_timestamp_millis(period.end).cell());
    for column in R::COLUMNS.iter().filter(|column| column.merge == Merge::Sum) {
        let scaled = match (column.get)(row) {
            Cell::Decimal(sum) => Cell::Decimal(sum * share),
            Cell::Integer(count) => Cell::Integer((count as f64 * share).round() as i64),
            _ => continue,
        };
        (column.set)(&mut part, scaled);
    }
    part
}
