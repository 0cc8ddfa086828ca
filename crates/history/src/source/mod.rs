//! Finds log files, and decodes each into blocks of typed columns.
//!
//! [`Logs::find`] lists the files and rules out those that the filter cannot need. [`Decoder`] then
//! reads one: as Parquet, as the recorder wrote it, or else through [`import`], which knows other
//! tools' logs and what spreadsheets do to ours. Nothing here looks at two files' rows together.

mod columns;
mod cuts;
mod decode;
mod estimates;
mod file;
mod find;
pub mod import;
mod line_reader;
mod log_lines;
mod open;
mod parquet;
mod plain;
mod recorded;
mod stretch;
pub(crate) mod tail;
mod warning;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use model::range::Range;
use model::rows::Table;
use model::zone::Zone;

pub use self::columns::ColumnSet;
pub(crate) use self::decode::{Decoded, Decoder};
pub use self::file::LogFile;
use self::import::Hints;
pub use self::import::account_map;
pub(crate) use self::open::cannot_read;
pub(crate) use self::warning::Warnings;
pub use self::warning::{Warning, WarningKind};
use crate::filter::Filter;

pub const HOW_TO_START: &str = "to start recording, run: nohup gpulogd --interval 60s &";

/// What the user asks of a reading.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub filter: Filter,
    pub hints: Hints,
    /// The file or tree that the command writes. Its Parquet is read only if it is named.
    pub output: Option<PathBuf>,
}

/// A set of log files. [`Logs::fold`] reads them under the filter, as often as it is called.
pub struct Logs {
    /// Those that may hold rows that pass the filter, each once.
    files: Vec<LogFile>,
    /// Files that the filter rules out.
    passed_over: Vec<LogFile>,
    options: Options,
    pub(crate) warnings: Warnings,
    bytes_read: AtomicU64,
    /// Files that a reading has shown not to be what their names say, or to hold copies.
    pub(crate) suspects: Mutex<HashSet<PathBuf>>,
}

impl Logs {
    pub fn find(paths: &[PathBuf], options: Options) -> Result<Self> {
        import::check_given(&options.hints.columns)?;
        let warnings = Warnings::default();
        let (files, passed_over) = find::files(paths, &options, &warnings)?;
        let (bytes_read, suspects) = Default::default();
        Ok(Self { files, passed_over, options, warnings, bytes_read, suspects })
    }

    /// Some files, under another filter. What is amiss in them is not added to these logs' warnings.
    pub fn subset(&self, files: impl IntoIterator<Item = LogFile>, filter: Filter) -> Self {
        let (warnings, bytes_read, suspects) = Default::default();
        let (files, passed_over) = find::narrowed(files.into_iter().collect(), &filter);
        let options = Options { filter, ..self.options.clone() };
        Self { files, passed_over, options, warnings, bytes_read, suspects }
    }

    /// From here on, reads under a filter whose range and hosts lie within the present one's.
    pub fn narrow(&mut self, filter: Filter) {
        let (needed, passed_over) = find::narrowed(std::mem::take(&mut self.files), &filter);
        self.files = needed;
        self.passed_over.extend(passed_over);
        self.options.filter = filter;
    }

    /// Every file that was found, whatever the filter.
    pub fn all_files(&self) -> impl Iterator<Item = &LogFile> {
        self.files.iter().chain(&self.passed_over)
    }

    /// Those that the range and the hosts do not rule out.
    pub fn files_to_read(&self) -> &[LogFile] {
        &self.files
    }

    /// The files of a table that may have rows in `range`, even if the filter rules them out.
    pub fn files_of(&self, table: Table, range: Range) -> Result<Vec<LogFile>> {
        let is_needed = |file: &&LogFile| file.may_have(table) && file.may_meet(range);
        find::listed(self.all_files().filter(is_needed), &self.options)
    }

    /// Whatever the filter.
    pub fn has_table(&self, table: Table) -> bool {
        self.all_files().any(|file| file.tables.contains(&table))
            || self.all_files().any(|file| file.may_have(table) && file.has(table))
    }

    pub fn filter(&self) -> &Filter {
        &self.options.filter
    }

    pub fn zone(&self) -> Zone {
        self.options.hints.zone
    }

    /// What reading has found amiss so far. A file that is read twice warns once.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.all()
    }

    /// The bytes on disk of the files that hold the wanted tables.
    pub fn size(&self, wanted: ColumnSet) -> u64 {
        self.holding(wanted).map(|file| file.size).sum()
    }

    /// The bytes on disk read so far, by all threads.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    pub(crate) fn decoder(&self) -> Decoder<'_> {
        let Self { options, warnings, bytes_read, .. } = self;
        Decoder { hints: &options.hints, filter: &options.filter, warnings, progress: bytes_read }
    }

    /// Earliest first.
    pub(crate) fn holding(&self, wanted: ColumnSet) -> impl Iterator<Item = &LogFile> {
        let tables = move || Table::ALL.into_iter().filter(move |table| wanted.has_table(*table));
        self.files.iter().filter(move |file| tables().any(|table| file.may_have(table)))
    }
}
