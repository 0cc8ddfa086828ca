//! One recorder per host and directory. The lock file also holds that recorder's state.
//!
//! A POSIX lock works over NFS and can be tested without being taken. It is released when its
//! process closes any descriptor of the file, so the recorder opens the file only here.
//!
//! Every user may read the file, and so may take a shared lock on it. Only an exclusive lock, which
//! takes the right to write, means a recorder. One that finds a shared lock in its way puts a new
//! file in the old one's place.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Flock, FlockType};
use serde::{Deserialize, Serialize};

pub use model::file_name::host_of_lock as host_of;
use model::state::RecorderState;

const LARGEST_STATE: u64 = 4 << 20;
/// The state is padded to whole blocks, so that it can still be rewritten on a full disk.
const BLOCK: usize = 4096;
/// Releases up to 0.2.0 wrote none.
const STATE_FORMAT: u32 = 1;

/// What the file holds.
#[derive(Serialize, Deserialize)]
struct Stored<State> {
    #[serde(default)]
    state_format: u32,
    /// The file's own, in hex. A copy has another.
    #[serde(default)]
    inode: Option<String>,
    #[serde(flatten)]
    state: State,
}

pub struct Lock {
    file: File,
    path: PathBuf,
    length: usize,
    previous: Option<RecorderState>,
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

/// With a mode, it opens the file for writing too, and makes it if need be.
fn open(path: &Path, mode: Option<u32>) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    if let Some(mode) = mode {
        options.write(true).create(true).mode(mode);
    }
    options.open(path)
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
    let on_disk = fs::symlink_metadata(path).map(identity).ok();
    on_disk.is_some() && on_disk == file.metadata().map(identity).ok()
}

#[derive(PartialEq, Eq)]
enum Attempt {
    Taken,
    Refused,
    /// The file system has no locks.
    Unsupported,
}

fn try_lock(file: &File, operation: FlockOperation) -> Attempt {
    match rustix::fs::fcntl_lock(file, operation) {
        Ok(()) => Attempt::Taken,
        Err(Errno::AGAIN | Errno::ACCESS) => Attempt::Refused,
        Err(_) => Attempt::Unsupported,
    }
}

impl Lock {
    pub fn acquire(dir: &Path, host: &str) -> Result<Self> {
        let path = path(dir, host);
        let unusable =
            || format!("cannot use {}: remove it, or choose another --log-dir", path.display());
        let held = || {
            let pid = inspect(dir, host).ok().and_then(|holder| holder.pid);
            anyhow!(LockHeld { pid, host: host.to_owned(), dir: dir.to_owned() })
        };
        // Whoever may write the file can pass for a recorder, so that takes the right to remove it.
        let dir_mode = fs::metadata(dir).with_context(unusable)?.mode();
        let is_shared_by_group = dir_mode & 0o020 != 0 && dir_mode & libc::S_ISVTX == 0;
        let widest_mode = if is_shared_by_group { 0o664 } else { 0o644 };
        let file = open(&path, Some(widest_mode)).map_err(|error| match inspect(dir, host) {
            Ok(holder) if holder.is_running == Some(true) => held(),
            _ => anyhow!(error).context(unusable()),
        })?;
        let metadata = file.metadata().with_context(unusable)?;
        if !metadata.is_file() {
            bail!("{}: it is a special file", unusable());
        }
        let attempt = try_lock(&file, FlockOperation::NonBlockingLockExclusive);
        // If this is granted, the others' locks are shared too. It then keeps recorders off the file.
        if attempt == Attempt::Refused
            && try_lock(&file, FlockOperation::NonBlockingLockShared) != Attempt::Taken
        {
            return Err(held());
        }
        let length = file.metadata().with_context(unusable)?.len().min(LARGEST_STATE) as usize;
        let previous = (length > 0).then(|| read_state(&file).unwrap_or_default().0);
        let is_enforced = attempt != Attempt::Unsupported;
        let mut lock = Self { file, path: path.clone(), length, previous, is_enforced };
        // Where the kernel lets them, other users can also link to it. Nothing is written through one.
        if attempt == Attempt::Refused || metadata.nlink() > 1 {
            if !lock.replace_file(&metadata).with_context(unusable)? {
                return Err(held());
            }
        } else {
            // Even a run that gets no further clears what an earlier release left for all to read.
            let _ = lock.publish_previous();
        }
        // `status` is for every user, and the directory's mode still decides who gets this far.
        let _ = lock
            .file
            .set_permissions(Permissions::from_mode(metadata.mode() & widest_mode | 0o044));
        // Another recorder may have removed or replaced the file between the open and the lock.
        if lock.is_in_place() { Ok(lock) } else { Self::acquire(dir, host) }
    }

    /// Moves to a new file, which is locked before anyone else may open it. Its draft has a fixed
    /// name, so that of several recorders only one does this at a time. False if another is at it.
    fn replace_file(&mut self, old: &Metadata) -> io::Result<bool> {
        let draft_path = self.path.with_extension("draft");
        let draft = open(&draft_path, Some(0o600))?;
        let is_taken =
            try_lock(&draft, FlockOperation::NonBlockingLockExclusive) != Attempt::Refused;
        if !is_taken || !is_at(&draft, &draft_path) {
            return Ok(false);
        }
        if !self.is_in_place() || draft.metadata()?.nlink() > 1 {
            fs::remove_file(&draft_path)?;
            return Ok(false);
        }
        // A run as root must not take the file away from the service.
        let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
        draft.set_len(0)?;
        let _keeps_others_off = std::mem::replace(&mut self.file, draft);
        // A full disk does not keep the recorder from starting.
        let _ = self.publish_previous().and_then(|()| self.sync());
        fs::rename(&draft_path, &self.path).map(|()| true)
    }

    fn publish_previous(&mut self) -> io::Result<()> {
        self.previous_state().map_or(Ok(()), |state| self.publish(&state))
    }

    pub fn is_in_place(&self) -> bool {
        is_at(&self.file, &self.path)
    }

    /// What the previous recorder left. A state that is torn reads as one that never stopped.
    pub fn previous_state(&self) -> Option<RecorderState> {
        self.previous.clone()
    }

    /// Rewrites the state in place: replacing the file would drop the lock.
    pub fn publish(&mut self, state: &RecorderState) -> io::Result<()> {
        let stored = Stored { state_format: STATE_FORMAT, inode: inode(&self.file), state };
        let mut json = serde_json::to_vec(&stored)?;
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

fn inode(file: &File) -> Option<String> {
    Some(format!("{:x}", file.metadata().ok()?.ino()))
}

/// With whether the file is known to be a copy.
fn read_state(file: &File) -> Option<(RecorderState, bool)> {
    let mut json = Vec::new();
    file.take(LARGEST_STATE).read_to_end(&mut json).ok()?;
    let Stored::<RecorderState> { state_format, inode: written_to, mut state } =
        serde_json::from_slice(&json).ok()?;
    if state_format < STATE_FORMAT {
        state.upgrade();
    }
    Some((state, written_to.is_some() && written_to != inode(file)))
}

#[derive(Default)]
pub struct Inspection {
    /// None where the file system has no locks.
    pub is_running: Option<bool>,
    /// The process that holds the lock, as the kernel names it.
    pub locker: Option<u32>,
    /// `locker`, else the one that the state names.
    pub pid: Option<u32>,
    pub state: Option<RecorderState>,
    /// No recorder has held this very file, so it says nothing that it is not locked.
    pub is_copy: bool,
}

/// Looks at a recorder from another process, without disturbing it.
pub fn inspect(dir: &Path, host: &str) -> io::Result<Inspection> {
    let path = path(dir, host);
    // Only an exclusive lock would stand in the way of a shared one.
    let holder =
        rustix::process::fcntl_getlk(open(&path, None)?, &Flock::from(FlockType::ReadLock));
    // A read can catch the state half rewritten.
    let state = (0..5).find_map(|attempt| {
        std::thread::sleep(Duration::from_millis(5) * attempt);
        read_state(&open(&path, None).ok()?)
    });
    let (state, has_moved) = state.unzip();
    // The lock's PID is unknown across hosts and PID namespaces.
    let locker =
        holder.ok().flatten().and_then(|lock| lock.pid).map(|pid| pid.as_raw_pid().unsigned_abs());
    let pid = locker.or(state.as_ref().and_then(|state| state.pid));
    let is_running = holder.ok().map(|lock| lock.is_some());
    let is_copy = has_moved == Some(true) && is_running != Some(true);
    Ok(Inspection { is_running, locker, pid, state, is_copy })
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
