//! Turns the changes between polls into events.

mod gpu;
mod hangs;
mod held_idle;
mod holes;
mod processes;
mod repeats;
mod sighting;
mod unreserved;
mod xids;

use std::collections::BTreeMap;
use std::time::Duration;

use self::gpu::GpuJournal;
use self::hangs::Hangs;
use self::held_idle::IdleStretches;
use self::repeats::Repeats;
use self::unreserved::UnreservedUses;
use self::xids::Xids;
use super::health::HealthMonitor;
use super::step::Step;
use model::event::details::GapCause;
use model::event::xid::KernelFault;
use model::event::{Event, Occurrence};
use model::moment::Moment;
use model::poll::Poll;
use model::reading::GpuReading;

#[derive(Default)]
pub struct Journal {
    /// How long a GPU may be held idle before that is an event.
    pub idle_alert: Option<Duration>,
    previous: Option<Moment>,
    driver_lost_at: Option<Moment>,
    gpus: BTreeMap<u32, GpuJournal>,
    holdings: BTreeMap<u32, (IdleStretches, UnreservedUses, Hangs)>,
    xids: Xids,
    repeats: Repeats,
    pub health: HealthMonitor,
}

impl Journal {
    pub fn add(
        &mut self,
        poll: &Poll,
        steps: &[Step],
        kernel_faults: Vec<KernelFault>,
    ) -> Vec<Occurrence> {
        let mut events = Vec::new();
        // Before this poll ends any fault, since that explains the time up to it.
        self.note_gaps(poll, steps, &mut events);
        self.note_driver(poll, &mut events);
        self.gpus.retain(|key, _| poll.gpus.iter().any(|gpu| gpu.key == *key));
        for (reading, step) in poll.gpus.iter().zip(steps) {
            events.extend(self.gpus.entry(reading.key).or_default().add(poll, reading, step));
        }
        // Before processes are ended, since an Xid often ends the one that caused it.
        self.note_xids(poll, kernel_faults, &mut events);
        for reading in &poll.gpus {
            let gpu = self.gpus.entry(reading.key).or_default();
            events.extend(gpu.processes.end_missing(poll, reading));
        }
        self.health.add(poll, steps, &mut events);
        self.note_holdings(poll, steps, &mut events);
        self.repeats.filter(events, poll.at)
    }

    /// The GPU's key and the number of each Xid that the latest poll logged or counted as a repeat.
    /// Those that tell of no fault are left out.
    pub fn latest_xids(&self) -> &[(Option<u32>, Option<u32>)] {
        &self.xids.latest
    }

    /// For events from elsewhere that could flood the log.
    pub fn without_repeats(&mut self, events: Vec<Event>, now: Moment) -> Vec<Occurrence> {
        self.repeats.filter(events.into_iter().map(|event| event.at(now.wall)).collect(), now)
    }

    /// The Xids and the counts of repeats that have not been given yet.
    pub fn finish(&mut self, now: Moment) -> Vec<Occurrence> {
        let waiting = self.xids.finish().iter().map(|xid| xid.occurrence(now.wall)).collect();
        let mut events = self.repeats.filter(waiting, now);
        events.extend(self.repeats.finish(now));
        events
    }

    fn note_gaps(&mut self, poll: &Poll, steps: &[Step], events: &mut Vec<Occurrence>) {
        let Some(previous) = self.previous.replace(poll.at) else { return };
        let gap = |cause| Event::Gap { cause }.at(poll.at.wall);
        if let Some(pause) = poll.paused_for {
            events.push(gap(GapCause::Paused(pause)));
        } else if poll.was_abandoned {
            events.push(gap(GapCause::Abandoned(poll.at.since(previous))));
        } else if poll.driver_fault.is_none() && self.driver_lost_at.is_none() {
            // A GPU that is new, or failing at either end, has an event of its own.
            let has_event = |gpu: &GpuReading| {
                gpu.state.is_err() || self.gpus.get(&gpu.key).is_none_or(GpuJournal::is_failing)
            };
            events.extend(holes::unexplained(poll, steps, poll.at.since(previous), has_event));
        }
        if let Some(step) = poll.at.clock_step_since(previous) {
            events.push(gap(GapCause::ClockStepped(step)));
        }
    }

    fn note_driver(&mut self, poll: &Poll, events: &mut Vec<Occurrence>) {
        match (&poll.driver_fault, self.driver_lost_at) {
            (Some(fault), None) if !poll.was_abandoned => {
                self.driver_lost_at = Some(poll.at);
                events.push(Event::DriverLost { cause: fault.cause.clone() }.at(poll.at.wall));
            }
            (None, Some(since)) if poll.gpus.iter().any(|gpu| gpu.state.is_ok()) => {
                self.driver_lost_at = None;
                let (version, after) = (poll.driver_version.to_string(), poll.at.since(since));
                events.push(Event::DriverRecovered { version, after }.at(poll.at.wall));
            }
            _ => {}
        }
    }

    /// Who holds or has reserved each GPU, where that is amiss.
    fn note_holdings(&mut self, poll: &Poll, steps: &[Step], events: &mut Vec<Occurrence>) {
        for problem in &poll.reservations.new_problems {
            events.push(Event::ReservationIgnored { problem: problem.clone() }.at(poll.at.wall));
        }
        self.holdings.retain(|key, _| self.gpus.contains_key(key));
        for (gpu, step) in poll.gpus.iter().zip(steps) {
            let (idle, unreserved, hangs) = self.holdings.entry(gpu.key).or_default();
            events.extend(unreserved.add(poll, gpu));
            events.extend(hangs.add(poll, gpu, step, self.idle_alert));
            match self.idle_alert {
                Some(limit) => events.extend(idle.add(poll, gpu, step, limit)),
                None => *idle = IdleStretches::default(),
            }
        }
    }

    fn note_xids(
        &mut self,
        poll: &Poll,
        kernel_faults: Vec<KernelFault>,
        events: &mut Vec<Occurrence>,
    ) {
        let mut kernel_xids = Vec::new();
        for fault in kernel_faults {
            match fault {
                KernelFault::Gpu(xid) => kernel_xids.push(xid),
                KernelFault::Switch(error) => {
                    events.push(Event::SwitchError { error }.at(poll.at.wall));
                }
            }
        }
        let processes_on =
            |gpu: &GpuReading| self.gpus[&gpu.key].processes.iter().cloned().collect();
        for sighting in self.xids.add(poll, kernel_xids, processes_on) {
            events.push(sighting.occurrence(poll.at.wall));
        }
    }
}
