//! Shows the recorder which optional call each GPU is in, even once the probe has hung or crashed.
//!
//! The board is a page of shared memory with a word for each GPU index. The probe writes it without
//! a system call, and the recorder reads it only when something has gone wrong.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};

use super::clock;
use model::query::Query;

const GPUS: usize = 512;
const SIZE: usize = GPUS * size_of::<u64>();

/// The probe's view.
static WORDS: OnceLock<&[AtomicU64; GPUS]> = OnceLock::new();

/// A call that has begun and not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenCall {
    pub gpu_index: u32,
    pub query: Query,
    /// On the steady clock.
    pub since: Duration,
}

impl OpenCall {
    /// A word is the call's start in microseconds, above a byte for its query. 0 is no call.
    fn of_word(gpu_index: u32, word: u64) -> Option<Self> {
        let query = *Query::ALL.get(usize::from(word as u8))?;
        (word != 0).then(|| Self { gpu_index, query, since: Duration::from_micros(word >> 8) })
    }
}

/// The recorder's side.
pub struct CallBoard(File);

impl CallBoard {
    /// None where the machine allows no such memory. No call is switched off then.
    pub fn new() -> Option<Self> {
        // `ulimit -f` applies to it, and going beyond that would end this process.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < SIZE as u64) {
            return None;
        }
        let file = File::from(memfd_create(c"calls", MemfdFlags::CLOEXEC).ok()?);
        file.set_len(SIZE as u64).ok()?;
        Some(Self(file))
    }

    /// The probe gets it as its standard output.
    pub fn for_probe(&self) -> io::Result<Stdio> {
        Ok(self.0.try_clone()?.into())
    }

    pub fn open_calls(&self) -> Vec<OpenCall> {
        let mut bytes = [0; SIZE];
        if self.0.read_exact_at(&mut bytes, 0).is_err() {
            return Vec::new();
        }
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        words.zip(0..).filter_map(|(word, index)| OpenCall::of_word(index, word)).collect()
    }
}

/// In the probe: maps the board, if that is what standard output is, and frees standard output.
pub fn attach() -> io::Result<()> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if file.metadata()?.len() == SIZE as u64 {
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: it asks for a new mapping, which overlaps nothing.
        let page =
            unsafe { libc::mmap(std::ptr::null_mut(), SIZE, access, libc::MAP_SHARED, fd, 0) };
        if page != libc::MAP_FAILED {
            // SAFETY: the page is aligned, is never unmapped or cut, and is only written as atomics.
            let _ = WORDS.set(unsafe { &*page.cast() });
        }
    }
    // Stderr is /dev/null.
    Ok(rustix::stdio::dup2_stdout(io::stderr())?)
}

fn word_of(gpu_index: u32) -> Option<&'static AtomicU64> {
    WORDS.get()?.get(gpu_index as usize)
}

/// In the probe: makes a call, which is on the board until it returns.
pub fn during<T>(gpu_index: u32, query: Query, call: impl FnOnce() -> T) -> T {
    let Some(word) = word_of(gpu_index) else { return call() };
    let entry = (clock::steady().as_micros() as u64) << 8 | query as u64;
    word.store(entry, SeqCst);
    let result = call();
    // A thread that was given up for stuck leaves its successor's entry alone.
    let _ = word.compare_exchange(entry, 0, SeqCst, SeqCst);
    result
}

/// In the probe: takes a GPU's open call off the board if it `matches`, and says whether it did.
pub fn take_if(gpu_index: u32, matches: impl Fn(Query) -> bool) -> bool {
    let take =
        |entry| OpenCall::of_word(gpu_index, entry).filter(|it| matches(it.query)).map(|_| 0);
    word_of(gpu_index).is_some_and(|word| word.fetch_update(SeqCst, SeqCst, take).is_ok())
}
