//! The open file of each table, and rotation.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};

use super::backlog::{BatchOutline, WriteBatch};
use super::file_mode::FileMode;
use super::segment::{self, Segment};
use super::settings::StoreSettings;
use super::shared::SharedStore;
use crate::store::lock::Lock;
use model::event::Event;
use model::event::details::{Repair, WriteFailure};
use model::file_name::FileName;
use model::rows::Table;

pub struct Files {
    shared: Arc<SharedStore>,
    pub lock: Lock,
    open: BTreeMap<Table, Segment>,
    latest_names: BTreeMap<Table, FileName>,
    has_new_names: bool,
    is_sync_failing: bool,
    /// A file has been closed since this was last taken.
    pub has_rotated: bool,
}

impl Files {
    pub fn new(shared: Arc<SharedStore>, lock: Lock) -> Self {
        Self {
            shared,
            lock,
            open: BTreeMap::new(),
            latest_names: BTreeMap::new(),
            has_new_names: true,
            is_sync_failing: false,
            has_rotated: false,
        }
    }

    /// If one table needs a new file for this interval, all of them start one. Their files then
    /// cover the same time, and retention can delete them together.
    pub fn make_room_for(&mut self, interval: &[BatchOutline], settings: &StoreSettings) {
        let is_refused = |batch: &BatchOutline| {
            self.open.get(&batch.table).is_some_and(|segment| !segment.accepts(*batch, settings))
        };
        if interval.iter().any(is_refused) {
            self.close_each(|table, segment| table != Table::Events && segment.mend().is_ok());
        }
    }

    /// Writes all of `batch` or none of it.
    pub fn append(&mut self, batch: &WriteBatch, settings: &StoreSettings) -> Result<()> {
        if batch.table == Table::Gpus {
            self.close_expired(batch.start, settings);
        }
        if let Some(segment) = self.open.get_mut(&batch.table) {
            if segment.is_in_place() {
                segment.mend()?;
                if segment.accepts(batch.outline(), settings) {
                    match segment.append(batch) {
                        // A limit on file size is no reason to stop.
                        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                            segment.mend()?
                        }
                        result => return Ok(result?),
                    }
                }
            } else {
                let file = segment.name.clone();
                self.shared.log(Event::FileRepaired { file, repair: Repair::StartedAnew });
            }
            self.close(batch.table);
        }
        self.create(batch, settings.file_mode)
    }

    /// Also closes the files of tables that have gone quiet, so that they can be tidied.
    pub fn close_expired(&mut self, at: DateTime<Utc>, settings: &StoreSettings) {
        self.close_each(|_, segment| segment.has_expired(at, settings));
    }

    /// Except one that a failed write has left torn.
    pub fn close_all(&mut self) {
        self.close_each(|_, segment| segment.mend().is_ok());
    }

    /// `gpus` is last, since retention takes a span of time to be over once that file is closed.
    fn close_each(&mut self, should_close: impl Fn(Table, &mut Segment) -> bool) {
        for table in Table::ALL.into_iter().rev() {
            if self.open.get_mut(&table).is_some_and(|segment| should_close(table, segment)) {
                self.close(table);
            }
        }
    }

    fn close(&mut self, table: Table) {
        if let Some(mut segment) = self.open.remove(&table) {
            self.report_sync(segment.sync());
            self.shared.lock().open_files.remove(&table);
            self.has_rotated = true;
        }
    }

    fn create(&mut self, batch: &WriteBatch, mode: FileMode) -> Result<()> {
        self.keep_lock()?;
        let SharedStore { dir, host, .. } = &*self.shared;
        let name = segment::free_name(
            dir,
            host,
            batch.table,
            batch.start,
            self.latest_names.get(&batch.table),
        );
        // Before the file exists, so that tidying can never take it for a closed one.
        self.shared.lock().open_files.insert(batch.table, name.clone());
        let segment = Segment::create(dir, name.clone(), batch, mode)
            .with_context(|| format!("cannot create {name}"))?;
        self.open.insert(batch.table, segment);
        self.latest_names.insert(batch.table, name);
        self.has_new_names = true;
        Ok(())
    }

    /// Makes the directory and the lock again if they were deleted or moved.
    pub fn keep_lock(&mut self) -> Result<()> {
        if !self.lock.is_in_place() {
            let mode = self.shared.lock().settings.file_mode;
            mode.create_directories(&self.shared.dir)?;
            self.lock = Lock::acquire(&self.shared.dir, &self.shared.host)?;
        }
        Ok(())
    }

    pub fn sync(&mut self) {
        let mut result = self.open.values_mut().map(Segment::sync).fold(Ok(()), Result::and);
        if std::mem::take(&mut self.has_new_names) {
            result = result.and(self.lock.sync());
            // Some file systems cannot sync a directory.
            let _ = File::open(&self.shared.dir).and_then(|dir| dir.sync_all());
        }
        self.report_sync(result);
    }

    fn report_sync(&mut self, result: io::Result<()>) {
        let was_failing = self.is_sync_failing;
        self.is_sync_failing = result.is_err();
        if let Err(error) = result
            && !was_failing
        {
            let (dir, error) = (self.shared.dir.clone(), error.to_string());
            self.shared.log(Event::WriteFailed { failure: WriteFailure::Sync { dir, error } });
        }
    }
}
