//! What each Xid number means and what it calls for.
//!
//! The actions are the immediate ones of NVIDIA's Xid catalog of October 2025, which ends at 172.
//! It names none from 162 on, so those are our own choice. Numbers that it marks as unused keep
//! the meaning that they have on Volta and older cards. The meanings from 173 on follow the names
//! in the source of NVIDIA's kernel module.

use super::problem::Problem;
use super::severity::Severity;

/// Where the cause usually lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XidOrigin {
    /// A program's own mistake, which leaves the GPU healthy.
    Program,
    Hardware,
    /// The driver or the firmware, though failing hardware can look the same.
    Driver,
    /// Nothing is wrong.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XidAction {
    Nothing,
    /// The number alone does not say: the driver's text does.
    ReadKernelLog,
    RestartProgram,
    ResetGpu,
    Reboot,
    CheckCables,
    UpdateDriver,
    ContactVendor,
    /// The recovery action of this number, as the health rules word and grade it.
    Recover(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XidMeaning {
    pub origin: XidOrigin,
    pub action: XidAction,
    pub summary: &'static str,
}

impl XidMeaning {
    /// An error needs someone to act, for a cause that is not a program's own.
    pub fn severity(self) -> Severity {
        match (self.origin, self.action) {
            (XidOrigin::Notice, _) => Severity::Info,
            (XidOrigin::Program, _) => Severity::Warning,
            (_, XidAction::Nothing | XidAction::ReadKernelLog) => Severity::Warning,
            (_, XidAction::Recover(action)) => Problem::RecoveryAction(action).severity(),
            _ => Severity::Error,
        }
    }

    /// Whether the GPU is left unwell. An error that ends with the program it struck is over.
    pub fn needs_attention(self) -> bool {
        self.severity() == Severity::Error && self.action != XidAction::RestartProgram
    }
}

impl XidAction {
    pub fn advice(self) -> &'static str {
        match self {
            Self::Nothing => "no action is needed unless it recurs",
            Self::ReadKernelLog => "the kernel log says how serious it is",
            Self::RestartProgram => "restart the program",
            Self::ResetGpu => "reset the GPU",
            Self::Reboot => "reboot the machine",
            Self::CheckCables => "check the card's power cables",
            Self::UpdateDriver => "install host and guest drivers that match",
            Self::ContactVendor => "report it to the machine's vendor",
            Self::Recover(action) => Problem::RecoveryAction(action).remedy(),
        }
    }
}

/// None for a number that no driver is known to use.
#[rustfmt::skip]
pub fn look_up(number: u32) -> Option<XidMeaning> {
    use XidAction::*;
    use XidOrigin::*;
    let (origin, action, summary) = match number {
        1..=4 | 6 | 7 => (Driver, ContactVendor, "the GPU could not follow its command stream"),
        8 => (Driver, RestartProgram, "the GPU stopped processing work"),
        9 | 12 => (Driver, ContactVendor, "the driver mishandled the graphics engine"),
        11 | 25 => (Program, RestartProgram, "the GPU was sent commands that it does not accept"),
        13 => (Program, RestartProgram, "graphics engine exception, usually an out-of-range access in a kernel"),
        14 => (Notice, Nothing, "an error was simulated"),
        16 | 19 | 56 | 81 | 111..=118 => (Driver, ContactVendor, "display engine error"),
        18 => (Driver, ContactVendor, "the GPU is not allowed to start PCI transfers"),
        20..=22 | 27..=29 | 33..=36 | 42 => (Driver, ContactVendor, "fault in an older card's video engine"),
        24 | 30 => (Driver, ContactVendor, "a GPU semaphore timed out or could not be reached"),
        26 | 57 | 58 => (Hardware, ContactVendor, "the interface to the GPU's memory is failing"),
        31 => (Program, RestartProgram, "GPU memory page fault, usually an illegal address in the application"),
        32 => (Driver, RestartProgram, "corrupted command stream, often a PCIe problem"),
        37 | 38 => (Driver, Nothing, "driver firmware error"),
        39..=41 | 70..=72 | 75..=77 | 85 | 126..=135 => (Driver, RestartProgram, "fault in a copy engine"),
        43 => (Program, Nothing, "the GPU stopped an application after a fault in it; the GPU is healthy"),
        44 => (Driver, Nothing, "graphics engine fault during a context switch"),
        45 => (Program, Nothing, "work was cleaned up after an application was killed or an earlier error"),
        46 => (Driver, ResetGpu, "the GPU timed out and does no more work"),
        47 | 65 | 73 | 142 => (Driver, ContactVendor, "fault in a video encoder"),
        48 => (Hardware, ResetGpu, "uncorrectable double-bit ECC memory error"),
        54 => (Hardware, CheckCables, "auxiliary power is not connected to the board"),
        59 | 61 => (Driver, ContactVendor, "internal microcontroller breakpoint or warning"),
        60 => (Driver, RestartProgram, "fault in the security engine"),
        62 | 169 => (Hardware, ResetGpu, "an internal microcontroller halted"),
        63 => (Hardware, Nothing, "a faulty memory row or page will be out of use from the next reset"),
        64 => (Hardware, ResetGpu, "a faulty memory row or page could not be retired or remapped"),
        66 | 67 => (Driver, Nothing, "the GPU refused an access by the driver"),
        68 | 83 | 84 | 88 | 89 | 96..=98 => (Driver, RestartProgram, "video decoder exception"),
        69 => (Program, RestartProgram, "graphics engine class error"),
        74 => (Hardware, ResetGpu, "NVLink error, which may lie in the link or the device at its other end"),
        78 => (Driver, UpdateDriver, "a virtual GPU could not start"),
        79 => (Hardware, Reboot, "the GPU has fallen off the bus; check power, cooling and PCIe"),
        80 => (Hardware, RestartProgram, "commands were damaged on their way to the GPU"),
        82 | 99..=105 => (Driver, RestartProgram, "fault in a JPEG decoder"),
        86 | 139 => (Driver, RestartProgram, "fault in an optical flow engine"),
        92 => (Hardware, Nothing, "high rate of single-bit ECC memory errors"),
        93 => (Hardware, Nothing, "the card's InfoROM has been rewritten more often than planned"),
        94 => (Hardware, RestartProgram, "contained uncorrectable ECC memory error"),
        95 => (Hardware, ResetGpu, "uncontained ECC memory error that affects all applications"),
        106 | 107 => (Notice, Nothing, "a test message from the board's management interface"),
        108 | 137 => (Program, Nothing, "an access over NVLink was refused, usually an illegal peer address"),
        109 => (Driver, ResetGpu, "context switch timed out"),
        110 => (Hardware, ResetGpu, "security fault"),
        119 => (Driver, ResetGpu, "the GPU's system processor (GSP) timed out"),
        120 => (Driver, ResetGpu, "error in the GPU's system processor (GSP)"),
        121 => (Hardware, Nothing, "corrected errors on the chip-to-chip link"),
        122..=125 => (Hardware, ContactVendor, "the card's flash memory could not be read or written"),
        136 => (Hardware, ResetGpu, "an NVLink failed to come up"),
        140 => (Hardware, ResetGpu, "unrecovered ECC memory error"),
        141 => (Driver, Nothing, "fault on CUDA's fast path for launching work"),
        143 => (Hardware, ResetGpu, "the GPU failed to initialise"),
        144..=150 => (Hardware, ReadKernelLog, "NVLink error"),
        151 => (Driver, Reboot, "a confidential virtual machine could not renew its keys"),
        152 | 153 => (Driver, Nothing, "fault or timeout in a deep learning accelerator"),
        154 => (Driver, ReadKernelLog, "the recovery action that the driver asks for has changed"),
        155 => (Driver, ResetGpu, "an NVLink was taken down by software"),
        156 => (Hardware, ResetGpu, "a faulty part of the GPU was marked for retirement"),
        157 => (Hardware, Nothing, "a faulty part of the GPU could not be retired"),
        158 => (Hardware, ResetGpu, "a fatal timeout inside the GPU"),
        159 => (Hardware, ResetGpu, "error on the link to the CPU, which matters where unified memory is in use"),
        160 => (Hardware, Nothing, "a faulty memory channel was marked for retirement"),
        161 => (Hardware, Nothing, "a faulty memory channel could not be retired"),
        162 => (Notice, Nothing, "power smoothing is on again"),
        163 => (Hardware, Nothing, "power smoothing has turned itself off"),
        164 | 165 => (Hardware, Nothing, "the power smoothing circuit is near or at the end of its life"),
        166 | 170 => (Driver, ContactVendor, "fault in an encrypted NVLink"),
        167 => (Hardware, ResetGpu, "a fatal PCIe timeout"),
        168 => (Hardware, ContactVendor, "errors in protected memory have left the GPU with less memory"),
        171 => (Hardware, ResetGpu, "uncorrectable error in the GPU's main memory (DRAM)"),
        172 => (Hardware, ResetGpu, "uncorrectable error in the GPU's on-chip memory (SRAM)"),
        173 => (Hardware, ResetGpu, "the chip-to-chip link has failed"),
        174 => (Driver, Nothing, "a channel was reset, which ends its program without a word"),
        175 => (Hardware, ResetGpu, "fatal error in the GPU's memory subsystem"),
        176 => (Hardware, Nothing, "correctable errors on the PCIe link"),
        _ => return None,
    };
    Some(XidMeaning { origin, action, summary })
}
