//! Cleans up after a kill or a power cut, before anything new is written.

use std::fs;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use super::gzip;
use crate::model::file_name::Table;
use crate::store::listing::{self, Entry};

const CHUNK: u64 = 64 << 10;

/// Says what was done. After an orderly stop only the newest files are looked into.
pub fn repair(dir: &Path, host: &str, was_orderly: bool) -> io::Result<Vec<String>> {
    let mut entries = listing::list(dir, host)?;
    entries.retain(Entry::is_ours);
    let (temporary, entries): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.is_temporary);
    let mut outcomes: Vec<_> = temporary.iter().map(|entry| (entry, discard(entry))).collect();
    let newest =
        Table::ALL.map(|table| entries.iter().rposition(|entry| entry.name.table == table));
    for (position, plain) in entries.iter().enumerate().filter(|(_, entry)| !entry.name.gzipped) {
        let twin = entries.get(position + 1).filter(|next| next.name == plain.name.with_gzip(true));
        outcomes.extend(twin.map(|twin| (plain, settle_twins(plain, twin))));
        // Another link to it may be someone's backup.
        if (!was_orderly || newest.contains(&Some(position)))
            && plain.metadata.nlink() == 1
            && plain.path.exists()
        {
            outcomes.push((plain, trim(plain)));
        }
    }
    let report = |(entry, outcome): (&Entry, io::Result<Option<String>>)| {
        let done = outcome.unwrap_or_else(|error| Some(format!("cannot be repaired: {error}")));
        done.map(|done| format!("{}: {done}", entry.name))
    };
    Ok(outcomes.into_iter().filter_map(report).collect())
}

fn discard(temporary: &Entry) -> io::Result<Option<String>> {
    fs::remove_file(&temporary.path)
        .map(|()| Some("discarded a half-made temporary file".to_owned()))
}

fn settle_twins(plain: &Entry, gzipped: &Entry) -> io::Result<Option<String>> {
    let done = match gzip::is_copy_of(&gzipped.path, &plain.path)? {
        Some(true) => fs::remove_file(&plain.path).map(|()| "finished its compression")?,
        None => fs::remove_file(&gzipped.path).map(|()| "discarded its half-made gzip")?,
        Some(false) => "differs from its gzip, so both were left; remove one",
    };
    Ok(Some(done.to_owned()))
}

/// Cuts off a torn last row or a tail of NULs, and deletes a file that then has no rows.
fn trim(entry: &Entry) -> io::Result<Option<String>> {
    let file = gzip::open_without_following(&entry.path, false)?;
    let length = entry.metadata.len();
    let whole = last_line_end(&file, length)?;
    if whole == 0 || last_line_end(&file, whole - 1)? == 0 {
        return fs::remove_file(&entry.path)
            .map(|()| Some("deleted, since it held no whole row".to_owned()));
    }
    if whole == length {
        return Ok(None);
    }
    let file = gzip::open_without_following(&entry.path, true)?;
    file.set_len(whole)?;
    file.set_modified(entry.metadata.modified()?)?;
    file.sync_data()?;
    Ok(Some(format!("trimmed {} bytes after the last whole row", length - whole)))
}

/// The offset just after the last line feed before `end`, or 0.
fn last_line_end(file: &fs::File, mut end: u64) -> io::Result<u64> {
    let mut size = 4096;
    while end > 0 {
        let start = end.saturating_sub(size);
        let mut chunk = vec![0; (end - start) as usize];
        file.read_exact_at(&mut chunk, start)?;
        if let Some(position) = memchr::memrchr(b'\n', &chunk) {
            return Ok(start + position as u64 + 1);
        }
        (end, size) = (start, CHUNK);
    }
    Ok(0)
}
