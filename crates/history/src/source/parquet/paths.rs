//! What the path of a Parquet file says about it.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::path::{self, Path};

use chrono::NaiveDate;
use foldhash::quality::FixedState;
use percent_encoding::percent_decode_str;

use model::file_name::NULL_PARTITION;
use model::rows::Table;

pub const DAY_KEY: &str = "date";

/// Files that were written together, and so have no row in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dataset(pub u64);

/// A file at `<table>/date=<day>/<host>.parquet`, as `export --partitioned` writes them.
pub struct TreeFile {
    pub table: Table,
    pub day: NaiveDate,
    pub host: String,
    pub dataset: Dataset,
}

impl TreeFile {
    pub fn at(path: &Path) -> Option<Self> {
        let directory = path.parent()?;
        let (table, day) = table_and_day(directory)?;
        let stem = path.file_name()?.to_str()?.strip_suffix(".parquet")?;
        let host = percent_decode_str(stem).decode_utf8().ok()?.into_owned();
        let dataset = Dataset(FixedState::default().hash_one(directory.parent()));
        Some(Self { table, day, host, dataset })
    }
}

/// Of a directory `<table>/date=<day>`.
pub fn table_and_day(directory: &Path) -> Option<(Table, NaiveDate)> {
    let day = day_in(directory.file_name()?)?;
    let parent = directory.parent()?.file_name()?;
    Some((Table::ALL.into_iter().find(|table| parent == table.name())?, day))
}

/// From the nearest directory `date=<day>` that it lies in.
pub fn day_of(path: &Path) -> Option<NaiveDate> {
    path.iter().rev().find_map(day_in)
}

fn day_in(name: &OsStr) -> Option<NaiveDate> {
    let day = name.to_str()?.strip_prefix(DAY_KEY)?.strip_prefix('=')?;
    if day.len() == "2026-03-01".len() { day.parse().ok() } else { None }
}

/// The `name=value` of each directory that it lies in. A null is empty.
pub fn partitions(path: &Path) -> Vec<(String, String)> {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut partitions = Vec::new();
    for directory in path.parent().into_iter().flatten() {
        let Some((name, value)) = directory.to_str().and_then(|it| it.split_once('=')) else {
            continue;
        };
        // DuckDB has written NULL.
        let value = if matches!(value, NULL_PARTITION | "NULL") { "" } else { value };
        partitions.push((name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into()));
    }
    partitions
}

/// The dataset of a file that a program numbered as one of its parts.
///
/// | Program | Name |
/// |---|---|
/// | Spark | `part-00003-<the job's UUID>.c000.snappy.parquet` |
/// | DuckDB | `data_3.parquet` |
/// | pandas | `<the job's 32 hex digits>-3.parquet` |
/// | pyarrow, Dask, polars | `part-3.parquet`, `part.3.parquet`, `00000003.parquet` |
pub fn dataset_of_part(path: &Path) -> Option<Dataset> {
    let mut words: Vec<_> = path.file_name()?.to_str()?.split(['-', '_', '.']).collect();
    let is_job = words[0].len() == 32 && words[0].bytes().all(|byte| byte.is_ascii_hexdigit());
    let place_of_count = usize::from(is_job || matches!(words[0], "part" | "data"));
    if !is_count(words.get(place_of_count)?) {
        return None;
    }
    words.remove(place_of_count);
    words.retain(|word| !word.strip_prefix('c').is_some_and(is_count));
    let is_partition = |directory: &&OsStr| directory.as_encoded_bytes().contains(&b'=');
    let root: Vec<_> = path.parent()?.iter().filter(|name| !is_partition(name)).collect();
    Some(Dataset(FixedState::default().hash_one((root, words))))
}

/// A date such as 20260301 is too large for one.
fn is_count(word: &str) -> bool {
    word.parse::<u32>().is_ok_and(|count| count < 100_000)
}

/// What Spark and its kin leave beside the data.
pub fn is_bookkeeping(name: &OsStr) -> bool {
    const NAMES: [&str; 6] =
        ["_SUCCESS", "_metadata", "_common_metadata", "_temporary", "_started_", "_committed_"];
    NAMES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}
