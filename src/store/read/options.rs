//! What the user asks of a reading.

use std::path::PathBuf;

use crate::import::Hints;
use crate::model::filter::Filter;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub filter: Filter,
    pub hints: Hints,
    /// The file or tree that the command writes. Parquet there is read only if it is named.
    pub output: Option<PathBuf>,
}
