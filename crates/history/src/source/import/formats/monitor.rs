//! `nvidia-smi dmon` and `pmon`, in aligned columns or as CSV.

use super::column_log::ColumnLog;
use crate::source::import::columns::map::{ColumnMap, Dialect};
use crate::source::import::columns::meaning;
use crate::source::import::format::{FileState, Recognition};
use crate::source::import::text::header::Header;

pub fn recognise(headers: &[Header], file: &mut FileState<'_>) -> Recognition {
    for header in headers {
        let Some(header) = header.clone().without_prefix() else { continue };
        if !meaning::are_the_monitors(&header.names) {
            continue;
        }
        let map = ColumnMap::new(&header, Dialect::Monitor, &mut file.tallies);
        if map.readings().next().is_some() {
            return Recognition::Yes(Box::new(ColumnLog::under(&header, map, file)));
        }
    }
    Recognition::No
}
