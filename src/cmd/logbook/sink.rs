//! Where the logbook's rows go: to the log files, or with `--stdout` to standard output.

use std::io;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::config::Config;
use crate::store::write::{RowStream, Store, StoreSettings, WriteBatch, WriterTasks};
use model::event::Event;
use model::state::WriteHealth;

pub enum RowSink {
    Files(Store),
    Stdout(RowStream),
}

impl RowSink {
    pub fn open(config: &Config) -> Result<Self> {
        Ok(match config.stdout.clone() {
            Some(printed) => Self::Stdout(RowStream::open(printed)?),
            None => Self::Files(Store::open(&config.log_dir, &config.host, config.store.clone())?),
        })
    }

    pub fn configure(&self, settings: StoreSettings) {
        if let Self::Files(store) = self {
            store.configure(settings);
        }
    }

    pub fn submit(
        &self,
        batches: Vec<WriteBatch>,
        tasks: WriterTasks,
        retention_time: DateTime<Utc>,
    ) {
        match self {
            Self::Files(store) => store.submit(batches, tasks, retention_time),
            Self::Stdout(stream) => stream.submit(batches),
        }
    }

    pub fn take_events(&self) -> Vec<Event> {
        match self {
            Self::Files(store) => store.take_events(),
            Self::Stdout(stream) => stream.take_events(),
        }
    }

    /// Why it can take no more. A disk may recover, so files never give one.
    pub fn take_error(&self) -> Option<io::Error> {
        match self {
            Self::Files(_) => None,
            Self::Stdout(stream) => stream.take_error(),
        }
    }

    pub fn health(&self) -> WriteHealth {
        match self {
            Self::Files(store) => store.health(),
            Self::Stdout(stream) => stream.health(),
        }
    }

    pub fn settle(&self, patience: Duration) -> bool {
        match self {
            Self::Files(store) => store.settle(patience),
            Self::Stdout(stream) => stream.settle(patience),
        }
    }

    /// Says how many rows could not be written.
    pub fn close(self, patience: Duration) -> u64 {
        match self {
            Self::Files(store) => store.close(patience),
            Self::Stdout(stream) => stream.close(patience),
        }
    }
}
