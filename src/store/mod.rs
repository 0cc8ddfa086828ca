//! The log files: writing, repairing, pruning and reading them.

pub mod listing;
pub mod lock;
pub mod write;
