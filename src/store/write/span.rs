//! The unit of retention: the time from the start of one `gpus` file to the start of the next, in
//! all tables. A bill joins the tables, so it is wrong for any time that only some of them have.
//!
//! The recorder starts all tables' files together, so a span is usually a set of whole files. But
//! earlier releases cut each table on its own, and a file of theirs may reach into the next span.
//! Such a file loses only its first rows.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use chrono::{DateTime, Utc};

use super::gzip::{Rewriter, open_text};
use super::segment::{free_name, publish};
use crate::store::listing::Entry;
use model::rows::Table;

/// A longer line is no row of ours, and is read in pieces.
const LONGEST_LINE: u64 = 64 << 10;

pub struct Span<'a> {
    /// None for the files that are older than any of `gpus`.
    pub gpus: Option<&'a Entry>,
    /// The closed files that start in it, that of `gpus` included.
    pub files: Vec<&'a Entry>,
    /// The `gpus` file of the next span.
    next: Option<&'a Entry>,
    /// Other tables' closed files that are named for the same second as `next`. Only their rows can
    /// tell which span they start in.
    doubtful: Vec<&'a Entry>,
}

/// The spans whose `gpus` file is closed. `files` and the result are oldest first.
pub fn closed_spans<'a>(files: &'a [Entry], is_closed: impl Fn(&Entry) -> bool) -> Vec<Span<'a>> {
    let (of_gpus, mut others): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.name.table == Table::Gpus);
    others.retain(|file| is_closed(file));
    let (mut spans, mut gpus, mut rest) = (Vec::new(), None, &others[..]);
    for next in of_gpus.into_iter().map(Some).chain([None]) {
        let end = next.map_or(DateTime::<Utc>::MAX_UTC, |next| next.name.start);
        let within;
        (within, rest) = rest.split_at(rest.partition_point(|file| file.name.start < end));
        let files: Vec<_> = gpus.iter().chain(within).copied().collect();
        let doubtful = rest.iter().copied().take_while(|file| file.name.start == end).collect();
        if !files.is_empty() && gpus.is_none_or(&is_closed) {
            spans.push(Span { gpus, files, next, doubtful });
        }
        gpus = next;
    }
    spans
}

/// What it takes to remove some spans.
#[derive(Default)]
pub struct Removal<'a> {
    /// Oldest first.
    pub whole_files: Vec<&'a Entry>,
    pub straddlers: Vec<Straddler<'a>>,
}

/// A file that also has rows of a span that stays.
pub struct Straddler<'a> {
    file: &'a Entry,
    first_kept: RowPlace,
}

struct RowPlace {
    /// In the file's text, from the end of the header.
    offset: u64,
    timestamp: DateTime<Utc>,
    interval_start: Option<DateTime<Utc>>,
}

impl<'a> Removal<'a> {
    /// `spans` follow each other. Only the files near their end are read.
    pub fn of(spans: &[Span<'a>]) -> Self {
        let mut removal = Self::default();
        let Some(last) = spans.last() else { return removal };
        let files = spans.iter().flat_map(|span| &span.files).copied();
        let Some(next) = last.next else {
            removal.whole_files.extend(files);
            return removal;
        };
        let first_row = first_row_from(next, DateTime::<Utc>::MIN_UTC);
        let cut = first_row.map_or(next.name.start, |row| row.timestamp);
        // The tables that have a later file which starts before the cut.
        let mut followed = BTreeSet::new();
        for file in files.chain(last.doubtful.iter().copied()).rev() {
            let table = file.name.table;
            let first_kept =
                if followed.contains(&table) { None } else { first_row_from(file, cut) };
            let is_doubtful = file.name.start == next.name.start && table != Table::Gpus;
            if !is_doubtful {
                followed.insert(table);
            }
            match first_kept {
                // It may hold the `started` of a run whose rows stay, and no bill depends on it.
                Some(_) if table == Table::Events => {}
                Some(RowPlace { offset: 0, .. }) => {}
                Some(first_kept) => removal.straddlers.push(Straddler { file, first_kept }),
                // One without a readable row goes by its name alone.
                None if is_doubtful && first_row_from(file, DateTime::<Utc>::MIN_UTC).is_none() => {
                }
                None => removal.whole_files.push(file),
            }
        }
        removal.whole_files.reverse();
        removal
    }
}

impl Straddler<'_> {
    pub fn drop_first_rows(&self, rewriter: &Rewriter<'_>) -> io::Result<()> {
        let (mut text, mut header) = (open_text(self.file)?, Vec::new());
        read_line(&mut text, &mut header)?;
        io::copy(&mut (&mut text).take(self.first_kept.offset), &mut io::sink())?;
        rewriter.replace(self.file, header.chain(text))?;
        // Renamed in a second step, so that no crash leaves the rows under two names.
        let Some(start) = self.first_kept.interval_start else { return Ok(()) };
        let old = &self.file.name;
        let name =
            free_name(rewriter.dir, &old.host, old.table, start, None).with_gzip(old.gzipped);
        publish(&self.file.path, &rewriter.dir.join(name.to_string()))
    }
}

/// The first row whose `timestamp` is `earliest` or later, as far as the file can be read.
fn first_row_from(file: &Entry, earliest: DateTime<Utc>) -> Option<RowPlace> {
    let (mut text, mut line, mut offset) = (open_text(file).ok()?, Vec::new(), 0);
    read_line(&mut text, &mut line).ok()?;
    while let length @ 1.. = read_line(&mut text, &mut line).ok()? {
        let mut cells = line.split(|&byte| byte == b',');
        let mut next_time = || str::from_utf8(cells.next()?).ok()?.trim_end().parse().ok();
        if let Some(timestamp) = next_time()
            && timestamp >= earliest
        {
            return Some(RowPlace { offset, timestamp, interval_start: next_time() });
        }
        offset += length as u64;
    }
    None
}

fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<usize> {
    line.clear();
    text.take(LONGEST_LINE).read_until(b'\n', line)
}
