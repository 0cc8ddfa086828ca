//! Writes `<table>/date=<day>/<host>.parquet`, one whole file at a time.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::DateTime;
use history::export::parquet;
use history::export::runs::{Gathering, Run, Runs, merged};
use history::output::{Inputs, Output, cannot_write};
use history::source::{Logs, Options, WarningKind};
use history::spool::Spool;
use indicatif::ProgressBar;
use model::file_name::{NULL_PARTITION, is_host_character};
use model::periods::DAY;
use model::rows::Row;

use crate::cmd::warn;

pub struct Tree<'a> {
    pub root: &'a Path,
    pub inputs: &'a Inputs,
    pub scratch: &'a Path,
    pub progress: &'a ProgressBar,
}

impl Tree<'_> {
    pub fn write<R: Row>(&self, runs: &Runs<'_>) -> Result<()> {
        let mut runs: Vec<_> = runs.of(R::TABLE).collect();
        runs.sort_by_key(|run| (run.day, &run.host));
        for runs in runs.chunk_by(|a, b| (a.day, &a.host) == (b.day, &b.host)) {
            let Run { day, host, .. } = runs[0];
            let day = day.and_then(|day| DateTime::from_timestamp_millis(day * DAY));
            let day = day.map_or(NULL_PARTITION.to_owned(), |day| day.date_naive().to_string());
            let directory = self.root.join(R::TABLE.name()).join(format!("date={day}"));
            let path = directory.join(file_name(if host.is_empty() { "unknown" } else { host }));
            fs::create_dir_all(&directory).with_context(|| cannot_write(&directory))?;
            let mut out = Output::create(&path, self.inputs)?;
            let rows = merged::<R>(runs.iter().copied()).inspect(|_| self.progress.inc(1));
            let written = match path.exists() {
                true => self.write_with_existing(rows, &path, &mut out),
                false => parquet::write(&mut out, rows),
            };
            written.and_then(|()| Ok(out.commit()?)).with_context(|| cannot_write(&path))?;
        }
        Ok(())
    }

    /// The tree may be the only copy of what the file has. So it is read together with the new rows,
    /// as any two sources are: each time counts once, from the finer one.
    fn write_with_existing<R: Row>(
        &self,
        rows: impl Iterator<Item = Result<R>>,
        existing: &Path,
        out: &mut Output,
    ) -> Result<()> {
        let mut new = tempfile::Builder::new()
            .prefix(".gpulogd")
            .suffix(".parquet")
            .tempfile_in(self.scratch)?;
        parquet::write(&mut new, rows)?;
        let spool = Spool::packed_in(self.scratch);
        let gathering = Gathering { tables: &[R::TABLE], steps: None, keeps: &|_| true, spool };
        let read = |paths: &[&Path]| {
            let logs = Logs::find(
                &paths.iter().map(|it| it.to_path_buf()).collect::<Vec<_>>(),
                Options::default(),
            )?;
            let runs = logs.fold(|| Runs::new(&gathering))?;
            anyhow::Ok((runs, logs.warnings().iter().all(|it| it.kind != WarningKind::Loss)))
        };
        let (runs, is_whole) = match read(&[new.path(), existing]) {
            Ok(both) => both,
            Err(_) => (read(&[new.path()])?.0, false),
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
        parquet::write(out, merged::<R>(runs.of(R::TABLE)))
    }
}

/// A host comes from a log's cell, so it may hold anything, `../` included.
fn file_name(host: &str) -> String {
    let mut name = String::new();
    for byte in host.bytes() {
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
