//! Writes `<table>/date=<day>/<host>.parquet`, each file whole or not at all.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{fs, iter, thread};

use anyhow::{Context, Result};
use chrono::DateTime;
use history::export::chunks::{Chunk, Chunks, Gathering};
use history::export::merge::{Batch, merged};
use history::export::parquet;
use history::output::{Inputs, Output, cannot_write};
use history::source::{Logs, Options, WarningKind};
use indicatif::ProgressBar;
use model::file_name::{NULL_PARTITION, is_host_character};
use model::periods::DAY;
use model::rows::Table;

use super::counted;
use crate::cmd::warn;

/// All cores encode a file's columns, so these only keep them busy while one file waits for the disk.
const FILES_AT_ONCE: usize = 4;

pub struct Tree<'a> {
    pub root: &'a Path,
    pub inputs: &'a Inputs,
    pub scratch: &'a Path,
    pub progress: &'a ProgressBar,
}

impl Tree<'_> {
    pub fn write(&self, chunks: &Chunks<'_>) -> Result<()> {
        // Hosts whose files could be one and the same, as where a disk ignores case, take turns.
        let mut by_file = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for chunk in &chunks.all {
            let file = (chunk.table as usize, chunk.day, file_name(&chunk.host).to_lowercase());
            by_file.entry(file).or_default().entry(&chunk.host).or_default().push(chunk);
        }
        let (waiting, failure) = (Mutex::new(by_file.values()), OnceLock::new());
        let next = || waiting.lock().ok()?.next().filter(|_| failure.get().is_none());
        let work = || {
            for chunks in iter::from_fn(next).flat_map(BTreeMap::values) {
                if let Err(error) = self.write_file(chunks) {
                    failure.get_or_init(|| error);
                }
            }
        };
        thread::scope(|threads| (0..FILES_AT_ONCE).for_each(|_| _ = threads.spawn(work)));
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The chunks are of one table, day and host.
    fn write_file(&self, chunks: &[&Chunk]) -> Result<()> {
        let Chunk { table, day, host, .. } = chunks[0];
        let day = day.and_then(|day| DateTime::from_timestamp_millis(day * DAY));
        let day = day.map_or(NULL_PARTITION.to_owned(), |day| day.date_naive().to_string());
        let directory = self.root.join(table.name()).join(format!("date={day}"));
        let path = directory.join(file_name(host));
        fs::create_dir_all(&directory).with_context(|| cannot_write(&directory))?;
        let mut out = Output::create(&path, self.inputs)?;
        let mut batches = counted(merged(chunks.iter().copied()), self.progress);
        let written = match path.exists() {
            true => self.write_with_existing(*table, &mut batches, &path, &mut out),
            false => parquet::write(&mut out, *table, &mut batches),
        };
        written.and_then(|()| Ok(out.commit()?)).with_context(|| cannot_write(&path))
    }

    /// The tree may be the only copy of what the file has. So it is read together with the new rows,
    /// as any two sources are: each time counts once, from the finer one.
    fn write_with_existing(
        &self,
        table: Table,
        batches: &mut dyn Iterator<Item = Result<Batch>>,
        existing: &Path,
        out: &mut Output,
    ) -> Result<()> {
        let mut new = tempfile::Builder::new()
            .prefix(".gpulogd")
            .suffix(".parquet")
            .tempfile_in(self.scratch)?;
        parquet::write(&mut new, table, batches)?;
        // A reading holds whole files in memory, so only one goes on at a time.
        static READING: Mutex<()> = Mutex::new(());
        let read = |paths: &[PathBuf]| {
            let _turn = READING.lock();
            let (logs, tables) = (Logs::find(paths, Options::default())?, [table]);
            let gathering = Gathering::new(&tables, &logs, self.scratch);
            let chunks = logs.fold(|| Chunks::new(&gathering))?.all;
            anyhow::Ok((chunks, logs.warnings().iter().all(|it| it.kind != WarningKind::Loss)))
        };
        let (chunks, is_whole) = match read(&[new.path().into(), existing.into()]) {
            Ok(both) => both,
            Err(_) => (read(&[new.path().into()])?.0, false),
        };
        if !is_whole {
            let name = existing.file_name().unwrap_or_default().display();
            let aside = tempfile::Builder::new()
                .prefix(&format!(".{name}."))
                .suffix(".damaged")
                .disable_cleanup(true)
                .make_in(existing.parent().unwrap_or(self.root), |aside| {
                    fs::hard_link(existing, aside).or_else(|_| fs::copy(existing, aside).map(drop))
                })?;
            let (existing, aside) = (existing.display(), aside.path().display());
            self.progress.suspend(|| {
                warn(format_args!(
                    "{existing} could not be read in full, so a copy of it is kept as {aside}"
                ));
            });
        }
        parquet::write(out, table, &mut merged(chunks.iter()))
    }
}

/// A host comes from a log's cell, so it may hold anything, `../` included.
fn file_name(host: &str) -> String {
    let mut name = String::new();
    for byte in if host.is_empty() { "unknown" } else { host }.bytes() {
        // Readers pass over files whose names start with a dot or an underscore.
        let hides = name.is_empty() && matches!(byte, b'.' | b'_');
        if is_host_character(byte.into()) && !hides {
            name.push(byte.into());
        } else {
            let _ = write!(name, "%{byte:02X}");
        }
    }
    name + ".parquet"
}
