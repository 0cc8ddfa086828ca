//! Rules out the files that cannot hold a row that passes the filter, mostly by their names.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use foldhash::HashMap;

use crate::filter::Filter;
use crate::source::file::LogFile;
use crate::source::plain;
use crate::source::warning::Warnings;
use model::file_name::FileName;

/// A clock that is set back starts a new file, which then overlaps the old one. A file is not
/// suspected of that once its successor is this old.
const LONGEST_OVERLAP: TimeDelta = TimeDelta::days(32);

/// Splits files with the recorder's names into those to read and the rest.
pub fn recorded(files: Vec<LogFile>, filter: &Filter) -> (Vec<LogFile>, Vec<LogFile>) {
    let mut all_series = HashMap::<_, Vec<_>>::default();
    for (position, file) in files.iter().enumerate() {
        let series = all_series.entry((directory(file), &file.tables, &file.host)).or_default();
        series.push((position, file));
    }
    let mut needed = vec![false; files.len()];
    for series in all_series.into_values() {
        let mut starts: Vec<_> = series.iter().filter_map(|(_, file)| file.earliest).collect();
        starts.retain(|start| Some(*start) <= filter.range.since);
        starts.sort();
        for (position, file) in series {
            let successors = &starts[starts.partition_point(|it| Some(*it) <= file.earliest)..];
            needed[position] = filter.accepts_host(&file.host)
                && filter.range.until.is_none_or(|until| file.earliest < Some(until))
                && filter.range.since.is_none_or(|since| !ends_before(file, successors, since));
        }
    }
    let mut needed = needed.into_iter();
    files.into_iter().partition(|_| needed.next() == Some(true))
}

/// As bytes, since comparing paths part by part takes longer than listing them.
fn directory(file: &LogFile) -> &[u8] {
    let path = file.path.as_os_str().as_encoded_bytes();
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}

/// `successors` are the starts of the later files of its host and table, up to `since`.
fn ends_before(file: &LogFile, successors: &[DateTime<Utc>], since: DateTime<Utc>) -> bool {
    let next_start = successors.first().copied();
    if file.earliest >= Some(since)
        || next_start.is_some_and(|start| since - start > LONGEST_OVERLAP)
    {
        return file.earliest < Some(since);
    }
    // A copy is younger than its rows, so only an old file proves anything.
    let modified = fs::metadata(&file.path).and_then(|metadata| metadata.modified());
    let is_old = modified
        .map(DateTime::<Utc>::from)
        .is_ok_and(|modified| modified < since && Some(modified) >= file.earliest);
    match (next_start, is_old) {
        (Some(_), true) => true,
        (None, false) => false,
        (None, true) => last_time(file).is_some_and(|last| last < since),
        // The rotation that began a file at midnight would have ended this one too.
        (Some(_), false) => match last_time(file) {
            Some(last) => last < since,
            None => successors.iter().any(|start| start.time() == NaiveTime::MIN),
        },
    }
}

/// When the last row of a plain file belongs.
fn last_time(file: &LogFile) -> Option<DateTime<Utc>> {
    const TAIL: u64 = 4096;
    file.name.as_ref().filter(|name: &&FileName| !name.gzipped)?;
    let opened = File::open(&file.path).ok()?;
    let size = opened.metadata().ok()?.len();
    let mut tail = vec![0; size.min(TAIL) as usize];
    opened.read_exact_at(&mut tail, size.saturating_sub(TAIL)).ok()?;
    let line = tail.rsplit(|byte| *byte == b'\n').nth(1)?;
    plain::start_of_row(line)
}

/// Splits Parquet files.
pub fn parquet(files: Vec<LogFile>, filter: &Filter) -> (Vec<LogFile>, Vec<LogFile>) {
    files.into_iter().partition(|file| {
        file.may_meet(filter.range) && file.only_host().is_none_or(|host| filter.accepts_host(host))
    })
}

/// Splits files that have been looked through.
pub fn surveyed(
    files: Vec<LogFile>,
    filter: &Filter,
    warnings: &Warnings,
) -> (Vec<LogFile>, Vec<LogFile>) {
    files.into_iter().partition(|file| {
        if file.is_another_tools() && file.latest.is_none() && !filter.range.is_all() {
            let note = "skipped: it has no dates for --since or --until to go by";
            warnings.note(&file.path, note.to_owned());
            return false;
        }
        // An export's times are not known, and a file without rows is read for its warnings.
        file.may_meet(filter.range)
    })
}
