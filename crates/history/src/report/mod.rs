//! Rows into the totals of a report.

mod activity_join;
mod amounts;
mod billing;
mod by_column;
mod calendar_key;
pub mod coverage;
mod each_gpu;
mod exact;
mod faults;
pub mod figure;
mod groups;
mod idle;
pub mod inventory;
mod joint_memory;
mod keys;
pub mod labels;
mod lines;
mod more_sums;
pub mod needs;
mod occupancy;
pub mod prices;
pub mod print;
mod runs;
mod sums;
pub mod totals;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::activity_join::{ActivityJoin, JoinedActivity};
use self::billing::Billing;
use self::each_gpu::EachGpu;
pub use self::faults::Faults;
use self::figure::Figure;
use self::groups::Groups;
pub use self::idle::IdleHolders;
use self::inventory::Inventory;
use self::joint_memory::JointMemory;
use self::keys::Keys;
use self::more_sums::ACTIVITY_COLUMNS;
use self::needs::Needs;
use self::occupancy::Occupancy;
use self::prices::Prices;
use self::sums::{
    CommonSums, GPU_READING_COLUMNS, GPU_TOTAL_COLUMNS, GpuSums, PROCESS_COLUMNS, Sums,
    THROTTLE_COLUMNS,
};
use self::totals::{By, Totals};
use crate::batch::AlikeRows;
use crate::filter::Filter;
use crate::fold::{BatchFold, ColumnSet, Fold};
use model::UsageError;
use model::rows::{ActivityRow, AnyRow, GpuRow, ProcessRow, ReservationRow, Row, Table};
use model::text::{escape_controls, list_some};
use model::zone::Zone;

/// More than a large site has jobs or GPU processes in a year.
const MOST_LINES: usize = 3_000_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "the report would have more than {0} lines: shorten the range, add a filter, or give --by \
     fewer or coarser keys; gpulogd export has no such limit"
)]
pub struct TooManyLines(usize);

/// Totals by some keys. Its size depends on the number of lines, not of rows.
pub struct Summary {
    /// Whether the lines are of processes.
    of_processes: bool,
    /// False where only some processes pass the filter, so that the GPUs' totals are not theirs.
    whole_gpus: bool,
    figures: Vec<Figure>,
    gpus: Groups<GpuSums>,
    /// Processes and reservations. Where the lines are of GPUs, it has their keys and their activity.
    holders: Groups<CommonSums>,
    each_gpu: EachGpu,
    needs: Needs,
    billing: Billing,
    occupancy: Occupancy,
    most_lines: usize,
}

impl Summary {
    /// With the basic figures.
    pub fn new(by: &[By], zone: Zone, filter: &Filter) -> Self {
        let whole_gpus = !filter.picks_processes();
        let of_processes = !whole_gpus || by.iter().any(|by| by.is_of_processes());
        let mut keys = Keys::new(by, zone);
        keys.accounts = Arc::clone(&filter.processes.account_lookup);
        Self {
            of_processes,
            whole_gpus,
            figures: Figure::basic(of_processes),
            gpus: Groups::new(keys.clone()),
            holders: Groups::new(keys),
            each_gpu: EachGpu(Groups::new(Keys::new(&[By::Gpu], zone))),
            needs: Needs::default(),
            billing: Billing::default(),
            occupancy: Occupancy::default(),
            most_lines: MOST_LINES,
        }
    }

    /// `inventory` and the filter's accounts must hold what [`Needs`] says of these figures.
    pub fn showing(
        mut self,
        figures: &[Figure],
        prices: &Prices,
        inventory: &Arc<Inventory>,
    ) -> Self {
        self.figures = figures.to_vec();
        self.needs = Needs::of(figures, self.of_processes, prices);
        self.billing = Billing {
            needs: self.needs,
            inventory: Arc::clone(inventory),
            accounts: Arc::clone(&self.holders.keys.accounts),
            refusals: BTreeSet::new(),
        };
        self.gpus.keys.inventory = Arc::clone(inventory);
        self.holders.keys.inventory = Arc::clone(inventory);
        self
    }

    pub fn with_most_lines(self, most_lines: usize) -> Self {
        Self { most_lines, ..self }
    }

    /// Whether the figures are only exact from a summary [`Self::for_scattered_rows`].
    pub fn rows_were_scattered(&self) -> bool {
        self.occupancy.is_scattered()
    }

    /// Its size then grows with the rows.
    pub fn for_scattered_rows(mut self) -> Self {
        self.occupancy.keeps_every_sum = true;
        self
    }

    /// If the lines still lack their activity: what to fold, and give to [`Self::add_activity`].
    pub fn activity_join(&mut self) -> Option<ActivityJoin> {
        if self.needs.activity && self.of_processes {
            Some(self.occupancy.take_shares())
        } else {
            None
        }
    }

    pub fn add_activity(&mut self, activity: &JoinedActivity<'_>) {
        for (key, means) in activity.by_line_key() {
            if let Some(line) = self.holders.map.get_mut(key) {
                line.sums.more_mut().activity.merge(means);
            }
        }
    }

    /// Fails if some hours are of a model that has no price, or two.
    pub fn check_prices(&self) -> Result<(), UsageError> {
        const MOST_NAMED: usize = 3;
        let refusals = self.billing.refusals.iter().map(|why| escape_controls(why).into_owned());
        if refusals.len() == 0 { Ok(()) } else { Err(UsageError(list_some(refusals, MOST_NAMED))) }
    }

    pub fn finish(mut self) -> Result<Totals, TooManyLines> {
        if self.is_full() {
            return Err(TooManyLines(self.most_lines));
        }
        let peak_gpus = self.occupancy.finish(self.needs, &mut self.holders);
        let mut all_holders = self.holders.total();
        if peak_gpus.is_some() {
            all_holders.more_mut().peak_gpus = peak_gpus;
        }
        let mut totals = Totals {
            by: self.gpus.keys.by.clone(),
            of_processes: self.of_processes,
            span: self.each_gpu.span(all_holders.clone(), self.whole_gpus),
            warnings: Vec::from_iter(self.each_gpu.overlap()),
            hosts_without_intervals: self.each_gpu.hosts_without_intervals(&all_holders),
            unmetered_hours: self.gpus.total().unmetered.hours(),
            figures: self.figures,
            ..Totals::default()
        };
        if self.of_processes {
            lines::of_processes(
                self.holders,
                all_holders,
                &self.gpus,
                self.whole_gpus,
                &mut totals,
            );
        } else {
            lines::of_gpus(self.gpus, self.holders, all_holders, &mut totals);
        }
        // Beside a recorder's later rows, its first is truly 0 s long.
        if !totals.hosts_without_intervals.is_empty() {
            totals.lines.iter_mut().for_each(|line| line.figures.forget_sums_of_single_readings());
            totals.total.forget_sums_of_single_readings();
        }
        lines::sort(&mut totals.lines, &totals.by);
        Ok(totals)
    }

    /// Whether the lines need to know when their processes were on which GPU.
    #[inline]
    fn follows_occupancy(&self) -> bool {
        let Needs { joint_memory, gpus_in_use, activity, .. } = self.needs;
        joint_memory || gpus_in_use || activity && self.of_processes
    }

    #[inline]
    fn add_process(&mut self, row: &ProcessRow) {
        let (needs, is_charged) = (self.needs, self.of_processes && self.needs.charges());
        self.holders.add(row.as_any(), |sums| {
            sums.add(row);
            if needs.process_util && row.gpu_time_s > Some(0.0) {
                sums.more_mut().util.add(row.device_util_pct, row.gpu_time_s);
            }
            if is_charged {
                self.billing.add_process(sums.more_mut(), row);
            }
        });
        if self.follows_occupancy() {
            let needs = Needs { activity: needs.activity && self.of_processes, ..needs };
            self.occupancy.add(needs, self.holders.keys.key(), row);
        }
    }
}

impl Fold for Summary {
    fn wanted(&self) -> ColumnSet {
        const PLACE: [&str; 4] = ["host", "gpu_index", "gpu_uuid", "mig_uuid"];
        let (mut wanted, needs) = (ColumnSet::default(), self.needs);
        if self.whole_gpus || self.gpus.keys.by.contains(&By::Gpu) {
            wanted = wanted.with::<GpuRow>(&["host", "gpu_index", "gpu_uuid", "gpu_name"]);
            wanted = wanted.with::<GpuRow>(&GPU_TOTAL_COLUMNS);
            let readings = [GPU_READING_COLUMNS, THROTTLE_COLUMNS].concat();
            wanted = match self.of_processes {
                // So that the same rows count as damaged for any keys.
                true => wanted.checking::<GpuRow>(&readings),
                false => wanted.with::<GpuRow>(&readings),
            };
        }
        if self.of_processes || needs.processes {
            wanted = wanted.with::<ProcessRow>(&PROCESS_COLUMNS);
            wanted = wanted.falling_back::<ProcessRow>("gpu_memory_max_mib", "gpu_memory_mib");
        }
        if needs.process_util {
            wanted = wanted.with::<ProcessRow>(&["device_util_pct"]);
        }
        if self.follows_occupancy() {
            wanted = wanted.with::<ProcessRow>(&PLACE).with::<ProcessRow>(&JointMemory::COLUMNS);
        }
        if needs.charges() && self.of_processes {
            wanted = wanted.with::<ProcessRow>(&PLACE).with::<ProcessRow>(&["job", "pod"]);
        }
        if needs.reservations {
            wanted = wanted.with::<ReservationRow>(&["reserved_time_s", "unused_time_s"]);
        }
        if needs.down_time {
            wanted = wanted.with::<ReservationRow>(&PLACE);
            wanted = wanted.with::<ReservationRow>(&["duration_s", "reserved_energy_j"]);
        }
        if needs.activity && !self.of_processes {
            wanted = wanted.with::<ActivityRow>(&ACTIVITY_COLUMNS);
        }
        self.holders.keys.with_columns(wanted)
    }

    #[inline]
    fn add(&mut self, row: AnyRow<'_>) {
        if self.is_full() {
            return;
        }
        match row {
            AnyRow::Gpu(gpu) => {
                let is_charged = self.whole_gpus && self.needs.charges();
                self.gpus.add(row, |sums| {
                    sums.add(gpu);
                    if is_charged {
                        self.billing.add_gpu(sums.usage.more_mut(), gpu);
                    }
                });
                self.each_gpu.0.add(row, |usage| usage.add_gpu(gpu));
            }
            AnyRow::Process(process) if self.of_processes || self.needs.processes => {
                self.add_process(process);
            }
            AnyRow::Reservation(reservation) if self.needs.reservations => {
                self.holders.add(row, |sums| {
                    sums.add_reservation(reservation);
                    self.billing.add_reservation(sums.more_mut(), reservation);
                });
            }
            AnyRow::Activity(activity) if self.needs.activity && !self.of_processes => {
                let seconds = activity.duration_s;
                self.holders.add(row, |sums| sums.more_mut().activity.add(activity, seconds));
            }
            _ => {}
        }
    }

    fn merge(&mut self, other: Self) {
        if self.is_full() {
            return;
        }
        self.gpus.merge(other.gpus);
        self.holders.merge(other.holders);
        self.each_gpu.0.merge(other.each_gpu.0);
        self.billing.refusals.extend(other.billing.refusals);
        self.occupancy.merge(other.occupancy);
    }

    fn as_batch_fold(&mut self) -> Option<&mut dyn BatchFold> {
        // A process's account and partition depend on when it ran.
        let is_basic = self.needs == Needs::default() && !self.needs.bookings(&self.gpus.keys.by);
        if is_basic { Some(self) } else { None }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.gpus.map.len().max(self.holders.map.len()) > self.most_lines
    }
}

impl BatchFold for Summary {
    fn add_alike(&mut self, rows: AlikeRows<'_>) {
        for rows in self.gpus.keys.by_line(rows) {
            match rows.table() {
                _ if self.is_full() => return,
                Table::Gpus => {
                    let more = by_column::of_gpus(rows);
                    // A line takes its labels from its latest row, so this one stands for that.
                    let row = GpuRow { timestamp: more.usage.last, ..rows.first() };
                    self.gpus.add(row.as_any(), |sums| sums.merge(&more));
                    self.each_gpu.0.add(row.as_any(), |usage| usage.merge(&more.usage));
                }
                Table::Processes if self.of_processes => {
                    let more = by_column::of_processes(rows);
                    let row = ProcessRow { timestamp: more.last, ..rows.first() };
                    self.holders.add(row.as_any(), |sums| sums.merge(&more));
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_it_takes_no_more_lines_and_says_what_to_do() {
        let with_pids = |pids: std::ops::Range<i64>| {
            let mut summary =
                Summary::new(&[By::Process], Zone::UTC, &Filter::default()).with_most_lines(10);
            for pid in pids {
                summary.add(AnyRow::Process(&ProcessRow { pid: Some(pid), ..Default::default() }));
            }
            summary
        };
        assert_eq!(with_pids(0..10).finish().unwrap().lines.len(), 10);
        assert_eq!(with_pids(0..1000).holders.map.len(), 11);
        let mut merged = with_pids(0..6);
        merged.merge(with_pids(5..11));
        let refusal = merged.finish().unwrap_err().to_string();
        assert!(refusal.contains("more than 10 lines") && refusal.contains("--by"), "{refusal}");
    }
}
