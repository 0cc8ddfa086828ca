//! Turns health readings into events, and keeps what needs attention.

mod gpu;
mod known_links;
mod memory;
mod nvlink;
mod pcie;
mod peers;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use self::gpu::GpuHealth;
use self::known_links::KnownLinks;
use self::nvlink::TIME_TO_COME_UP;
use self::peers::Peers;
use super::step::Step;
use model::attention::{Concerns, OpenXid};
use model::event::xid::XidScene;
use model::event::{Event, Occurrence};
use model::health::KnownLink;
use model::poll::Poll;
use model::state::RecorderState;
use model::text;

/// Stands for the UUID of NVSwitches, and of GPUs that the driver does not list.
const UNLISTED: &str = "";

#[derive(Default)]
pub struct HealthMonitor {
    boot_id: String,
    booted: Option<DateTime<Utc>>,
    /// By UUID, which a GPU keeps from one run to the next.
    gpus: BTreeMap<String, GpuHealth>,
    links: KnownLinks,
    peers: Peers,
}

impl HealthMonitor {
    /// `earlier` is what the previous run left. `boot_id` is empty if unknown.
    pub fn resume(earlier: RecorderState, boot_id: String, booted: Option<DateTime<Utc>>) -> Self {
        let resume = |concerns: Concerns| (concerns.gpu_uuid.clone(), GpuHealth::resume(concerns));
        let gpus = earlier.concerns.into_iter().map(resume).collect();
        let links = KnownLinks::resume(earlier.pcie_links);
        Self { boot_id, booted, gpus, links, peers: Peers::default() }
    }

    /// Takes the Xids and SXids among the poll's `events`, and adds its own events to them.
    pub fn add(&mut self, poll: &Poll, steps: &[Step], events: &mut Vec<Occurrence>) {
        self.note_reboot(poll, events);
        self.peers.add(poll);
        let is_booting =
            self.booted.is_some_and(|at| (at..at + TIME_TO_COME_UP).contains(&poll.at.wall));
        for (reading, step) in poll.gpus.iter().zip(steps) {
            if let Some(gpu) = self.gpus.get_mut(&reading.identity.uuid)
                && reading.has_lost_index
            {
                gpu.concerns.gpu_index = None;
            }
            let Some(sample) = reading.sample() else { continue };
            let (uuid, mut found) = (&reading.identity.uuid, Vec::new());
            let gpu = self.gpu(uuid, Some(reading.index));
            if gpu.has_energy_fallen(sample, step) {
                found = gpu.note_reset(poll.at.steady);
                // A reset of the GPUs is also how a switch is mended.
                if let Some(unlisted) = self.gpus.get_mut(UNLISTED) {
                    unlisted.concerns.xids.retain(|open| !open.is_of_switch);
                }
            }
            let is_cut_off =
                sample.health.is_some() && !is_booting && self.peers.is_cut_off(reading);
            if let Some(gpu) = self.gpus.get_mut(uuid) {
                found.extend(gpu.add(sample, step, &mut self.links, is_cut_off, poll.at));
            }
            events.extend(found.into_iter().map(|event| event.at(poll.at.wall).on_gpu(reading)));
        }
        let ended: Vec<_> = events.iter().filter_map(|event| self.note_fault(event)).collect();
        events.extend(ended);
        self.gpus.values_mut().for_each(|gpu| gpu.concerns.expire(poll.at.wall));
    }

    /// Lists an Xid or SXid that leaves its device unwell. One that ends a problem gives that event.
    fn note_fault(&mut self, occurrence: &Occurrence) -> Option<Occurrence> {
        let Occurrence { at, event, gpu_index, gpu_uuid, .. } = occurrence;
        let (needs_attention, pci_device, action) = match event {
            Event::Xid { report } => {
                let pci_device = match &report.scene {
                    XidScene::OtherDevice { pci_device, .. } => Some(pci_device.as_str()),
                    XidScene::Gpu { .. } => None,
                };
                (report.meaning().needs_attention(), pci_device, report.recovery_action())
            }
            Event::SwitchError { error } => (error.is_fatal, Some(error.pci_device.as_str()), None),
            _ => return None,
        };
        let gpu = self.gpu(gpu_uuid, *gpu_index);
        let ended = action.and_then(|action| gpu.note_recovery_action(action, pci_device, *at));
        if needs_attention {
            gpu.add_xid(OpenXid {
                code: event.code(),
                is_of_switch: matches!(event, Event::SwitchError { .. }),
                pci_device: pci_device.map(str::to_owned),
                since: *at,
                last_seen: *at,
                message: text::clean(&event.public_message()),
            });
        }
        Some(Occurrence { gpu_index: *gpu_index, gpu_uuid: gpu_uuid.clone(), ..ended?.at(*at) })
    }

    /// Of the GPUs that have any, in order of index. While a switch has one, the other GPUs are
    /// there too, so that the next run can tell by their energy counters that they were reset.
    pub fn concerns(&self) -> Vec<Concerns> {
        let all = || self.gpus.values().map(|gpu| &gpu.concerns);
        let has_switch_error = all().flat_map(|it| &it.xids).any(|open| open.is_of_switch);
        let mut open: Vec<_> =
            all().filter(|it| has_switch_error || !it.is_empty()).cloned().collect();
        open.sort_by_key(|concerns| concerns.gpu_index);
        open
    }

    /// Every GPU's best PCIe link, if that is yet to be saved for the next run.
    pub fn take_changed_links(&mut self) -> Option<Vec<KnownLink>> {
        self.links.take_if_changed()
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
            let ended = gpu.note_reset(poll.at.steady).into_iter();
            events.extend(ended.map(|event| event.at(poll.at.wall).on_gpu(reading)));
            true
        });
    }
}
