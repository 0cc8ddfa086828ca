//! Divides one poll's time and energy among a GPU's reservations, and says which went unused.

use std::collections::BTreeMap;
use std::time::Duration;

use model::poll::Poll;
use model::reading::{GpuReading, Sample};
use model::reservation::{Reservation, ReservationKey};
use model::units::Bytes;

/// With less memory in use there is no process, since a CUDA context alone takes more.
const SMALLEST_CONTEXT: Bytes = Bytes(64 << 20);

#[derive(Clone, Debug)]
pub struct ReservedShare {
    pub reservation: Reservation,
    /// The time since the previous poll, whether or not readings cover it.
    pub seconds: f64,
    /// None for a MIG instance of unknown size.
    pub reserved_time_s: Option<f64>,
    pub unused_time_s: Option<f64>,
    pub energy_j: Option<f64>,
}

/// One GPU's reservations from poll to poll.
#[derive(Default)]
pub struct ReservationMeter {
    counted_until: Option<Duration>,
    previous: Vec<ReservationKey>,
}

impl ReservationMeter {
    /// `covered_s` and `energy_j` are those of the GPU's step.
    pub(super) fn measure(
        &mut self,
        poll: &Poll,
        gpu: &GpuReading,
        covered_s: f64,
        energy_j: Option<f64>,
    ) -> Vec<ReservedShare> {
        let (now, is_covered) = (poll.at.steady, covered_s > 0.0);
        let before = self.counted_until.unwrap_or(now);
        self.counted_until = Some(now.max(before));
        let seconds = now.saturating_sub(before).as_secs_f64();

        let mut reservations: Vec<_> = poll.reservations.of_gpu(gpu.key).collect();
        let keys = reservations.iter().map(|reservation| reservation.key()).collect();
        let previous = std::mem::replace(&mut self.previous, keys);
        if !is_covered && seconds > 0.0 {
            // A gap can be long, so only those that were there at both its ends pay for it.
            reservations.retain(|reservation| previous.contains(&reservation.key()));
        }
        let mut shares = Vec::with_capacity(reservations.len());
        for (reservation, part) in reservations.iter().zip(parts(&reservations)) {
            let mut share = ReservedShare {
                reservation: Reservation::clone(reservation),
                seconds,
                reserved_time_s: None,
                unused_time_s: None,
                energy_j: None,
            };
            if let Some(part) = part {
                share.reserved_time_s = Some(part * seconds);
                share.energy_j = energy_j.map(|joules| part * joules);
                if let Some(sample) = gpu.sample()
                    && (is_covered || seconds == 0.0)
                    && let Some(is_unused) = is_unused(reservation, sample, poll)
                {
                    share.unused_time_s = Some(if is_unused { part * seconds } else { 0.0 });
                }
            }
            shares.push(share);
        }
        shares
    }
}

/// Each one's part of the GPU. A MIG instance is split among its own holders and those of the whole
/// GPU, who also split whatever no instance's holder has.
fn parts(reservations: &[&Reservation]) -> Vec<Option<f64>> {
    if reservations.iter().all(|it| it.instance.is_none()) {
        return vec![Some(1.0 / reservations.len() as f64); reservations.len()];
    }
    let whole_holders = reservations.iter().filter(|it| it.instance.is_none()).count() as f64;
    // By UUID: its fraction of the GPU, and how many share it.
    let mut instances = BTreeMap::new();
    for instance in reservations.iter().filter_map(|it| it.instance.as_ref()) {
        if let Some(fraction) = instance.fraction {
            instances.entry(instance.uuid.as_str()).or_insert((fraction, whole_holders)).1 += 1.0;
        }
    }
    // The sizes come to more than the whole if the GPU was divided anew under a reservation.
    let all_instances: f64 = instances.values().map(|(fraction, _)| fraction).sum();
    let part_of = |&(fraction, sharers): &(f64, f64)| fraction / all_instances.max(1.0) / sharers;
    let part = |reservation: &&Reservation| match &reservation.instance {
        Some(instance) => instances.get(instance.uuid.as_str()).map(part_of),
        None => {
            let rest = (1.0 - all_instances).max(0.0);
            Some(rest / whole_holders + instances.values().map(part_of).sum::<f64>())
        }
    };
    reservations.iter().map(part).collect()
}

/// None if a process of its holder could be there without that showing.
fn is_unused(reservation: &Reservation, sample: &Sample, poll: &Poll) -> Option<bool> {
    let mut is_certain = lists_every_process(reservation, sample, poll);
    for entry in &sample.processes.entries {
        let instance = sample.instance(entry.instance);
        if !reservation.covers(instance.map_or("", |instance| &instance.uuid)) {
            continue;
        }
        match poll.processes.get(&entry.pid).map(|process| &process.owner.placement) {
            Some(place) if reservation.holder.owns(&place.job, &place.pod) => return Some(false),
            Some(place) if reservation.holder.disowns(&place.job, &place.pod) => {}
            _ if !entry.is_charged() => {}
            _ => is_certain = false,
        }
    }
    if is_certain { Some(true) } else { None }
}

fn lists_every_process(reservation: &Reservation, sample: &Sample, poll: &Poll) -> bool {
    let (is_complete, memory) = match &reservation.instance {
        None => (sample.processes.complete, sample.memory),
        Some(reserved) => {
            let mut instances = sample.instances.iter().flatten();
            let Some(instance) = instances.find(|it| it.uuid == reserved.uuid) else {
                return false;
            };
            (instance.list_complete, instance.memory)
        }
    };
    let is_empty = memory.is_some_and(|memory| memory.used < SMALLEST_CONTEXT);
    is_complete && !sample.processes.unlisted_work && (!poll.lists_own_namespace_only || is_empty)
}
