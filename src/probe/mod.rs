//! Where readings come from: the driver, `/proc`, the kernel log and schedulers.

mod awake;
#[allow(unsafe_code)]
mod call_board;
pub mod child;
pub mod clock;
mod demo;
pub mod driver_version;
pub mod host;
pub mod kmsg;
mod link;
mod machine;
pub mod marks;
pub mod monitor;
mod nvml;
pub mod reservations;
mod rest;
mod roster;
pub mod runs;
mod strikes;
mod supervisor;
mod total;
pub mod tree;
#[allow(unsafe_code)]
pub mod unused_pages;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use wire::PollOptions;

/// Locks state that is whole between statements, so another thread's panic cannot have spoilt it.
fn locked<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
