//! Reads and parses the files of `/proc`, or of a stand-in for it. Any of them can block.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};

use model::census::CpuTime;
use model::machine::{CpuTicks, MachineRam};
use model::text;
use model::units::Bytes;

/// Far more than a cell shows, so that masking sees a secret's end.
pub(super) const MOST_BYTES: u64 = 16 << 10;

/// Among the flags in `stat`.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcFs(PathBuf);

/// The fields of `/proc/PID/stat` that matter here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    pub is_zombie: bool,
    pub parent: u32,
    pub session: u32,
    /// It has not started a program of its own since it was forked.
    pub is_fork: bool,
    pub page_faults: u64,
    /// Those of the descendants that it has waited for.
    pub reaped_page_faults: u64,
    pub threads: u64,
    pub cpu_time: CpuTime,
    pub reaped_cpu_time: CpuTime,
    pub start_ticks: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProportionalSize {
    /// Its resident memory, each page divided among the processes that have it.
    pub pss: Bytes,
    /// That without the page cache. Linux gives it from 5.3.
    pub needed: Option<Bytes>,
    /// Its resident memory that belongs to no file, undivided.
    pub anonymous: Bytes,
}

pub struct CgroupMount {
    pub place: PathBuf,
    /// Those of cgroup v1, which name its controllers. None for v2.
    options: Option<String>,
}

impl CgroupMount {
    /// Whether it is the hierarchy of a line in `/proc/PID/cgroup`.
    pub fn has(&self, controllers: &str) -> bool {
        match &self.options {
            Some(options) => {
                controllers.split(',').all(|it| options.split(',').any(|own| own == it))
            }
            None => controllers.is_empty(),
        }
    }
}

impl Stat {
    /// A zombie with threads has lost only its first.
    pub fn has_ended(&self) -> bool {
        self.is_zombie && self.threads <= 1
    }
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
        self.is_real() && self.own_pid() == Some(std::process::id())
    }

    /// Whether it is the kernel's, and no stand-in.
    pub fn is_real(&self) -> bool {
        rustix::fs::statfs(&self.0).is_ok_and(|fs| fs.f_type == rustix::fs::PROC_SUPER_MAGIC)
    }

    pub fn own_pid(&self) -> Option<u32> {
        std::fs::read_link(self.0.join("self")).ok()?.to_str()?.parse().ok()
    }

    /// A process's PID in its own namespace.
    pub fn innermost_pid(&self, pid: u32) -> Option<u32> {
        last_word_after(&self.read_text(format!("{pid}/status"))?, "NSpid:")?.parse().ok()
    }

    /// In order.
    pub fn pids(&self) -> Vec<u32> {
        numbered_entries(&self.0)
    }

    pub fn threads(&self, pid: u32) -> Vec<u32> {
        numbered_entries(&self.0.join(format!("{pid}/task")))
    }

    /// Those of all its threads. None if the kernel does not list them.
    pub fn children(&self, pid: u32) -> Option<Vec<u32>> {
        let (threads, mut children) = (self.0.join(format!("{pid}/task")), Vec::new());
        let mut is_listed = false;
        for thread in numbered_entries(&threads) {
            let Ok(list) = std::fs::read_to_string(threads.join(format!("{thread}/children")))
            else {
                continue;
            };
            children.extend(list.split_whitespace().flat_map(str::parse::<u32>));
            is_listed = true;
        }
        // One that has just ended has no threads left to ask.
        (is_listed || self.0.join("thread-self/children").exists()).then_some(children)
    }

    /// Sorts some processes by their parents.
    pub fn by_parent(&self, pids: impl IntoIterator<Item = u32>) -> BTreeMap<u32, Vec<u32>> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for pid in pids {
            if let Some(stat) = self.stat(pid) {
                children.entry(stat.parent).or_default().push(pid);
            }
        }
        children
    }

    /// Empty if they cannot be read.
    pub fn cgroups(&self, pid: u32) -> String {
        self.read_text(format!("{}/cgroup", self.live_directory(pid))).unwrap_or_default()
    }

    /// Where a process's memory, descriptors and cgroups show. Once its main thread has ended,
    /// that is the directory of a thread that has not.
    pub fn directory_of(&self, pid: u32, stat: &Stat) -> String {
        if stat.is_zombie {
            let threads = numbered_entries(&self.0.join(format!("{pid}/task")));
            if let Some(thread) = threads.into_iter().find(|&thread| thread != pid) {
                return format!("{pid}/task/{thread}");
            }
        }
        pid.to_string()
    }

    /// The same, for when its `stat` has not been read.
    pub fn live_directory(&self, pid: u32) -> String {
        self.stat(pid).map_or(pid.to_string(), |stat| self.directory_of(pid, &stat))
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

    /// None for a process that has none, as a zombie has not.
    pub fn cmdline(&self, pid: u32) -> Option<Vec<u8>> {
        let mut bytes = self.read(format!("{pid}/cmdline"))?;
        if bytes.is_empty() {
            bytes = self.read(format!("{}/cmdline", self.live_directory(pid)))?;
        }
        if bytes.is_empty() { None } else { Some(bytes) }
    }

    /// What a process's descriptors point to. None if that may not be read.
    pub fn open_files(&self, directory: &str) -> Option<Vec<String>> {
        let mut paths = Vec::new();
        for descriptor in std::fs::read_dir(self.0.join(directory).join("fd")).ok()?.flatten() {
            match std::fs::read_link(descriptor.path()) {
                Ok(path) => paths.push(path.to_string_lossy().into_owned()),
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return None,
                // It has just been closed.
                Err(_) => {}
            }
        }
        Some(paths)
    }

    /// The files in a process's memory, once for each mapping. None if that may not be read.
    pub fn mapped_files(&self, directory: &str) -> Option<impl Iterator<Item = String>> {
        let maps = BufReader::new(File::open(self.0.join(directory).join("maps")).ok()?);
        Some(maps.split(b'\n').map_while(Result::ok).filter_map(|line| {
            let path_start = line.iter().position(|&byte| byte == b'/')?;
            Some(String::from_utf8_lossy(&line[path_start..]).into_owned())
        }))
    }

    /// Outside any, a process's map is a single range that holds every UID.
    pub fn is_in_user_namespace(&self, directory: &str) -> bool {
        let map = self.read_text(format!("{directory}/uid_map")).unwrap_or_default();
        map.split_whitespace().last().is_some_and(|length| length.parse() != Ok(u32::MAX))
    }

    pub fn stat(&self, pid: u32) -> Option<Stat> {
        parse_stat(&self.read_text(format!("{pid}/stat"))?)
    }

    pub fn rss(&self, directory: &str) -> Option<Bytes> {
        parse_rss(&self.read(format!("{directory}/statm"))?)
    }

    /// Slow for a large process. None if it may not be read, as another user's may not.
    pub fn proportional_size(&self, pid: u32) -> Option<ProportionalSize> {
        let directory = self.0.join(self.live_directory(pid));
        // Before Linux 4.14 there is only the file with a paragraph for each mapping.
        let file = File::open(directory.join("smaps_rollup"))
            .or_else(|_| File::open(directory.join("smaps")));
        let mut size = ProportionalSize::default();
        for line in BufReader::new(file.ok()?).split(b'\n') {
            let line = line.ok()?;
            let Ok(line) = str::from_utf8(&line) else { continue };
            if let Some(pss) = size_after(line, "Pss:") {
                size.pss = size.pss.saturating_add(pss);
            } else if let Some(part) =
                size_after(line, "Pss_Anon:").or(size_after(line, "Pss_Shmem:"))
            {
                size.needed = Some(size.needed.unwrap_or_default().saturating_add(part));
            } else if let Some(anonymous) = size_after(line, "Anonymous:") {
                size.anonymous = size.anonymous.saturating_add(anonymous);
            }
        }
        Some(size)
    }

    /// Where cgroups of either version are mounted.
    pub fn cgroup_mounts(&self) -> Vec<CgroupMount> {
        let read = |name| std::fs::read(self.0.join(name));
        let mounts = read("self/mounts").or_else(|_| read("mounts")).unwrap_or_default();
        let mut places = Vec::new();
        for line in String::from_utf8_lossy(&mounts).lines() {
            if let [_, place, kind @ ("cgroup" | "cgroup2"), options, ..] =
                line.split(' ').collect::<Vec<_>>()[..]
            {
                let options = (kind == "cgroup").then(|| options.to_owned());
                places.push(CgroupMount { place: place.replace("\\040", " ").into(), options });
            }
        }
        places
    }

    /// The first eight hex digits of the boot ID.
    pub fn boot_id(&self) -> String {
        let path = "sys/kernel/random/boot_id";
        let id = self.read_text(path).or_else(|| Self::own().read_text(path));
        let digits: String =
            id.unwrap_or_default().chars().filter(char::is_ascii_hexdigit).take(8).collect();
        format!("{digits:0<8}")
    }

    pub fn ram(&self) -> MachineRam {
        let meminfo = self.read_text("meminfo").unwrap_or_default();
        let size = |label| size_after(&meminfo, label);
        let used = |all, free| size(all)?.checked_sub(size(free)?);
        MachineRam {
            used: used("MemTotal:", "MemAvailable:"),
            total: size("MemTotal:"),
            swap_used: used("SwapTotal:", "SwapFree:"),
            shared: size("Shmem:"),
        }
    }

    pub fn cpu_ticks(&self) -> Option<CpuTicks> {
        let stat = std::fs::read_to_string(self.0.join("stat")).ok()?;
        let mut lines = stat.lines().filter(|line| line.starts_with("cpu"));
        // The time of guests comes after these eight, and is in them too.
        let ticks: Vec<u64> =
            lines.next()?.split_whitespace().flat_map(str::parse).take(8).collect();
        let all = ticks.iter().copied().fold(0, u64::saturating_add);
        let (idle, waiting) = (*ticks.get(3)?, *ticks.get(4)?);
        let cpu_count = lines.count().try_into().ok().filter(|&count| count > 0);
        Some(CpuTicks { cpu_count, busy: all.saturating_sub(idle).saturating_sub(waiting), all })
    }

    pub fn boot_time(&self) -> Option<DateTime<Utc>> {
        let stat = std::fs::read_to_string(self.0.join("stat")).ok()?;
        DateTime::from_timestamp(number_after(&stat, "btime")?.try_into().ok()?, 0)
    }
}

/// In order.
fn numbered_entries(directory: &Path) -> Vec<u32> {
    let Ok(entries) = std::fs::read_dir(directory) else { return Vec::new() };
    let mut numbers: Vec<_> =
        entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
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

pub fn duration_to_ticks(time: Duration) -> u64 {
    time.as_millis() as u64 * rustix::param::clock_ticks_per_second() / 1000
}

fn parse_stat(stat: &str) -> Option<Stat> {
    // The name may hold anything, parentheses too.
    let (head, tail) = stat.rsplit_once(')')?;
    let fields: Vec<_> = tail.split_whitespace().collect();
    let number = |position: usize| fields.get(position - 3)?.parse::<u64>().ok();
    let cpu_time = |position| {
        let (user, system) = (number(position)?, number(position + 1)?);
        Some(CpuTime { user: ticks_to_duration(user), system: ticks_to_duration(system) })
    };
    Some(Stat {
        name: text::clean(head.split_once('(')?.1),
        is_zombie: fields.first() == Some(&"Z"),
        parent: number(4)?.try_into().ok()?,
        session: number(6).and_then(|id| id.try_into().ok()).unwrap_or(0),
        is_fork: number(9).is_some_and(|flags| flags & FORKED_WITHOUT_EXEC != 0),
        page_faults: number(10).unwrap_or(0),
        reaped_page_faults: number(11).unwrap_or(0),
        threads: number(20).unwrap_or(1),
        cpu_time: cpu_time(14)?,
        reaped_cpu_time: cpu_time(16).unwrap_or_default(),
        start_ticks: number(22)?,
    })
}

/// None for a zombie, whose sizes are all 0.
pub(super) fn parse_rss(statm: &[u8]) -> Option<Bytes> {
    let mut sizes = str::from_utf8(statm).ok()?.split_ascii_whitespace();
    let (total_pages, resident_pages) = (sizes.next()?, sizes.next()?);
    if total_pages == "0" {
        return None;
    }
    resident_pages.parse::<u64>().ok()?.checked_mul(rustix::param::page_size() as u64).map(Bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat =
            parse_stat("7 (a) Z 9 (b\n) S 3 7 7 0 -1 0 0 0 0 0 150 50 0 0 20 0 1 0 4242 0 0")
                .unwrap();
        assert_eq!((stat.name.as_str(), stat.is_zombie), ("a) Z 9 (b\\n", false));
        assert_eq!((stat.parent, stat.start_ticks), (3, 4242));
        assert_eq!(stat.cpu_time.total(), ticks_to_duration(200));
        assert_eq!(parse_stat("7 (cut) S 3"), None);
    }
}
