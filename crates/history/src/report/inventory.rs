//! What other tables' rows need to know of their GPU: its model, and when it was up or reserved.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::needs::Needs;
use super::prices::Prices;
use super::runs::{InstanceLogs, ShareCurve, ShareLog};
use crate::fold::{ColumnSet, Fold};
use model::periods::Period;
use model::rows::{AnyRow, GpuRow, Place, ReservationRow};

/// The model of a GPU that no row names.
pub const UNKNOWN_MODEL: &str = "(unknown)";

/// By host. Those have few GPUs each.
type ByHost<T> = HashMap<String, Vec<(GpuOfHost, T)>, RandomState>;

#[derive(Debug)]
struct GpuOfHost {
    uuid: String,
    index: Option<i64>,
}

impl GpuOfHost {
    fn is(&self, uuid: &str, index: Option<i64>) -> bool {
        self.uuid == uuid && (!uuid.is_empty() || self.index == index)
    }
}

#[derive(Debug)]
pub struct Inventory {
    gpus: ByHost<InventoryEntry>,
    unlisted: InventoryEntry,
}

#[derive(Debug)]
pub struct InventoryEntry {
    pub model: String,
    /// Of an hour, or why it has none.
    pub price: Result<f64, String>,
    read: ShareCurve,
    reserved: Vec<(Box<str>, ShareCurve)>,
}

impl Default for Inventory {
    fn default() -> Self {
        InventoryFold::new(Needs::default()).finish(&Prices::default())
    }
}

impl Inventory {
    pub fn get(&self, place: Place<'_>) -> &InventoryEntry {
        let gpus = self.gpus.get(place.host).map_or(&[][..], Vec::as_slice);
        let same = gpus.iter().find(|(id, _)| id.is(place.gpu_uuid, place.gpu_index));
        // Another tool may log the UUID in one file and only the index in the other.
        let is_at_index = |id: &GpuOfHost| {
            let lacks_uuid = id.uuid.is_empty() || place.gpu_uuid.is_empty();
            lacks_uuid && id.index.is_some() && id.index == place.gpu_index
        };
        let found = same.or_else(|| gpus.iter().find(|(id, _)| is_at_index(id)));
        found.map_or(&self.unlisted, |(_, entry)| entry)
    }

    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.gpus.values().flatten().map(|(_, entry)| entry.model.as_str())
    }
}

impl InventoryEntry {
    /// The part of an interval in which no one had reserved the GPU, or that instance of it.
    pub fn unreserved_part(&self, mig_uuid: &str, period: Period) -> f64 {
        if period.millis() == 0 {
            return 1.0;
        }
        let covering = self.reserved.iter().filter(|(it, _)| it.is_empty() || **it == *mig_uuid);
        let reserved_s: f64 = covering.map(|(_, curve)| curve.seconds_within(period)).sum();
        (1.0 - reserved_s / period.seconds()).max(0.0)
    }

    /// The part of a reservation of this many seconds for which the GPU has no readings.
    pub fn down_part(&self, reserved_s: f64, period: Period) -> f64 {
        let missing_s = reserved_s - self.read.seconds_within(period);
        // Rounding leaves this much, and a clock that was set back shortens the interval.
        let doubtful_s = 0.01 + reserved_s * 1e-4;
        let stepped_s = (reserved_s - period.seconds()).max(0.0);
        if missing_s > doubtful_s + stepped_s { missing_s / reserved_s } else { 0.0 }
    }
}

#[derive(Default)]
struct GpuRecord {
    model: String,
    read: ShareLog,
    reserved: InstanceLogs,
}

pub struct InventoryFold {
    needs: Needs,
    gpus: ByHost<GpuRecord>,
}

impl InventoryFold {
    pub fn new(needs: Needs) -> Self {
        Self { needs, gpus: ByHost::default() }
    }

    pub fn finish(self, prices: &Prices) -> Inventory {
        let entry = |GpuRecord { model, read, reserved }| {
            let model = if model.is_empty() { UNKNOWN_MODEL.to_owned() } else { model };
            let reserved = reserved.0.into_iter().map(|(uuid, log)| (uuid, log.into())).collect();
            InventoryEntry { price: prices.of_model(&model), model, read: read.into(), reserved }
        };
        let mut gpus = ByHost::default();
        for (host, records) in self.gpus {
            gpus.insert(host, records.into_iter().map(|(id, gpu)| (id, entry(gpu))).collect());
        }
        Inventory { gpus, unlisted: entry(GpuRecord::default()) }
    }

    fn record(&mut self, host: &str, uuid: &str, index: Option<i64>) -> &mut GpuRecord {
        if !self.gpus.contains_key(host) {
            self.gpus.insert(host.to_owned(), Vec::new());
        }
        let gpus = self.gpus.get_mut(host).expect("it was just inserted");
        let position = gpus.iter().position(|(id, _)| id.is(uuid, index)).unwrap_or_else(|| {
            gpus.push((GpuOfHost { uuid: uuid.to_owned(), index }, GpuRecord::default()));
            gpus.len() - 1
        });
        &mut gpus[position].1
    }
}

impl GpuRecord {
    /// Should the rows disagree, the choice must not depend on their order.
    fn name(&mut self, model: &str) {
        if model > self.model.as_str() {
            model.clone_into(&mut self.model);
        }
    }
}

impl Fold for InventoryFold {
    fn wanted(&self) -> ColumnSet {
        let place = ["host", "gpu_index", "gpu_uuid", "duration_s"];
        let gpus = ColumnSet::default().with::<GpuRow>(&place).with::<GpuRow>(&["gpu_name"]);
        if !self.needs.bills_reserved {
            return gpus;
        }
        gpus.with::<ReservationRow>(&place).with::<ReservationRow>(&["mig_uuid", "reserved_time_s"])
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let (place, needs) = (row.place(), self.needs);
        let record = self.record(place.host, place.gpu_uuid, place.gpu_index);
        if let AnyRow::Gpu(gpu) = row {
            record.name(&gpu.gpu_name);
        }
        let Some(period) = Period::of(place) else { return };
        match row {
            AnyRow::Gpu(gpu) if needs.down_time => {
                record.read.add(period, gpu.duration_s.unwrap_or(0.0));
            }
            AnyRow::Reservation(it) => {
                // An instance's reserved time is scaled by its size, and its duration is not.
                let seconds =
                    if it.mig_uuid.is_empty() { it.reserved_time_s } else { it.duration_s };
                record.reserved.of(&it.mig_uuid).add(period, seconds.unwrap_or(0.0));
            }
            _ => {}
        }
    }

    fn merge(&mut self, other: Self) {
        for (host, gpus) in other.gpus {
            for (id, theirs) in gpus {
                let ours = self.record(&host, &id.uuid, id.index);
                ours.name(&theirs.model);
                ours.read.merge(theirs.read);
                ours.reserved.merge(theirs.reserved);
            }
        }
    }
}
