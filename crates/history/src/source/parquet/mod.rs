//! Reads Parquet: gpulogd's exports, and what other programs have made of them.

mod chunk;
mod coerce;
mod dictionary;
mod pages;
pub mod paths;
mod row_group;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

pub use self::row_group::RowGroupReader;
use self::row_group::TIMES;
use super::file::LogFile;
use super::warning::Warnings;
use crate::filter::Filter;
use crate::panics;
use crate::parquet_notes::{CHECKSUMS_KEY, FORMAT_KEY, WRITER, checksum, checksum_at};
use crate::source::ColumnSet;
use crate::source::import::{HeaderOf, table_of_names};
use model::block::time_of_micros;
use model::rows::Table;

pub const UNKNOWN_TABLE: &str = "not a table that this release knows";

/// Why a Parquet file gives no rows.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("{0}")]
    Damaged(String),
    #[error("it lacks the column timestamp or interval_start")]
    Untimed,
    #[error("{UNKNOWN_TABLE}")]
    UnknownTable,
    #[error("its columns are not those of a table of gpulogd's")]
    NotALog,
}

pub fn has_magic(file: &File) -> bool {
    let mut start = [0; 4];
    file.read_exact_at(&mut start, 0).is_ok() && start == *b"PAR1"
}

/// `None`, with a warning, if it gives no rows. An error if the user named one that is no log.
pub fn open(file: &LogFile, warnings: &Warnings) -> Result<Option<ParquetFile>> {
    let Some(opened) = file.open()? else { return Ok(None) };
    match ParquetFile::open(opened, &file.path) {
        Ok(parquet) => return Ok(Some(parquet)),
        Err(why @ (Unusable::NotALog | Unusable::Untimed)) if file.named => {
            let path = file.path.display();
            bail!("cannot read {path}: {why}; Parquet must come from gpulogd export");
        }
        Err(why @ (Unusable::Damaged(_) | Unusable::Untimed)) => {
            warnings.loss(&file.path, format!("skipped: {why}"));
        }
        Err(why) => warnings.note(&file.path, format!("skipped: {why}")),
    }
    Ok(None)
}

#[derive(Debug)]
pub struct ParquetFile {
    file: Arc<File>,
    size: u64,
    footer: ParquetMetaData,
    pub table: Table,
    /// Columns that its path gives, as in `host=node1/`. Programs leave those out of the file.
    partitions: Vec<(String, String)>,
}

impl ParquetFile {
    fn open(file: Arc<File>, path: &Path) -> Result<Self, Unusable> {
        let size = file.metadata().map_err(|error| Unusable::Damaged(error.to_string()))?.len();
        let options = ParquetMetaDataOptions::new()
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
        let footer = guarded(|| Ok(reader.parse_and_finish(&*file)?));
        let footer = footer.map_err(|_| {
            Unusable::Damaged(
                "its end is missing or damaged, as in a copy that was cut short".into(),
            )
        })?;
        let columns = footer.file_metadata().schema_descr().columns();
        let mut names: Vec<_> = columns.iter().map(|column| column.path().string()).collect();
        let mut partitions = paths::partitions(path);
        partitions.retain(|(name, _)| name != paths::DAY_KEY && !names.contains(name));
        names.extend(partitions.iter().map(|(name, _)| name.clone()));
        let table = match table_of_names(&names, path, None) {
            HeaderOf::Known(table) => table,
            HeaderOf::UnknownTable => return Err(Unusable::UnknownTable),
            HeaderOf::SomethingElse => return Err(Unusable::NotALog),
        };
        let file = Self { file, size, footer, table, partitions };
        if file.leaf("timestamp").is_none() || file.leaf(table.start_column()).is_none() {
            return Err(Unusable::Untimed);
        }
        Ok(file)
    }

    pub fn row_groups(&self) -> usize {
        self.footer.num_row_groups()
    }

    /// A row group's share of the file's bytes.
    pub fn size_of(&self, group: usize) -> u64 {
        let rows = self.footer.file_metadata().num_rows().max(1);
        let share = self.footer.row_group(group).num_rows() as f64 / rows as f64;
        (self.size as f64 * share.min(1.0)) as u64
    }

    /// The earliest start and the latest end of its rows, if the footer has them.
    pub fn span(&self) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
        let mut span = None;
        for group in 0..self.row_groups() {
            let (start, _) = self.time_bounds(group, self.table.start_column())?;
            let (_, end) = self.time_bounds(group, "timestamp")?;
            let (first, last) = span.unwrap_or((start, end));
            span = Some((start.min(first), end.max(last)));
        }
        span
    }

    /// When its first row starts.
    pub fn first_start(&self) -> Option<DateTime<Utc>> {
        self.footer.row_groups().first()?;
        let mut reader = RowGroupReader::new(self, 0, &ColumnSet::of(&Table::ALL)).ok()?;
        reader.next_block().ok()??.row(0).time_at(self.table.common().start)
    }

    /// pyarrow keeps our notes when it writes a file again, so the writer's name decides.
    pub fn is_our_export(&self) -> bool {
        let writer = self.footer.file_metadata().created_by().unwrap_or_default();
        let is_first_release = writer.starts_with("parquet-rs") && self.note(FORMAT_KEY).is_some();
        writer.starts_with(WRITER) || is_first_release
    }

    fn note(&self, key: &str) -> Option<&str> {
        let notes = self.footer.file_metadata().key_value_metadata()?;
        notes.iter().find(|note| note.key == key)?.value.as_deref()
    }

    /// A column's bytes in a row group. Fails if they are not those that `export` wrote.
    fn read_chunk(&self, group: usize, leaf: usize) -> Result<Bytes> {
        let columns = self.footer.row_group(group).columns();
        let (start, length) = columns[leaf].byte_range();
        ensure!(start.saturating_add(length) <= self.size, "it reaches past the end of the file");
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        let writer = self.footer.file_metadata().created_by().unwrap_or_default();
        if let Some(checksums) = self.note(CHECKSUMS_KEY).filter(|_| writer.starts_with(WRITER)) {
            let written = checksum_at(checksums, group * columns.len() + leaf);
            ensure!(Some(checksum(&bytes)) == written, "its checksum is wrong");
        }
        Ok(bytes.into())
    }

    /// The host of all its rows, if the footer or the path shows that there is only one.
    pub fn only_host(&self) -> Option<&str> {
        let first = self.only_host_of(0)?;
        let is_only = (1..self.row_groups()).all(|group| self.only_host_of(group) == Some(first));
        if is_only { Some(first) } else { None }
    }

    /// False if the footer shows that no row of the group passes.
    pub fn may_pass(&self, group: usize, filter: &Filter) -> bool {
        let starts = self.time_bounds(group, self.table.start_column());
        starts.is_none_or(|(first, last)| filter.range.meets(first, last))
            && self.only_host_of(group).is_none_or(|host| filter.accepts_host(host))
    }

    fn only_host_of(&self, group: usize) -> Option<&str> {
        let Some(leaf) = self.leaf("host") else { return self.partition("host") };
        chunk::only_text(self.footer.row_groups().get(group)?.columns().get(leaf)?)
    }

    fn time_bounds(&self, group: usize, name: &str) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
        let chunk = self.footer.row_group(group).columns().get(self.leaf(name)?)?;
        chunk::time_unit(chunk.column_descr())?;
        let (lowest, highest) = chunk::bounds(chunk)?;
        if !TIMES.contains(&lowest) || !TIMES.contains(&highest) {
            return None;
        }
        Some((time_of_micros(lowest)?, time_of_micros(highest)?))
    }

    /// The position of a column among the file's.
    fn leaf(&self, name: &str) -> Option<usize> {
        let columns = self.footer.file_metadata().schema_descr().columns();
        columns.iter().position(|column| match column.path().parts() {
            [only] => only.eq_ignore_ascii_case(name),
            _ => false,
        })
    }

    fn partition(&self, name: &str) -> Option<&str> {
        self.partitions.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// The parquet crate panics on some damaged files, which must cost no more than the file.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    panics::caught(decode).map_err(|_| anyhow!("it cannot be decoded"))?
}
