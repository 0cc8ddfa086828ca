//! The probe's clock. It stands still while the process is stopped or frozen, so that a pause in the
//! middle of a driver call is not taken for a stalled GPU.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::locked;

/// Some thread must read the clock this often. Twice as long without a reading was a pause.
pub const TICK: Duration = Duration::from_secs(1);

pub fn now() -> Duration {
    static LATEST: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);
    let mut latest = locked(&LATEST);
    let instant = Instant::now();
    let (read_at, awake) = latest.get_or_insert((instant, Duration::ZERO));
    let passed = instant - std::mem::replace(read_at, instant);
    if passed <= 2 * TICK {
        *awake += passed;
    }
    *awake
}
