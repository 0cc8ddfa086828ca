//! The memory that the library shares with whoever steers it: the file `<scenario>.shared`.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::api;

const SLOTS: usize = 127;
/// The bit of `clock_ns` that says a change is under way.
const HELD: u64 = 1 << 63;

#[repr(C)]
struct Layout {
    /// Raised after each change. While it is 0, the library looks at the file instead.
    generation: AtomicU64,
    /// The latest time up to which any caller has integrated the counters.
    clock_ns: AtomicU64,
    /// Calls that have blocked for good.
    stuck: AtomicU64,
    _spare: [AtomicU64; 5],
    slots: [Slot; SLOTS],
}

#[repr(C)]
struct Slot {
    calls: AtomicU64,
    inside_ns: AtomicU64,
    /// The function's name, padded with NULs, so that scripts need no list of their own.
    name: [AtomicU64; 6],
}

/// Calls begun, and the time spent in those that have returned, over all processes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub calls: u64,
    pub inside: Duration,
}

pub struct Shared(NonNull<Layout>);

// SAFETY: the mapping holds only atomics.
unsafe impl Send for Shared {}
unsafe impl Sync for Shared {}

impl Shared {
    pub fn beside(scenario: &Path) -> io::Result<Self> {
        let mut path = scenario.as_os_str().to_owned();
        path.push(".shared");
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(size_of::<Layout>() as u64)?;
        for (slot, name) in api::functions().enumerate() {
            let start = std::mem::offset_of!(Layout, slots) + slot * size_of::<Slot>();
            file.write_all_at(name.as_bytes(), (start + std::mem::offset_of!(Slot, name)) as u64)?;
        }
        Self::map(libc::MAP_SHARED, file.as_raw_fd())
    }

    /// For a caller that may not write beside the scenario: its calls are not counted.
    pub fn private() -> io::Result<Self> {
        Self::map(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    fn map(flags: i32, fd: i32) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, which aliases no Rust memory.
        match unsafe { libc::mmap(ptr::null_mut(), size_of::<Layout>(), access, flags, fd, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => NonNull::new(start.cast()).map(Self).ok_or_else(io::Error::last_os_error),
        }
    }

    fn layout(&self) -> &Layout {
        // SAFETY: mapped until drop, and any bytes are valid atomics.
        unsafe { self.0.as_ref() }
    }

    pub fn generation(&self) -> u64 {
        self.layout().generation.load(SeqCst)
    }

    /// The time for counters. It stands still during a change, or a reader could integrate an old
    /// rate past the instant of the change and then see the counter fall.
    pub fn counter_time(&self, now_ns: u64) -> u64 {
        match self.layout().clock_ns.fetch_max(now_ns, SeqCst) {
            held if held & HELD != 0 => held & !HELD,
            before => before.max(now_ns),
        }
    }

    /// Runs `write` with the instant of the change, then announces the change.
    pub fn publish<T>(&self, now_ns: u64, write: impl FnOnce(u64) -> T) -> T {
        let Layout { generation, clock_ns, .. } = self.layout();
        clock_ns.fetch_max(now_ns, SeqCst);
        let result = write(clock_ns.fetch_or(HELD, SeqCst) & !HELD);
        generation.fetch_add(1, SeqCst);
        clock_ns.fetch_and(!HELD, SeqCst);
        result
    }

    pub fn count_call(&self, slot: usize) {
        self.layout().slots[slot].calls.fetch_add(1, Relaxed);
    }

    pub fn count_stuck_call(&self) {
        self.layout().stuck.fetch_add(1, Relaxed);
    }

    pub fn stuck_calls(&self) -> u64 {
        self.layout().stuck.load(Relaxed)
    }

    pub fn count_time(&self, slot: usize, nanoseconds: u64) {
        self.layout().slots[slot].inside_ns.fetch_add(nanoseconds, Relaxed);
    }

    pub fn usage(&self, function: &str) -> Usage {
        let named = api::functions().zip(&self.layout().slots);
        named.filter(|(name, _)| name.contains(function)).fold(
            Usage::default(),
            |sum, (_, slot)| Usage {
                calls: sum.calls + slot.calls.load(Relaxed),
                inside: sum.inside + Duration::from_nanos(slot.inside_ns.load(Relaxed)),
            },
        )
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Layout>()) };
    }
}
