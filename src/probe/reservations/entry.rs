//! One job or pod as its scheduler lists it, before its GPUs are identified.

use std::path::PathBuf;

use chrono::{DateTime, Utc};

use model::reservation::ReservationHolder;
use model::text;

#[derive(Clone, Debug, Default)]
pub struct SchedulerEntry {
    /// The file that it came from.
    pub path: PathBuf,
    pub holder: ReservationHolder,
    pub devices: Vec<DeviceName>,
    pub until: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceName {
    /// Of a GPU or a MIG instance. Any text that is none of the others is taken for one.
    Uuid(String),
    /// An index or a minor number.
    Number(u32),
    /// `nvidia0` or `nvidia0/gi1`, after the device file.
    Minor { minor: u32, gpu_instance: Option<u32> },
}

impl DeviceName {
    pub fn parse(name: &str) -> Self {
        // A time-sliced GPU is handed out as replicas: `GPU-…::3` or `nvidia0/vgpu2`.
        let name = name.split_once("::").map_or(name, |(device, _)| device);
        let name = name.split_once("/vgpu").map_or(name, |(device, _)| device);
        if let Ok(number) = name.parse() {
            return Self::Number(number);
        }
        Self::of_device_file(name).unwrap_or_else(|| Self::Uuid(excerpt(name)))
    }

    fn of_device_file(name: &str) -> Option<Self> {
        let numbers = name.trim_start_matches("/dev/").strip_prefix("nvidia")?;
        let (minor, gpu_instance) = match numbers.split_once("/gi") {
            Some((minor, instance)) => (minor, Some(instance.parse().ok()?)),
            None => (numbers, None),
        };
        Some(Self::Minor { minor: minor.parse().ok()?, gpu_instance })
    }
}

impl std::fmt::Display for DeviceName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Uuid(uuid) => f.write_str(uuid),
            Self::Number(number) => number.fmt(f),
            Self::Minor { minor, gpu_instance: None } => write!(f, "nvidia{minor}"),
            Self::Minor { minor, gpu_instance: Some(id) } => write!(f, "nvidia{minor}/gi{id}"),
        }
    }
}

/// As much of a file's text as a message can quote. Any UUID fits.
pub fn excerpt(found: &str) -> String {
    text::clean(&found.chars().take(80).collect::<String>())
}
