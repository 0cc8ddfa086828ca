//! One job or pod as its scheduler lists it, before its GPUs are identified.

use std::path::PathBuf;

use chrono::{DateTime, Utc};

use super::numbering::GpuNumbering;
use model::reservation::ReservationHolder;
use model::text;

#[derive(Clone, Debug, Default)]
pub struct SchedulerEntry {
    /// The file that it came from.
    pub path: PathBuf,
    pub holder: ReservationHolder,
    pub devices: Vec<DeviceName>,
    /// What the scheduler's configuration says of the numbers among them.
    pub numbering: GpuNumbering,
    pub until: Option<DateTime<Utc>>,
    /// After this, a Slurm job without a cgroup is over, even if it was never seen with one.
    pub start_by: Option<DateTime<Utc>>,
    /// When its job file was. None for a pod.
    pub written: Option<DateTime<Utc>>,
    /// Known only of a Slurm job, and only where cgroups can be seen.
    pub has_cgroup: Option<bool>,
}

impl SchedulerEntry {
    pub fn is_current(&self, now: DateTime<Utc>) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    pub fn is_slurms(&self) -> bool {
        self.holder.job.starts_with("slurm:")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceName {
    /// Of a GPU or a MIG instance. Any text that is none of the others is taken for one.
    Uuid(String),
    /// A [`GpuNumbering`] gives it its meaning.
    Number(u32),
    /// `nvidia0`, `nvidia0/gi1` or `nvidia0/gi1/ci0`, after the device file.
    Minor { minor: u32, gpu_instance: Option<u32>, compute_instance: Option<u32> },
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
        let (numbers, compute_instance) = split_off_id(numbers, "/ci")?;
        let (minor, gpu_instance) = split_off_id(numbers, "/gi")?;
        Some(Self::Minor { minor: minor.parse().ok()?, gpu_instance, compute_instance })
    }
}

/// None if `mark` is there and no number follows it.
fn split_off_id<'a>(name: &'a str, mark: &str) -> Option<(&'a str, Option<u32>)> {
    match name.split_once(mark) {
        Some((before, id)) => Some((before, Some(id.parse().ok()?))),
        None => Some((name, None)),
    }
}

impl std::fmt::Display for DeviceName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Uuid(uuid) => f.write_str(uuid),
            Self::Number(number) => number.fmt(f),
            Self::Minor { minor, gpu_instance, compute_instance } => {
                write!(f, "nvidia{minor}")?;
                gpu_instance.iter().try_for_each(|id| write!(f, "/gi{id}"))?;
                compute_instance.iter().try_for_each(|id| write!(f, "/ci{id}"))
            }
        }
    }
}

/// As much of a file's text as a message can quote. Any UUID fits.
pub fn excerpt(found: &str) -> String {
    text::clean(&found.chars().take(80).collect::<String>())
}
