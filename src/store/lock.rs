//! One recorder per host and directory. The lock file also holds that recorder's state.
//!
//! A POSIX lock works over NFS and can be tested without being taken. It is released when its
//! process closes any descriptor of the file, so the recorder opens the file only here.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Flock, FlockType};

use model::file_name::is_host_name;
use model::state::RecorderState;

const LARGEST_STATE: u64 = 4 << 20;
/// The state is padded to whole blocks, so that it can still be rewritten on a full disk.
const BLOCK: usize = 4096;

pub struct Lock {
    file: File,
    path: PathBuf,
    length: usize,
    /// False where the file system has no locks.
    pub is_enforced: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: stop it, or choose another --log-dir", self.cause())]
pub struct LockHeld {
    pid: Option<u32>,
    host: String,
    dir: PathBuf,
}

impl LockHeld {
    pub fn cause(&self) -> String {
        let pid = self.pid.map_or("unknown".to_owned(), |pid| pid.to_string());
        let (host, dir) = (&self.host, self.dir.display());
        format!("another gpulogd (PID {pid}) is already recording host {host} in {dir}")
    }
}

pub fn path(dir: &Path, host: &str) -> PathBuf {
    dir.join(format!(".gpulogd-{host}.lock"))
}

/// The host whose lock has this file name.
pub fn host_of(name: &str) -> Option<&str> {
    name.strip_prefix(".gpulogd-")?.strip_suffix(".lock").filter(|host| is_host_name(host))
}

fn open(path: &Path, to_write: bool) -> io::Result<File> {
    let mut options = File::options();
    options
        .read(true)
        .write(to_write)
        .create(to_write)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options.open(path)
}

impl Lock {
    pub fn acquire(dir: &Path, host: &str) -> Result<Self> {
        let path = path(dir, host);
        let unusable =
            || format!("cannot use {}: remove it, or choose another --log-dir", path.display());
        let held_by = |pid| LockHeld { pid, host: host.to_owned(), dir: dir.to_owned() };
        let file = open(&path, true).map_err(|error| match inspect(dir, host) {
            Ok(holder) if holder.is_running == Some(true) => held_by(holder.pid).into(),
            _ => anyhow!(error).context(unusable()),
        })?;
        let metadata = file.metadata().with_context(unusable)?;
        if !metadata.is_file() || metadata.nlink() > 1 {
            bail!("{}: it is a link or a special file", unusable());
        }
        let is_enforced =
            match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => true,
                Err(Errno::AGAIN | Errno::ACCESS) => {
                    return Err(held_by(inspect(dir, host).ok().and_then(|it| it.pid)).into());
                }
                Err(_) => false,
            };
        // `status` is for every user, and the directory's mode still decides who gets this far.
        let _ = file.set_permissions(Permissions::from_mode(metadata.mode() & 0o777 | 0o044));
        let lock =
            Self { file, path, length: metadata.len().min(LARGEST_STATE) as usize, is_enforced };
        // A recorder that found no driver may have removed the file between the open and the lock.
        if lock.is_in_place() { Ok(lock) } else { Self::acquire(dir, host) }
    }

    pub fn is_in_place(&self) -> bool {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        let on_disk = fs::symlink_metadata(&self.path).map(identity).ok();
        on_disk.is_some() && on_disk == self.file.metadata().map(identity).ok()
    }

    /// What the previous recorder left. A state that is torn reads as one that never stopped.
    pub fn previous_state(&self) -> Option<RecorderState> {
        (self.length > 0).then(|| read_state(&self.file).unwrap_or_default())
    }

    /// Rewrites the state in place: replacing the file would drop the lock.
    pub fn publish(&mut self, state: &RecorderState) -> io::Result<()> {
        let mut json = serde_json::to_vec(state)?;
        self.length = self.length.max(json.len().next_multiple_of(BLOCK));
        json.resize(self.length, b' ');
        self.file.write_all_at(&json, 0)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Leaves no trace of a run that recorded nothing.
    pub fn discard_if_unused(&self) {
        if self.length == 0 {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn read_state(file: &File) -> Option<RecorderState> {
    let mut json = Vec::new();
    file.take(LARGEST_STATE).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

pub struct Inspection {
    /// None where the file system has no locks.
    pub is_running: Option<bool>,
    /// The process that holds the lock, as the kernel names it.
    pub locker: Option<u32>,
    /// `locker`, else the one that the state names.
    pub pid: Option<u32>,
    pub state: Option<RecorderState>,
}

/// Looks at a recorder from another process, without disturbing it.
pub fn inspect(dir: &Path, host: &str) -> io::Result<Inspection> {
    let path = path(dir, host);
    let holder =
        rustix::process::fcntl_getlk(open(&path, false)?, &Flock::from(FlockType::WriteLock));
    // A read can catch the state half rewritten.
    let state = (0..5).find_map(|attempt| {
        std::thread::sleep(Duration::from_millis(5) * attempt);
        read_state(&open(&path, false).ok()?)
    });
    // The lock's PID is unknown across hosts and PID namespaces.
    let locker =
        holder.ok().flatten().and_then(|lock| lock.pid).map(|pid| pid.as_raw_pid().unsigned_abs());
    let pid = locker.or(state.as_ref().and_then(|state| state.pid));
    Ok(Inspection { is_running: holder.ok().map(|lock| lock.is_some()), locker, pid, state })
}

/// The hosts that have recorded in `dir`.
pub fn hosts(dir: &Path) -> io::Result<Vec<String>> {
    let host = |entry: io::Result<fs::DirEntry>| {
        let name = entry.ok()?.file_name().into_string().ok()?;
        host_of(&name).map(str::to_owned)
    };
    let mut hosts: Vec<_> = fs::read_dir(dir)?.filter_map(host).collect();
    hosts.sort();
    Ok(hosts)
}
