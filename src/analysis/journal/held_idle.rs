//! Notices a process that holds a GPU idle, or a reservation that goes unused, for too long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::analysis::step::Step;
use model::event::details::{IdleHolder, ProcessLabel};
use model::event::{Event, Occurrence};
use model::poll::{Placement, Poll};
use model::reading::{GpuProcess, GpuReading, InstanceId};
use model::reservation::ReservationKey;

/// After this long without a figure, work may have gone unseen, so the count starts again.
const LONGEST_UNKNOWN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
enum HoldState {
    Idle,
    Working,
    Unknown,
}

impl HoldState {
    /// From a share of one poll's time, and the part of it that was idle or unused.
    fn of(share_s: Option<f64>, idle_s: Option<f64>) -> Self {
        match (share_s, idle_s) {
            (Some(share), Some(idle)) if idle < share => Self::Working,
            (Some(share), Some(_)) if share > 0.0 => Self::Idle,
            _ => Self::Unknown,
        }
    }
}

/// The time since something last worked.
#[derive(Default)]
struct IdleStretch {
    /// Only the time that is known to have been idle.
    length: Duration,
    known_until: Duration,
    /// The latest poll that had its holder.
    seen_at: Duration,
    is_reported: bool,
}

impl IdleStretch {
    /// Gives its length when that first reaches `limit`.
    fn add(
        &mut self,
        hold_state: HoldState,
        poll: &Poll,
        step: &Step,
        limit: Duration,
    ) -> Option<Duration> {
        if hold_state == HoldState::Working {
            *self = Self::default();
        }
        self.seen_at = poll.at.steady;
        if hold_state != HoldState::Idle {
            return None;
        }
        let (now, covered) = (poll.at.steady, Duration::from_secs_f64(step.seconds));
        if now > self.known_until + covered + LONGEST_UNKNOWN {
            self.length = Duration::ZERO;
        }
        self.length += covered;
        self.known_until = now;
        if self.is_reported || self.length < limit {
            return None;
        }
        self.is_reported = true;
        Some(self.length)
    }
}

/// Those of one GPU.
#[derive(Default)]
pub struct IdleStretches {
    /// By PID and instance, with the serial of the process that has that PID.
    processes: BTreeMap<(u32, Option<InstanceId>), (u64, IdleStretch)>,
    reservations: BTreeMap<ReservationKey, IdleStretch>,
}

impl IdleStretches {
    pub fn add(
        &mut self,
        poll: &Poll,
        gpu: &GpuReading,
        step: &Step,
        limit: Duration,
    ) -> Vec<Occurrence> {
        let mut events = self.add_processes(poll, gpu, step, limit);
        for share in &step.reserved {
            let reservation = &share.reservation;
            let stretch = self.reservations.entry(reservation.key()).or_default();
            let hold_state = HoldState::of(share.reserved_time_s, share.unused_time_s);
            if let Some(lasted) = stretch.add(hold_state, poll, step, limit) {
                let holder = IdleHolder::Reservation(Arc::clone(&reservation.holder));
                let occurrence = Event::HeldIdle { holder, lasted }.at(poll.at.wall);
                events.push(occurrence.on_gpu(gpu).in_instance(reservation.mig_uuid()));
            }
        }
        self.reservations.retain(|_, stretch| stretch.seen_at == poll.at.steady);
        events
    }

    fn add_processes(
        &mut self,
        poll: &Poll,
        gpu: &GpuReading,
        step: &Step,
        limit: Duration,
    ) -> Vec<Occurrence> {
        let mut events = Vec::new();
        let Some(sample) = gpu.sample() else { return events };
        for (entry, hold_state) in sample.processes.entries.iter().zip(hold_states(poll, gpu, step))
        {
            let Some(process) = poll.processes.get(&entry.pid) else { continue };
            let (serial, stretch) = self.processes.entry((entry.pid, entry.instance)).or_default();
            if *serial != process.serial {
                (*serial, *stretch) = (process.serial, IdleStretch::default());
            }
            if let Some(lasted) = stretch.add(hold_state, poll, step, limit) {
                let label = ProcessLabel { pid: entry.pid, owner: Arc::clone(&process.owner) };
                let holder = IdleHolder::Process { process: label.clone(), memory: entry.memory };
                let mig_uuid = sample.instance(entry.instance).map_or("", |mig| &mig.uuid);
                let occurrence = Event::HeldIdle { holder, lasted }.at(poll.at.wall);
                events.push(occurrence.on_gpu(gpu).in_instance(mig_uuid).of_process(label));
            }
        }
        let now = poll.at.steady;
        self.processes.retain(|_, (_, stretch)| {
            // Those that a partial list lacks may still be there.
            let may_be_there =
                !sample.processes.complete && now < stretch.known_until + LONGEST_UNKNOWN;
            stretch.seen_at == now || may_be_there
        });
        events
    }
}

/// One for each of the GPU's processes. A job's helpers often sit idle beside the process that does
/// its work, which wastes nothing, so they count as working too.
fn hold_states<'a>(poll: &'a Poll, gpu: &GpuReading, step: &Step) -> Vec<HoldState> {
    let job_or_pod = |entry: &GpuProcess| -> Option<(&'a str, Option<InstanceId>)> {
        let Placement { job, pod, .. } = &poll.processes.get(&entry.pid)?.owner.placement;
        let name = [job, pod].into_iter().find(|name| !name.is_empty())?;
        Some((name, entry.instance))
    };
    let mut hold_states: Vec<_> = step
        .shares
        .iter()
        .map(|share| HoldState::of(share.gpu_time_s, share.idle_time_s))
        .collect();
    if hold_states.iter().all(|hold_state| *hold_state == HoldState::Working) {
        return hold_states;
    }
    let mut at_work = BTreeSet::new();
    for (entry, hold_state) in gpu.processes().iter().zip(&hold_states) {
        if *hold_state == HoldState::Working {
            at_work.extend(job_or_pod(entry));
        }
    }
    for (entry, hold_state) in gpu.processes().iter().zip(&mut hold_states) {
        if job_or_pod(entry).is_some_and(|group| at_work.contains(&group)) {
            *hold_state = HoldState::Working;
        }
    }
    hold_states
}

#[cfg(test)]
mod tests {
    use super::HoldState::{Idle, Unknown, Working};
    use super::*;

    /// The minutes at which a limit of ten is reported, for spells of so many minutes.
    fn reported_at(spells: &[(HoldState, u64)]) -> Vec<u64> {
        let (mut stretch, mut poll) = (IdleStretch::default(), Poll::default());
        let (step, mut minutes) = (Step { seconds: 60.0, ..Step::default() }, Vec::new());
        for &(hold_state, length) in spells {
            for _ in 0..length {
                poll.at = poll.at + Duration::from_secs(60);
                if stretch.add(hold_state, &poll, &step, Duration::from_secs(600)).is_some() {
                    minutes.push(poll.at.steady.as_secs() / 60);
                }
            }
        }
        minutes
    }

    #[test]
    fn a_stretch_is_reported_once_and_only_work_starts_another() {
        assert_eq!(reported_at(&[(Idle, 30), (Unknown, 5), (Idle, 30)]), [10]);
        assert_eq!(
            reported_at(&[(Idle, 9), (Working, 1), (Idle, 20), (Working, 1), (Idle, 10)]),
            [20, 41]
        );
    }

    #[test]
    fn unknown_time_never_counts_and_much_of_it_voids_the_count() {
        assert_eq!(reported_at(&[(Idle, 9), (Unknown, 1), (Idle, 5)]), [11]);
        assert_eq!(reported_at(&[(Idle, 9), (Unknown, 2), (Idle, 10)]), [21]);
        assert!(reported_at(&[(Unknown, 100)]).is_empty());
    }
}
