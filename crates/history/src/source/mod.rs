//! Finds log files and reads them back as rows. What the recorder did not write goes to `import`.

mod accounts;
mod cuts;
mod estimates;
mod extent;
mod file;
mod find;
pub mod import;
mod line_batch;
mod log_lines;
mod open;
mod options;
mod outranked;
mod parquet;
mod parquet_rows;
mod plain;
mod reader;
mod recorded;
mod samples;
mod sections;
mod share_out;
mod subset;
mod warning;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use rayon::prelude::*;

pub use self::accounts::account_map;
pub use self::file::LogFile;
pub use self::options::Options;
pub use self::parquet::ParquetFile;
use self::reader::FileReader;
pub use self::warning::Warning;
use self::warning::Warnings;
use crate::filter::Filter;
use crate::fold::{ColumnSet, Fold};
use model::zone::Zone;

/// Each has its own buffers, and this many keep a report under 32 MiB on a machine of any size.
const MOST_WORKERS: usize = 32;

/// A set of log files. Every way of reading it applies the filter, and may be repeated.
pub struct Logs {
    /// Those that may hold rows that pass the filter, each once.
    files: Vec<LogFile>,
    /// Files that the filter rules out.
    passed_over: Vec<LogFile>,
    options: Options,
    warnings: Warnings,
    bytes_read: AtomicU64,
    /// What it was found with, if some file is known by samples alone.
    sampled_from: Option<(Vec<PathBuf>, Options)>,
}

impl Logs {
    pub fn find(paths: &[PathBuf], options: Options) -> Result<Self> {
        crate::source::import::check_given(&options.hints.columns)?;
        let warnings = Warnings::default();
        let (files, passed_over) = find::files(paths, &options, &warnings)?;
        let is_sampled = files.iter().any(LogFile::is_sampled);
        let sampled_from = is_sampled.then(|| (paths.to_vec(), options.clone()));
        Ok(Self {
            files,
            passed_over,
            options,
            warnings,
            bytes_read: AtomicU64::new(0),
            sampled_from,
        })
    }

    /// Every file that was found, whatever the filter.
    pub fn all_files(&self) -> impl Iterator<Item = &LogFile> {
        self.files.iter().chain(&self.passed_over)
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

    /// Reads on every core, each into a fold from `start`, and merges those.
    pub fn fold<F: Fold>(&self, start: impl Fn() -> F + Sync) -> Result<F> {
        let mut total = start();
        let cores = rayon::current_num_threads().min(MOST_WORKERS);
        let files =
            share_out::among(cores, self.holding(total.wanted()).collect(), &self.warnings)?;
        let taken = AtomicUsize::new(0);
        let work = |_| {
            let mut fold = start();
            self.read_into(&mut fold, &files, &taken).map(|()| fold)
        };
        let workers = (0..cores.min(files.len())).into_par_iter();
        let folds: Vec<F> = workers.map(work).collect::<Result<_>>()?;
        folds.into_iter().for_each(|fold| total.merge(fold));
        Ok(total)
    }

    /// On one core, so that each file's rows come in order.
    pub fn fold_in_order<F: Fold>(&self, mut fold: F) -> Result<F> {
        for file in self.holding(fold.wanted()) {
            self.reader().fold(file, self.filter(), &mut fold)?;
        }
        Ok(fold)
    }

    /// Takes the next file that no other core has `taken`, until there is none.
    fn read_into(
        &self,
        fold: &mut dyn Fold,
        files: &[Cow<'_, LogFile>],
        taken: &AtomicUsize,
    ) -> Result<()> {
        while !fold.is_full()
            && let Some(file) = files.get(taken.fetch_add(1, Relaxed))
        {
            let read = self.reader().fold(file, self.filter(), fold);
            read.inspect_err(|_| taken.store(files.len(), Relaxed))?;
        }
        Ok(())
    }

    fn reader(&self) -> FileReader<'_> {
        let Self { options, warnings, bytes_read, .. } = self;
        FileReader { hints: &options.hints, warnings, progress: bytes_read }
    }

    fn holding(&self, wanted: ColumnSet) -> impl Iterator<Item = &LogFile> {
        let holds = move |file: &&LogFile| file.tables.iter().any(|&table| wanted.has_table(table));
        self.files.iter().filter(holds)
    }
}
