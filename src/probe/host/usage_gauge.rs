//! The cheap way to read a process's RSS and CPU time again and again.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use super::procfs::{ProcFs, parse_rss};
use model::units::Bytes;

#[derive(Clone, Copy)]
pub enum GaugeKind {
    Open,
    /// It holds no descriptor between two readings.
    Reopening,
}

/// A process's `statm`. It fails rather than read that of another with the same PID.
enum Statm {
    Open(File),
    /// Each process's file has an inode of its own. Short of memory, the kernel may give it another,
    /// and the process is then described again.
    Closed {
        path: PathBuf,
        inode: u64,
    },
}

impl Statm {
    fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        match self {
            Self::Open(file) => file.read_at(buffer, 0).ok(),
            Self::Closed { path, inode } => {
                let file = File::open(path).ok()?;
                if file.metadata().ok()?.ino() != *inode {
                    return None;
                }
                file.read_at(buffer, 0).ok()
            }
        }
    }
}

/// Reads a native process's RSS and CPU time in a few system calls that never block.
pub struct UsageGauge {
    statm: Statm,
    clock: ClockId,
    latest: Option<(Bytes, Duration)>,
    reuses: u8,
}

impl UsageGauge {
    /// A process that has not run cannot have allocated, but the kernel may have swapped it out.
    const MOST_REUSES: u8 = 9;

    pub fn open(proc: &ProcFs, pid: u32, kind: GaugeKind) -> Option<Self> {
        let path = proc.root().join(format!("{pid}/statm"));
        let file = File::open(&path).ok()?;
        let statm = match kind {
            GaugeKind::Open => Statm::Open(file),
            GaugeKind::Reopening => Statm::Closed { path, inode: file.metadata().ok()?.ino() },
        };
        let clock = clock_getcpuclockid(Pid::from_raw(pid.try_into().ok()?)).ok()?;
        Some(Self { statm, clock, latest: None, reuses: 0 })
    }

    /// None once the process has ended.
    pub fn read(&mut self) -> Option<(Bytes, Duration)> {
        let cpu_time = self.clock.now().ok()?.into();
        let has_slept = self.latest.is_some_and(|(_, before)| before == cpu_time);
        if has_slept && self.reuses < Self::MOST_REUSES {
            self.reuses += 1;
            return self.latest;
        }
        let mut statm = [0; 160];
        let length = self.statm.read(&mut statm)?;
        (self.latest, self.reuses) = (parse_rss(&statm[..length]).map(|rss| (rss, cpu_time)), 0);
        self.latest
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_gauge_sees_at_once_what_a_sleeping_process_allocates_and_that_it_has_ended() {
        follow_a_process(GaugeKind::Open);
        follow_a_process(GaugeKind::Reopening);
    }

    fn follow_a_process(kind: GaugeKind) {
        let script = r"read a; a=$(head -c 9000000 /dev/zero | tr '\0' a); echo; read b";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        let mut gauge = UsageGauge::open(&ProcFs::own(), child.id(), kind).unwrap();
        while gauge.reuses == 0 {
            gauge.read().unwrap();
        }
        child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert!(gauge.read().unwrap().0 > Bytes::from_mib(8));
        child.wait().unwrap();
        assert_eq!(gauge.read(), None);
    }
}
