//! How hard a GPU, or a MIG GPU instance, worked over a span of some seconds.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A span under 1 s is not read. This allows for polls a second apart that are a little late.
pub const SHORTEST_SPAN: Duration = Duration::from_millis(990);

/// A figure that is a mean percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Active,
    SmActive,
    SmOccupancy,
    Tensor,
    Fp64,
    Fp32,
    Fp16,
    Dram,
}

impl Load {
    pub const ALL: [Self; 8] = [
        Self::Active,
        Self::SmActive,
        Self::SmOccupancy,
        Self::Tensor,
        Self::Fp64,
        Self::Fp32,
        Self::Fp16,
        Self::Dram,
    ];

    pub fn column(self) -> &'static str {
        match self {
            Self::Active => "active_pct",
            Self::SmActive => "sm_active_pct",
            Self::SmOccupancy => "sm_occupancy_pct",
            Self::Tensor => "tensor_active_pct",
            Self::Fp64 => "fp64_active_pct",
            Self::Fp32 => "fp32_active_pct",
            Self::Fp16 => "fp16_active_pct",
            Self::Dram => "dram_active_pct",
        }
    }
}

/// A figure that is an amount of data, as the GPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    PcieReceived,
    PcieSent,
    NvLinkReceived,
    NvLinkSent,
}

impl Traffic {
    pub const ALL: [Self; 4] =
        [Self::PcieReceived, Self::PcieSent, Self::NvLinkReceived, Self::NvLinkSent];

    pub fn column(self) -> &'static str {
        match self {
            Self::PcieReceived => "pcie_rx_mib",
            Self::PcieSent => "pcie_tx_mib",
            Self::NvLinkReceived => "nvlink_rx_mib",
            Self::NvLinkSent => "nvlink_tx_mib",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ActivitySpan {
    /// None for the whole GPU.
    pub instance: Option<GpuInstance>,
    pub length: Duration,
    /// In the order of [`Load::ALL`].
    pub load_pct: [Option<f64>; 8],
    /// In the order of [`Traffic::ALL`].
    pub traffic_mib: [Option<f64>; 4],
}

impl ActivitySpan {
    pub fn pct(&self, load: Load) -> Option<f64> {
        self.load_pct[load as usize]
    }

    pub fn is_idle(&self) -> Option<bool> {
        Some(self.pct(Load::Active)? < 1.0)
    }

    pub fn has_figures(&self) -> bool {
        self.load_pct.iter().chain(&self.traffic_mib).any(Option::is_some)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuInstance {
    pub id: u32,
    /// Its first compute instance's. IDs are reused after a repartition, and UUIDs are not.
    pub mig_uuid: String,
}

/// What one poll learnt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ActivityReading {
    /// The spans that ended at this poll.
    pub spans: Vec<ActivitySpan>,
    /// The GPU has GPM, and the driver keeps it from this user.
    pub is_denied: bool,
    /// GPM's streaming setting, which is only read for `doctor`.
    pub is_streaming: Option<bool>,
}
