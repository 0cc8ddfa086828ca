//! What can be wrong with a GPU that still answers or with a network port, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::severity::Severity;
use crate::health::PcieLink;

/// The two recovery actions that find no fault with the GPU, and that end without a reset.
const DRAIN: u64 = 3;
const RECOVER_IMEX: u64 = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    RecoveryAction(u64),
    FabricFailed {
        status: u32,
    },
    FabricNotJoined,
    FabricNotProbed,
    FabricMisconfigured {
        cause: u32,
    },
    FabricDegraded,
    RemapFailed,
    RemapPending,
    RowsRemapped {
        total: u64,
    },
    PagesExhausted {
        total: u64,
    },
    RetirementPending,
    PagesRetired {
        total: u64,
    },
    RepairPending,
    /// `best` is the best that the link has been of late, and `max` the best that it ever was.
    PcieSlow {
        best: PcieLink,
        max: PcieLink,
    },
    PcieReplays {
        limit_per_minute: u64,
    },
    NvLinksDown(Vec<usize>),
    NoNvLinkUp,
    NvLinksRecovering(Vec<usize>),
    NvLinkRecoveriesFailed(Vec<usize>),
    /// An InfiniBand port, as `mlx5_0/1`.
    PortDown(String),
}

/// What is examined. Each subject has at most one problem at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthSubject {
    RecoveryAction,
    Fabric,
    Rows,
    Pages,
    Repair,
    PcieLink,
    PcieReplays,
    NvLinkState,
    NvLinkErrors,
    Port,
}

impl Problem {
    pub fn subject(&self) -> HealthSubject {
        match self {
            Self::RecoveryAction(_) => HealthSubject::RecoveryAction,
            Self::FabricFailed { .. }
            | Self::FabricNotJoined
            | Self::FabricNotProbed
            | Self::FabricMisconfigured { .. }
            | Self::FabricDegraded => HealthSubject::Fabric,
            Self::RemapFailed | Self::RemapPending | Self::RowsRemapped { .. } => {
                HealthSubject::Rows
            }
            Self::PagesExhausted { .. } | Self::RetirementPending | Self::PagesRetired { .. } => {
                HealthSubject::Pages
            }
            Self::RepairPending => HealthSubject::Repair,
            Self::PcieSlow { .. } => HealthSubject::PcieLink,
            Self::PcieReplays { .. } => HealthSubject::PcieReplays,
            Self::NvLinksDown(_) | Self::NoNvLinkUp => HealthSubject::NvLinkState,
            Self::NvLinksRecovering(_) | Self::NvLinkRecoveriesFailed(_) => {
                HealthSubject::NvLinkErrors
            }
            Self::PortDown(_) => HealthSubject::Port,
        }
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::RecoveryAction(DRAIN | RECOVER_IMEX) => Severity::Warning,
            Self::RecoveryAction(_)
            | Self::FabricFailed { .. }
            | Self::RemapFailed
            | Self::PagesExhausted { .. } => Severity::Error,
            _ => Severity::Warning,
        }
    }

    /// Only a reset of the GPU ends it.
    pub fn waits_for_reset(&self) -> bool {
        match self {
            // Reset, reboot, drain and reset, bus reset and system reboot.
            Self::RecoveryAction(action) => matches!(action, 1 | 2 | 4 | 6 | 7),
            Self::RemapPending | Self::RetirementPending | Self::RepairPending => true,
            _ => false,
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::RecoveryAction(action) => recovery_words(*action).1,
            Self::FabricFailed { .. } | Self::FabricNotJoined => {
                "check nvidia-fabricmanager and its log; CUDA cannot start until the GPU has joined"
            }
            Self::FabricNotProbed => {
                "read the kernel log for why the driver left it out, then reboot"
            }
            Self::FabricMisconfigured { .. } => {
                "check the fabric's partitions and cables, and nvidia-fabricmanager's log"
            }
            Self::FabricDegraded => "check the switches and cables, and nvidia-fabricmanager's log",
            Self::RemapFailed | Self::PagesExhausted { .. } => {
                "take the GPU out of service, and have its vendor test or replace it"
            }
            Self::RemapPending | Self::RetirementPending | Self::RepairPending => {
                "once its jobs end, stop gpulogd and reset the GPU with nvidia-smi -r"
            }
            Self::RowsRemapped { .. } | Self::PagesRetired { .. } => {
                "check the jobs that were running, and have the GPU tested if it happens again"
            }
            Self::PcieSlow { .. } => {
                "reseat the card and check the BIOS; if it is meant to be so, stop gpulogd and run \
                 gpulogd accept-links"
            }
            Self::PcieReplays { .. } => "reseat the card, and check its riser and slot",
            Self::NvLinksDown(_) | Self::NoNvLinkUp | Self::NvLinkRecoveriesFailed(_) => {
                "reset the GPU once its jobs end; if that does not help, check the bridge or switch"
            }
            Self::PortDown(_) => "check its cable and its switch; ibstat gives its state",
            Self::NvLinksRecovering(_) => {
                "watch nvidia-smi nvlink -e, and have the link checked if the errors go on"
            }
        }
    }
}

/// What the driver asks for, and how to do it.
#[rustfmt::skip]
pub(super) fn recovery_words(action: u64) -> (&'static str, &'static str) {
    match action {
        1 => ("the driver asks for a GPU reset", "end its jobs, stop gpulogd and run nvidia-smi -r"),
        2 | 7 => ("the driver asks for a reboot", "end the machine's jobs and reboot it"),
        DRAIN => ("the driver asks for a drain of peer traffic", "end the jobs that use this GPU with others"),
        4 => ("the driver asks for a drain and a reset", "let its jobs end, then stop gpulogd and run nvidia-smi -r"),
        RECOVER_IMEX => ("the driver asks for a recovery of the IMEX domain", "restart nvidia-imex on the domain's machines"),
        6 => ("the driver asks for a reset of the GPU's PCIe bus", "end its jobs, then reset the bus or reboot"),
        _ => ("the driver asks for an action that gpulogd does not know", "see GPU Recovery Action in nvidia-smi -q"),
    }
}

fn name_links(links: &[usize]) -> String {
    let numbers: Vec<_> = links.iter().map(usize::to_string).collect();
    format!("{} {}", if links.len() == 1 { "NVLink" } else { "NVLinks" }, numbers.join(", "))
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RecoveryAction(action) => {
                write!(f, "{} (recovery action {action})", recovery_words(*action).0)
            }
            Self::FabricFailed { status } => {
                write!(f, "the GPU failed to join the NVLink fabric (NVML error {status})")
            }
            Self::FabricNotJoined => {
                f.write_str("the GPU is still waiting to join the NVLink fabric")
            }
            Self::FabricNotProbed => f.write_str(
                "the machine has an NVLink fabric, and the GPU has not tried to join it",
            ),
            Self::FabricMisconfigured { cause } => {
                f.write_str("the NVLink fabric reports an incorrect configuration ")?;
                match cause {
                    2 => f.write_str("(a wrong system GUID)"),
                    3 => f.write_str("(a wrong chassis serial number)"),
                    4 => f.write_str("(no partition)"),
                    5 => f.write_str("(too few NVLinks)"),
                    _ => write!(f, "(cause {cause})"),
                }
            }
            Self::FabricDegraded => {
                f.write_str("the NVLink fabric has reduced bandwidth or an unhealthy route")
            }
            Self::RemapFailed => f.write_str("a faulty memory row could not be remapped"),
            Self::RemapPending => f.write_str("the remapping of a faulty memory row is pending"),
            Self::RowsRemapped { total } => {
                write!(f, "the memory rows remapped for uncorrectable errors rose to {total}")
            }
            Self::PagesExhausted { total } => {
                write!(f, "{total} memory pages are retired, about as many as the GPU can retire")
            }
            Self::RetirementPending => {
                f.write_str("the retirement of a faulty memory page is pending")
            }
            Self::PagesRetired { total } => {
                write!(f, "the memory pages retired for uncorrectable errors rose to {total}")
            }
            Self::RepairPending => {
                f.write_str("the repair of a memory channel or a TPC is pending")
            }
            Self::PcieSlow { best, max } => {
                write!(f, "the PCIe link stays at {best} under load, and has been {max}")
            }
            Self::PcieReplays { limit_per_minute } => {
                write!(f, "the PCIe link replays more than {limit_per_minute} packets a minute")
            }
            Self::NvLinksDown(links) => write!(f, "{} went down", name_links(links)),
            Self::PortDown(port) => write!(f, "InfiniBand port {port} went down"),
            Self::NoNvLinkUp => {
                f.write_str("no NVLink is up, while the other GPUs of its model have all theirs")
            }
            Self::NvLinksRecovering(links) => {
                write!(f, "{} had to recover from errors", name_links(links))
            }
            Self::NvLinkRecoveriesFailed(links) => {
                write!(f, "{} failed to recover from errors", name_links(links))
            }
        }
    }
}
