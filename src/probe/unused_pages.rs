//! Gives back the memory that a long-running process has touched and no longer uses.
//!
//! Start-up runs through far more code than polling does, and the kernel maps the neighbours of
//! every page that is touched. What polling needs comes back from the page cache.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use super::clock;

const AFTER_START_UP: Duration = Duration::from_secs(2);
/// Rare work, such as compressing a file, leaves its code mapped too.
const EVERY: Duration = Duration::from_secs(600);
const RARE_ROWS: Duration = Duration::from_secs(20);
/// Time enough for the thread that writes.
const AFTER_A_ROW: Duration = Duration::from_secs(1);

pub struct UnusedPages {
    release_at: Duration,
    last_row: Option<Duration>,
}

impl Default for UnusedPages {
    fn default() -> Self {
        Self { release_at: clock::steady() + AFTER_START_UP, last_row: None }
    }
}

impl UnusedPages {
    /// The code for a row takes over a MiB. It is worth keeping only if rows come often.
    pub fn note_row(&mut self) {
        let now = clock::steady();
        if self.last_row.replace(now).is_some_and(|last| now - last > RARE_ROWS) {
            self.release_at = now + AFTER_A_ROW;
        }
    }

    pub fn release_if_due(&mut self) {
        let now = clock::steady();
        if now < self.release_at {
            return;
        }
        self.release_at = now + EVERY;
        // SAFETY: the first takes no pointer, and the callback ignores the one that it is passed.
        unsafe {
            #[cfg(target_env = "gnu")]
            libc::malloc_trim(0);
            libc::dl_iterate_phdr(Some(unmap_read_only_segments), std::ptr::null_mut());
        }
    }
}

/// The first object that the loader names is the program. Libraries may patch their own code, so
/// it returns 1 to be given none of them.
unsafe extern "C" fn unmap_read_only_segments(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    _data: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid description, which points to so many headers.
    let (base, headers) = unsafe {
        let object = &*object;
        (object.dlpi_addr, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
    };
    let page = rustix::param::page_size();
    // A copy, or reading them would bring the first segment back.
    for header in Vec::from(headers) {
        if header.p_type != libc::PT_LOAD || header.p_flags & libc::PF_W != 0 {
            continue;
        }
        let start = (base + header.p_vaddr) as usize;
        let end = start + header.p_filesz as usize;
        let (start, end) = (start.next_multiple_of(page), end - end % page);
        if start < end {
            // SAFETY: the kernel mapped these pages from the file, and they were never writable, so
            // the file gives the same bytes again. Only a debugger's breakpoints are lost.
            unsafe { libc::madvise(start as *mut c_void, end - start, libc::MADV_DONTNEED) };
        }
    }
    1
}
