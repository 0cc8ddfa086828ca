//! Turns the schedulers' entries into reservations of particular GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::entry::{DeviceName, SchedulerEntry};
use super::layout::{GpuLayout, ReservedDevice, Unidentified};
use super::numbering::GpuNumbering;
use super::scanner::Disproof;
use model::poll::Poll;
use model::reading::GpuReading;
use model::reservation::{Reservation, ReservationHolder, ReservationProblem, Reservations};

const MOST_QUOTED_NAMES: usize = 8;

#[derive(Clone)]
struct Meaning {
    devices: Vec<ReservedDevice>,
    /// It is a number's, and the scheduler's list of devices was not known.
    is_guess: bool,
}

/// By holder and name.
type Meanings = BTreeMap<(String, DeviceName), Meaning>;

#[derive(Default)]
pub struct Assigner {
    pub layout: GpuLayout,
    pub disproof: Disproof,
    setting: GpuNumbering,
    /// A name keeps its meaning while its job lasts, although indexes shift when a GPU is lost.
    meanings: Meanings,
    /// Those of the latest reservations that rest on a guess.
    guessed: Vec<Reservation>,
}

impl Assigner {
    pub fn set_numbering(&mut self, setting: &GpuNumbering) {
        if *setting != self.setting {
            (self.setting, self.meanings) = (setting.clone(), Meanings::new());
        }
    }

    pub fn assign<'a>(
        &mut self,
        entries: impl Iterator<Item = &'a SchedulerEntry>,
        problems: &mut BTreeSet<ReservationProblem>,
    ) -> Reservations {
        let earlier = std::mem::take(&mut self.meanings);
        let (mut reservations, mut taken) = (Reservations::default(), BTreeSet::new());
        self.guessed.clear();
        for entry in entries {
            let holder = Arc::new(entry.holder.clone());
            let (mut unidentified, mut guessed) = (Vec::new(), Vec::new());
            for name in &entry.devices {
                let meaning = match self.meaning(entry, name, &earlier) {
                    Ok(meaning) => meaning,
                    Err(why) => {
                        unidentified.push((name, why));
                        continue;
                    }
                };
                for (gpu_key, instance) in meaning.devices {
                    let reservation =
                        Reservation { holder: Arc::clone(&holder), gpu_key, instance };
                    // Several shards or replicas of one GPU are one reservation.
                    if taken.insert((gpu_key, reservation.key())) {
                        if meaning.is_guess {
                            guessed.push(reservation.clone());
                        }
                        reservations.current.push(reservation);
                    }
                }
            }
            if unidentified.is_empty() {
                // Otherwise any GPU may be its own, and where it is seen disproves nothing.
                self.guessed.extend(guessed);
            } else {
                problems.extend(self.problem(entry, &unidentified));
                reservations.partly_known.push(holder);
            }
        }
        reservations
    }

    fn meaning(
        &mut self,
        entry: &SchedulerEntry,
        name: &DeviceName,
        earlier: &Meanings,
    ) -> Result<Meaning, Unidentified> {
        let numbering =
            if self.setting == GpuNumbering::Auto { &entry.numbering } else { &self.setting };
        let is_guess = matches!(name, DeviceName::Number(_)) && self.layout.is_guess(numbering);
        let key = (entry.holder.id().to_owned(), name.clone());
        let still_holds = |meaning: &&Meaning| {
            let is_outranked = meaning.is_guess && !is_guess;
            !is_outranked
                && meaning.devices.iter().all(|(gpu_key, _)| self.layout.has_gpu(*gpu_key))
        };
        let meaning = match earlier.get(&key).filter(still_holds) {
            Some(meaning) => meaning.clone(),
            None => Meaning { devices: self.layout.identify(name, numbering)?, is_guess },
        };
        if meaning.is_guess && self.disproof.get().is_some() {
            return Err(Unidentified::Disproved);
        }
        self.meanings.insert(key, meaning.clone());
        Ok(meaning)
    }

    /// Ends all guessing if a job is missing from a GPU that was guessed to be its own, and is on
    /// one that it did not reserve. A job that is on both has only strayed. Says whether it did so.
    pub fn disprove_guesses(&self, reservations: &Reservations, poll: &Poll) -> bool {
        let has_process = |gpu: &GpuReading, holder: &ReservationHolder| {
            let mut processes = gpu.processes().iter().filter_map(|it| poll.processes.get(&it.pid));
            processes.any(|it| holder.owns(&it.owner.placement.job, &it.owner.placement.pod))
        };
        for Reservation { holder, gpu_key, .. } in &self.guessed {
            let is_missing = |gpu: &GpuReading| {
                let is_listed = gpu.sample().is_some_and(|sample| sample.processes.complete);
                gpu.key == *gpu_key && is_listed && !has_process(gpu, holder)
            };
            let is_stray = |gpu: &&GpuReading| {
                has_process(gpu, holder)
                    && !reservations.of_gpu(gpu.key).any(|it| it.holder.id() == holder.id())
            };
            if poll.gpus.iter().any(is_missing)
                && let Some(gpu) = poll.gpus.iter().find(is_stray)
            {
                self.disproof
                    .get_or_init(|| format!("{} was seen on GPU {}", holder.id(), gpu.index));
                return true;
            }
        }
        false
    }

    /// None if all of them may be GPUs that are out of sight.
    fn problem(
        &self,
        entry: &SchedulerEntry,
        unidentified: &[(&DeviceName, Unidentified)],
    ) -> Option<ReservationProblem> {
        let mut names_by_cause = BTreeMap::<_, Vec<_>>::new();
        for (name, why) in unidentified {
            names_by_cause.entry(*why).or_default().push(format!("'{name}'"));
        }
        let mut causes = Vec::new();
        for (why, mut names) in names_by_cause {
            const REMEDY: &str =
                "give UUIDs, or the scheduler's list of devices in --reservation-numbers";
            let cause = match why {
                Unidentified::OutOfSight => continue,
                Unidentified::NoSuchGpu => "no such GPU or MIG instance is here".to_owned(),
                Unidentified::AmbiguousNumber => format!(
                    "a number could mean several GPUs here, since the scheduler's order of devices is \
                     not known ({REMEDY})"
                ),
                Unidentified::BeyondList => "the scheduler's list of devices is shorter (check \
                                             --reservation-numbers or gres.conf)"
                    .to_owned(),
                Unidentified::Disproved => format!(
                    "numbers are not believed here since {}, which its numbers did not name ({REMEDY})",
                    self.disproof.get()?
                ),
            };
            names.truncate(MOST_QUOTED_NAMES);
            causes.push(format!("{}: {cause}", names.join(", ")));
        }
        if causes.is_empty() {
            return None;
        }
        let explanation =
            format!("{} is not charged for {}", entry.holder.id(), causes.join("; nor for "));
        Some(ReservationProblem { path: entry.path.clone(), explanation })
    }
}
