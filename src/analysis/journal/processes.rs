//! The processes on one GPU, from when they are first seen until they are gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::analysis::step::Step;
use model::event::details::ProcessLabel;
use model::event::{Event, Occurrence};
use model::mean::accumulate;
use model::poll::Poll;
use model::reading::{GpuReading, InstanceId};
use model::units::Bytes;

/// Bounds what a list that never reads whole can pile up.
const MOST_UNLISTED: usize = 4096;

#[derive(Clone)]
pub struct ListedProcess {
    pub label: ProcessLabel,
    pub instance: Option<InstanceId>,
    pub mig_uuid: String,
    is_listed: bool,
    /// The sum of its rows' `duration_s`.
    seconds: f64,
    peak: Option<Bytes>,
    energy_j: Option<f64>,
}

impl ListedProcess {
    fn occurrence(&self, event: Event, poll: &Poll, gpu: &GpuReading) -> Occurrence {
        let occurrence = event.at(poll.at.wall).on_gpu(gpu);
        occurrence.in_instance(&self.mig_uuid).of_process(self.label.clone())
    }

    fn ending(&self) -> Event {
        Event::ProcessEnded {
            process: self.label.clone(),
            lifetime: Duration::from_secs_f64(self.seconds),
            peak: self.peak,
            energy_j: self.energy_j,
        }
    }
}

/// By PID, serial and instance.
#[derive(Default)]
pub struct ListedProcesses(BTreeMap<(u32, u64, Option<InstanceId>), ListedProcess>);

impl ListedProcesses {
    pub fn iter(&self) -> impl Iterator<Item = &ListedProcess> {
        self.0.values()
    }

    /// Takes in a poll's list, and gives the start of each process that is new.
    pub fn add(&mut self, poll: &Poll, reading: &GpuReading, step: &Step) -> Vec<Occurrence> {
        let mut starts = Vec::new();
        let Some(sample) = reading.sample() else { return starts };
        for listed in self.0.values_mut() {
            listed.is_listed = false;
        }
        for (entry, share) in sample.processes.entries.iter().zip(&step.shares) {
            let Some(process) = poll.processes.get(&entry.pid) else { continue };
            let label = || ProcessLabel { pid: entry.pid, owner: Arc::clone(&process.owner) };
            let key = (entry.pid, process.serial, entry.instance);
            let listed = self.0.entry(key).or_insert_with(|| {
                let instance = sample.instance(entry.instance);
                let listed = ListedProcess {
                    label: label(),
                    instance: entry.instance,
                    mig_uuid: instance.map(|mig| mig.uuid.clone()).unwrap_or_default(),
                    is_listed: true,
                    seconds: 0.0,
                    peak: None,
                    energy_j: None,
                };
                let start = Event::ProcessStarted { process: label() };
                starts.push(listed.occurrence(start, poll, reading));
                listed
            });
            if !Arc::ptr_eq(&listed.label.owner, &process.owner) {
                listed.label = label();
            }
            listed.is_listed = true;
            listed.seconds += step.seconds;
            listed.peak = listed.peak.max(entry.memory);
            accumulate(&mut listed.energy_j, share.energy_j);
        }
        starts
    }

    /// Ends those that are missing from a whole list, or that a partial one has long been without.
    pub fn end_missing(&mut self, poll: &Poll, reading: &GpuReading) -> Vec<Occurrence> {
        let mut endings = Vec::new();
        let Some(sample) = reading.sample() else { return endings };
        let list = &sample.processes;
        if !list.complete && self.0.len() < list.entries.len() + MOST_UNLISTED {
            return endings;
        }
        self.0.retain(|_, listed| {
            if !listed.is_listed {
                endings.push(listed.occurrence(listed.ending(), poll, reading));
            }
            listed.is_listed
        });
        endings
    }
}
