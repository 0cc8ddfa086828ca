//! Which GPUs `--gpus` names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Far more GPUs than a machine has.
const LONGEST_RANGE: u32 = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuChoice {
    Index(u32),
    Uuid(String),
}

impl GpuChoice {
    pub fn matches(&self, index: Option<u32>, uuid: &str) -> bool {
        match self {
            Self::Index(wanted) => index == Some(*wanted),
            Self::Uuid(wanted) => wanted.eq_ignore_ascii_case(uuid),
        }
    }
}

impl fmt::Display for GpuChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Uuid(uuid) => uuid.fmt(f),
        }
    }
}

/// No choices stand for every GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuSelection(pub Vec<GpuChoice>);

impl GpuSelection {
    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, index: Option<u32>, uuid: &str) -> bool {
        self.is_all() || self.0.iter().any(|choice| choice.matches(index, uuid))
    }
}

impl FromStr for GpuSelection {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        if list.trim() == "all" {
            return Ok(Self::default());
        }
        let mut choices = Vec::new();
        for entry in list.split(',').map(str::trim) {
            if entry.to_ascii_uppercase().starts_with("GPU-") {
                choices.push(GpuChoice::Uuid(entry.to_owned()));
                continue;
            }
            let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
            match (first.parse::<u32>(), last.parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last && last - first < LONGEST_RANGE => {
                    choices.extend((first..=last).map(GpuChoice::Index));
                }
                _ => {
                    return Err(format!(
                        "expected all, or indexes or UUIDs such as 0,1,GPU-5f3c…, or a range of \
                         up to {LONGEST_RANGE} such as 0-3"
                    ));
                }
            }
        }
        Ok(Self(choices))
    }
}

impl fmt::Display for GpuSelection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let choices: Vec<_> = self.0.iter().map(GpuChoice::to_string).collect();
        if choices.is_empty() { f.write_str("all") } else { f.write_str(&choices.join(",")) }
    }
}
