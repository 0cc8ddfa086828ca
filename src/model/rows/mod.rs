//! The four tables of log format 1. Their columns are frozen: a change takes a new format number.

mod event;
mod gpu;
mod mig;
mod process;

pub use event::EventRow;
pub use gpu::GpuRow;
pub use mig::MigRow;
pub use process::{ProcessRow, UNKNOWN_USER};

pub const LOG_FORMAT: u32 = 1;
