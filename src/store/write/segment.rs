//! One open log file. It only ever holds whole rows.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use chrono::{DateTime, SubsecRound, Utc};

use super::backlog::{BatchOutline, WriteBatch};
use super::file_mode::FileMode;
use super::settings::StoreSettings;
use crate::store::listing::temporary_path;
use model::csv_line;
use model::file_name::FileName;
use model::rows::Table;

/// Spreadsheets stop a little after this many lines.
const ROW_LIMIT: u64 = 1_000_000;

pub struct Segment {
    pub name: FileName,
    path: PathBuf,
    file: File,
    inode: u64,
    mode: FileMode,
    length: u64,
    rows: u64,
    latest: DateTime<Utc>,
    /// A failed write has left bytes after `length` that could not be cut off yet.
    is_torn: bool,
    is_synced: bool,
}

/// The first name for rows from `start` on that is free both plain and gzipped.
pub fn free_name(
    dir: &Path,
    host: &str,
    table: Table,
    start: DateTime<Utc>,
    previous: Option<&FileName>,
) -> FileName {
    let start = start.trunc_subsecs(0);
    // Retention may have freed an earlier number, which would then sort out of order.
    let sequence = match previous {
        Some(name) if name.start == start => name.sequence + 1,
        _ => 1,
    };
    let mut name = FileName { table, host: host.to_owned(), start, sequence, gzipped: false };
    let is_taken = |name: &FileName| {
        let paths = [
            dir.join(name.to_string()),
            dir.join(name.with_gzip(true).to_string()),
            temporary_path(dir, name),
        ];
        paths.iter().any(|path| path.symlink_metadata().is_ok())
    };
    while is_taken(&name) {
        name.sequence += 1;
    }
    name
}

/// Gives a finished temporary file its name, unless that is taken.
pub fn publish(temporary: &Path, path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;
    match renameat_with(CWD, temporary, CWD, path, RenameFlags::NOREPLACE) {
        // NFS and old kernels lack the flag. The lock keeps other recorders off this name.
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) if path.symlink_metadata().is_err() => {
            fs::rename(temporary, path)
        }
        result => Ok(result?),
    }
}

impl Segment {
    /// The file appears with its header and first rows, so no reader ever sees it without.
    pub fn create(
        dir: &Path,
        name: FileName,
        batch: &WriteBatch,
        mode: FileMode,
    ) -> io::Result<Self> {
        let (temporary, path) = (temporary_path(dir, &name), dir.join(name.to_string()));
        let contents = [csv_line::header_of(batch.table).as_bytes(), &batch.lines].concat();
        let mut file = mode.create(&temporary)?;
        let mut fill_and_publish = || {
            file.write_all(&contents)?;
            let inode = file.metadata()?.ino();
            publish(&temporary, &path)?;
            io::Result::Ok(inode)
        };
        let inode = fill_and_publish().inspect_err(|_| drop(fs::remove_file(&temporary)))?;
        let length = contents.len() as u64;
        Ok(Self {
            name,
            path,
            file,
            inode,
            mode,
            length,
            rows: batch.rows,
            latest: batch.start,
            is_torn: false,
            is_synced: false,
        })
    }

    pub fn has_expired(&self, at: DateTime<Utc>, settings: &StoreSettings) -> bool {
        !self.is_torn && at >= settings.rotate.next_after(self.latest)
    }

    pub fn accepts(&self, batch: BatchOutline, settings: &StoreSettings) -> bool {
        // After the clock steps back, a new file keeps each one in order.
        let earliest = if batch.table == Table::Events { self.name.start } else { self.latest };
        batch.start >= earliest
            && self.mode == settings.file_mode
            && !self.has_expired(batch.start, settings)
            && self.length + batch.bytes <= settings.max_file_size.0
            && self.rows + batch.rows < ROW_LIMIT
    }

    /// False if someone has deleted, moved, replaced or truncated it.
    pub fn is_in_place(&self) -> bool {
        let Ok(found) = fs::symlink_metadata(&self.path) else { return false };
        let is_same = found.ino() == self.inode;
        if is_same && found.len() == 0 {
            let _ = fs::remove_file(&self.path);
        }
        is_same && (found.len() == self.length || self.is_torn)
    }

    pub fn append(&mut self, batch: &WriteBatch) -> io::Result<()> {
        if let Err(error) = self.file.write_all_at(&batch.lines, self.length) {
            self.is_torn = true;
            let _ = self.mend();
            return Err(error);
        }
        self.length += batch.lines.len() as u64;
        self.rows += batch.rows;
        self.latest = self.latest.max(batch.start);
        self.is_synced = false;
        Ok(())
    }

    pub fn mend(&mut self) -> io::Result<()> {
        if self.is_torn {
            self.file.set_len(self.length)?;
            self.is_torn = false;
        }
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.is_synced {
            return Ok(());
        }
        self.is_synced = true;
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::write::Retention;
    use model::calendar::{Calendar, DAY};
    use model::units::Bytes;

    fn batch(start: &str, rows: u64) -> WriteBatch {
        let start = format!("2026-03-{start}Z").parse().unwrap();
        WriteBatch { table: Table::Gpus, start, end: start, rows, lines: b"row\n".to_vec() }
    }

    #[test]
    fn a_file_takes_its_own_days_rows_in_order_and_within_the_limits() {
        let dir = tempfile::tempdir().unwrap();
        let first = batch("28T12:00:00", 8);
        let segment = Segment::create(
            dir.path(),
            free_name(dir.path(), "h", Table::Gpus, first.start, None),
            &first,
            FileMode::Default,
        )
        .unwrap();
        let with_two_rows = csv_line::header_of(Table::Gpus).len() as u64 + 8;
        let mut settings = StoreSettings {
            file_mode: FileMode::Default,
            rotate: Calendar::Every(DAY),
            max_file_size: Bytes(with_two_rows),
            retention: Retention::default(),
        };
        assert!(segment.accepts(batch("28T23:59:59.999", 8).outline(), &settings));
        assert!(!segment.accepts(batch("29T00:00:00", 8).outline(), &settings));
        assert!(!segment.accepts(batch("28T11:59:59", 8).outline(), &settings));
        assert!(!segment.accepts(batch("28T13:00:00", ROW_LIMIT - 8).outline(), &settings));
        settings.max_file_size = Bytes(with_two_rows - 1);
        assert!(!segment.accepts(batch("28T13:00:00", 8).outline(), &settings));
    }

    #[test]
    fn a_time_that_recurs_overwrites_nothing() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("gpus-h-20260328T120000Z.csv.gz"), "").unwrap();
        std::os::unix::fs::symlink("nowhere", dir.path().join("gpus-h-20260328T120000Z_2.csv"))
            .unwrap();
        let name = free_name(dir.path(), "h", Table::Gpus, batch("28T12:00:00.5", 1).start, None);
        assert_eq!(name.to_string(), "gpus-h-20260328T120000Z_3.csv");
    }
}
