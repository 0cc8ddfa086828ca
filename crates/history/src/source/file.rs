//! One log file, and what is known of it before it is read.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use chrono::{DateTime, Utc};
use memchr::memmem;

use super::open::{self, Counted, ReadAt};
use super::parquet::paths::Dataset;
use super::recorded;
use crate::source::import::{OpenTo, Survey};
use crate::source::log_lines::LogLines;
use model::file_name::FileName;
use model::range::Range;
use model::rows::Table;

/// Enough for a header and a row.
const HEAD_BYTES: u64 = 16 << 10;

#[derive(Clone, Debug, Default)]
pub struct LogFile {
    pub path: PathBuf,
    /// On disk. Not looked up for a file that the filter rules out.
    pub size: u64,
    /// The tables that it is known to give rows of. Another tool's log may give both `gpus` and
    /// `processes`.
    pub tables: Vec<Table>,
    /// No row starts earlier. Unknown for a log without dates, and for an unread export.
    pub earliest: Option<DateTime<Utc>>,
    /// No row starts later. Unknown too for a file with the recorder's name.
    pub latest: Option<DateTime<Utc>>,
    /// Set if it has a name that the recorder gives.
    pub name: Option<FileName>,
    pub(super) form: Form,
    /// For the rows that do not give theirs. For Parquet, that of all its rows if there is one.
    pub(crate) host: String,
    /// Whether the user named it, rather than its directory.
    pub(crate) named: bool,
    /// What a pipe gave, since that cannot be read twice.
    pub(super) spool: Option<Arc<File>>,
    /// How `import` reads it. `None` while its name or its lines are the recorder's.
    pub(super) survey: Option<Arc<Survey>>,
    /// The tables under all its headers, once it has been read to its end.
    pub(super) headers: Arc<OnceLock<Vec<Table>>>,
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

impl LogFile {
    /// The host of all its rows, where its name or its footer tells.
    pub fn only_host(&self) -> Option<&str> {
        let is_told = self.name.is_some() || self.is_parquet() && !self.host.is_empty();
        if is_told { Some(&self.host) } else { None }
    }

    /// Whether it stands for a day's files, which have not been looked at.
    pub(super) fn is_unlisted(&self) -> bool {
        self.form == Form::UnlistedDay
    }

    /// False if its times show that none of its rows is in the range.
    pub(super) fn may_meet(&self, range: Range) -> bool {
        self.earliest.zip(self.latest).is_none_or(|(first, last)| range.meets(first, last))
    }

    pub(crate) fn dataset(&self) -> Option<Dataset> {
        match self.form {
            Form::Parquet { dataset, .. } => dataset,
            _ => None,
        }
    }

    pub(crate) fn is_parquet(&self) -> bool {
        self.form != Form::Text
    }

    /// Whether it is text in the recorder's form under another name, of which only the first lines
    /// are known. It may have any hosts and times, and further tables may have been joined to it.
    pub fn is_export(&self) -> bool {
        !self.is_parquet() && self.name.is_none() && self.survey.is_none()
    }

    pub fn may_have(&self, table: Table) -> bool {
        let headers = self.headers.get();
        self.tables.contains(&table)
            || self.is_export() && headers.is_none_or(|it| it.contains(&table))
    }

    /// Looks through it for headers, unless it has been read.
    pub(super) fn has(&self, table: Table) -> bool {
        let look = || {
            let (unwatched, mut tables) = (AtomicU64::new(0), Vec::new());
            // Reading its rows will say what is wrong with it.
            let Ok(mut lines) = self.lines(&unwatched) else { return tables };
            lines.impatient = false;
            while lines.advance().unwrap_or(false) {
                tables.extend(recorded::table_of_header(lines.line()));
            }
            tables
        };
        self.headers.get_or_init(look).contains(&table)
    }

    /// False if it is plain or gzipped text, can be read, and has none of these words.
    pub(crate) fn may_mention(&self, words: &[String]) -> bool {
        /// Far more than a day's events.
        const MOST_BYTES: u64 = 16 << 20;
        let read = || {
            let (mut text, unwatched) = (Vec::with_capacity(64 << 10), AtomicU64::new(0));
            let opened = self.open().ok()??;
            self.text(&opened, &unwatched).ok()?.take(MOST_BYTES).read_to_end(&mut text).ok()?;
            Some(text).filter(|text| (text.len() as u64) < MOST_BYTES)
        };
        let has_any =
            |text: Vec<u8>| words.iter().any(|it| memmem::find(&text, it.as_bytes()).is_some());
        self.is_parquet() || read().is_none_or(has_any)
    }

    pub(super) fn learn_tables(&self, mut tables: Vec<Table>) {
        tables.sort();
        tables.dedup();
        let _ = self.headers.set(tables);
    }

    pub(super) fn learned_tables(&self) -> &[Table] {
        self.headers.get().map_or(&[], Vec::as_slice)
    }

    pub fn is_another_tools(&self) -> bool {
        self.survey.as_ref().is_some_and(|survey| survey.is_another_tools)
    }

    pub fn open_to(&self) -> OpenTo {
        self.survey.as_ref().map(|survey| survey.open_to).unwrap_or_default()
    }

    pub(super) fn lines<'a>(&self, progress: &'a AtomicU64) -> Result<LogLines<'a>> {
        Ok(LogLines::new(match self.open()? {
            Some(opened) => self.text(&opened, progress)?,
            None => Box::new(io::empty()),
        }))
    }

    /// The start of its text, or as much of that as can be unpacked.
    pub(super) fn head(&self) -> Result<Vec<u8>> {
        let (mut head, unwatched) = (Vec::new(), AtomicU64::new(0));
        if let Some(opened) = self.open()? {
            let _ = self.text(&opened, &unwatched)?.take(HEAD_BYTES).read_to_end(&mut head);
        }
        Ok(head)
    }

    /// `None` for a file that retention has deleted since it was listed.
    pub(super) fn open(&self) -> Result<Option<Arc<File>>> {
        match &self.spool {
            Some(spool) => Ok(Some(Arc::clone(spool))),
            None => Ok(open::file(&self.path)?.map(Arc::new)),
        }
    }

    pub(super) fn text<'a>(
        &self,
        opened: &Arc<File>,
        progress: &'a AtomicU64,
    ) -> Result<Box<dyn Read + 'a>> {
        let text = open::text(Counted { raw: ReadAt::new(opened, 0), progress });
        text.map_err(|error| open::cannot_read(&self.path, &error))
    }
}
