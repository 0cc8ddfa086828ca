//! Turns the schedulers' entries into reservations of particular GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::entry::{DeviceName, SchedulerEntry};
use super::layout::{GpuLayout, ReservedDevice, Unidentified};
use model::reservation::{GpuNumbering, Reservation, ReservationProblem, Reservations};

const MOST_QUOTED_NAMES: usize = 8;

/// By holder and name.
type Meanings = BTreeMap<(String, DeviceName), Vec<ReservedDevice>>;

#[derive(Default)]
pub struct Assigner {
    pub layout: GpuLayout,
    numbering: GpuNumbering,
    /// A name keeps its meaning while its job lasts, although indexes shift when a GPU is lost.
    meanings: Meanings,
}

impl Assigner {
    pub fn set_numbering(&mut self, numbering: GpuNumbering) {
        if numbering != self.numbering {
            (self.numbering, self.meanings) = (numbering, Meanings::new());
        }
    }

    pub fn assign<'a>(
        &mut self,
        entries: impl Iterator<Item = &'a SchedulerEntry>,
        problems: &mut BTreeSet<ReservationProblem>,
    ) -> Reservations {
        let earlier = std::mem::take(&mut self.meanings);
        let (mut reservations, mut taken) = (Reservations::default(), BTreeSet::new());
        for entry in entries {
            let holder = Arc::new(entry.holder.clone());
            let mut unidentified = Vec::new();
            for name in &entry.devices {
                let devices = self.meaning(holder.id(), name, &earlier).unwrap_or_else(|why| {
                    unidentified.push((name, why));
                    Vec::new()
                });
                for (gpu_key, instance) in devices {
                    let reservation =
                        Reservation { holder: Arc::clone(&holder), gpu_key, instance };
                    // Several shards or replicas of one GPU are one reservation.
                    if taken.insert((gpu_key, reservation.key())) {
                        reservations.current.push(reservation);
                    }
                }
            }
            if !unidentified.is_empty() {
                problems.extend(problem(entry, &unidentified));
                reservations.partly_known.push(holder);
            }
        }
        reservations
    }

    fn meaning(
        &mut self,
        holder: &str,
        name: &DeviceName,
        earlier: &Meanings,
    ) -> Result<Vec<ReservedDevice>, Unidentified> {
        let key = (holder.to_owned(), name.clone());
        let devices = match earlier.get(&key) {
            Some(devices) if devices.iter().all(|(gpu_key, _)| self.layout.has_gpu(*gpu_key)) => {
                devices.clone()
            }
            _ => self.layout.identify(name, self.numbering)?,
        };
        self.meanings.insert(key, devices.clone());
        Ok(devices)
    }
}

/// None if all of them may be GPUs that are out of sight.
fn problem(
    entry: &SchedulerEntry,
    unidentified: &[(&DeviceName, Unidentified)],
) -> Option<ReservationProblem> {
    let list = |wanted: Unidentified| {
        let names = unidentified.iter().filter(|(_, why)| *why == wanted).take(MOST_QUOTED_NAMES);
        names.map(|(name, _)| format!("'{name}'")).collect::<Vec<_>>().join(", ")
    };
    let (missing, ambiguous) = (list(Unidentified::NoSuchGpu), list(Unidentified::AmbiguousNumber));
    let mut causes = Vec::new();
    if !missing.is_empty() {
        causes.push(format!("{missing}: no such GPU or MIG instance is here"));
    }
    if !ambiguous.is_empty() {
        causes.push(format!(
            "{ambiguous}: a number could mean several GPUs here, since MIG is on or indexes are not \
             known to equal minor numbers (give UUIDs, or set --reservation-numbers)"
        ));
    }
    if causes.is_empty() {
        return None;
    }
    let explanation =
        format!("{} is not charged for {}", entry.holder.id(), causes.join("; nor for "));
    Some(ReservationProblem { path: entry.path.clone(), explanation })
}
