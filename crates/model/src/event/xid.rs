//! A fault as the driver tells it, and how serious it is.

use super::details::ProcessLabel;
use super::xid_catalog::{self, XidAction, XidMeaning, XidOrigin};
use crate::reading::{Xid, XidCode};

/// A fault as the kernel log gives it.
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
    NeedsNoRecovery,
    NeedsReset,
    NeedsReboot,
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
}

#[rustfmt::skip]
pub fn meaning(code: XidCode, text: Option<&DriverText>) -> XidMeaning {
    use DriverVerdict::*;
    use XidAction::{ContactVendor, Nothing, Reboot, ResetGpu};
    use XidOrigin::{Driver, Hardware, Notice};
    let verdict = text.and_then(|text| text.verdict);
    if verdict.is_none() && let Some(meaning) = code.number().and_then(xid_catalog::look_up) {
        return meaning;
    }
    let (origin, action, summary) = match (verdict, code) {
        (Some(FatalLinkError), _) => (Hardware, ResetGpu, "fatal NVLink error"),
        (Some(NonfatalLinkError), _) => (Hardware, Nothing, "NVLink error that the link survived"),
        (Some(NeedsNoRecovery), _) => (Notice, Nothing, "the driver no longer asks for a recovery"),
        (Some(NeedsReset), _) => (Driver, ResetGpu, "the driver asks for a recovery action"),
        (Some(NeedsReboot), _) => (Driver, Reboot, "the driver asks for a recovery action"),
        (None, XidCode::OffTheBus) => (Hardware, Reboot, "the GPU has fallen off the bus; check power, cooling and PCIe"),
        (None, XidCode::GpuUnavailable) => (Hardware, ResetGpu, "the GPU is unavailable, as after a fall off the bus or a firmware crash"),
        (None, _) => (Driver, ContactVendor, "a driver fault that gpulogd has no words for; see NVIDIA's Xid catalog"),
    };
    XidMeaning { origin, action, summary }
}
