//! What a report has to read and work out beyond its basic figures. Each costs time.

use super::figure::Figure;
use super::prices::{Bill, Prices};
use super::totals::By;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// The processes, although the lines are of whole GPUs.
    pub processes: bool,
    pub process_util: bool,
    pub activity: bool,
    pub reservations: bool,
    pub down_time: bool,
    pub joint_memory: bool,
    pub gpus_in_use: bool,
    pub bills_reserved: bool,
    pub prices_models: bool,
}

impl Needs {
    pub fn of(figures: &[Figure], of_processes: bool, prices: &Prices) -> Self {
        use Figure::*;
        let shows = |any: &[Figure]| any.iter().any(|figure| figures.contains(figure));
        let bills_reserved = prices.bill == Bill::Reserved;
        Self {
            processes: !of_processes && shows(&[Held, Idle, PeakGpuMemory, PeakGpus]),
            process_util: of_processes && shows(&[Util]),
            activity: shows(&[SmActive, TensorActive]),
            reservations: bills_reserved || shows(&[Reserved, Unused, Down]),
            down_time: bills_reserved || shows(&[Down]),
            joint_memory: shows(&[PeakGpuMemory]),
            gpus_in_use: shows(&[PeakGpus]),
            bills_reserved,
            prices_models: !prices.by_model.is_empty(),
        }
    }

    /// Whether the jobs' reservations have to be read beforehand.
    pub fn bookings(self, by: &[By]) -> bool {
        self.bills_reserved || by.contains(&By::Account) || by.contains(&By::Partition)
    }

    /// The same for an `Inventory`.
    pub fn inventory(self, by: &[By]) -> bool {
        self.down_time || self.prices_models || by.contains(&By::Model)
    }

    pub fn charges(self) -> bool {
        self.bills_reserved || self.prices_models
    }
}
