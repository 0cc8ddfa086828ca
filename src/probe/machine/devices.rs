//! The disks and the network cards that are hardware. Partitions, RAID, LVM, bonds, bridges and
//! VLANs pass the same bytes on, and have no `device` in `/sys`.

use std::path::Path;

use super::{entries, number_in};
use crate::probe::host::procfs::ProcFs;

/// `diskstats` counts in these, whatever the disk's own are.
const SECTOR_BYTES: u64 = 512;
/// The `type` of IP over InfiniBand, whose bytes its port counts.
const INFINIBAND_TYPE: u64 = 32;

/// Each with its bytes read and written.
pub fn disks(proc: &ProcFs, sys: &Path) -> Vec<(String, [u64; 2])> {
    let hardware = entries(&sys.join("block")).into_iter().filter(|(_, path)| is_hardware(path));
    let hardware: Vec<_> = hardware.map(|(name, _)| name).collect();
    let is_counted = |name: &str| {
        hardware.iter().any(|it| it == name) && !hardware.iter().any(|it| is_path_to(name, it))
    };
    let stats = std::fs::read_to_string(proc.root().join("diskstats")).unwrap_or_default();
    let disk = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let name = fields.get(2).filter(|name| is_counted(name))?;
        let bytes = |at: usize| fields.get(at)?.parse::<u64>().ok()?.checked_mul(SECTOR_BYTES);
        Some((name.to_string(), [bytes(5)?, bytes(9)?]))
    };
    stats.lines().filter_map(disk).collect()
}

/// Whether `other` is one of the ways to an NVMe `disk`, as `nvme0c1n2` is to `nvme0n2`.
fn is_path_to(disk: &str, other: &str) -> bool {
    let (Some((subsystem, rest)), true) = (other.split_once('c'), other.starts_with("nvme")) else {
        return false;
    };
    rest.split_once('n').is_some_and(|(_, namespace)| disk == format!("{subsystem}n{namespace}"))
}

/// Each with its bytes received and sent.
pub fn network_cards(sys: &Path) -> Vec<(String, [u64; 2])> {
    let mut cards = Vec::new();
    for (name, path) in entries(&sys.join("class/net")) {
        // A cloud's virtual card also counts the bytes of the real one that it is the master of.
        if !is_hardware(&path) || is_hardware(&path.join("master")) {
            continue;
        }
        let bytes = |file| number_in(&path.join("statistics").join(file));
        if number_in(&path.join("type")) != Some(INFINIBAND_TYPE)
            && let (Some(received), Some(sent)) = (bytes("rx_bytes"), bytes("tx_bytes"))
        {
            cards.push((name, [received, sent]));
        }
    }
    cards
}

fn is_hardware(path: &Path) -> bool {
    path.join("device").symlink_metadata().is_ok()
}
