//! The log files: writing, repairing, pruning and reading them.

pub mod listing;
pub mod lock;
pub mod output;
pub mod read;
pub mod sort;
pub mod write;
