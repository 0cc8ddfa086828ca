//! One log file, and what is known of it before it is read.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::open::{self, ReadAt};
use super::outranked::Outranked;
use super::parquet::ParquetFile;
use super::parquet::paths::Dataset;
use super::samples::Presumption;
use super::sections::Section;
use crate::source::import::{OpenTo, Survey};
use crate::source::log_lines::LogLines;
use model::csv_line;
use model::file_name::FileName;
use model::rows::Table;

/// Enough for a header and a row.
const HEAD_BYTES: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub struct LogFile {
    pub path: PathBuf,
    /// On disk. Not looked up for a file that the filter rules out.
    pub size: u64,
    /// The tables that it gives rows of. Another tool's log may give both `gpus` and `processes`.
    pub tables: Vec<Table>,
    /// No row starts earlier. Unknown for a log without dates, whose rows have no times.
    pub earliest: Option<DateTime<Utc>>,
    /// No row starts later. Unknown too for a file with the recorder's name.
    pub latest: Option<DateTime<Utc>>,
    /// Set if it has a name that the recorder gives.
    pub name: Option<FileName>,
    pub(super) form: Form,
    pub(super) part: Part,
    /// For the rows that do not give theirs. For Parquet, that of all its rows if there is one.
    pub(super) host: String,
    /// Whether the user named it, rather than its directory.
    pub(super) named: bool,
    /// What a pipe gave, since that cannot be read twice.
    pub(super) spool: Option<Arc<File>>,
    /// Left until the file is read, if it has the recorder's name.
    pub(super) survey: Option<Arc<Survey>>,
    /// Set if the survey found that it can be cut up.
    pub(super) sections: Option<Arc<[Section]>>,
    /// Set if a better source has some of its rows too.
    pub(super) outranked: Option<Outranked>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    Parquet {
        dataset: Option<Dataset>,
        /// False if `earliest` and `latest` come from its path.
        is_span_exact: bool,
    },
    /// A directory `<table>/date=<day>` outside the range, which stands for the files in it.
    UnlistedDay,
}

impl Form {
    pub const UNOPENED_PARQUET: Self = Self::Parquet { dataset: None, is_span_exact: false };
}

/// How much of the file is meant.
#[derive(Clone, Debug, Default)]
pub enum Part {
    #[default]
    Whole,
    Lines(Arc<File>, Section),
    RowGroup(Arc<ParquetFile>, usize),
}

impl LogFile {
    /// The host of all its rows, where its name or its footer tells.
    pub fn only_host(&self) -> Option<&str> {
        let is_told = self.name.is_some() || self.form != Form::Text && !self.host.is_empty();
        if is_told { Some(&self.host) } else { None }
    }

    /// Whether it stands for a day's files, which have not been looked at.
    pub(super) fn is_unlisted(&self) -> bool {
        self.form == Form::UnlistedDay
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.form != Form::Text || open::is_gz(&self.path)
    }

    /// It stays the same when the file is gzipped.
    pub fn plain_path(&self) -> PathBuf {
        open::without_gz(&self.path)
    }

    pub(super) fn dataset(&self) -> Option<Dataset> {
        match self.form {
            Form::Parquet { dataset, .. } => dataset,
            _ => None,
        }
    }

    /// One for each section, if it is known by samples alone.
    pub(super) fn presumptions(&self) -> impl Iterator<Item = &Presumption> {
        let sections = self.sections.as_deref().unwrap_or_default();
        sections.iter().filter_map(|section| section.presumed.as_deref())
    }

    pub(super) fn is_sampled(&self) -> bool {
        self.presumptions().next().is_some()
    }

    /// The offset of its first byte in the file.
    pub(super) fn offset(&self) -> u64 {
        match &self.part {
            Part::Lines(_, section) => section.bytes.start,
            _ => 0,
        }
    }

    pub fn is_another_tools(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.is_another_tools)
    }

    pub fn open_to(&self) -> OpenTo {
        self.survey.as_ref().map(|survey| survey.open_to).unwrap_or_default()
    }

    pub(super) fn lines<'a>(&self, progress: &'a AtomicU64) -> Result<LogLines<'a>> {
        let mut lines = LogLines::new(self.text(progress)?);
        if let Part::Lines(_, section) = &self.part {
            // The header that is put before it takes the number of the line above.
            lines.number = section.lines_before.saturating_sub(1);
        }
        Ok(lines)
    }

    /// The start of its text, or as much of that as can be unpacked.
    pub(super) fn head(&self) -> Result<Vec<u8>> {
        let (mut head, unwatched) = (Vec::new(), AtomicU64::new(0));
        let _ = self.text(&unwatched)?.take(HEAD_BYTES).read_to_end(&mut head);
        Ok(head)
    }

    /// `None` for a file that retention has deleted since it was listed.
    pub(super) fn open(&self) -> Result<Option<Arc<File>>> {
        match &self.spool {
            Some(spool) => Ok(Some(Arc::clone(spool))),
            None => Ok(open::file(&self.path)?.map(Arc::new)),
        }
    }

    /// A section reads as a file of its own, under its table's header.
    fn text<'a>(&self, progress: &'a AtomicU64) -> Result<Box<dyn Read + 'a>> {
        let text = match &self.part {
            Part::Lines(file, Section { bytes, table, .. }) => {
                let header = io::Cursor::new(table.map(csv_line::header_of).unwrap_or_default());
                let rows = ReadAt::new(file, bytes.start).take(bytes.end - bytes.start);
                open::text(header.chain(rows), progress)
            }
            _ => match self.open()? {
                Some(file) => open::text(ReadAt::new(&file, 0), progress),
                None => return Ok(Box::new(io::empty())),
            },
        };
        text.map_err(|error| open::cannot_read(&self.path, &error))
    }
}
