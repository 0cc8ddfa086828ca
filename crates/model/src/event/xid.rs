//! A fault as the driver tells it, and how serious it is.

use super::details::ProcessLabel;
use super::problem::recovery_words;
use super::severity::Severity;
use super::xid_catalog::{self, XidAction, XidMeaning, XidOrigin};
use crate::reading::{Xid, XidCode};

/// A fault that the kernel log tells of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KernelFault {
    Gpu(KernelXid),
    Switch(SwitchError),
}

/// An NVSwitch's fault, which NVIDIA calls an SXid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SwitchError {
    pub pci_device: String,
    pub code: u32,
    pub is_fatal: bool,
    /// The driver's own text, which names no process.
    pub words: String,
}

impl SwitchError {
    pub fn severity(&self) -> Severity {
        if self.is_fatal { Severity::Error } else { Severity::Warning }
    }
}

/// A GPU's fault as the kernel log gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelXid {
    /// Domain, bus and device, as `0000:3b:00`.
    pub pci_device: String,
    pub xid: Xid,
    pub pid: Option<u32>,
    pub text: DriverText,
    /// It was already in the log when that was opened.
    pub is_old: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverText {
    pub words: String,
    pub verdict: Option<DriverVerdict>,
}

/// What the driver's text says of an Xid whose number leaves that open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverVerdict {
    FatalLinkError,
    NonfatalLinkError,
    /// Xid 154 gives NVML's number for what the driver now wants done. 0 is nothing.
    RecoveryAction(u64),
    /// Xid 94 says whether ending the program was enough.
    ContainedButNeedsReset,
}

/// A fault from either source, with who was there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct XidReport {
    pub code: XidCode,
    /// NVML gives none.
    pub text: Option<DriverText>,
    pub scene: XidScene,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum XidScene {
    /// The processes that were on the GPU, or only those in the MIG GPU instance if one is given.
    Gpu { gpu_instance: Option<u32>, processes: Vec<ProcessLabel> },
    /// A device that is not among the recorded GPUs.
    OtherDevice { pci_device: String, is_old: bool },
}

impl XidReport {
    pub fn meaning(&self) -> XidMeaning {
        meaning(self.code, self.text.as_ref())
    }

    /// What the driver asks for from now on, if this Xid says.
    pub fn recovery_action(&self) -> Option<u64> {
        match self.text.as_ref()?.verdict? {
            DriverVerdict::RecoveryAction(action) => Some(action),
            _ => None,
        }
    }
}

#[rustfmt::skip]
pub fn meaning(code: XidCode, text: Option<&DriverText>) -> XidMeaning {
    use DriverVerdict::*;
    use XidAction::{ContactVendor, Nothing, Reboot, Recover, ResetGpu};
    use XidOrigin::{Driver, Hardware, Notice};
    let verdict = text.and_then(|text| text.verdict);
    if verdict.is_none() && let Some(meaning) = code.number().and_then(xid_catalog::look_up) {
        return meaning;
    }
    let (origin, action, summary) = match (verdict, code) {
        (Some(FatalLinkError), _) => (Hardware, ResetGpu, "fatal NVLink error"),
        (Some(NonfatalLinkError), _) => (Hardware, Nothing, "NVLink error that the link survived"),
        (Some(RecoveryAction(0)), _) => (Notice, Nothing, "the driver no longer asks for a recovery"),
        (Some(RecoveryAction(action)), _) => (Driver, Recover(action), recovery_words(action).0),
        (Some(ContainedButNeedsReset), _) => (Hardware, ResetGpu, "contained uncorrectable ECC memory error, for which the driver asks for a reset"),
        (None, XidCode::OffTheBus) => (Hardware, Reboot, "the GPU has fallen off the bus; check power, cooling and PCIe"),
        (None, XidCode::GpuUnavailable) => (Hardware, ResetGpu, "the GPU is unavailable, as after a fall off the bus or a firmware crash"),
        (None, _) => (Driver, ContactVendor, "a driver fault that gpulogd has no words for; see NVIDIA's Xid catalog"),
    };
    XidMeaning { origin, action, summary }
}
