//! What the caller provides: a file, and what the user said about it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::cell::spelling::{DateOrder, DecimalMark};
use crate::source::log_lines::LogLines;
use model::file_name::FileName;
use model::zone::Zone;

pub struct ImportFile<'a> {
    pub path: &'a Path,
    /// Set if it still has the name that the recorder gave it.
    pub name: Option<&'a FileName>,
    /// Whether the user named it, rather than its directory.
    pub named: bool,
    /// For the rows that do not give theirs.
    pub host: &'a str,
    pub open: &'a OpenLines<'a>,
}

/// Starts at the first line, as often as it is called.
pub type OpenLines<'a> = dyn Fn() -> Result<LogLines<'a>> + 'a;

/// What the user's flags say, where a file may not.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub zone: Zone,
    /// The columns of other tools' logs.
    pub columns: Vec<String>,
    /// The spacing of samples that have no times.
    pub assume_interval: Option<Duration>,
    /// How many GPUs take turns in a log that does not name them.
    pub assume_gpus: Option<usize>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}
