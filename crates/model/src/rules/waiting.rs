//! What kept a run's GPUs waiting.

use std::fmt;
use std::ops::RangeInclusive;

/// Under this utilization, GPUs are little used whatever the cause.
pub const LOW_UTIL_PCT: f64 = 25.0;
/// Under this, a bottleneck on the host is worth naming. CUDA keeps a core busy while it waits for
/// the GPU, so a busy CPU says nothing by itself.
pub const WAITING_UTIL_PCT: f64 = 50.0;

pub const LOW_UTIL_ADVICE: &str = "The GPU mostly waits. Look at data loading, at other work on the \
    CPU and at the disk or network, and try larger batches.";

/// Parts of the time.
const THROTTLED_SHARE: f64 = 0.2;
const IO_WAIT_SHARE: f64 = 0.2;
const CPU_WAIT_SHARE: f64 = 0.3;
/// Of the CPUs that may be used.
const FULL_SHARE: f64 = 0.9;
/// A run that uses this much of them, and waits for one, queues behind itself.
const MOST_SHARE: f64 = 2.0 / 3.0;
/// A process with more has several busy threads, of which none need be the bottleneck.
const ONE_CORE: RangeInclusive<f64> = 0.9..=1.1;

/// A run's means on one host.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostLoad {
    pub cores: Option<f64>,
    /// Where a quota or a set of CPUs confines it.
    pub limit_cores: Option<f64>,
    /// Those of the process that feeds the GPU.
    pub feeder_cores: Option<f64>,
    pub throttled_share: Option<f64>,
    pub cpu_wait_share: Option<f64>,
    pub io_wait_share: Option<f64>,
    pub host_cores: Option<f64>,
    /// How much of those was in use, by anyone.
    pub host_busy_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bottleneck {
    Quota {
        cores: Option<f64>,
    },
    AllItsCpus {
        cores: f64,
    },
    /// Others had taken the CPUs.
    BusyHost,
    Disk {
        share: f64,
    },
    OneCore,
}

impl HostLoad {
    pub fn bottleneck(&self, util_pct: f64) -> Option<Bottleneck> {
        if util_pct >= WAITING_UTIL_PCT {
            return None;
        }
        if self.throttled_share >= Some(THROTTLED_SHARE) {
            return Some(Bottleneck::Quota { cores: self.limit_cores });
        }
        let queues = self.cpu_wait_share >= Some(CPU_WAIT_SHARE);
        if let Some(cores) = self.limit_cores.or(self.host_cores).filter(|cores| *cores > 0.0)
            && self.cores >= Some(cores * if queues { MOST_SHARE } else { FULL_SHARE })
        {
            return Some(Bottleneck::AllItsCpus { cores });
        }
        if let Some(share) = self.io_wait_share.filter(|share| *share >= IO_WAIT_SHARE) {
            return Some(Bottleneck::Disk { share: share.min(1.0) });
        }
        let is_host_full = self.limit_cores.is_none() && self.host_busy_share >= Some(FULL_SHARE);
        if is_host_full || queues {
            return Some(Bottleneck::BusyHost);
        }
        if self.feeder_cores.is_some_and(|cores| ONE_CORE.contains(&cores)) {
            return Some(Bottleneck::OneCore);
        }
        None
    }
}

impl Bottleneck {
    pub fn advice(self) -> &'static str {
        match self {
            Self::Quota { .. } => "Raise its CPU limit, or start fewer threads and loader workers.",
            Self::AllItsCpus { .. } => {
                "Ask for more CPUs for each GPU (in Slurm, --cpus-per-task), or make preprocessing \
                 cheaper."
            }
            Self::BusyHost => {
                "Other work had the CPUs. Ask for CPUs of its own, or run it on a quieter host."
            }
            Self::Disk { .. } => {
                "Copy the data to a faster or local disk, pack small files into large ones, or read \
                 ahead."
            }
            Self::OneCore => {
                "One thread feeds the GPU. Move data loading to more loader workers (num_workers), \
                 or do less in Python at each step."
            }
        }
    }
}

/// What follows "its GPUs waited".
impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |cores: f64| match (cores * 10.0).round() / 10.0 {
            1.0 => "1 core".to_owned(),
            cores => format!("{cores} cores"),
        };
        match *self {
            Self::Quota { cores: Some(cores) } => {
                write!(f, "for the CPU: it was held at its quota of {}", counted(cores))
            }
            Self::Quota { cores: None } => f.write_str("for the CPU: it was held at its quota"),
            Self::AllItsCpus { cores } => {
                write!(f, "for the CPU: it kept all that it may use busy ({})", counted(cores))
            }
            Self::BusyHost => f.write_str("for the CPU: it had to queue for the host's"),
            Self::Disk { share } => {
                write!(
                    f,
                    "for I/O: it was stalled on the disk for {:.0}% of the time",
                    share * 100.0
                )
            }
            Self::OneCore => f.write_str("for the CPU: one core was busy all the time"),
        }
    }
}
