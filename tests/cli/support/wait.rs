use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a heavily loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Tries `check` until it gives a value. On failure, `explain` says what was there instead.
#[track_caller]
pub fn wait_or_explain<T>(
    what: &str,
    mut check: impl FnMut() -> Option<T>,
    explain: impl FnOnce() -> String,
) -> T {
    let start = Instant::now();
    loop {
        let attempt = Instant::now();
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}\n{}", explain());
        // A costly check must not starve the process that it is waiting for.
        sleep(attempt.elapsed().clamp(Duration::from_millis(15), Duration::from_millis(500)));
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_or_explain(what, check, String::new)
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
