//! Cleans up after a kill or a power cut, before anything new is written.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use super::file_mode::FileMode;
use super::gzip;
use crate::store::listing::{self, Entry};
use model::event::Event;
use model::event::details::Repair;
use model::rows::Table;
use model::units::Bytes;

const CHUNK: u64 = 64 << 10;

/// Says what was done. After an orderly stop only the newest files are looked into.
pub fn repair(dir: &Path, host: &str, was_orderly: bool, mode: FileMode) -> io::Result<Vec<Event>> {
    let mut entries = listing::list(dir, host)?;
    entries.retain(Entry::is_ours);
    let (temporary, entries): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.is_temporary);
    let mut outcomes: Vec<_> = temporary.iter().map(|entry| (entry, discard(entry))).collect();
    let newest =
        Table::ALL.map(|table| entries.iter().rposition(|entry| entry.name.table == table));
    for (position, plain) in entries.iter().enumerate() {
        if plain.name.gzipped {
            continue;
        }
        if let Some(next) = entries.get(position + 1)
            && next.name == plain.name.with_gzip(true)
        {
            outcomes.push((plain, settle_twins(plain, next)));
        }
        let may_be_torn = !was_orderly || newest.contains(&Some(position));
        // Another link to it may be someone's backup.
        if may_be_torn && plain.metadata.nlink() == 1 && plain.path.exists() {
            outcomes.push((plain, trim(plain, mode)));
        }
    }
    let mut events = Vec::new();
    for (entry, outcome) in outcomes {
        let repair = match outcome {
            Ok(None) => continue,
            Ok(Some(repair)) => repair,
            Err(error) => Repair::Failed { error: error.to_string() },
        };
        events.push(Event::FileRepaired { file: entry.name.clone(), repair });
    }
    Ok(events)
}

fn discard(temporary: &Entry) -> io::Result<Option<Repair>> {
    fs::remove_file(&temporary.path)?;
    Ok(Some(Repair::DiscardedTemporary))
}

fn settle_twins(plain: &Entry, gzipped: &Entry) -> io::Result<Option<Repair>> {
    let repair = match gzip::is_copy_of(&gzipped.path, &plain.path)? {
        Some(true) => {
            fs::remove_file(&plain.path)?;
            Repair::FinishedCompression
        }
        None => {
            fs::remove_file(&gzipped.path)?;
            Repair::DiscardedGzip
        }
        Some(false) => Repair::DiffersFromGzip,
    };
    Ok(Some(repair))
}

/// Cuts off a torn last row or a tail of NULs, and deletes a file that then has no rows.
fn trim(entry: &Entry, mode: FileMode) -> io::Result<Option<Repair>> {
    let file = gzip::open_without_following(&entry.path, false)?;
    let length = entry.metadata.len();
    let whole = last_line_end(&file, length)?;
    if whole == 0 || last_line_end(&file, whole - 1)? == 0 {
        fs::remove_file(&entry.path)?;
        return Ok(Some(Repair::DeletedEmpty));
    }
    if whole == length {
        return Ok(None);
    }
    // Its mode may not let even its owner write.
    let bits = mode.after(entry.metadata.mode());
    let _ = file.set_permissions(Permissions::from_mode(bits | 0o200));
    let writable = gzip::open_without_following(&entry.path, true);
    let _ = file.set_permissions(Permissions::from_mode(bits));
    let file = writable?;
    file.set_len(whole)?;
    file.set_modified(entry.metadata.modified()?)?;
    file.sync_data()?;
    Ok(Some(Repair::Trimmed(Bytes(length - whole))))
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
