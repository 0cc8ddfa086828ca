//! A run's directories in the cgroup hierarchies, and the limits that they set. Under cgroup v1
//! there is one for each controller. A file is looked for in all, so the version never matters.

use std::path::{Path, PathBuf};

use crate::probe::host::cgroup::{self, children};
use crate::probe::host::procfs::{ProcFs, number_after};
use model::units::Bytes;

/// Bounds the walk below a container that makes cgroups of its own.
const MOST_BELOW: usize = 1024;
/// Cgroup v1 says that there is no limit by a number near 2^63.
const NO_LIMIT: u64 = 1 << 62;

#[derive(Default)]
pub struct Cgroups {
    pub directories: Vec<PathBuf>,
    mounts: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Limits {
    pub cpu_pct: Option<f64>,
    pub ram: Option<Bytes>,
    /// The directory with the tightest quota.
    pub quota_at: Option<PathBuf>,
}

impl Cgroups {
    /// Those of a process or, with `of_group`, those of the whole job, pod or container that it is in.
    pub fn of_process(proc: &ProcFs, pid: u32, of_group: bool) -> Self {
        let (lines, mounts) = (proc.cgroups(pid), proc.cgroup_mounts());
        let mut directories = Vec::new();
        for (controllers, path) in cgroup::hierarchies(&lines) {
            let path = if of_group { cgroup::group_path(path) } else { Some(path) };
            // From inside a cgroup namespace, the way to another's cannot be told.
            let Some(path) = path.filter(|path| !path.starts_with("/..")) else { continue };
            let own = mounts.iter().filter(|mount| mount.has(controllers));
            let places = own.map(|mount| mount.place.join(path.trim_start_matches('/')));
            directories.extend(places.filter(|place| place.is_dir()).take(1));
        }
        Self::new(directories, proc)
    }

    /// Those of a Slurm job or a pod that goes by one of these names, wherever they are.
    pub fn search(proc: &ProcFs, names: &[String]) -> Self {
        let mut found = cgroup::search(proc, &mut |_| {}).directories;
        Self::new(names.iter().filter_map(|name| found.remove(name)).flatten().collect(), proc)
    }

    fn new(mut directories: Vec<PathBuf>, proc: &ProcFs) -> Self {
        // One of any other controller still shows which processes there are.
        let telling = ["cpu.stat", "cpuacct.usage", "memory.stat", "cpuset.cpus"];
        let is_telling = |path: &PathBuf| telling.iter().any(|file| path.join(file).exists());
        if directories.iter().any(is_telling) {
            directories.retain(is_telling);
        }
        Self { directories, mounts: proc.cgroup_mounts().into_iter().map(|it| it.place).collect() }
    }

    /// None if they cannot be listed.
    pub fn pids(&self) -> Option<Vec<u32>> {
        let below = with_descendants(self.directories.first()?);
        let lists: Vec<_> = below.iter().filter_map(|path| text(path, "cgroup.procs")).collect();
        // Those of another PID namespace are listed as 0.
        let mut pids: Vec<_> =
            lists.iter().flat_map(|it| it.lines()).flat_map(str::parse).collect();
        pids.sort_unstable();
        (!lists.is_empty()).then_some(pids)
    }

    /// The first answer that `read` has for a directory, and which that is.
    pub fn find<T>(&self, read: impl Fn(&Path) -> Option<T>) -> Option<(PathBuf, T)> {
        self.directories
            .iter()
            .find_map(|path| Some((read(path)?, path)))
            .map(|(it, path)| (path.clone(), it))
    }

    /// Its own and those of the cgroups above it, where they are less than the machine has. A pod's
    /// may be set only on its containers. `allowed_cpus` stands in for its set of CPUs.
    pub fn limits(&self, proc: &ProcFs, is_pod: bool, allowed_cpus: Option<u32>) -> Limits {
        let is_cgroup = |path: &&Path| self.mounts.iter().any(|mount| path.starts_with(mount));
        let upwards =
            || self.directories.iter().flat_map(|it| it.ancestors().take_while(is_cgroup));
        let of_containers = |read: fn(&Path) -> Option<f64>| {
            let containers = self.directories.iter().filter(|_| is_pod).flat_map(|it| children(it));
            containers.filter_map(|it| read(&it)).reduce(|a, b| a + b)
        };
        let tightest = |read: fn(&Path) -> Option<f64>| {
            let limits = upwards().filter_map(|path| Some((read(path)?, Some(path.to_owned()))));
            let own = self.find(read).map(|(_, limit)| limit).or_else(|| of_containers(read));
            limits.chain(own.map(|limit| (limit, None))).min_by(|a, b| a.0.total_cmp(&b.0))
        };
        let (quota_pct, quota_at) = tightest(quota_pct).unzip();
        let cpus = allowed_cpus.or_else(|| upwards().find_map(cpu_set));
        let all_cpus =
            proc.cpu_ticks().and_then(|it| it.cpu_count).max(upwards().filter_map(cpu_set).max());
        let cpus_pct = cpus.filter(|_| cpus < all_cpus).map(|count| f64::from(count) * 100.0);
        let all_ram = proc.ram().total;
        let ram = tightest(ram_limit).map(|(bytes, _)| Bytes(bytes as u64));
        Limits {
            cpu_pct: [quota_pct, cpus_pct].into_iter().flatten().reduce(f64::min),
            ram: ram.filter(|&limit| all_ram.is_none_or(|all| limit < all)),
            quota_at: quota_at.flatten(),
        }
    }
}

pub fn text(directory: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(directory.join(file)).ok()
}

/// The number after `key` in a file of keys and numbers, or with no key, the file's only number.
pub fn number(directory: &Path, file: &str, key: &str) -> Option<u64> {
    number_after(&text(directory, file)?, key)
}

/// In microseconds, summed over CPUs.
pub fn throttled(directory: &Path) -> Option<u64> {
    let stat = text(directory, "cpu.stat")?;
    number_after(&stat, "throttled_usec ")
        .or(number_after(&stat, "throttled_time ").map(|ns| ns / 1000))
}

/// A directory and all that are below it.
pub fn with_descendants(directory: &Path) -> Vec<PathBuf> {
    let (mut all, mut listed) = (vec![directory.to_owned()], 0);
    while listed < all.len() && all.len() < MOST_BELOW {
        all.extend(children(&all[listed]));
        listed += 1;
    }
    all
}

/// How many a list such as `0-4,6` has.
pub fn count_cpus(list: &str) -> Option<u32> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    list.trim().split(',').try_fold(0, |sum: u32, range| sum.checked_add(count(range)?))
}

fn cpu_set(directory: &Path) -> Option<u32> {
    count_cpus(
        &text(directory, "cpuset.cpus.effective").or_else(|| text(directory, "cpuset.cpus"))?,
    )
}

fn quota_pct(directory: &Path) -> Option<f64> {
    let (quota, period): (u64, u64) = match text(directory, "cpu.max") {
        Some(max) => {
            let (quota, period) = max.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        }
        None => (
            number(directory, "cpu.cfs_quota_us", "")?,
            number(directory, "cpu.cfs_period_us", "")?,
        ),
    };
    (period > 0).then(|| 100.0 * quota as f64 / period as f64)
}

fn ram_limit(directory: &Path) -> Option<f64> {
    let bytes = match text(directory, "memory.max") {
        Some(max) => max.trim().parse().ok()?,
        None => number(directory, "memory.limit_in_bytes", "")
            .filter(|&it| it < NO_LIMIT)
            .or_else(|| number(directory, "memory.stat", "hierarchical_memory_limit "))?,
    };
    (bytes < NO_LIMIT).then_some(bytes as f64)
}
