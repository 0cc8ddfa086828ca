//! The events of one GPU: when it is found, fails and recovers, and what is wrong with its readings.

use super::processes::ListedProcesses;
use crate::analysis::step::Step;
use model::event::details::{Implausibility, ViewLimit};
use model::event::{Event, EventKind, Occurrence};
use model::moment::Moment;
use model::poll::Poll;
use model::reading::{Fault, GpuReading, Identity, Sample, Status};

#[derive(Default)]
pub struct GpuJournal {
    is_found: bool,
    read_at: Option<Moment>,
    /// Its last reading before the fault, or else when that was noticed.
    failing_since: Option<Moment>,
    reported_fault: Option<EventKind>,
    is_list_unreadable: bool,
    was_activity_denied: bool,
    pub processes: ListedProcesses,
}

impl GpuJournal {
    pub fn add(&mut self, poll: &Poll, reading: &GpuReading, step: &Step) -> Vec<Occurrence> {
        let mut events = Vec::new();
        if !self.is_found && (reading.state.is_ok() || !reading.identity.uuid.is_empty()) {
            self.is_found = true;
            events.push(Event::GpuFound { identity: Identity::clone(&reading.identity) });
        }
        for &call in
            poll.disabled_calls.iter().filter(|call| Some(call.gpu_index) == reading.own_index())
        {
            events.push(Event::ReadingDisabled { call });
        }
        match &reading.state {
            // The driver's own event covers all GPUs.
            Err(_) if poll.driver_fault.is_some() => {}
            Err(fault) => self.note_fault(reading, fault, poll.at, &mut events),
            Ok(sample) => {
                self.note_recovery(reading.index, poll.at, &mut events);
                self.note_process_list(sample, &mut events);
                if sample.activity.is_denied && !self.was_activity_denied {
                    self.was_activity_denied = true;
                    events.push(Event::LimitedView { limit: ViewLimit::ActivityDenied });
                }
                note_readings(sample, step, &mut events);
                note_memory_errors(step, &mut events);
            }
        }
        let mut occurrences: Vec<_> =
            events.into_iter().map(|event| event.at(poll.at.wall).on_gpu(reading)).collect();
        occurrences.extend(self.processes.add(poll, reading, step));
        occurrences
    }

    pub fn is_failing(&self) -> bool {
        self.failing_since.is_some()
    }

    fn note_fault(
        &mut self,
        gpu: &GpuReading,
        fault: &Fault,
        now: Moment,
        events: &mut Vec<Event>,
    ) {
        self.failing_since.get_or_insert(self.read_at.unwrap_or(now));
        let cause = fault.cause.clone();
        let event = match fault.status {
            Status::Stalled => Event::GpuStalled { index: gpu.index, cause },
            _ => Event::GpuLost { index: gpu.own_index(), cause },
        };
        if self.reported_fault != Some(event.kind()) {
            self.reported_fault = Some(event.kind());
            events.push(event);
        }
    }

    fn note_recovery(&mut self, index: u32, now: Moment, events: &mut Vec<Event>) {
        (self.reported_fault, self.read_at) = (None, Some(now));
        if let Some(since) = self.failing_since.take() {
            events.push(Event::GpuRecovered { index, after: now.since(since) });
        }
    }

    fn note_process_list(&mut self, sample: &Sample, events: &mut Vec<Event>) {
        let is_unreadable = !sample.processes.complete;
        if is_unreadable == self.is_list_unreadable {
            return;
        }
        self.is_list_unreadable = is_unreadable;
        let limit = if is_unreadable {
            ViewLimit::ProcessListUnreadable
        } else {
            ViewLimit::ProcessListReadableAgain
        };
        events.push(Event::LimitedView { limit });
    }
}

fn note_readings(sample: &Sample, step: &Step, events: &mut Vec<Event>) {
    for odd in &sample.implausible {
        let why = Implausibility::Value(odd.value);
        events.push(Event::ImplausibleReading { column: odd.column.clone(), why });
    }
    for failure in &sample.failed {
        // A failed process list has an event of its own.
        if !matches!(failure.query.columns(), [] | ["process_count"]) {
            events.push(Event::ReadingFailed { failure: failure.clone() });
        }
    }
    for &column in &step.broken_counters {
        let why = Implausibility::BrokenCounter;
        events.push(Event::ImplausibleReading { column: column.to_owned(), why });
    }
}

fn note_memory_errors(step: &Step, events: &mut Vec<Event>) {
    if let Some(count @ 1..) = step.ecc_corrected {
        events.push(Event::EccError { count, were_corrected: true });
    }
    if let Some(count @ 1..) = step.ecc_uncorrected {
        events.push(Event::EccError { count, were_corrected: false });
    }
}
