//! What a bare number in a list of reserved GPUs means.

use std::collections::BTreeSet;
use std::fmt;

use super::entry::DeviceName;

/// Slurm allows no more device files on a node.
const MOST_DEVICES: usize = 1024;

/// From `--reservation-numbers` or, where that is `auto`, from the scheduler's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GpuNumbering {
    /// Nothing is known. A number is guessed to be the GPU that has it as index and minor number.
    #[default]
    Auto,
    Index,
    Minor,
    /// A place in the scheduler's own list.
    Listed(Vec<DeviceName>),
    /// A place in the list that Slurm makes of the GPUs that it detects.
    Detected(Detection),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detection {
    /// `AutoDetect=nvml` sorts by index, and `AutoDetect=nvidia` by minor number.
    pub is_by_index: bool,
    /// The GPUs that Slurm is to take, if `gres.conf` names them.
    pub minors: Option<BTreeSet<u32>>,
    /// How many devices it is to take, if `slurm.conf` says.
    pub count: Option<usize>,
}

/// The names in a list such as `/dev/nvidia[0,2-3],/dev/nvidia7`. None if it is malformed.
pub fn expand_ranges(mut list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while !list.is_empty() {
        let (stem, rest) = list.split_at(list.find([',', '[']).unwrap_or(list.len()));
        let (stem, mut rest) = (stem.trim(), rest);
        if let Some(in_brackets) = rest.strip_prefix('[') {
            let ranges;
            (ranges, rest) = in_brackets.split_once(']')?;
            for range in ranges.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
                if last.checked_sub(first)?.saturating_add(names.len()) >= MOST_DEVICES {
                    return None;
                }
                names.extend((first..=last).map(|number| format!("{stem}{number}")));
            }
        } else if !stem.is_empty() {
            names.push(stem.to_owned());
        }
        list = if rest.is_empty() { rest } else { rest.strip_prefix(',')? };
    }
    Some(names)
}

impl fmt::Display for GpuNumbering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto | Self::Detected(_) => f.write_str("auto"),
            Self::Index => f.write_str("index"),
            Self::Minor => f.write_str("minor"),
            Self::Listed(devices) => {
                f.write_str(&devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
            }
        }
    }
}

impl std::str::FromStr for GpuNumbering {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => return Ok(Self::Auto),
            "index" => return Ok(Self::Index),
            "minor" => return Ok(Self::Minor),
            _ => {}
        }
        let names = expand_ranges(text).unwrap_or_default();
        let devices: Vec<_> = names.iter().map(|name| DeviceName::parse(name)).collect();
        let is_device = |device: &DeviceName| match device {
            DeviceName::Uuid(uuid) => uuid.starts_with("GPU-") || uuid.starts_with("MIG-"),
            DeviceName::Number(_) => false,
            DeviceName::Minor { .. } => true,
        };
        if devices.is_empty() || !devices.iter().all(is_device) {
            return Err(
                "expected auto, index or minor, or the scheduler's devices in its order, such \
                        as /dev/nvidia[1-3],GPU-…,MIG-…"
                    .to_owned(),
            );
        }
        if BTreeSet::from_iter(&devices).len() < devices.len() {
            return Err("expected each device only once".to_owned());
        }
        Ok(Self::Listed(devices))
    }
}
