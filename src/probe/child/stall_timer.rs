//! Lets one thread see how long another has been at one GPU, or at counting the GPUs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::probe::awake;

#[derive(Default)]
pub struct StallTimer {
    /// 0 between tasks.
    started_ns: AtomicU64,
}

impl StallTimer {
    pub fn during<T>(&self, task: impl FnOnce() -> T) -> T {
        self.started_ns.store((awake::now().as_nanos() as u64).max(1), Ordering::Relaxed);
        let result = task();
        self.started_ns.store(0, Ordering::Relaxed);
        result
    }

    pub fn time_in_task(&self) -> Duration {
        let now = awake::now();
        match self.started_ns.load(Ordering::Relaxed) {
            0 => Duration::ZERO,
            started => now.saturating_sub(Duration::from_nanos(started)),
        }
    }
}
