//! Which of a host's faults are open, going by its events.

use model::block::View;
use model::event::EventKind::{self, *};
use model::periods::MINUTE;
use model::rows::EventRow;

use crate::explain::{Alarm, AlarmCause};
use crate::frames::Gpu;

/// A recorder that has started again finds the problems that are still there within this time.
pub const FOUND_AGAIN_WITHIN: i64 = 15 * MINUTE;

const LOSSES: [EventKind; 3] = [GpuLost, GpuStalled, DriverLost];
const HEALTH_PROBLEMS: [EventKind; 3] = [RecoveryNeeded, MemoryDegraded, LinkDegraded];
const RECOVERIES: [EventKind; 3] = [GpuRecovered, DriverRecovered, HealthRecovered];
pub const LIFE: [EventKind; 3] = [Started, UncleanShutdown, Stopped];

/// An event that starts or ends a recorder or a lasting fault.
pub struct HostEvent {
    pub at: i64,
    pub kind: EventKind,
    pub row: EventRow,
    /// The time of the event before it, of whatever kind.
    pub previous: Option<i64>,
}

impl HostEvent {
    pub fn kinds() -> impl Iterator<Item = EventKind> {
        [LOSSES, HEALTH_PROBLEMS, RECOVERIES, LIFE].into_iter().flatten()
    }

    /// `None` for an event of another kind.
    pub fn of(event: View<'_, EventRow>, previous: Option<i64>) -> Option<Self> {
        let kind = Self::kinds().find(|kind| event.is(*kind))?;
        Some(Self { at: event.period()?.start, kind, row: event.to_row(), previous })
    }

    /// A recorder tells of the problems that it finds after it has started.
    pub fn order(&self) -> (i64, bool, bool) {
        (self.at, self.kind != Stopped, !LIFE.contains(&self.kind))
    }
}

/// A fault that lasts until an event says that it has cleared.
pub struct Problem {
    pub gpu: Gpu,
    pub alarm: Alarm,
    pub until: Option<i64>,
    /// When a recorder that had started again told of it anew.
    pub repeats: Vec<i64>,
    was_cut_by_restart: bool,
    pub message: String,
}

impl Problem {
    pub fn new(gpu: Gpu, alarm: Alarm, message: String) -> Self {
        Self { gpu, alarm, until: None, repeats: Vec::new(), was_cut_by_restart: false, message }
    }
}

/// From one host's events, in time order.
pub fn problems(events: &[HostEvent]) -> Vec<Problem> {
    let mut all: Vec<Problem> = Vec::new();
    for HostEvent { at, kind, row: event, .. } in events {
        let gpu = Gpu::named_by(event);
        if let Some(alarm) = Alarm::of(event) {
            let is_it = |it: &&mut Problem| {
                let goes_on = it
                    .until
                    .is_none_or(|until| it.was_cut_by_restart && at - until <= FOUND_AGAIN_WITHIN);
                let is_alike =
                    it.message == event.message || it.until.is_some() || alarm.cause.is_a_loss();
                goes_on && is_alike && it.gpu.is(&gpu) && it.alarm.cause == alarm.cause
            };
            match all.iter_mut().rfind(is_it) {
                Some(known) => {
                    (known.until, known.alarm.severity) = (None, alarm.severity);
                    known.message.clone_from(&event.message);
                    known.repeats.push(*at);
                }
                None => all.push(Problem::new(gpu, alarm, event.message.clone())),
            }
            continue;
        }
        let mut open: Vec<_> = all.iter_mut().filter(|it| it.until.is_none()).collect();
        open.retain(|it| match kind {
            Started | UncleanShutdown => true,
            DriverRecovered => it.alarm.cause == AlarmCause::DriverLost,
            GpuRecovered => it.alarm.cause.is_a_loss() && it.gpu.is(&gpu),
            HealthRecovered => !it.alarm.cause.is_a_loss() && it.gpu.is(&gpu),
            _ => false,
        });
        // Only its message says which problem has cleared. One that names none clears all of its GPU's.
        if let (HealthRecovered, Some((_, words))) = (kind, event.message.split_once(": "))
            && let Some(named) = open.iter().find(|it| it.message.starts_with(words))
        {
            let cause = named.alarm.cause;
            open.retain(|it| it.alarm.cause == cause);
        }
        for problem in open {
            (problem.until, problem.was_cut_by_restart) = (Some(*at), LIFE.contains(kind));
        }
    }
    all
}
