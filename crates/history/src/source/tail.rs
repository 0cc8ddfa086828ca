//! Reads a few rows of one of the recorder's files, and as little else of it as its form allows.
//!
//! Lines that the recorder would not have written are passed over.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use model::block::Block;
use model::event::EventKind;
use model::rows::Table;

use super::columns::ColumnSet;
use super::line_reader::LineReader;
use super::log_lines::LogLines;
use super::open::{self, ReadAt};
use super::plain::{self, TIME_BYTES};

/// Holds the start of a line, wherever in the file it is taken.
const PROBE_BYTES: u64 = 4096;
/// About what eight GPUs write to `gpus` in one interval.
const INTERVAL_BYTES: u64 = 3000;

/// The lines of one table that share a `timestamp`.
pub struct Interval {
    pub end: i64,
    pub lines: Vec<u8>,
}

/// Which intervals are sought: the last `count` that start by `until` and end at `since` or later.
#[derive(Clone, Copy)]
pub struct Window {
    pub since: i64,
    pub until: i64,
    pub count: usize,
}

/// Oldest first. A file that has gone has none.
pub fn intervals(path: &Path, window: Window) -> Result<VecDeque<Interval>> {
    let Some(file) = open::file(path)?.map(Arc::new) else { return Ok(VecDeque::new()) };
    let read = || {
        // It may have been gzipped since it was listed, so its name does not tell.
        let mut start = [0; 10];
        if file.read_exact_at(&mut start, 0).is_err() || start != *b"timestamp," {
            return Ok(scan(open::text(ReadAt::new(&file, 0))?, window)?.0);
        }
        let end = offset_before(&file, window.until)?;
        let mut length = INTERVAL_BYTES * (window.count as u64 + 1);
        loop {
            let offset = end.saturating_sub(length);
            let (found, is_whole) = scan(Box::new(ReadAt::new(&file, offset)), window)?;
            if is_whole || offset == 0 {
                return Ok(found);
            }
            length *= 4;
        }
    };
    read().map_err(|error| open::cannot_read(path, &error))
}

/// A place in a plain file shortly before its first row that starts after `until`, or its end.
fn offset_before(file: &File, until: i64) -> io::Result<u64> {
    let (mut low, mut high) = (0, file.metadata()?.len());
    // The end is what is mostly sought, so it is tried first.
    let mut offset = high.saturating_sub(PROBE_BYTES);
    while high - low > PROBE_BYTES {
        let mut text = [0; PROBE_BYTES as usize];
        let count = file.read_at(&mut text, offset)?;
        let mut lines = text[..count].split(|byte| *byte == b'\n').skip(1);
        match lines.find_map(plain::start_of_row) {
            Some(start) if start.timestamp_millis() > until => high = offset,
            _ if high - offset <= PROBE_BYTES => return Ok(offset),
            Some(_) => low = offset,
            // Damage says nothing, and reading on from an earlier place is always right.
            None => high = offset,
        }
        offset = low.midpoint(high);
    }
    Ok(low)
}

/// Also says whether it saw an interval before those that it gives, so that they are all there are.
fn scan(text: Box<dyn Read + '_>, window: Window) -> io::Result<(VecDeque<Interval>, bool)> {
    let mut lines = LogLines::new(text);
    lines.impatient = false;
    let (mut found, mut stamp) = (VecDeque::<Interval>::new(), [0; TIME_BYTES]);
    let mut is_whole = false;
    // The first line is the header, or the rest of a row.
    lines.advance()?;
    while lines.advance()? {
        let line = lines.line();
        let is_same_interval = line.starts_with(&stamp[..line.len().min(TIME_BYTES)]);
        if lines.unterminated {
            // A copy can end anywhere, and an interval that lacks some rows would mislead.
            let rows = |it: &Interval| memchr::memchr_iter(b'\n', &it.lines).count();
            let mut latest = found.iter().rev().map(rows);
            if is_same_interval && (line.len() >= TIME_BYTES || latest.next() < latest.next()) {
                found.pop_back();
            }
            break;
        }
        if !is_same_interval {
            let Some(end) = line.get(..TIME_BYTES).and_then(plain::time) else { continue };
            if plain::start_of_row(line).is_some_and(|it| it.timestamp_millis() > window.until) {
                break;
            }
            stamp.copy_from_slice(&line[..TIME_BYTES]);
            found.push_back(Interval { end: end.timestamp_millis(), lines: Vec::new() });
            // One more than is sought, in case the last is torn.
            if found.len() > window.count + 1 {
                found.pop_front();
            }
        }
        if let Some(interval) = found.back_mut() {
            interval.lines.extend_from_slice(line);
            interval.lines.push(b'\n');
        }
    }
    while found.len() > window.count || found.front().is_some_and(|it| it.end < window.since) {
        found.pop_front();
        is_whole = true;
    }
    Ok((found, is_whole))
}

/// The events of these kinds in a whole file.
pub fn events(path: &Path, kinds: &[EventKind]) -> Result<Block> {
    let mut kept = Vec::new();
    let mut read = |file: File| {
        let mut lines = LogLines::new(open::text(file)?);
        lines.impatient = false;
        while lines.advance()? && !lines.unterminated {
            let name = lines.line().split(|byte| *byte == b',').nth(3);
            if kinds.iter().any(|kind| Some(kind.name().as_bytes()) == name) {
                kept.push(lines.line().to_vec());
            }
        }
        Ok(())
    };
    if let Some(file) = open::file(path)? {
        read(file).map_err(|error| open::cannot_read(path, &error))?;
    }
    Ok(decode(Table::Events, kept.iter().map(Vec::as_slice).collect()))
}

pub fn decode(table: Table, mut lines: Vec<&[u8]>) -> Block {
    lines.retain(|line| !line.is_empty());
    let block = |lines: &[&[u8]]| {
        let mut reader = LineReader::new(table, &ColumnSet::EVERYTHING);
        lines.iter().try_for_each(|line| reader.push(line))?;
        Some(reader.finish())
    };
    let without_damage = || {
        let sound: Vec<_> = lines.iter().copied().filter(|it| block(&[it]).is_some()).collect();
        block(&sound)
    };
    let decoded = if lines.is_empty() { None } else { block(&lines).or_else(without_damage) };
    decoded.unwrap_or_else(|| Block::new(table))
}
