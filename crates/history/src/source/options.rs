//! What the user asks of a reading.

use std::path::PathBuf;

use crate::filter::Filter;
use crate::source::import::Hints;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub filter: Filter,
    pub hints: Hints,
    /// The file or tree that the command writes. Its Parquet is read only if it is named.
    pub output: Option<PathBuf>,
    /// The command will ask [`super::Logs::found_again_if_misled`] before it uses what it has read.
    pub may_sample: bool,
}
