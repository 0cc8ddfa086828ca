//! Finds the process of this machine that holds a log directory's lock, for `stop` and `status`.

use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::probe::host::procfs::ProcFs;
use crate::store::lock;
use model::state::RecorderRole;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockHolder {
    pub pid: u32,
    pub dir: PathBuf,
    pub host: String,
    pub role: RecorderRole,
}

impl LockHolder {
    /// None unless the kernel names a holder, and that process is seen to have the file open. The
    /// PID in the file may be stale, and the lock's may be another host's.
    pub fn of(dir: &Path, host: &str) -> Option<Self> {
        let found = lock::inspect(dir, host).ok()?;
        let (pid, proc) = (found.locker?, ProcFs::own());
        let lock_file = fs::canonicalize(lock::path(dir, host)).ok()?;
        let name = format!("/{}", lock_file.file_name()?.to_string_lossy());
        if !proc.open_files(&pid.to_string())?.iter().any(|file| file.ends_with(&name)) {
            return None;
        }
        // The state has no role before the first poll.
        let is_time_by_command =
            proc.cmdline(pid)?.split(|&byte| byte == 0).nth(1) == Some(b"time");
        let is_time_by_state = found
            .state
            .is_some_and(|state| state.pid == Some(pid) && state.role == Some(RecorderRole::Time));
        let is_time = is_time_by_command || is_time_by_state;
        let role = if is_time { RecorderRole::Time } else { RecorderRole::Recorder };
        Some(Self { pid, dir: lock_file.parent()?.to_owned(), host: host.to_owned(), role })
    }
}

impl fmt::Display for LockHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PID {} in {}, host {}", self.pid, self.dir.display(), self.host)
    }
}

/// This user's running recorders, found by the lock files that they have open. `time` is not one.
pub fn own_recorders(proc: &ProcFs, host: Option<&str>) -> Vec<LockHolder> {
    let mut recorders = Vec::new();
    for (pid, dir, its_host) in open_lock_files(proc) {
        if let Some(holder) = LockHolder::of(&dir, &its_host)
            && holder.pid == pid
            && holder.role == RecorderRole::Recorder
            && host.is_none_or(|host| host == its_host)
        {
            recorders.push(holder);
        }
    }
    recorders
}

/// The lock files that this user's processes have open, each as a PID, a directory and a host.
///
/// It opens none, so a recorder may call it: closing a file gives up every lock that one has on it.
pub fn open_lock_files(proc: &ProcFs) -> Vec<(u32, PathBuf, String)> {
    let own_uid = rustix::process::geteuid().as_raw();
    let mut found = Vec::new();
    for pid in proc.pids() {
        let directory = pid.to_string();
        if !fs::metadata(proc.root().join(&directory)).is_ok_and(|it| it.uid() == own_uid) {
            continue;
        }
        for file in proc.open_files(&directory).unwrap_or_default() {
            let Some((dir, name)) = file.rsplit_once('/') else { continue };
            let Some(host) = lock::host_of(name) else { continue };
            found.push((
                pid,
                Path::new(&format!("{dir}/")).components().collect(),
                host.to_owned(),
            ));
        }
    }
    found
}

/// The hosts whose locks in `dir` are held, from this machine or from another.
pub fn running_hosts(dir: &Path) -> Vec<String> {
    let mut hosts = lock::hosts(dir).unwrap_or_default();
    hosts.retain(|host| lock::inspect(dir, host).is_ok_and(|it| it.is_running == Some(true)));
    hosts
}

/// The message for a command that needs one recorder and has found these.
pub fn several(recorders: &[LockHolder]) -> String {
    let is_one_dir = recorders.iter().all(|recorder| recorder.dir == recorders[0].dir);
    let remedy = if is_one_dir { "choose one with --host" } else { "name the directory of one" };
    let lines: String = recorders.iter().map(|recorder| format!("\n  {recorder}")).collect();
    format!("{} recorders are running: {remedy}{lines}", recorders.len())
}
