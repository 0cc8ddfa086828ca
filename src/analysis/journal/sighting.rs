//! One Xid with who was on its GPU at the time, and whom its event names.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::processes::ListedProcess;
use model::event::xid::{self, KernelXid, XidReport, XidScene};
use model::event::xid_catalog::XidMeaning;
use model::event::{Event, Occurrence};
use model::reading::{GpuReading, InstanceId, Xid};

/// Kept because an Xid often ends its processes before its event is made.
pub struct GpuAtXid {
    pub reading: GpuReading,
    pub processes: Vec<ListedProcess>,
}

#[derive(Clone)]
pub enum XidSource {
    Gpu(Arc<GpuAtXid>),
    /// By its PCI address.
    Other(String),
}

pub struct Sighting {
    pub device: XidSource,
    pub xid: Xid,
    pub line: Option<KernelXid>,
}

impl Sighting {
    pub fn gpu_key(&self) -> Option<u32> {
        match &self.device {
            XidSource::Gpu(gpu) => Some(gpu.reading.key),
            XidSource::Other(_) => None,
        }
    }

    pub fn meaning(&self) -> XidMeaning {
        xid::meaning(self.xid.code, self.line.as_ref().map(|line| &line.text))
    }

    /// Adds what the other source knows of the same Xid.
    pub fn complete_with(&mut self, other: Self) {
        self.xid.gpu_instance = self.xid.gpu_instance.or(other.xid.gpu_instance);
        self.xid.compute_instance = self.xid.compute_instance.or(other.xid.compute_instance);
        self.line = self.line.take().or(other.line);
    }

    pub fn occurrence(&self, at: DateTime<Utc>) -> Occurrence {
        let gpu = match &self.device {
            XidSource::Gpu(gpu) => gpu,
            XidSource::Other(pci_device) => {
                let is_old = self.line.as_ref().is_some_and(|line| line.is_old);
                let scene = XidScene::OtherDevice { pci_device: pci_device.clone(), is_old };
                return self.event(scene).at(at);
            }
        };
        let present: Vec<_> =
            gpu.processes.iter().filter(|process| self.strikes(process.instance)).collect();
        let processes = present.iter().map(|process| process.label.clone()).collect();
        let scene = XidScene::Gpu { gpu_instance: self.xid.gpu_instance, processes };
        let occurrence = self.event(scene).at(at).on_gpu(&gpu.reading);
        let blamed_pid = self.line.as_ref().and_then(|line| line.pid);
        match present.iter().find(|process| Some(process.label.pid) == blamed_pid) {
            Some(blamed) if self.xid.gpu_instance.is_some() => {
                occurrence.of_process(blamed.label.clone()).in_instance(&blamed.mig_uuid)
            }
            Some(blamed) => occurrence.of_process(blamed.label.clone()),
            None => occurrence.in_instance(self.only_instance(&gpu.reading).unwrap_or_default()),
        }
    }

    fn event(&self, scene: XidScene) -> Event {
        let text = self.line.as_ref().map(|line| line.text.clone());
        Event::Xid { report: XidReport { code: self.xid.code, text, scene } }
    }

    /// An Xid that names no MIG instance concerns the whole GPU.
    fn strikes(&self, instance: Option<InstanceId>) -> bool {
        let Some(gpu_instance) = self.xid.gpu_instance else { return true };
        let Some(instance) = instance else { return false };
        instance.gpu_instance == gpu_instance
            && self.xid.compute_instance.is_none_or(|id| id == instance.compute_instance)
    }

    /// The UUID of the MIG device that it names. A GPU instance alone may hold several.
    fn only_instance<'a>(&self, gpu: &'a GpuReading) -> Option<&'a str> {
        self.xid.gpu_instance?;
        let instances = gpu.sample()?.instances.as_ref()?;
        let struck: Vec<_> = instances.iter().filter(|mig| self.strikes(Some(mig.id))).collect();
        match struck[..] {
            [only] => Some(&only.uuid),
            _ => None,
        }
    }
}
