//! The tables of log format 1. Their columns are frozen: a change takes a new format number.

mod activity;
mod dispatch;
mod event;
mod gpu;
mod mig;
mod process;
mod reservation;

use chrono::{DateTime, Utc};

pub use self::activity::ActivityRow;
pub use self::event::EventRow;
pub use self::gpu::GpuRow;
pub use self::mig::MigRow;
pub use self::process::{ProcessRow, UNKNOWN_USER, user_label};
pub use self::reservation::ReservationRow;
use super::column::{Cell, Column, Kind};

pub const LOG_FORMAT: u32 = 1;

// Every table: its name, its variant of `Table`, its variant of `AnyRow` and its row type. Exports
// keep this order. `gpus` is first, since resampling gives its times to the tables that follow.
dispatch::tables! {
    gpus: Gpus => Gpu(GpuRow),
    processes: Processes => Process(ProcessRow),
    mig: Mig => Mig(MigRow),
    activity: Activity => Activity(ActivityRow),
    reservations: Reservations => Reservation(ReservationRow),
    events: Events => Event(EventRow),
}

/// A row of one of the log's tables.
pub trait Row: Clone + Default + Send + 'static {
    const TABLE: Table;
    /// In file order.
    const COLUMNS: &'static [Column<Self>];

    // Columns that mean the same in every table that has them.
    const INTERVAL_START: Option<&'static Column<Self>> = column("interval_start");
    const TIMESTAMP: Option<&'static Column<Self>> = column("timestamp");
    const DURATION: Option<&'static Column<Self>> = column("duration_s");
    const USER: Option<&'static Column<Self>> = match column("user") {
        Some(user) => Some(user),
        None => column("owner"),
    };

    fn as_any(&self) -> AnyRow<'_>;

    /// Unknown if the table has no such column.
    #[inline]
    fn get(&self, column: Option<&Column<Self>>) -> Cell<'_> {
        column.map_or(Cell::Unknown, |column| (column.get)(self))
    }

    /// Does nothing if the table has no such column.
    #[inline]
    fn set(&mut self, column: Option<&Column<Self>>, cell: Cell<'_>) {
        if let Some(column) = column {
            (column.set)(self, cell);
        }
    }
}

/// A column by its name. Inside `const { … }` the search costs nothing at run time.
pub const fn column<R: Row>(name: &str) -> Option<&'static Column<R>> {
    let mut rest = R::COLUMNS;
    while let [first, others @ ..] = rest {
        // `==` is not yet allowed in a constant.
        if first.name.eq_ignore_ascii_case(name) {
            return Some(first);
        }
        rest = others;
    }
    None
}

impl Table {
    /// In file order.
    pub fn column_names(self) -> Vec<&'static str> {
        with_row_type!(self, R => R::COLUMNS.iter().map(|column| column.name).collect())
    }

    /// Each column's name, type and help, in file order.
    pub fn column_reference(self) -> Vec<(&'static str, Kind, &'static str)> {
        with_row_type!(self, R => R::COLUMNS.iter().map(|c| (c.name, c.kind, c.help)).collect())
    }

    /// Whether its rows cover intervals, rather than instants. Only those can be resampled.
    pub fn has_intervals(self) -> bool {
        with_row_type!(self, R => R::INTERVAL_START.is_some())
    }

    /// The column that says when a row belongs.
    pub fn start_column(self) -> &'static str {
        if self.has_intervals() { "interval_start" } else { "timestamp" }
    }

    /// Whether its rows can belong to a user or a job.
    pub fn has_owners(self) -> bool {
        with_row_type!(self, R => R::USER.is_some())
    }

    /// The most columns that any table has.
    pub const MOST_COLUMNS: usize = {
        let (mut most, mut rest) = (0, Self::ALL.as_slice());
        while let [table, others @ ..] = rest {
            let count = with_row_type!(*table, R => R::COLUMNS.len());
            if count > most {
                most = count;
            }
            rest = others;
        }
        most
    };
}

/// When and where a row belongs.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// `interval_start`, or an event's `timestamp`.
    pub start: Option<DateTime<Utc>>,
    pub end: Option<DateTime<Utc>>,
    pub host: &'a str,
    pub gpu_index: Option<i64>,
    pub gpu_uuid: &'a str,
}

impl<'a> AnyRow<'a> {
    /// Every table has the columns that this reads.
    #[inline]
    pub fn place(self) -> Place<'a> {
        with_row!(self, row => Place {
            start: start_of(row),
            end: row.timestamp,
            host: &row.host,
            gpu_index: row.gpu_index,
            gpu_uuid: &row.gpu_uuid,
        })
    }
}

#[inline]
fn start_of<R: Row>(row: &R) -> Option<DateTime<Utc>> {
    row.get(R::INTERVAL_START.or(R::TIMESTAMP)).time()
}
