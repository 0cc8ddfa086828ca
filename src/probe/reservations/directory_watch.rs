//! Learns from the kernel when the directories that a scan has read change, to spare the next scans.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const CONTENTS: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::ATTRIB);

/// The default one watches nothing, and so says that anything may have changed.
#[derive(Default)]
pub struct DirectoryWatch {
    inotify: Option<OwnedFd>,
    has_failed: AtomicBool,
}

impl DirectoryWatch {
    pub fn open() -> Self {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
        Self { inotify, ..Self::default() }
    }

    /// Watches which entries a directory has. It can block.
    pub fn add_names(&self, directory: &Path) {
        self.add(directory, NAMES);
    }

    /// Also watches what its files hold, and the directory's own coming and going. It can block.
    pub fn add_files(&self, directory: &Path) {
        let directory = std::path::absolute(directory).unwrap_or_default();
        if let Some(above) = directory.ancestors().skip(1).find(|it| it.exists()) {
            self.add(above, NAMES);
        }
        self.add(&directory, NAMES | CONTENTS);
    }

    fn add(&self, directory: &Path, changes: WatchFlags) {
        let Some(inotify) = &self.inotify else { return };
        match inotify::add_watch(inotify, directory, changes | WatchFlags::MASK_ADD) {
            Ok(_) | Err(Errno::NOENT) => {}
            Err(_) => self.has_failed.store(true, Relaxed),
        }
    }

    /// Whether anything may have changed since the last call. It never blocks.
    pub fn take_change(&self) -> bool {
        let Some(inotify) = &self.inotify else { return true };
        let news = rustix::io::read(inotify, &mut [0; 1024]);
        news != Err(Errno::AGAIN) || self.has_failed.load(Relaxed)
    }
}
