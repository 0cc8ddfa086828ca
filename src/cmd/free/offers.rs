//! Which GPUs `free` has just named, so that two who ask together get different ones.
//!
//! An offer is an empty file, named after the GPU and the user, in a directory that all users share.
//! It only changes which GPUs are preferred, so nothing here is an error, and no file is ever read.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{Mode, OFlags};

/// By then a job has opened its GPU.
const REMEMBERED: Duration = Duration::from_secs(30);
const LONGEST_WAIT_FOR_THE_LOCK: Duration = Duration::from_secs(2);
/// As `/tmp` is: anyone may add a file, and only its owner may remove it.
const SHARED_MODE: u32 = 0o1777;

/// Others wait for as long as it is held.
pub struct Offers {
    directory: PathBuf,
    locked: Option<File>,
    /// Each with its GPU's UUID.
    recent: Vec<(String, SystemTime)>,
}

impl Offers {
    pub fn lock() -> Self {
        let directory = std::env::temp_dir().join("gpulogd-free");
        let locked = open_and_lock(&directory);
        let mut recent = Vec::new();
        for entry in locked.iter().flat_map(|_| fs::read_dir(&directory)).flatten().flatten() {
            let Ok(at) = entry.metadata().and_then(|file| file.modified()) else { continue };
            if let Some((uuid, _user)) = entry.file_name().to_string_lossy().rsplit_once('.')
                && at.elapsed().is_ok_and(|age| age < REMEMBERED)
            {
                recent.push((uuid.to_owned(), at));
            }
        }
        Self { directory, locked, recent }
    }

    pub fn latest(&self, uuid: &str) -> Option<SystemTime> {
        let name = file_stem(uuid);
        self.recent.iter().filter(|(its, _)| *its == name).map(|(_, at)| *at).max()
    }

    pub fn add(&self, uuid: &str) {
        let uid = rustix::process::geteuid().as_raw();
        let path = self.directory.join(format!("{}.{uid}", file_stem(uuid)));
        if self.locked.is_some() {
            let _ = fs::remove_file(&path);
            // A file's own clock is coarser than the one that it is compared with.
            let _ = File::create_new(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
    }
}

/// An old driver's MIG UUIDs have slashes.
fn file_stem(uuid: &str) -> String {
    uuid.replace('/', "_")
}

/// `None` if it cannot be made, or is a link.
fn open_and_lock(directory: &Path) -> Option<File> {
    let is_new = fs::create_dir(directory).is_ok();
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened = File::from(rustix::fs::open(directory, flags, Mode::empty()).ok()?);
    if is_new {
        let _ = opened.set_permissions(Permissions::from_mode(SHARED_MODE));
    }
    let started = Instant::now();
    while matches!(opened.try_lock(), Err(fs::TryLockError::WouldBlock))
        && started.elapsed() < LONGEST_WAIT_FOR_THE_LOCK
    {
        std::thread::sleep(Duration::from_millis(2));
    }
    Some(opened)
}
