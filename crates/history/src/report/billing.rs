//! What each row adds to a bill, so that every second of a GPU is on it once.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::inventory::{Inventory, InventoryEntry};
use super::more_sums::{Charge, MoreSums};
use super::needs::Needs;
use crate::accounts::Accounts;
use model::periods::Period;
use model::rows::{GpuRow, ProcessRow, ReservationRow, Row};

#[derive(Default)]
pub struct Billing {
    pub needs: Needs,
    pub inventory: Arc<Inventory>,
    pub accounts: Arc<Accounts>,
    /// Why some of the hours that were seen have no price.
    pub refusals: BTreeSet<String>,
}

impl Billing {
    pub fn add_gpu(&mut self, sums: &mut MoreSums, row: &GpuRow) {
        let gpu = self.inventory.get(row.as_any().place());
        let price = price(self.needs, gpu, row.duration_s, &mut self.refusals);
        sums.billed.add(row.duration_s, row.energy_j, price);
    }

    pub fn add_process(&mut self, sums: &mut MoreSums, row: &ProcessRow) {
        let place = row.as_any().place();
        let gpu = self.inventory.get(place);
        let mut part = 1.0;
        if self.needs.bills_reserved
            && let Some(period) = Period::of(place)
        {
            // Reserved time is billed to its holder, so a process pays only for the rest. Where a
            // reservation covers part of the row, its own job is taken to have run within it.
            part = gpu.unreserved_part(&row.mig_uuid, period);
            if part > 0.0 && self.accounts.is_booked(row) {
                part = 0.0;
            }
        }
        let seconds = row.gpu_time_s.map(|seconds| seconds * part);
        let price = price(self.needs, gpu, seconds, &mut self.refusals);
        sums.billed.add(seconds, row.energy_j.map(|joules| joules * part), price);
    }

    pub fn add_reservation(&mut self, sums: &mut MoreSums, row: &ReservationRow) {
        sums.reservation_rows += 1;
        sums.reserved.add(row.reserved_time_s);
        sums.unused.add(row.unused_time_s);
        let place = row.as_any().place();
        let (true, Some(period)) = (self.needs.down_time, Period::of(place)) else { return };
        let gpu = self.inventory.get(place);
        let down_part =
            gpu.down_part(row.duration_s.or(row.reserved_time_s).unwrap_or(0.0), period);
        let down_s = row.reserved_time_s.map(|seconds| seconds * down_part);
        sums.down.add(down_s);
        if self.needs.bills_reserved {
            let price = price(self.needs, gpu, row.reserved_time_s, &mut self.refusals);
            // A GPU that is down has no energy to bill, which must not leave the cost unknown.
            let joules = if down_part == 1.0 { Some(0.0) } else { row.reserved_energy_j };
            sums.billed.add(row.reserved_time_s, joules, price);
            sums.billed_while_down.add(down_s, None, price);
        }
    }
}

/// All that there is to bill for some GPUs: their readings, and reserved time that has none.
pub fn billable(gpus: &MoreSums, holders: &MoreSums) -> Charge {
    let mut all = gpus.billed;
    all.merge(holders.billed_while_down);
    all
}

fn price(
    needs: Needs,
    gpu: &InventoryEntry,
    seconds: Option<f64>,
    refusals: &mut BTreeSet<String>,
) -> Option<f64> {
    if !needs.prices_models {
        return None;
    }
    if let Err(why) = &gpu.price
        && seconds > Some(0.0)
        && !refusals.contains(why)
    {
        refusals.insert(why.clone());
    }
    gpu.price.as_ref().ok().copied()
}
