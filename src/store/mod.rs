//! The log files: writing, repairing, pruning and reading them.

pub mod read;
