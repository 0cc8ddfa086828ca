//! The instances of a GPU in MIG mode. They are found again at each poll, since handles are reused.

use nvml_wrapper::Device;

use super::lists::{self, Lists};
use super::meter::{Refusals, Visit};
use super::pacing::Budget;
use super::{Failure, gauges, identity, raw};
use model::query::Query;
use model::reading::{InstanceId, MigInstance, ProcessList};
use model::text;

/// More slots than any GPU has.
const MOST_SLOTS: u32 = 64;

struct InstanceReader {
    instance: MigInstance,
    refusals: Refusals,
    lists: Lists,
}

#[derive(Default)]
pub struct MigReader(Vec<InstanceReader>);

impl MigReader {
    pub fn forget_refusals(&mut self) {
        self.0.iter_mut().for_each(|reader| reader.refusals.clear());
    }

    /// The instances at the latest poll.
    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// The instances and all their processes.
    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        budget: &mut Budget,
        parent: &Device<'_>,
    ) -> (Vec<MigInstance>, ProcessList) {
        let slots = visit.ask(refusals, Query::MigSlots, || parent.mig_device_count());
        let mut all = ProcessList { complete: slots.is_ok(), ..ProcessList::default() };
        let slots = slots.unwrap_or(0).min(MOST_SLOTS);
        let mut known = std::mem::take(&mut self.0);
        for slot in 0..slots {
            // One slot's refusal says nothing of the next.
            let once = &mut Refusals::default();
            let device = match visit
                .ask(once, Query::MigHandle, || optional(parent.mig_device_by_index(slot)))
            {
                Ok(Some(device)) => device,
                empty_or_failed => {
                    all.complete &= empty_or_failed.is_ok();
                    continue;
                }
            };
            let reader = identity::uuid(visit, once, &device).and_then(|uuid| {
                match known.iter().position(|reader| reader.instance.uuid == uuid) {
                    Some(position) => Some(known.swap_remove(position)),
                    None => describe(visit, &device, uuid, slots),
                }
            });
            let Some(mut reader) = reader else {
                all.complete = false;
                continue;
            };
            let memory = gauges::memory(visit, &mut reader.refusals, &device);
            let mut list = reader.lists.read(visit, &mut reader.refusals, budget, &device, memory);
            for entry in &mut list.entries {
                entry.instance = Some(home_of(entry.instance, reader.instance.id));
            }
            (reader.instance.memory, reader.instance.list_complete) = (memory, list.complete);
            all.complete &= list.complete;
            all.entries.extend(list.entries);
            self.0.push(reader);
        }
        lists::merge(&mut all.entries);
        (self.0.iter().map(|reader| reader.instance.clone()).collect(), all)
    }
}

/// A device may list the processes of every compute instance that shares its memory. Each stays with
/// the one that its entry names, or it would count once for each of them.
fn home_of(named: Option<InstanceId>, listed_by: InstanceId) -> InstanceId {
    match named {
        Some(id)
            if id.gpu_instance == listed_by.gpu_instance && id.compute_instance < MOST_SLOTS =>
        {
            id
        }
        _ => listed_by,
    }
}

fn optional<T>(result: Result<T, impl Into<Failure>>) -> Result<Option<T>, Failure> {
    match result.map_err(Into::into) {
        Err(Failure::NOT_FOUND) => Ok(None),
        result => result.map(Some),
    }
}

fn describe(
    visit: &mut Visit<'_>,
    device: &Device<'_>,
    uuid: String,
    slots: u32,
) -> Option<InstanceReader> {
    let mut refusals = Refusals::default();
    let id = visit.ask(&mut refusals, Query::MigIds, || raw::instance_id(device)).ok()?;
    let attributes = visit.ask(&mut refusals, Query::MigAttributes, || device.attributes()).ok();
    let name = visit.ask(&mut refusals, Query::Name, || device.name()).unwrap_or_default();
    let profile = match (name.split_once("MIG "), &attributes) {
        (Some((_, profile)), _) => text::clean(profile.trim()),
        (None, Some(sizes)) => {
            let (own, shared) =
                (sizes.compute_instance_slice_count, sizes.gpu_instance_slice_count);
            let whole = format!("{shared}g.{}gb", sizes.memory_size_mb.div_ceil(1024));
            if (1..shared).contains(&own) { format!("{own}c.{whole}") } else { whole }
        }
        (None, None) => String::new(),
    };
    // A profile starts with its slices: `3g.40gb`, or `1c.3g.40gb` for a part of one.
    let named_slices = || profile.split(['c', 'g']).next()?.parse().ok();
    let slices =
        attributes.map(|sizes| sizes.compute_instance_slice_count).filter(|&slices| slices > 0);
    let fraction = slices
        .or_else(named_slices)
        .map(|slices: u32| (f64::from(slices) / f64::from(slots)).min(1.0));
    let instance = MigInstance { id, uuid, profile, fraction, memory: None, list_complete: false };
    Some(InstanceReader { instance, refusals, lists: Lists::default() })
}
