//! Counts a file once, however often and in however many forms it is found.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::source::file::LogFile;
use crate::source::open::{is_gz, without_gz};
use model::file_name::FileName;

/// What copies of a file have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CommonToCopies {
    /// In any directory, as in a backup.
    Name(FileName),
    Path(PathBuf),
}

/// Keeps one of the paths that lead to the same file, unless it has the recorder's name.
pub fn remove_links(mut files: Vec<LogFile>) -> Vec<LogFile> {
    let mut inodes = HashSet::new();
    let mut is_new = |path: &Path| {
        fs::metadata(path).map_or(true, |file| inodes.insert((file.dev(), file.ino())))
    };
    files.retain(|file| file.name.is_some() || file.spool.is_some() || is_new(&file.path));
    files
}

pub fn remove(files: Vec<LogFile>) -> Result<Vec<LogFile>> {
    let mut alike: BTreeMap<CommonToCopies, Vec<LogFile>> = BTreeMap::new();
    for file in remove_links(files) {
        let common = match &file.name {
            Some(name) => CommonToCopies::Name(name.with_gzip(false)),
            None => CommonToCopies::Path(without_gz(
                &fs::canonicalize(&file.path).unwrap_or_else(|_| file.path.clone()),
            )),
        };
        alike.entry(common).or_default().push(file);
    }
    let distinct = alike.into_values().map(distinct).collect::<Result<Vec<_>>>()?;
    Ok(distinct.into_iter().flatten().collect())
}

/// Of the files that start alike, the fullest. Two machines may share a name and nothing else.
fn distinct(mut files: Vec<LogFile>) -> Result<Vec<LogFile>> {
    if files.len() == 1 {
        return Ok(files);
    }
    // A .gz beside its original may be half written, and then its length means nothing.
    let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
    let has_original = |path: &Path| is_gz(path) && paths.contains(&without_gz(path));
    files.sort_by_cached_key(|file| {
        (has_original(&file.path), std::cmp::Reverse(text_length(&file.path)), is_gz(&file.path))
    });
    let mut kept: Vec<(Vec<u8>, LogFile)> = Vec::new();
    for file in files {
        let head = file.head()?;
        match kept.iter_mut().find(|(other, _)| other.starts_with(&head) || head.starts_with(other))
        {
            Some(same) if head.len() > same.0.len() => *same = (head, file),
            Some(_) => {}
            None => kept.push((head, file)),
        }
    }
    Ok(kept.into_iter().map(|(_, file)| file).collect())
}

/// A gzip file ends with the length of its text.
fn text_length(path: &Path) -> Option<u64> {
    let file = File::open(path).ok()?;
    let size = file.metadata().ok()?.len();
    let mut trailer = [0; 4];
    if !is_gz(path) {
        return Some(size);
    }
    file.read_exact_at(&mut trailer, size.checked_sub(4)?).ok()?;
    Some(u32::from_le_bytes(trailer).into())
}
