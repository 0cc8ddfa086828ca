//! What the machine as a whole is doing, for the `hosts` table.

use std::time::Duration;

use super::units::Bytes;

/// Each part comes only with the poll that first has it.
#[derive(Clone, Debug, Default)]
pub struct MachineReading {
    pub ram: Option<MachineRam>,
    /// Read for a row.
    pub counters: Option<MachineCounters>,
    pub infiniband: Option<InfinibandReading>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MachineRam {
    /// What is not available to programs.
    pub used: Option<Bytes>,
    pub total: Option<Bytes>,
    pub swap_used: Option<Bytes>,
    /// `/dev/shm`, other tmpfs files and shared mappings.
    pub shared: Option<Bytes>,
}

/// Totals that only rise.
#[derive(Clone, Copy, Debug, Default)]
pub struct MachineCounters {
    pub cpu: Option<CpuTicks>,
    pub cpu_wait: Option<Duration>,
    pub io_wait: Option<Duration>,
    pub oom_kills: Option<u64>,
    pub disks: Option<Transfers>,
    pub network: Option<Transfers>,
}

/// Of all CPUs together, since boot.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuTicks {
    pub cpu_count: Option<u32>,
    pub busy: u64,
    pub all: u64,
}

impl CpuTicks {
    /// None if no tick has passed.
    pub fn util_pct_since(self, earlier: Self) -> Option<f64> {
        let all = self.all.checked_sub(earlier.all).filter(|&ticks| ticks > 0)?;
        Some(100.0 * self.busy.saturating_sub(earlier.busy).min(all) as f64 / all as f64)
    }
}

/// What some devices have read or received, and what they have written or sent.
pub type Transfers = [Bytes; 2];

#[derive(Clone, Debug, Default)]
pub struct InfinibandReading {
    pub transfers: Option<Transfers>,
    /// The ports, as `mlx5_0/1`, that have gone down or come back since the previous reading, each
    /// with whether it is up.
    pub changes: Vec<(String, bool)>,
}
