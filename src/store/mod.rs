//! The log files: writing, repairing, pruning and reading them.

pub mod output;
pub mod read;
pub mod sort;
