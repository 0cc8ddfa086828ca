//! The tables of log format 1. Their columns are frozen: a change takes a new format number.

mod activity;
mod dispatch;
mod event;
mod gpu;
mod host;
mod mig;
mod process;
mod reservation;
mod run;

pub use self::activity::{ActivityColumn, ActivityRow};
pub use self::event::{EventColumn, EventRow};
pub use self::gpu::{GpuColumn, GpuRow};
pub use self::host::{HostColumn, HostRow};
pub use self::mig::{MigColumn, MigRow};
pub use self::process::{ProcessColumn, ProcessRow, UNKNOWN_USER, user_label};
pub use self::reservation::{ReservationColumn, ReservationRow};
pub use self::run::{RunColumn, RunRow};
use super::column::{Cell, Column, ColumnSpec, field};

pub const LOG_FORMAT: u32 = 1;

// Every table: its name, its variant of `Table`, its variant of `AnyRow` and its row type. Exports
// keep this order. `gpus` is first, since the others are read and resampled along with it.
dispatch::tables! {
    gpus: Gpus => Gpu(GpuRow),
    processes: Processes => Process(ProcessRow),
    mig: Mig => Mig(MigRow),
    activity: Activity => Activity(ActivityRow),
    reservations: Reservations => Reservation(ReservationRow),
    runs: Runs => Run(RunRow),
    hosts: Hosts => Host(HostRow),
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

/// The positions of the columns that mean the same in every table. One that a table lacks is
/// [`ABSENT`], at which a view reads unknown.
pub struct CommonColumns {
    /// `interval_start`, or an event's `timestamp`.
    pub start: usize,
    pub end: usize,
    pub duration: usize,
    pub host: usize,
    pub gpu_index: usize,
    pub gpu_uuid: usize,
    pub gpu_name: usize,
    pub mig_uuid: usize,
    /// `user` or `owner`.
    pub user: usize,
    pub job: usize,
    pub pod: usize,
    pub pid: usize,
    pub process_name: usize,
    pub process_start: usize,
    pub command: usize,
    pub running: usize,
}

pub const ABSENT: usize = usize::MAX;

impl CommonColumns {
    const fn of(columns: &[ColumnSpec]) -> Self {
        /// Of the first column that has one of these names.
        const fn position(columns: &[ColumnSpec], names: &[&str]) -> usize {
            let [name, others @ ..] = names else { return ABSENT };
            let mut at = 0;
            while at < columns.len() {
                if columns[at].name.eq_ignore_ascii_case(name) {
                    return at;
                }
                at += 1;
            }
            position(columns, others)
        }
        Self {
            start: position(columns, &["interval_start", "timestamp"]),
            end: position(columns, &["timestamp"]),
            duration: position(columns, &["duration_s"]),
            host: position(columns, &["host"]),
            gpu_index: position(columns, &["gpu_index"]),
            gpu_uuid: position(columns, &["gpu_uuid"]),
            gpu_name: position(columns, &["gpu_name"]),
            mig_uuid: position(columns, &["mig_uuid"]),
            user: position(columns, &["user", "owner"]),
            job: position(columns, &["job"]),
            pod: position(columns, &["pod"]),
            pid: position(columns, &["pid"]),
            process_name: position(columns, &["process_name"]),
            process_start: position(columns, &["process_start"]),
            command: position(columns, &["command"]),
            running: position(columns, &["running"]),
        }
    }
}

impl Table {
    /// In file order.
    pub fn column_names(self) -> Vec<&'static str> {
        self.columns().iter().map(|column| column.name).collect()
    }

    /// Whether its rows cover intervals, rather than instants. Only those can be resampled.
    #[inline]
    pub fn has_intervals(self) -> bool {
        self.common().start != self.common().end
    }

    /// The column that says when a row belongs.
    pub fn start_column(self) -> &'static str {
        self.columns()[self.common().start].name
    }

    /// Whether its rows can belong to a user or a job.
    #[inline]
    pub fn has_owners(self) -> bool {
        self.common().user != ABSENT
    }

    /// The most columns that any table has.
    pub const MOST_COLUMNS: usize = {
        let (mut most, mut rest) = (0, Self::ALL.as_slice());
        while let [table, others @ ..] = rest {
            if table.columns().len() > most {
                most = table.columns().len();
            }
            rest = others;
        }
        most
    };
}

impl AnyRow<'_> {
    /// When its interval starts, or an event happened.
    pub fn start(self) -> field::Time {
        fn start<R: Row>(row: &R) -> field::Time {
            row.get(R::INTERVAL_START.or(R::TIMESTAMP)).time()
        }
        with_row!(self, row => start(row))
    }

    pub fn end(self) -> field::Time {
        with_row!(self, row => row.timestamp)
    }
}
