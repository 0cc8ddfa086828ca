//! The harness: a simulated machine, the binary running on it, and the logs that it leaves.

mod checks;
mod compile;
mod logs;
mod machine;
mod proc_root;
mod recorder;
mod running;
mod shim;
mod wait;
mod worker;
mod workload;

pub use checks::{assert_mentions, assert_near, assert_unbroken, highest, total};
pub use logs::{Logs, Row};
pub use machine::{HOST, Machine, gpulogd};
pub use proc_root::{FakeProcess, ProcRoot};
pub use recorder::Recorder;
pub use running::{Finished, Running, descendants, is_alive, run, through_shell};
pub use rustix::process::Signal;
pub use shim::Shim;
pub use wait::{wait_for, wait_or_explain, wait_until};
pub use worker::Worker;
pub use workload::Workload;
