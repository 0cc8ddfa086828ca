//! What the driver says of a GPU's own health at one moment. Every value may be unknown.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HealthReading {
    /// NVML's number for what the driver wants done. 0 is nothing.
    pub recovery_action: Option<u64>,
    pub remapped_rows: RemappedRows,
    pub retired_pages: RetiredPages,
    /// A memory channel or a group of SMs waits to be replaced by a spare.
    pub is_repair_pending: Option<bool>,
    /// None also where the GPU's data does not go over PCIe.
    pub pcie: Option<PcieReading>,
    /// By link number. Empty in MIG mode, where sound links read as down.
    pub nvlinks: Vec<NvLinkReading>,
    pub fabric: Option<FabricState>,
}

/// From Ampere on, spare rows take the place of faulty ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemappedRows {
    /// For uncorrectable errors, over the card's life.
    pub uncorrectable: Option<u64>,
    pub is_pending: Option<bool>,
    pub has_failed: Option<bool>,
}

/// Before Ampere, faulty pages are taken out of use. The counts are over the card's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RetiredPages {
    pub correctable: Option<u64>,
    pub uncorrectable: Option<u64>,
    pub is_pending: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcieReading {
    pub link: PcieLink,
    /// What the driver says that it could be. Sound cloud cards have half these lanes.
    pub max_link: Option<PcieLink>,
    /// A running total.
    pub replays: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcieLink {
    pub generation: u32,
    pub width: u32,
}

impl PcieLink {
    /// The higher of each figure.
    pub fn best_with(self, other: Self) -> Self {
        Self {
            generation: self.generation.max(other.generation),
            width: self.width.max(other.width),
        }
    }

    pub fn is_below(self, other: Self) -> bool {
        self.generation < other.generation || self.width < other.width
    }
}

/// The best PCIe link that a GPU has shown. It is kept for good, also while the GPU is absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownLink {
    pub gpu_uuid: String,
    pub best: PcieLink,
    /// It has been logged that this is less than the GPU could have.
    pub is_limit_logged: bool,
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "generation {} x{}", self.generation, self.width)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NvLinkReading {
    /// A link that sleeps to save power is up.
    pub is_up: Option<bool>,
    /// Running totals. Only NVLink 5 counts the failed ones.
    pub recoveries: Option<u64>,
    pub failed_recoveries: Option<u64>,
}

/// How far the GPU has come in joining its NVLink fabric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FabricState {
    /// The machine has no fabric.
    Absent,
    Joining,
    /// The driver expects a fabric, and has not set the GPU to join it.
    NotProbed,
    /// With the cause that the health mask gives.
    Misconfigured(u32),
    /// With NVML's error code.
    Failed(u32),
    /// It has less than its bandwidth, or a route that does not work.
    Degraded,
    Sound,
}
