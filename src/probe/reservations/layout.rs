//! The GPUs and MIG instances as they were last seen, and which of them a scheduler means.

use std::sync::Arc;

use super::entry::DeviceName;
use super::numbering::{Detection, GpuNumbering};
use model::reading::{GpuReading, Identity, MigInstance};

/// A GPU's key, and the MIG instance if it is not the whole GPU.
pub type ReservedDevice = (u32, Option<MigInstance>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unidentified {
    /// It may be a GPU that is not recorded, or that has not answered yet.
    OutOfSight,
    NoSuchGpu,
    AmbiguousNumber,
    /// The scheduler's list of devices has no such place.
    BeyondList,
    /// Guessing from numbers has been seen to go wrong.
    Disproved,
}

/// One of the devices that Slurm would detect.
struct DetectedDevice<'a> {
    /// None for a GPU that is not recorded.
    gpu: Option<&'a KnownGpu>,
    is_instance: bool,
    /// A GPU's index, or an instance's place on its GPU.
    index: u32,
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
        numbering: &GpuNumbering,
    ) -> Result<Vec<ReservedDevice>, Unidentified> {
        let found = match (name, numbering) {
            (DeviceName::Uuid(uuid), _) => self.by_uuid(uuid),
            (&DeviceName::Minor { minor, gpu_instance, compute_instance }, _) => {
                self.by_minor(minor, gpu_instance, compute_instance)
            }
            (&DeviceName::Number(place), GpuNumbering::Listed(devices)) => {
                let device = devices.get(place as usize).ok_or(Unidentified::BeyondList)?;
                return self.identify(device, &GpuNumbering::Auto);
            }
            (&DeviceName::Number(place), GpuNumbering::Detected(detection)) => {
                return Ok(vec![self.by_detected_place(place, detection)?]);
            }
            (&DeviceName::Number(minor), GpuNumbering::Minor) => self.by_minor(minor, None, None),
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

    /// Whether a number's meaning rests on less than the scheduler's word.
    pub fn is_guess(&self, numbering: &GpuNumbering) -> bool {
        match numbering {
            GpuNumbering::Auto => true,
            // Slurm does not document where MIG instances go in its list.
            GpuNumbering::Detected(_) => self.has_mig(),
            _ => false,
        }
    }

    fn has_mig(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.instances.is_some())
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

    fn by_minor(
        &self,
        minor: u32,
        gpu_instance: Option<u32>,
        compute_instance: Option<u32>,
    ) -> Vec<ReservedDevice> {
        let Some(gpu) = self.gpus.iter().find(|gpu| gpu.identity.minor == Some(minor)) else {
            return Vec::new();
        };
        let Some(id) = gpu_instance else { return vec![(gpu.key, None)] };
        let parts = gpu.instances.iter().flatten().filter(|it| {
            it.id.gpu_instance == id
                && compute_instance.is_none_or(|id| it.id.compute_instance == id)
        });
        parts.map(|instance| (gpu.key, Some(instance.clone()))).collect()
    }

    fn by_detected_place(
        &self,
        place: u32,
        detection: &Detection,
    ) -> Result<ReservedDevice, Unidentified> {
        let devices = self.detected_devices(detection)?;
        match devices.get(place as usize).ok_or(Unidentified::BeyondList)? {
            // Slurm gives the instances that it has detected by UUID.
            DetectedDevice { is_instance: true, .. } => Err(Unidentified::AmbiguousNumber),
            DetectedDevice { gpu: Some(gpu), .. } => Ok((gpu.key, None)),
            DetectedDevice { gpu: None, .. } => Err(Unidentified::OutOfSight),
        }
    }

    /// In Slurm's order. It fails unless the GPUs here are certain to be those that Slurm found.
    fn detected_devices(
        &self,
        detection: &Detection,
    ) -> Result<Vec<DetectedDevice<'_>>, Unidentified> {
        if self.gpus.is_empty() {
            return Err(Unidentified::OutOfSight);
        }
        let minor = |device: &DetectedDevice| device.gpu.and_then(|gpu| gpu.identity.minor);
        let mut devices = Vec::new();
        for gpu in &self.gpus {
            self.by_index(gpu.index)?;
            match &gpu.instances {
                Some(instances) if detection.is_by_index => {
                    let instance =
                        |index| DetectedDevice { gpu: Some(gpu), is_instance: true, index };
                    devices.extend((0..).take(instances.len()).map(instance));
                }
                _ => devices.push(DetectedDevice {
                    gpu: Some(gpu),
                    is_instance: false,
                    index: gpu.index,
                }),
            }
        }
        let unselected =
            |&(index, _): &(u32, String)| DetectedDevice { gpu: None, is_instance: false, index };
        devices.extend(self.unselected.iter().map(unselected));
        let knows_minors = devices.iter().all(|device| minor(device).is_some());
        let takes_all =
            detection.minors.as_ref().is_none_or(|minors| minors.len() == devices.len())
                && detection.count.is_none_or(|count| count == devices.len());
        if !(knows_minors || takes_all && detection.is_by_index) {
            return Err(Unidentified::AmbiguousNumber);
        }
        devices.sort_by_key(minor);
        if let Some(minors) = &detection.minors {
            devices.retain(|device| minor(device).is_some_and(|minor| minors.contains(&minor)));
            if devices.len() < minors.len() {
                return Err(Unidentified::AmbiguousNumber);
            }
        }
        if let Some(count) = detection.count.filter(|&count| count != devices.len()) {
            // Slurm takes the first device files, but only those of the types that it was given.
            let is_one_type =
                self.gpus.iter().all(|it| it.identity.name == self.gpus[0].identity.name);
            if count > devices.len() || !is_one_type || self.has_mig() {
                return Err(Unidentified::AmbiguousNumber);
            }
            devices.truncate(count);
        }
        if detection.is_by_index {
            devices.sort_by_key(|device| device.index);
        }
        Ok(devices)
    }

    fn by_either_number(&self, number: u32) -> Result<Vec<ReservedDevice>, Unidentified> {
        // Slurm numbers MIG instances among the GPUs, in no dependable order.
        if self.has_mig() {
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

    fn may_be_out_of_sight(&self, name: &DeviceName, numbering: &GpuNumbering) -> bool {
        if self.gpus.is_empty() || self.gpus.iter().any(|gpu| gpu.identity.uuid.is_empty()) {
            return true;
        }
        // Of a GPU that is left out, neither the minor number nor the MIG instances are read.
        self.unselected.iter().any(|(index, uuid)| match name {
            DeviceName::Uuid(name) => name.eq_ignore_ascii_case(uuid) || name.starts_with("MIG-"),
            DeviceName::Number(number) => *numbering == GpuNumbering::Minor || number == index,
            DeviceName::Minor { .. } => true,
        })
    }
}
