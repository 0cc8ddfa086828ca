//! One GPU's reader, and what becomes of it when a call stalls.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::probe::nvml::{Failure, GpuReader, Library, Meter, Notes};
use crate::probe::wire::Request;
use crate::probe::{call_board, locked};
use model::query::Call;
use model::reading::Sample;

/// A call may never return though the GPU is well again. After this many stall timeouts another
/// thread tries. Each try can trap its thread, so there are few.
const RETRY_AFTER: [u32; 3] = [3, 20, 360];

pub struct GpuSlot {
    pub index: u32,
    pub notes: Mutex<Notes>,
    /// It may be the one that stalled, so it is read on a thread of its own until proven well.
    pub suspect: AtomicBool,
    /// How long its last visit took, unless that stalled.
    pub usual_time: Mutex<Duration>,
    library: Library,
    readers: Mutex<Readers>,
}

struct Readers {
    /// A thread that stalls keeps this lock, so that no other follows it into the driver.
    current: Arc<Mutex<GpuReader>>,
    stuck_since: Option<Instant>,
    /// Alive while their threads are stuck.
    abandoned: Vec<Weak<Mutex<GpuReader>>>,
}

#[derive(Default)]
pub struct Visited {
    /// None for a GPU that is not selected.
    pub result: Option<Result<Sample, Failure>>,
    pub driver_time: Duration,
    pub stalled: bool,
    pub calls: Vec<Call>,
}

impl GpuSlot {
    pub fn new(library: Library, index: u32) -> Self {
        let current = Arc::new(GpuReader::new(library, index, Arc::default()).into());
        let readers = Readers { current, stuck_since: None, abandoned: Vec::new() }.into();
        Self {
            index,
            notes: Mutex::default(),
            suspect: false.into(),
            usual_time: Mutex::default(),
            library,
            readers,
        }
    }

    /// None while another thread is stuck on this GPU.
    pub fn visit(&self, request: &Request, count: u32) -> Option<Visited> {
        let reader = Arc::clone(&locked(&self.readers).current);
        let mut meter = Meter::new(request.options.trace);
        let result = reader.try_lock().ok()?.read(&mut meter, request, count, &self.notes);
        let stalled = meter.total >= request.stall_timeout;
        self.suspect.store(stalled, Relaxed);
        *locked(&self.usual_time) = if stalled { Duration::ZERO } else { meter.total };
        let calls = meter.trace.unwrap_or_default();
        Some(Visited { result, driver_time: meter.total, stalled, calls })
    }

    /// Says whether the GPU can be visited, after replacing a reader that is stuck for too long,
    /// or in a call that its successor will not make.
    pub fn free_up(&self, request: &Request) -> bool {
        let mut readers = locked(&self.readers);
        if readers.current.try_lock().is_err() {
            readers.abandoned.retain(|reader| reader.strong_count() > 0);
            let stuck_for = readers.stuck_since.get_or_insert_with(Instant::now).elapsed();
            let patience = RETRY_AFTER.get(readers.abandoned.len());
            let disabled = request.disabled_on(self.index);
            if call_board::take_if(self.index, |query| disabled.contains(&query)) {
                // The tries so far are explained, and leave the next trouble all of its own.
                readers.abandoned.clear();
            } else if patience.is_none_or(|&timeouts| stuck_for < request.stall_timeout * timeouts)
            {
                return false;
            }
            let identity = Arc::clone(&locked(&self.notes).identity);
            let fresh = Arc::new(GpuReader::new(self.library, self.index, identity).into());
            let stuck = std::mem::replace(&mut readers.current, fresh);
            readers.abandoned.push(Arc::downgrade(&stuck));
        }
        readers.stuck_since = None;
        true
    }
}
