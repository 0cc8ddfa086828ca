//! Rules out the files that cannot hold a row that passes the filter, mostly by their names.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};

use crate::filter::Filter;
use crate::source::file::LogFile;
use crate::source::plain;
use crate::source::warning::Warnings;
use model::file_name::FileName;

/// A clock that is set back starts a new file, which then overlaps the old one. A file is not
/// suspected of that once its successor is this old.
const LONGEST_OVERLAP: TimeDelta = TimeDelta::days(32);

/// Splits files with the recorder's names into those to read and the rest.
pub fn recorded(mut files: Vec<LogFile>, filter: &Filter) -> (Vec<LogFile>, Vec<LogFile>) {
    files.sort_by(|a, b| (a.path.parent(), &a.name).cmp(&(b.path.parent(), &b.name)));
    let is_one_series = |a: &LogFile, b: &LogFile| {
        (&a.tables, &a.host, a.path.parent()) == (&b.tables, &b.host, b.path.parent())
    };
    let mut needed = Vec::with_capacity(files.len());
    for series in files.chunk_by(is_one_series) {
        let started = &series[..series.partition_point(|file| file.earliest <= filter.range.since)];
        needed.extend(series.iter().map(|file| {
            let successors =
                &started[started.partition_point(|other| other.earliest <= file.earliest)..];
            filter.accepts_host(&file.host)
                && filter.range.until.is_none_or(|until| file.earliest < Some(until))
                && filter.range.since.is_none_or(|since| !ends_before(file, successors, since))
        }));
    }
    let mut needed = needed.into_iter();
    files.into_iter().partition(|_| needed.next() == Some(true))
}

/// `successors` are the later files of its host and table that start no later than `since`.
fn ends_before(file: &LogFile, successors: &[LogFile], since: DateTime<Utc>) -> bool {
    let mut starts = successors.iter().filter_map(|file| file.earliest).peekable();
    let next_start = starts.peek().copied();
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
            None => starts.any(|start| start.time() == NaiveTime::MIN),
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
        let is_in_range = match (file.earliest, file.latest) {
            (Some(first), Some(last)) => filter.range.meets(first, last),
            _ => true,
        };
        is_in_range && file.only_host().is_none_or(|host| filter.accepts_host(host))
    })
}

/// Splits files that have been looked through.
pub fn surveyed(
    files: Vec<LogFile>,
    filter: &Filter,
    warnings: &Warnings,
) -> (Vec<LogFile>, Vec<LogFile>) {
    let range = filter.range;
    files.into_iter().partition(|file| {
        let latest = file.latest;
        if file.is_another_tools() && latest.is_none() && !range.is_all() {
            warnings.note(
                &file.path,
                "skipped: it has no dates for --since or --until to go by".to_owned(),
            );
        }
        // An export's times are not known, and a file without rows is read for its warnings.
        !file.is_another_tools() && latest.is_none()
            || range.since.is_none_or(|since| latest >= Some(since))
                && range
                    .until
                    .is_none_or(|until| file.earliest.is_some_and(|earliest| earliest < until))
    })
}
