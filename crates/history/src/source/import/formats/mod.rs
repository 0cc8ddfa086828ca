//! One module for each kind of log.

pub mod boxed;
mod column_log;
mod csv_log;
pub mod headless;
mod monitor;
mod resaved;
pub mod unsupported;
pub mod which_table;

use super::format::{FileState, Recognition};
use super::text::header::{Header, HeaderCutter};

/// For messages.
pub const KNOWN_FORMATS: &str = "gpulogd reads its own CSV and Parquet files, the table of plain \
    nvidia-smi, the CSV of nvidia-smi --query-gpu and --query-compute-apps, nvidia-smi dmon and \
    pmon, and the CSV of nvml.py, plain or gzipped";

/// Each is given a line as every separator cuts it. The first that knows the line has it.
const RECOGNISERS: &[fn(&[Header], &mut FileState<'_>) -> Recognition] =
    &[resaved::recognise, unsupported::recognise, monitor::recognise, csv_log::recognise];

/// Ample for every field that `nvidia-smi` has.
const LONGEST_HEADER: usize = 32 << 10;

pub fn recognise(line: &str, cutter: &mut HeaderCutter, file: &mut FileState<'_>) -> Recognition {
    if line.len() > LONGEST_HEADER || !line.contains(char::is_alphabetic) {
        return Recognition::No;
    }
    let headers = cutter.headers(line);
    for recognise in RECOGNISERS {
        match recognise(&headers, file) {
            Recognition::No => {}
            known => return known,
        }
    }
    Recognition::No
}
