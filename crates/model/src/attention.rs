//! What is wrong with the GPUs now: as a recorder keeps it, and as `status` lists it.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::event::problem::Problem;
use super::event::{Event, EventKind, Severity};

/// How long an Xid stays listed without a reset, and a problem that can no longer be checked.
pub const LISTED_FOR: TimeDelta = TimeDelta::days(1);

/// One GPU's open problems and lasting Xids. They outlast a restart of the recorder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Concerns {
    pub gpu_index: Option<u32>,
    /// Empty for NVSwitches, and for GPUs that the driver does not list.
    pub gpu_uuid: String,
    /// A new boot, or a fall in the energy counter, shows that the GPU has been reset.
    pub boot_id: String,
    pub energy_counter_mj: Option<u64>,
    pub problems: Vec<OpenProblem>,
    pub xids: Vec<OpenXid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenProblem {
    pub problem: Problem,
    pub since: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// By this run of the recorder.
    #[serde(skip)]
    pub is_logged: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenXid {
    pub code: Option<u32>,
    /// It is an NVSwitch's SXid.
    #[serde(default)]
    pub is_of_switch: bool,
    /// Set for a device that is not among the recorded GPUs.
    #[serde(default)]
    pub pci_device: Option<String>,
    pub since: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// Every user can read it, so it names no one.
    pub message: String,
}

/// An entry of `attention` in the JSON of `status`. Its keys are stable.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attention {
    pub gpu_index: Option<u32>,
    pub gpu_uuid: Option<String>,
    pub event: &'static str,
    pub severity: &'static str,
    /// The Xid or SXid.
    pub code: Option<u32>,
    /// Only `status --all` may not know it.
    pub since: Option<DateTime<Utc>>,
    pub message: String,
}

pub fn list(all: &[Concerns]) -> Vec<Attention> {
    all.iter().flat_map(Concerns::attention).collect()
}

impl Concerns {
    pub fn is_empty(&self) -> bool {
        self.problems.is_empty() && self.xids.is_empty()
    }

    pub fn expire(&mut self, now: DateTime<Utc>) {
        self.problems.retain(|open| now - open.last_seen < LISTED_FOR);
        self.xids.retain(|open| now - open.last_seen < LISTED_FOR);
    }

    fn attention(&self) -> Vec<Attention> {
        let entry = |kind: EventKind, severity: Severity, since, message| Attention {
            gpu_index: self.gpu_index,
            gpu_uuid: super::text::known(&self.gpu_uuid),
            event: kind.name(),
            severity: severity.name(),
            code: None,
            since: Some(since),
            message,
        };
        let mut entries = Vec::new();
        for open in &self.problems {
            let event = Event::of_problem(open.problem.clone());
            entries.push(entry(event.kind(), event.severity(), open.since, event.to_string()));
        }
        for open in &self.xids {
            let kind = if open.is_of_switch { EventKind::SwitchError } else { EventKind::Xid };
            let xid = entry(kind, Severity::Error, open.since, open.message.clone());
            entries.push(Attention { code: open.code, ..xid });
        }
        entries
    }
}
