//! Understands the driver's lines in the kernel log.

use std::collections::BTreeMap;

use model::event::xid::{DriverText, DriverVerdict, KernelFault, KernelXid, SwitchError};
use model::reading::{Xid, XidCode};

/// Leaves room in the `message` cell for who was on the GPU.
const MOST_TEXT_CHARS: usize = 400;
/// The driver spreads its message about a GPU that is off the bus over this many lines at most.
const MOST_LINES: usize = 3;
/// Bounds the memory that a flood of different SXids can take.
const MOST_SWITCH_ERRORS: usize = 1024;

#[derive(Default)]
pub struct LineParser {
    /// The lines so far of a message that began by naming a device.
    message: Vec<String>,
    /// The SXids seen so far, by switch and number, and whether the latest of each was fatal.
    switch_errors: BTreeMap<(String, u32), bool>,
}

impl LineParser {
    pub fn parse(&mut self, line: &str) -> Option<KernelFault> {
        // First, since a GPU's line quotes the name of a process, which can be anything.
        if let Some((_, said)) = line.split_once("NVRM: ") {
            return self.parse_gpu_line(said).map(KernelFault::Gpu);
        }
        let (_, said) = line.split_once("nvidia-nvswitch")?;
        self.parse_sxid(said.split_once(": SXid (")?.1).map(KernelFault::Switch)
    }

    /// Reads `PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error`.
    ///
    /// The driver follows that with lines of the same number that start with `Severity` and `Data`.
    /// One of those counts only if it is the first to tell of the fault, or that it is fatal.
    fn parse_sxid(&mut self, line: &str) -> Option<SwitchError> {
        let (place, code, words) = split_fault(line)?;
        let pci_device = first_pci_device(place)?;
        let severity = words.strip_prefix("Severity ").and_then(leading_number);
        let is_fatal = words.starts_with("Fatal") || severity.is_some_and(|level| level > 0);
        let is_detail = severity.is_some() || words.starts_with("Data ");
        let key = (pci_device.clone(), code);
        let is_told = self.switch_errors.get(&key).is_some_and(|&was_fatal| was_fatal || !is_fatal);
        if is_detail && is_told {
            return None;
        }
        if self.switch_errors.len() >= MOST_SWITCH_ERRORS {
            self.switch_errors.clear();
        }
        self.switch_errors.insert(key, is_fatal);
        Some(SwitchError { pci_device, code, is_fatal, words: shortened(words) })
    }

    fn parse_gpu_line(&mut self, said: &str) -> Option<KernelXid> {
        if let Some(rest) = said.strip_prefix("Xid (") {
            return parse_xid(rest);
        }
        if first_pci_device(said).is_some() {
            self.message.clear();
        } else if self.message.is_empty() || self.message.len() == MOST_LINES {
            return None;
        }
        self.message.push(said.trim().to_owned());
        let message = self.message.join(" ");
        if !message.contains("fallen off the bus") {
            return None;
        }
        self.message.clear();
        Some(KernelXid {
            pci_device: first_pci_device(&message)?,
            xid: Xid::of_whole_gpu(XidCode::OffTheBus),
            pid: None,
            text: driver_text(&message, None),
            is_old: false,
        })
    }
}

/// Reads `PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 31, pid=123, name=python, Ch 00000008`.
fn parse_xid(line: &str) -> Option<KernelXid> {
    let (place, number, words) = split_fault(line)?;
    let number_after = |label| leading_number(place.split_once(label)?.1);
    Some(KernelXid {
        pci_device: first_pci_device(place)?,
        xid: Xid {
            code: XidCode::Number(number),
            gpu_instance: number_after("GPU-I:"),
            compute_instance: number_after("GPU-CI:"),
        },
        pid: words.strip_prefix("pid=").and_then(leading_number).filter(|&pid| pid > 0),
        text: driver_text(words, verdict(number, words)),
        is_old: false,
    })
}

/// The place, the number and the text of `PLACE): NUMBER, TEXT`.
fn split_fault(line: &str) -> Option<(&str, u32, &str)> {
    let (place, rest) = line.split_once("):")?;
    let number = leading_number(rest.trim_start())?;
    Some((place, number, rest.split_once(',').map_or("", |(_, words)| words.trim())))
}

fn shortened(words: &str) -> String {
    words.chars().take(MOST_TEXT_CHARS).collect()
}

fn driver_text(words: &str, verdict: Option<DriverVerdict>) -> DriverText {
    DriverText { words: shortened(words), verdict }
}

/// Each is read from the end, since a process's name comes first and can be anything.
fn verdict(number: u32, words: &str) -> Option<DriverVerdict> {
    match number {
        144..=150 => words.split_whitespace().rev().find_map(|word| match word {
            "Fatal" => Some(DriverVerdict::FatalLinkError),
            "Nonfatal" | "Non-fatal" => Some(DriverVerdict::NonfatalLinkError),
            _ => None,
        }),
        // The values are those of `nvmlDeviceGpuRecoveryAction_t`.
        154 => {
            let action = words.rsplit_once(" to 0x")?.1.split(' ').next()?;
            u64::from_str_radix(action, 16).ok().map(DriverVerdict::RecoveryAction)
        }
        // It ends in `RST: No, D-RST: No`, for a reset at once and for one after a drain.
        94 => {
            let (at_once, after_drain) = words.rsplit_once(", D-RST: ")?;
            let needs_reset = at_once.ends_with("RST: Yes") || after_drain.starts_with("Yes");
            needs_reset.then_some(DriverVerdict::ContainedButNeedsReset)
        }
        _ => None,
    }
}

fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn first_pci_device(text: &str) -> Option<String> {
    text.split_whitespace().find_map(|word| {
        let without_function = word.split('.').next()?;
        let mut parts = without_function.trim_start_matches("PCI:").split(':');
        let mut part = || u32::from_str_radix(parts.next()?, 16).ok();
        Some(format!("{:04x}:{:02x}:{:02x}", part()?, part()?, part()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_all(log: &str) -> Vec<KernelXid> {
        let mut parser = LineParser::default();
        let of_gpu = |fault| match fault {
            KernelFault::Gpu(xid) => xid,
            KernelFault::Switch(error) => panic!("{error:?}"),
        };
        log.lines().filter_map(|line| parser.parse(line)).map(of_gpu).collect()
    }

    #[test]
    fn reads_each_drivers_spelling() {
        let lines = parse_all(
            "4,91,7,-;NVRM: Xid (PCI:0000:3B:00): 79, pid='<unknown>', name=<unknown>, x
            NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 94, pid=7194, Contained: CE User Channel
            NVRM: Xid (0000:3b:00.0): 13, Graphics Exception
            NVRM: Xid (PCI:nonsense): 79
            NVRM: GPU at PCI:0000:3b:00: GPU-1
            NVRM: GPU at 0000:3b:00.0 has fallen off the bus.
            NVRM: The NVIDIA GPU 0000:3b:00.0 (PCI ID: 10de:1e07) installed in this
            NVRM: system has fallen off the bus and is not responding to commands.",
        );
        assert!(lines.iter().all(|line| line.pci_device == "0000:3b:00"));
        let read: Vec<_> =
            lines.iter().map(|line| (line.xid.code, line.xid.gpu_instance, line.pid)).collect();
        let off_the_bus = (XidCode::OffTheBus, None, None);
        assert_eq!(
            read,
            [
                (XidCode::Number(79), None, None),
                (XidCode::Number(94), Some(5), Some(7194)),
                (XidCode::Number(13), None, None),
                off_the_bus,
                off_the_bus,
            ]
        );
    }

    #[test]
    fn another_message_that_starts_alike_is_no_fall() {
        let log = "NVRM: The NVIDIA GPU 0000:3b:00.0 (PCI ID: 10de:1180)
            NVRM: installed in this system is not supported by the
            NVRM: NVIDIA 580.95.05 driver release.
            NVRM: something else has fallen off the bus";
        assert_eq!(parse_all(log), []);
    }

    #[test]
    fn a_processs_name_cannot_soften_a_verdict() {
        let link = "pid=7, name=a Nonfatal b, NETIR_INT  Fatal   XC0 i0 Link -1";
        assert_eq!(verdict(149, link), Some(DriverVerdict::FatalLinkError));
        let recovery = "pid=7, name=a to 0x0 b, changed from 0x0 (None) to 0x2 (Node Reboot)";
        assert_eq!(verdict(154, recovery), Some(DriverVerdict::RecoveryAction(2)));
    }
}
