//! The log files: writing, repairing, pruning and reading them.
