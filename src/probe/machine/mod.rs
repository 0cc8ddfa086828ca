//! Reads the machine as a whole, from `/proc` and from the `sys` beside it. Any of it can block.

mod devices;
mod infiniband;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::infiniband::Infiniband;
use super::host::procfs::{ProcFs, number_after};
use super::total::Total;
use model::machine::{MachineCounters, Transfers};
use model::units::Bytes;

pub struct MachineGauge {
    proc: ProcFs,
    disks: TransferTotals,
    network: TransferTotals,
}

impl MachineGauge {
    pub fn new(proc: ProcFs) -> Self {
        Self { proc, disks: TransferTotals::default(), network: TransferTotals::default() }
    }

    pub fn read(&mut self) -> MachineCounters {
        let (proc, sys) = (&self.proc, sys_root(&self.proc));
        let waited = |file| waiting_time(&proc.read_text(file)?);
        MachineCounters {
            cpu: proc.cpu_ticks(),
            cpu_wait: waited("pressure/cpu"),
            io_wait: waited("pressure/io"),
            oom_kills: oom_kills(proc),
            disks: self.disks.add(&devices::disks(proc, &sys)),
            network: self.network.add(&devices::network_cards(&sys)),
        }
    }
}

/// The processes that the kernel has killed for memory since boot.
pub fn oom_kills(proc: &ProcFs) -> Option<u64> {
    number_after(&proc.read_text("vmstat")?, "oom_kill ")
}

/// The time in which some process waited, from a file of pressure.
pub fn waiting_time(pressure: &str) -> Option<Duration> {
    let some = pressure.lines().find(|line| line.starts_with("some "))?;
    some.rsplit_once("total=")?.1.trim().parse().ok().map(Duration::from_micros)
}

/// In a container that was given only the host's `/proc`, its own `/sys` has the same disks and ports.
fn sys_root(proc: &ProcFs) -> PathBuf {
    let beside = proc.root().with_file_name("sys");
    if !beside.exists() && proc.is_real() { "/sys".into() } else { beside }
}

/// The entries of a directory, by name.
fn entries(directory: &Path) -> Vec<(String, PathBuf)> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path())).collect()
}

fn number_in(file: &Path) -> Option<u64> {
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[derive(Default)]
struct TransferTotals([Total<String>; 2]);

impl TransferTotals {
    /// Takes each device's name and its two counters, in bytes.
    fn add(&mut self, devices: &[(String, [u64; 2])]) -> Option<Transfers> {
        let mut total = |way: usize| {
            self.0[way]
                .add(devices.iter().map(|(name, bytes)| (name.clone(), bytes[way])))
                .map(Bytes)
        };
        Some([total(0)?, total(1)?])
    }
}
