//! Which GPUs `--gpus` names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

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
        let choices = list.split(',').map(str::trim).map(|entry| match entry.parse() {
            Ok(index) => Ok(GpuChoice::Index(index)),
            Err(_) if entry.to_ascii_uppercase().starts_with("GPU-") => {
                Ok(GpuChoice::Uuid(entry.to_owned()))
            }
            Err(_) => Err("expected all, or indexes or UUIDs such as 0,1,GPU-5f3c…".to_owned()),
        });
        choices.collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for GpuSelection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let choices: Vec<_> = self.0.iter().map(GpuChoice::to_string).collect();
        if choices.is_empty() { f.write_str("all") } else { f.write_str(&choices.join(",")) }
    }
}
