//! Turns health readings into events, and keeps what needs attention.

mod gpu;
mod memory;
mod nvlink;
mod pcie;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

use self::gpu::GpuHealth;
use super::step::Step;
use model::attention::Concerns;
use model::event::xid_catalog::{XidAction, XidMeaning, XidOrigin};
use model::event::{Event, Occurrence, Severity};
use model::poll::Poll;
use model::text;

#[derive(Default)]
pub struct HealthMonitor {
    boot_id: String,
    /// By UUID, which a GPU keeps from one run to the next.
    gpus: BTreeMap<String, GpuHealth>,
}

impl HealthMonitor {
    /// `earlier` is what the previous run left. `boot_id` is empty if unknown.
    pub fn resume(earlier: Vec<Concerns>, boot_id: String) -> Self {
        let resume = |concerns: Concerns| (concerns.gpu_uuid.clone(), GpuHealth::resume(concerns));
        Self { boot_id, gpus: earlier.into_iter().map(resume).collect() }
    }

    /// Takes the Xids among the poll's `events`, and adds its own events to them.
    pub fn add(&mut self, poll: &Poll, steps: &[Step], events: &mut Vec<Occurrence>) {
        self.note_reboot(poll, events);
        for (reading, step) in poll.gpus.iter().zip(steps) {
            let Some(sample) = reading.sample() else { continue };
            let found =
                self.gpu(&reading.identity.uuid, Some(reading.index)).add(sample, step, poll.at);
            events.extend(found.into_iter().map(|event| event.at(poll.at.wall).on_gpu(reading)));
        }
        for Occurrence { at, event, gpu_index, gpu_uuid, .. } in events.iter() {
            if let Event::Xid { report } = event
                && is_hardware_fault(report.meaning())
            {
                let message = text::clean(&event.to_string());
                self.gpu(gpu_uuid, *gpu_index).add_xid(report.code.number(), message, *at);
            }
        }
        self.gpus.values_mut().for_each(|gpu| gpu.concerns.expire(poll.at.wall));
    }

    /// Of the GPUs that have any, in order of index.
    pub fn concerns(&self) -> Vec<Concerns> {
        let all = self.gpus.values().map(|gpu| &gpu.concerns);
        let mut open: Vec<_> = all.filter(|concerns| !concerns.is_empty()).cloned().collect();
        open.sort_by_key(|concerns| concerns.gpu_index);
        open
    }

    fn gpu(&mut self, uuid: &str, index: Option<u32>) -> &mut GpuHealth {
        let gpu = self.gpus.entry(uuid.to_owned()).or_insert_with(|| {
            let (gpu_uuid, boot_id) = (uuid.to_owned(), self.boot_id.clone());
            GpuHealth::resume(Concerns { gpu_uuid, boot_id, ..Concerns::default() })
        });
        gpu.concerns.gpu_index = index;
        gpu
    }

    /// A reboot resets every GPU. One that is not there afterwards has been taken out.
    fn note_reboot(&mut self, poll: &Poll, events: &mut Vec<Occurrence>) {
        if self.boot_id.is_empty() || poll.driver_fault.is_some() {
            return;
        }
        self.gpus.retain(|uuid, gpu| {
            if gpu.concerns.boot_id == self.boot_id || gpu.concerns.boot_id.is_empty() {
                return true;
            }
            let Some(reading) = poll.gpus.iter().find(|it| it.identity.uuid == *uuid) else {
                return false;
            };
            gpu.concerns.boot_id.clone_from(&self.boot_id);
            let ended = gpu.note_reset().into_iter();
            events.extend(ended.map(|event| event.at(poll.at.wall).on_gpu(reading)));
            true
        });
    }
}

/// The driver's faults count too, unless they end with the program that they struck.
fn is_hardware_fault(meaning: XidMeaning) -> bool {
    let ends_with_program =
        meaning.origin != XidOrigin::Hardware && meaning.action == XidAction::RestartProgram;
    meaning.severity() == Severity::Error && !ends_with_program
}
