//! The running totals behind the figures of one line.

use chrono::{DateTime, Utc};
use model::periods::{Period, Periods};
use model::rows::{GpuRow, ProcessRow, ReservationRow, Table};

use super::charges::Charge;
use super::exact::{Amount, ExactMean, MinutesInUse, Peak, Sum, Total, totals};
use super::prices::Bill;
use crate::frames::Entry;

totals! {
    /// Of the GPUs themselves, or of what processes were charged.
    #[derive(Clone, Debug, Default)]
    pub struct Sums {
        pub rows: u64,
        /// The rows of processes and reservations on the GPUs that it is about, where it has none of
        /// its own.
        pub holder_rows: u64,
        pub span: Option<Period>,
        /// Whether any of its rows is an interval, rather than a single reading.
        pub has_intervals: bool,
        /// What readings cover, or the processes' shares of that.
        pub used: Amount,
        /// Of GPUs: the part of their time that processes were charged for.
        pub held: Sum,
        pub idle: Sum,
        /// The time of which it is unknown whether it was idle, as under MIG.
        pub undecided: Sum,
        /// The highest of one GPU, or of one process on one GPU.
        pub memory_mib: Peak,
        /// The highest of its processes together on one GPU.
        pub joint_memory_mib: Peak,
        /// Of the largest GPU.
        pub memory_total_mib: Peak,
        /// The time that its GPUs could have had readings for. It is set once the range is known.
        pub possible: Sum,
        /// When any of its GPUs was known to be taken, and when any was free.
        pub taken: Periods,
        pub free: Periods,
        pub util_pct: ExactMean,
        pub power_w: ExactMean,
        pub sm_active_pct: ExactMean,
        pub tensor_active_pct: ExactMean,
        pub throttled: Sum,
        /// In the order of `Reasons::TIMED`.
        pub throttled_by_reason: [Sum; 5],
        pub minutes_in_use: MinutesInUse,
        /// Takes the place of `minutes_in_use` once the line is complete.
        pub gpus_in_use: Peak,
        /// Its share of its runs' CPU time, and the highest RAM of one of those on one host.
        pub cpu_time: Sum,
        pub ram_mib: Peak,
        pub reserved: Sum,
        pub unused: Sum,
        pub down: Sum,
        /// Under `--bill reserved`.
        pub billed: Amount,
        /// Each billed second times the price of an hour of its model.
        pub priced: Sum,
    }
}

impl Sums {
    #[inline(always)]
    pub fn add_gpu(&mut self, row: Entry<'_, GpuRow>) {
        let seconds = row.duration_s();
        self.rows += 1;
        self.used.merge(&Amount::of(seconds, row.energy_j()));
        self.memory_mib.reach(row.memory_used_max_mib().or(row.memory_used_mib()));
        self.memory_total_mib.reach(row.memory_total_mib());
        self.util_pct.add(row.gpu_util_pct(), seconds);
        self.power_w.add(row.power_w(), seconds);
        self.throttled.add(row.throttled_s());
        let by_reason = [
            row.throttle_sw_power_cap_s(),
            row.throttle_hw_slowdown_s(),
            row.throttle_sw_thermal_s(),
            row.throttle_hw_thermal_s(),
            row.throttle_hw_power_brake_s(),
        ];
        self.throttled_by_reason.merge(&by_reason.map(Sum::of));
    }

    /// `seconds` are its weight.
    #[inline(always)]
    pub fn add_activity(&mut self, [sm_pct, tensor_pct]: [Option<f64>; 2], seconds: Option<f64>) {
        self.sm_active_pct.add(sm_pct, seconds);
        self.tensor_active_pct.add(tensor_pct, seconds);
    }

    /// Takes some rows of one table, and the charge of each.
    #[inline(always)]
    pub fn add_charges(
        &mut self,
        table: Table,
        rows: &[Entry<'_>],
        charges: &[Charge],
        bill: Bill,
    ) {
        if bill == Bill::Reserved {
            charges.iter().for_each(|charge| self.billed.merge(&charge.billed));
        }
        for (row, charge) in rows.iter().zip(charges) {
            self.used.merge(&charge.used);
            match table {
                Table::Processes => self.add_process(row.typed(), charge.used.seconds),
                Table::Reservations => {
                    let row = row.typed::<ReservationRow>();
                    self.reserved.add(row.reserved_time_s());
                    self.unused.add(row.unused_time_s());
                    self.down.merge(&charge.down);
                }
                _ => self.holder_rows += charge.holder_rows,
            }
        }
    }

    #[inline(always)]
    pub fn add_process(&mut self, row: Entry<'_, ProcessRow>, charged: Sum) {
        self.rows += 1;
        let idle_s = row.idle_time_s();
        self.idle.add(idle_s);
        self.undecided.merge(if idle_s.is_none() { &charged } else { &Sum::UNKNOWN });
        self.memory_mib.reach(row.gpu_memory_max_mib().or_else(|| row.gpu_memory_mib()));
        if row.device_util_pct().is_some() && charged.is_positive() {
            self.util_pct.add(row.device_util_pct(), row.gpu_time_s());
        }
    }

    /// `None` for a row without dates.
    #[inline(always)]
    pub fn reach(&mut self, period: Option<Period>) {
        self.span.merge(&period);
        self.has_intervals |= period.is_some_and(|period| period.millis() > 0);
    }

    /// What the sums of some charges add to a line of GPUs, which has its own readings.
    pub fn for_gpus(&self, table: Table) -> Self {
        Self {
            holder_rows: self.rows,
            held: if table == Table::Processes { self.used.seconds } else { Sum::UNKNOWN },
            minutes_in_use: self.minutes_in_use.clone(),
            idle: self.idle,
            undecided: self.undecided,
            joint_memory_mib: self.joint_memory_mib,
            cpu_time: self.cpu_time,
            ram_mib: self.ram_mib,
            reserved: self.reserved,
            unused: self.unused,
            down: self.down,
            billed: self.billed,
            ..Self::default()
        }
    }

    /// Rows without times can have a length too.
    pub fn covers_time(&self) -> bool {
        self.has_intervals || self.used.seconds.is_positive()
    }

    /// Single readings log 0 s and 0 J, but the time and the energy around them are not known.
    pub fn forget_single_readings(&mut self) {
        if self.covers_time() {
            return;
        }
        let Self { used, billed, held, idle, undecided, throttled, .. } = self;
        let amounts = [used, billed].into_iter().flat_map(|it| [&mut it.seconds, &mut it.joules]);
        for sum in
            amounts.chain([held, idle, undecided, throttled]).filter(|sum| **sum == Sum::ZERO)
        {
            *sum = Sum::UNKNOWN;
        }
    }

    pub fn hours(&self) -> Option<f64> {
        self.used.seconds.hours()
    }

    pub fn coverage_pct(&self) -> Option<f64> {
        let possible = self.possible.value().filter(|seconds| *seconds > 0.0)?;
        Some((100.0 * self.used.seconds.value()? / possible).min(100.0))
    }

    /// The time in which none of its GPUs was free.
    pub fn full_hours(&self) -> Option<f64> {
        /// Hosts close their rows a moment apart.
        const SLIVER: i64 = 50;
        self.taken.span().or(self.free.span())?;
        let full = self.taken.without(&self.free);
        Some(
            full.iter().map(Period::millis).filter(|millis| *millis > SLIVER).sum::<i64>() as f64
                / 3.6e6,
        )
    }

    pub fn last_seen(&self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_millis(self.span?.end)
    }
}
