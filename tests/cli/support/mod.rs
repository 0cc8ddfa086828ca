//! The harness: a simulated machine, the binary running on it, and the logs that it leaves.
#![allow(dead_code, unused_imports)]

mod logs;
mod machine;
mod proc_root;
mod recorder;
mod running;
mod wait;
mod workload;

pub use logs::{Logs, Row};
pub use machine::{HOST, Machine, gpulogd};
pub use proc_root::{FakeProcess, ProcRoot};
pub use recorder::Recorder;
pub use running::{Finished, Running, descendants, is_alive, run};
pub use rustix::process::Signal;
pub use wait::{wait_for, wait_or_explain, wait_until};
pub use workload::Workload;

#[track_caller]
pub fn assert_near(seen: f64, expected: f64, tolerance: f64) {
    assert!((seen - expected).abs() <= tolerance, "{seen} is not {expected} ± {tolerance}");
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
