//! From a file's bytes to lines and cells.

pub mod lines;
pub mod source;
pub mod split;
