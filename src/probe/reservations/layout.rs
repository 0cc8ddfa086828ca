//! The GPUs and MIG instances as they were last seen, and which of them a scheduler means.

use std::sync::Arc;

use super::entry::DeviceName;
use model::reading::{GpuReading, Identity, MigInstance};
use model::reservation::GpuNumbering;

/// A GPU's key, and the MIG instance if it is not the whole GPU.
pub type ReservedDevice = (u32, Option<MigInstance>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unidentified {
    /// It may be a GPU that is not recorded, or that has not answered yet.
    OutOfSight,
    NoSuchGpu,
    AmbiguousNumber,
}

struct KnownGpu {
    key: u32,
    index: u32,
    identity: Arc<Identity>,
    instances: Option<Vec<MigInstance>>,
}

#[derive(Default)]
pub struct GpuLayout {
    gpus: Vec<KnownGpu>,
    /// The index and UUID of each GPU that `--gpus` leaves out.
    unselected: Vec<(u32, String)>,
}

impl GpuLayout {
    /// Whether [`Self::update`] would leave it as it is.
    pub fn matches(&self, readings: &[GpuReading], unselected: &[(u32, String)]) -> bool {
        let is_same = |(known, reading): (&KnownGpu, &GpuReading)| {
            (known.key, known.index) == (reading.key, reading.index)
                && known.identity == reading.identity
                && reading.sample().is_none_or(|sample| sample.instances == known.instances)
        };
        self.gpus.len() == readings.len()
            && self.gpus.iter().zip(readings).all(is_same)
            && self.unselected == unselected
    }

    pub fn update(&mut self, readings: &[GpuReading], unselected: &[(u32, String)]) {
        let mut before = std::mem::take(&mut self.gpus);
        for reading in readings {
            let instances = match reading.sample() {
                Some(sample) => sample.instances.clone(),
                None => {
                    let known = before.iter_mut().find(|gpu| gpu.key == reading.key);
                    known.and_then(|gpu| gpu.instances.take())
                }
            };
            let identity = Arc::clone(&reading.identity);
            self.gpus.push(KnownGpu {
                key: reading.key,
                index: reading.index,
                identity,
                instances,
            });
        }
        unselected.clone_into(&mut self.unselected);
    }

    pub fn has_gpu(&self, key: u32) -> bool {
        self.gpus.iter().any(|gpu| gpu.key == key)
    }

    /// Several only for a GPU instance that is divided into compute instances.
    pub fn identify(
        &self,
        name: &DeviceName,
        numbering: GpuNumbering,
    ) -> Result<Vec<ReservedDevice>, Unidentified> {
        let found = match (name, numbering) {
            (DeviceName::Uuid(uuid), _) => self.by_uuid(uuid),
            (&DeviceName::Minor { minor, gpu_instance }, _) => self.by_minor(minor, gpu_instance),
            (&DeviceName::Number(minor), GpuNumbering::Minor) => self.by_minor(minor, None),
            (&DeviceName::Number(index), GpuNumbering::Index) => self.by_index(index)?,
            (&DeviceName::Number(number), GpuNumbering::Auto) => self.by_either_number(number)?,
        };
        if !found.is_empty() {
            Ok(found)
        } else if self.may_be_out_of_sight(name, numbering) {
            Err(Unidentified::OutOfSight)
        } else {
            Err(Unidentified::NoSuchGpu)
        }
    }

    fn by_uuid(&self, uuid: &str) -> Vec<ReservedDevice> {
        for gpu in &self.gpus {
            if !uuid.is_empty() && gpu.identity.uuid.eq_ignore_ascii_case(uuid) {
                return vec![(gpu.key, None)];
            }
            let mut instances = gpu.instances.iter().flatten();
            if let Some(instance) = instances.find(|it| it.uuid.eq_ignore_ascii_case(uuid)) {
                return vec![(gpu.key, Some(instance.clone()))];
            }
        }
        Vec::new()
    }

    fn by_index(&self, index: u32) -> Result<Vec<ReservedDevice>, Unidentified> {
        match self.gpus.iter().filter(|gpu| gpu.index == index).collect::<Vec<_>>()[..] {
            [] => Ok(Vec::new()),
            [gpu] => Ok(vec![(gpu.key, None)]),
            // A lost GPU keeps its index after another has moved into it.
            _ => Err(Unidentified::AmbiguousNumber),
        }
    }

    fn by_minor(&self, minor: u32, gpu_instance: Option<u32>) -> Vec<ReservedDevice> {
        let Some(gpu) = self.gpus.iter().find(|gpu| gpu.identity.minor == Some(minor)) else {
            return Vec::new();
        };
        let Some(id) = gpu_instance else { return vec![(gpu.key, None)] };
        let parts = gpu.instances.iter().flatten().filter(|it| it.id.gpu_instance == id);
        parts.map(|instance| (gpu.key, Some(instance.clone()))).collect()
    }

    fn by_either_number(&self, number: u32) -> Result<Vec<ReservedDevice>, Unidentified> {
        // Slurm numbers MIG instances among the GPUs, in no dependable order.
        if self.gpus.iter().any(|gpu| gpu.instances.is_some()) {
            return Err(Unidentified::AmbiguousNumber);
        }
        let is_meant = |gpu: &&KnownGpu| {
            let has_answered = !gpu.identity.uuid.is_empty();
            has_answered && (gpu.index == number || gpu.identity.minor == Some(number))
        };
        match self.gpus.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [] => Ok(Vec::new()),
            [gpu] if gpu.identity.minor == Some(gpu.index) => Ok(vec![(gpu.key, None)]),
            _ => Err(Unidentified::AmbiguousNumber),
        }
    }

    fn may_be_out_of_sight(&self, name: &DeviceName, numbering: GpuNumbering) -> bool {
        if self.gpus.is_empty() || self.gpus.iter().any(|gpu| gpu.identity.uuid.is_empty()) {
            return true;
        }
        // Of a GPU that is left out, neither the minor number nor the MIG instances are read.
        self.unselected.iter().any(|(index, uuid)| match name {
            DeviceName::Uuid(name) => name.eq_ignore_ascii_case(uuid) || name.starts_with("MIG-"),
            DeviceName::Number(number) => numbering == GpuNumbering::Minor || number == index,
            DeviceName::Minor { .. } => true,
        })
    }
}
