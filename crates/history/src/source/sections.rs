//! Cuts a large file in the recorder's form into sections, so that every core can read some of it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memchr::memchr_iter;
use rayon::prelude::*;

use super::open::ReadAt;
use super::samples::Presumption;
use super::{plain, recorded};
use crate::source::import::Survey;
use crate::source::log_lines::LogLines;
use model::rows::Table;

const SECTION_BYTES: u64 = 4 << 20;
/// A smaller file is not worth cutting.
pub const LEAST_BYTES: u64 = 2 * SECTION_BYTES;
/// How far past a cut the end of an interval's rows is looked for.
const LOOK_AHEAD: usize = 32 << 10;

/// Whole lines of a file.
#[derive(Clone, Debug)]
pub struct Section {
    /// The last section has no end, since the file may be growing.
    pub bytes: Range<u64>,
    /// The table whose header is in force at its start. `None` in the first section.
    pub table: Option<Table>,
    pub lines_before: u64,
    /// Set if only a sample of the file was looked at.
    pub presumed: Option<Arc<Presumption>>,
}

/// What a quick look at the start of each line finds. `None` for a file that is small, gzipped or
/// not as the recorder writes them.
pub fn scan(file: &Arc<File>) -> Option<(Survey, Vec<Section>)> {
    let skim = |bytes| Skimmed::of(file, bytes);
    let skimmed: Vec<_> = ranges(file)?.into_par_iter().map(skim).collect::<Option<_>>()?;

    let (mut survey, mut sections) = (Survey::default(), Vec::new());
    let (mut table, mut lines_before) = (None, 0);
    for part in skimmed {
        if part.first_rows.iter().any(|(own, row)| !is_row_of(own.or(table), row)) {
            return None;
        }
        sections.push(Section { bytes: part.bytes, table, lines_before, presumed: None });
        part.survey.tables.iter().for_each(|header| survey.include_table(*header));
        survey.include(part.survey.earliest, part.survey.latest);
        table = part.survey.tables.last().copied().or(table);
        lines_before += part.lines;
    }
    Some((survey, sections))
}

/// The bytes of each section. `None` for a small file.
pub fn ranges(file: &File) -> Option<Vec<Range<u64>>> {
    let size = file.metadata().ok()?.len();
    if size < LEAST_BYTES {
        return None;
    }
    let cut = |count| next_interval(file, count * SECTION_BYTES);
    let mut starts: Vec<_> = (1..size / SECTION_BYTES).into_par_iter().filter_map(cut).collect();
    starts.insert(0, 0);
    starts.push(u64::MAX);
    Some(starts.windows(2).map(|ends| ends[0]..ends[1]).collect())
}

fn is_row_of(table: Option<Table>, line: &[u8]) -> bool {
    table.is_some_and(|table| recorded::is_row(table, line))
}

/// Where the first line after `offset` starts whose time differs from the line before. An
/// interval's rows then stay together, which spares a report on joint memory a second reading.
fn next_interval(file: &File, offset: u64) -> Option<u64> {
    let mut text = vec![0; LOOK_AHEAD];
    file.read_exact_at(&mut text, offset).ok()?;
    let mut starts = memchr_iter(b'\n', &text).map(|end| end + 1);
    let time_at = |start: usize| text.get(start..start + plain::TIME_BYTES);
    let first = starts.next()?;
    let other = starts.find(|start| time_at(*start) != time_at(first));
    Some(offset + other.unwrap_or(first) as u64)
}

/// One section, before it is known what came before it.
#[derive(Default)]
pub struct Skimmed {
    bytes: Range<u64>,
    /// Its `tables` are the headers, in order and with repeats.
    pub survey: Survey,
    lines: u64,
    /// The first row of the section and under each header, with that header's table.
    first_rows: Vec<(Option<Table>, Vec<u8>)>,
}

impl Skimmed {
    pub fn of(file: &Arc<File>, bytes: Range<u64>) -> Option<Self> {
        // Without the last Z, they fill whole vectors.
        const BOTH_TIMES: usize = 2 * plain::TIME_BYTES;
        let text = ReadAt::new(file, bytes.start).take(bytes.end - bytes.start);
        let mut lines = LogLines::new(Box::new(text));
        let mut part = Self { bytes, ..Self::default() };
        let (mut is_first_row, mut times_above) = (true, [0; BOTH_TIMES]);
        while lines.advance().ok()? {
            let line = lines.line();
            match line.first_chunk() {
                Some(times) if *times == times_above && !is_first_row => continue,
                times => times_above = times.copied().unwrap_or([0; BOTH_TIMES]),
            }
            if let Some(end) = line.get(..plain::TIME_BYTES).and_then(plain::time) {
                part.survey.include(plain::second_time(line).or(Some(end)), Some(end));
                if std::mem::take(&mut is_first_row) {
                    part.first_rows.push((part.survey.tables.last().copied(), line.to_vec()));
                }
            } else if !lines.unterminated {
                part.survey.tables.push(recorded::table_of_header(line)?);
                is_first_row = true;
            }
        }
        part.lines = lines.number - 1;
        if lines.gave_up { None } else { Some(part) }
    }
}
