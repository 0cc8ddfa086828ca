//! Writes `<table>/date=<day>/<host>.parquet`, one whole file at a time.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use indicatif::ProgressBar;

use crate::cmd::warn;
use history::export::parquet;
use history::output::{Inputs, Output, cannot_write};
use history::sort::SortedRows;
use history::source::ParquetFile;
use model::file_name::{NULL_PARTITION, is_host_character};
use model::rows::{Place, Row};

const FILTERED: &str = "it has rows that --gpus, --user, --job or a like filter leave out";

/// Writes the rows that are next in `rows`, for as long as they are of `R`'s table. `is_narrowed`
/// means that a filter leaves out some of a host's rows.
pub fn write<R: Row>(
    root: &Path,
    rows: &mut SortedRows,
    inputs: &Inputs,
    is_narrowed: bool,
    progress: &ProgressBar,
) -> Result<()> {
    while let Some(group) = rows.next_group()
        && let Some(first) = rows.peek::<R>(&group)
    {
        let Place { start, host, .. } = first.as_any().place();
        let host = if host.is_empty() { "unknown" } else { host };
        let day = start.map_or(NULL_PARTITION.to_owned(), |start| start.date_naive().to_string());
        let directory = root.join(R::TABLE.name()).join(format!("date={day}"));
        let path = directory.join(file_name(host));
        let keep = |reason: &str| {
            let remedy = "delete it to replace it";
            progress.suspend(|| warn(format_args!("kept {}: {reason}; {remedy}", path.display())));
        };
        let (mut count, mut end) = (0, None);
        let mut rows = rows.take::<R>(&group).inspect(|row| {
            count += 1;
            end = end.max(row.as_ref().ok().and_then(|row| row.as_any().place().end));
            progress.inc(1);
        });
        let existing = File::open(&path).ok();
        let existing = existing.and_then(|file| ParquetFile::open(file.into(), &path).ok());
        if existing.as_ref().is_some_and(|existing| reaches_further_back(existing, start)) {
            keep(if is_narrowed { FILTERED } else { "it has earlier rows than the logs now do" });
            rows.try_for_each(|row| row.map(drop))?;
            continue;
        }
        fs::create_dir_all(&directory).with_context(|| cannot_write(&directory))?;
        let mut out = Output::create(&path, inputs)?;
        parquet::write(&mut out, rows).with_context(|| cannot_write(&path))?;
        if is_narrowed && existing.as_ref().is_some_and(|existing| existing.rows() > count) {
            keep(FILTERED);
            continue;
        }
        if existing.and_then(|existing| existing.span()).is_some_and(|(_, kept)| Some(kept) > end) {
            keep("it has later rows than these logs do");
            continue;
        }
        out.commit().with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// Retention eats a day's logs from the start, and a nightly export must not pass that on.
fn reaches_further_back(existing: &ParquetFile, start: Option<DateTime<Utc>>) -> bool {
    matches!((existing.span(), start), (Some((kept, _)), Some(start)) if kept < start)
}

/// A host comes from a log's cell, so it may hold anything, `../` included.
fn file_name(host: &str) -> String {
    let mut name = String::new();
    for byte in host.bytes() {
        // Readers pass over files whose names start with a dot or an underscore.
        let hides = name.is_empty() && matches!(byte, b'.' | b'_');
        if is_host_character(byte.into()) && !hides {
            name.push(byte.into());
        } else {
            let _ = write!(name, "%{byte:02X}");
        }
    }
    name + ".parquet"
}
