//! Which GPUs `free` has just named, so that two who ask together get different ones.
//!
//! An offer is an empty file, named after the GPU and the user, in a directory that all users share.
//! It only changes which GPUs are preferred, so nothing here is an error, and no file is ever read.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{AtFlags, Mode, OFlags};

/// By then a job has opened its GPU.
const REMEMBERED: Duration = Duration::from_secs(30);
const LONGEST_WAIT_FOR_THE_LOCK: Duration = Duration::from_secs(2);
/// As `/tmp` is: anyone may add a file, and only its owner may remove it.
const SHARED_MODE: u32 = 0o1777;
/// Ends the name of an offer that answered `--wait`.
const AFTER_WAITING: &str = "-waited";

/// Others wait for as long as it is held.
pub struct Offers {
    directory: Option<File>,
    recent: Vec<Offer>,
}

struct Offer {
    file_stem: String,
    at: SystemTime,
    was_waited_for: bool,
}

impl Offers {
    pub fn lock() -> Self {
        let path = std::env::temp_dir().join("gpulogd-free");
        let directory = open_and_lock(&path);
        let mut recent = Vec::new();
        for entry in directory.iter().flat_map(|_| fs::read_dir(&path)).flatten().flatten() {
            let Ok(at) = entry.metadata().and_then(|file| file.modified()) else { continue };
            if let Some((stem, user)) = entry.file_name().to_string_lossy().rsplit_once('.')
                && at.elapsed().is_ok_and(|age| age < REMEMBERED)
            {
                let was_waited_for = user.ends_with(AFTER_WAITING);
                recent.push(Offer { file_stem: stem.to_owned(), at, was_waited_for });
            }
        }
        Self { directory, recent }
    }

    fn of(&self, uuid: &str) -> impl Iterator<Item = &Offer> {
        let stem = file_stem(uuid);
        self.recent.iter().filter(move |offer| offer.file_stem == stem)
    }

    pub fn latest(&self, uuid: &str) -> Option<SystemTime> {
        self.of(uuid).map(|offer| offer.at).max()
    }

    /// Someone who did not wait may only be looking, and could hold up a waiter for good by
    /// looking again and again.
    pub fn went_to_a_waiter(&self, uuid: &str, since: SystemTime) -> bool {
        self.of(uuid).any(|offer| offer.was_waited_for && offer.at >= since)
    }

    pub fn add(&self, uuid: &str, was_waited_for: bool) {
        let Some(directory) = &self.directory else { return };
        let uid = rustix::process::geteuid().as_raw();
        let end = if was_waited_for { AFTER_WAITING } else { "" };
        let name = format!("{}.{uid}{end}", file_stem(uuid));
        // Not by its path: the directory may be another user's, who can put a link in its place.
        let _ = rustix::fs::unlinkat(directory, &name, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        if let Ok(file) = rustix::fs::openat(directory, &name, flags, Mode::RUSR) {
            // A file's own clock is coarser than the one that it is compared with.
            let _ = File::from(file).set_modified(SystemTime::now());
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
