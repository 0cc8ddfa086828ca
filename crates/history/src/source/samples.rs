//! Spares a large file its first reading, by presuming that its sections are like their first rows.
//!
//! Reading a section then shows whether that was so. If it was not, the logs are found again.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;

use super::file::LogFile;
use super::recorded::{self, RecordedPart};
use super::sections::{self, Section, Skimmed};
use super::{Logs, Options, plain};
use crate::source::import::Survey;
use crate::source::log_lines::Damage;
use model::rows::Table;

/// Enough for a row, unless its command line is very long.
const SAMPLE_BYTES: usize = 8 << 10;

/// That a section has only undamaged rows of these tables. Its lines' numbers are not known.
#[derive(Debug, Default)]
pub struct Presumption {
    tables: Vec<Table>,
    is_tested: AtomicBool,
    is_wrong: AtomicBool,
}

impl Presumption {
    /// Takes what reading the section found, and says whether it fits.
    pub fn test(&self, part: &RecordedPart, damage: &Damage) -> bool {
        let has_others = part.tables.iter().any(|table| !self.tables.contains(table));
        let is_wrong = has_others || !part.is_whole || damage.count > 0;
        self.is_tested.store(true, Relaxed);
        self.is_wrong.fetch_or(is_wrong, Relaxed);
        !is_wrong
    }
}

/// As [`sections::scan`], but only the sections in which the table changes are skimmed. The survey's
/// times are those of the samples.
pub fn scan(file: &Arc<File>) -> Option<(Survey, Vec<Section>)> {
    let ranges = sections::ranges(file)?;
    let mut survey = Survey::default();
    let mut tables = vec![recorded::table_of_header(&first_line(file, 0)?)?];
    let later_rows = ranges[1..].iter().map(|bytes| first_line(file, bytes.start));
    for row in later_rows.chain([last_line(file)]) {
        let row = row?;
        survey.include(plain::start_of_row(&row), plain::start_of_row(&row));
        tables.push(Table::ALL.into_iter().find(|table| recorded::is_row(*table, &row))?);
    }
    if tables.chunk_by(Table::eq).count() > Table::COUNT {
        // Tables that take turns are likely to hide between two samples.
        return None;
    }

    let mut sections = Vec::new();
    for (bytes, ends) in ranges.into_iter().zip(tables.windows(2)) {
        let mut within = vec![ends[0]];
        if ends[0] != ends[1] {
            within.extend(Skimmed::of(file, bytes.clone())?.survey.tables);
        }
        if within.last() != Some(&ends[1]) {
            return None;
        }
        within.iter().for_each(|table| survey.include_table(*table));
        let presumed = Some(Arc::new(Presumption { tables: within, ..Presumption::default() }));
        let table = Some(ends[0]).filter(|_| bytes.start > 0);
        sections.push(Section { bytes, table, lines_before: 0, presumed });
    }
    Some((survey, sections))
}

fn first_line(file: &File, start: u64) -> Option<Vec<u8>> {
    let mut text = vec![0; SAMPLE_BYTES];
    file.read_exact_at(&mut text, start).ok()?;
    text.truncate(memchr::memchr(b'\n', &text)?);
    Some(text)
}

fn last_line(file: &File) -> Option<Vec<u8>> {
    let mut text = vec![0; SAMPLE_BYTES];
    file.read_exact_at(&mut text, file.metadata().ok()?.len().checked_sub(SAMPLE_BYTES as u64)?)
        .ok()?;
    let text = text.strip_suffix(b"\n")?;
    Some(text[memchr::memrchr(b'\n', text)? + 1..].to_vec())
}

impl Logs {
    /// The logs, found again without samples, if what was read from them cannot be trusted.
    pub fn found_again_if_misled(&self) -> Result<Option<Self>> {
        let Some((paths, options)) = &self.sampled_from else { return Ok(None) };
        for file in self.all_files() {
            if is_misjudged(file)? {
                let options = Options { may_sample: false, ..options.clone() };
                return Self::find(paths, options).map(Some);
            }
        }
        Ok(None)
    }
}

fn is_misjudged(file: &LogFile) -> Result<bool> {
    if file.presumptions().any(|it| it.is_wrong.load(Relaxed)) {
        return Ok(true);
    }
    if file.presumptions().all(|it| it.is_tested.load(Relaxed)) {
        return Ok(false);
    }
    // It was passed over for its tables, and may have others.
    let scanned = file.open()?.and_then(|opened| sections::scan(&opened));
    Ok(scanned.is_none_or(|(survey, _)| survey.tables != file.tables))
}
