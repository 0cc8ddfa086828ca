//! Turns paths into log files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::Options;
use super::source::cannot_read;
use super::warning::Warnings;
use crate::model::file_name::{FileName, Table};

#[derive(Clone, Debug)]
pub struct LogFile {
    pub path: PathBuf,
    /// On disk.
    pub size: u64,
    /// The tables that it gives rows of. Another tool's log may give both `gpus` and `processes`.
    pub tables: Vec<Table>,
    /// No row starts earlier. Unknown for a log without dates, whose rows have no times.
    pub earliest: Option<DateTime<Utc>>,
    /// Set if the recorder named it, so that its rows are in time order unless someone has sorted
    /// them since. Other files' rows may come in any order.
    pub name: Option<FileName>,
}

/// The files to read, and those that the filter rules out.
pub fn files(
    paths: &[PathBuf],
    options: &Options,
    warnings: &Warnings,
) -> Result<(Vec<LogFile>, Vec<LogFile>)> {
    let mut files = Vec::new();
    paths.iter().try_for_each(|path| walk(path, &mut files, warnings))?;
    files.sort_by_key(|file| (file.earliest, file.name.clone()));
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.name.as_ref().map(|name| name.with_gzip(false))));
    if files.is_empty() {
        bail!("found no logs");
    }
    let until = options.filter.range.until;
    Ok(files.into_iter().partition(|file| until.is_none_or(|until| file.earliest < Some(until))))
}

fn walk(path: &Path, files: &mut Vec<LogFile>, warnings: &Warnings) -> Result<()> {
    let metadata = fs::metadata(path).map_err(|error| cannot_read(path, &error))?;
    if metadata.is_dir() {
        for entry in fs::read_dir(path).map_err(|error| cannot_read(path, &error))? {
            let entry = entry?;
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                walk(&entry.path(), files, warnings)?;
            }
        }
    } else if let Some(name) = path.file_name().and_then(|name| FileName::parse(name.to_str()?)) {
        let (tables, earliest) = (vec![name.table], Some(name.start));
        files.push(LogFile {
            path: path.into(),
            size: metadata.len(),
            tables,
            earliest,
            name: Some(name),
        });
    } else {
        warnings.note(path, "skipped: not a log".to_owned());
    }
    Ok(())
}
