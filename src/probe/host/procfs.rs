//! Reads and parses the files of `/proc`, or of a stand-in for it. Any of them can block.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use nix::time::ClockId;

use crate::model::text;
use crate::model::units::Bytes;

/// Far more than a cell shows, so that masking sees a secret's end.
const MOST_BYTES: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcFs(PathBuf);

/// The fields of `/proc/PID/stat` that matter here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    pub is_zombie: bool,
    pub parent: u32,
    pub page_faults: u64,
    /// Those of the descendants that it has waited for.
    pub reaped_page_faults: u64,
    pub threads: u64,
    pub cpu_time: Duration,
    pub start_ticks: u64,
}

impl ProcFs {
    pub fn new(root: &Path) -> Self {
        Self(root.to_owned())
    }

    /// The real one, whatever `--proc-root` says.
    pub fn own() -> Self {
        Self::new("/proc".as_ref())
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// Whether its PIDs are the ones that this process's system calls take.
    pub fn is_native(&self) -> bool {
        let is_procfs =
            rustix::fs::statfs(&self.0).is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC);
        is_procfs && self.own_pid() == Some(std::process::id())
    }

    pub fn own_pid(&self) -> Option<u32> {
        std::fs::read_link(self.0.join("self")).ok()?.to_str()?.parse().ok()
    }

    /// A process's PID in its own namespace.
    pub fn innermost_pid(&self, pid: u32) -> Option<u32> {
        last_word_after(&self.read_text(format!("{pid}/status"))?, "NSpid:")?.parse().ok()
    }

    /// The signals that this process ignores, signal 1 in the lowest bit.
    pub fn ignored_signals(&self) -> u64 {
        let status = self.read_text("self/status").unwrap_or_default();
        let mask = last_word_after(&status, "SigIgn:");
        mask.and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }

    /// In order.
    pub fn pids(&self) -> Vec<u32> {
        let entries = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut pids: Vec<_> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        pids.sort_unstable();
        pids
    }

    /// The start of a file below the root.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(2048);
        File::open(self.0.join(path)).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn read_text(&self, path: impl AsRef<Path>) -> Option<String> {
        self.read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn cmdline(&self, pid: u32) -> Option<Vec<u8>> {
        self.read(format!("{pid}/cmdline"))
    }

    pub fn stat(&self, pid: u32) -> Option<Stat> {
        parse_stat(&self.read_text(format!("{pid}/stat"))?)
    }

    pub fn rss(&self, pid: u32) -> Option<Bytes> {
        parse_rss(&self.read(format!("{pid}/statm"))?)
    }

    /// The first eight hex digits of the boot ID.
    pub fn boot_id(&self) -> String {
        let path = "sys/kernel/random/boot_id";
        let id = self.read_text(path).or_else(|| Self::own().read_text(path));
        let digits: String =
            id.unwrap_or_default().chars().filter(char::is_ascii_hexdigit).take(8).collect();
        format!("{digits:0<8}")
    }

    pub fn boot_time(&self) -> Option<DateTime<Utc>> {
        let stat = std::fs::read_to_string(self.0.join("stat")).ok()?;
        DateTime::from_timestamp(number_after(&stat, "btime")?.try_into().ok()?, 0)
    }
}

fn last_word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next_back()
}

/// The first number on the line that starts with `label`, as in `status` and `meminfo`.
pub fn number_after(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// The same, for a size in kB.
pub fn size_after(text: &str, label: &str) -> Option<Bytes> {
    number_after(text, label)?.checked_mul(1024).map(Bytes)
}

pub fn ticks_to_duration(ticks: u64) -> Duration {
    Duration::from_millis(ticks.saturating_mul(1000) / rustix::param::clock_ticks_per_second())
}

fn parse_stat(stat: &str) -> Option<Stat> {
    // The name may hold anything, parentheses too.
    let (head, tail) = stat.rsplit_once(')')?;
    let fields: Vec<_> = tail.split_whitespace().collect();
    let number = |position: usize| fields.get(position - 3)?.parse::<u64>().ok();
    Some(Stat {
        name: text::clean(head.split_once('(')?.1),
        is_zombie: fields.first() == Some(&"Z"),
        parent: number(4)?.try_into().ok()?,
        page_faults: number(10).unwrap_or(0),
        reaped_page_faults: number(11).unwrap_or(0),
        threads: number(20).unwrap_or(1),
        cpu_time: ticks_to_duration(number(14)?.saturating_add(number(15)?)),
        start_ticks: number(22)?,
    })
}

/// None for a zombie, whose sizes are all 0.
fn parse_rss(statm: &[u8]) -> Option<Bytes> {
    let mut sizes =
        str::from_utf8(statm).ok()?.split_ascii_whitespace().map(|pages| pages.parse::<u64>().ok());
    sizes.next()?.filter(|&total| total > 0)?;
    sizes.next()??.checked_mul(rustix::param::page_size() as u64).map(Bytes)
}

/// Reads a native process's RSS and CPU time in at most two system calls that never block.
pub struct UsageGauge {
    /// Stays bound to the process, so it fails rather than read another with the same PID.
    statm: File,
    clock: ClockId,
    latest: Option<(Bytes, Duration)>,
    reuses: u8,
}

impl UsageGauge {
    /// A process that has not run cannot have allocated, but the kernel may have swapped it out.
    const MOST_REUSES: u8 = 9;

    pub fn open(proc: &ProcFs, pid: u32) -> Option<Self> {
        let statm = File::open(proc.0.join(format!("{pid}/statm"))).ok()?;
        let clock =
            nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.try_into().ok()?))
                .ok()?;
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
        let length = self.statm.read_at(&mut statm, 0).ok()?;
        (self.latest, self.reuses) = (parse_rss(&statm[..length]).map(|rss| (rss, cpu_time)), 0);
        self.latest
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat =
            parse_stat("7 (a) Z 9 (b\n) S 3 7 7 0 -1 0 0 0 0 0 150 50 0 0 20 0 1 0 4242 0 0")
                .unwrap();
        assert_eq!((stat.name.as_str(), stat.is_zombie), ("a) Z 9 (b\\n", false));
        assert_eq!((stat.parent, stat.start_ticks), (3, 4242));
        assert_eq!(stat.cpu_time, ticks_to_duration(200));
        assert_eq!(parse_stat("7 (cut) S 3"), None);
    }

    #[test]
    fn a_gauge_sees_at_once_what_a_sleeping_process_allocates_and_that_it_has_ended() {
        let script = r"read a; a=$(head -c 9000000 /dev/zero | tr '\0' a); echo; read b";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        let mut gauge = UsageGauge::open(&ProcFs::own(), child.id()).unwrap();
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
