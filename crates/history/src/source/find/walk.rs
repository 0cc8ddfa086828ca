//! Lists the files under some paths.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, FileType};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::identify;
use crate::source::Options;
use crate::source::file::{Form, LogFile};
use crate::source::open::{self, cannot_read};
use crate::source::parquet::paths::{self, TreeFile};
use crate::source::warning::Warnings;
use model::file_name::FileName;
use model::range::Range;

pub fn all(paths: &[PathBuf], options: &Options, warnings: &Warnings) -> Result<Vec<LogFile>> {
    let mut walk = Walk {
        files: Vec::new(),
        pending: Vec::new(),
        visited: HashSet::new(),
        range: options.filter.range,
        output: options.output.as_ref().and_then(|path| fs::canonicalize(path).ok()),
        warnings,
    };
    paths.iter().try_for_each(|path| walk.named(path))?;
    while let Some(directory) = walk.pending.pop() {
        walk.directory(&directory)?;
    }
    Ok(walk.files)
}

struct Walk<'a> {
    files: Vec<LogFile>,
    pending: Vec<PathBuf>,
    /// Directories, by identity, since links can lead in circles.
    visited: HashSet<(u64, u64)>,
    range: Range,
    /// Canonical, and only if it exists.
    output: Option<PathBuf>,
    warnings: &'a Warnings,
}

impl Walk<'_> {
    fn named(&mut self, path: &Path) -> Result<()> {
        if path == Path::new("-") {
            if io::stdin().is_terminal() {
                bail!("- stands for standard input, which is a terminal: pipe a log into it");
            }
            return self.spool(Path::new("standard input"), io::stdin());
        }
        // The shell may have listed it just before it was gzipped.
        let metadata = fs::metadata(path)
            .or_else(|error| fs::metadata(open::gzipped(path)).map_err(|_| error));
        let kind = metadata.map_err(|error| cannot_read(path, &error))?.file_type();
        if kind.is_dir() {
            self.pending.push(path.to_owned());
        } else if kind.is_file() {
            self.files.push(LogFile { named: true, ..log_file(path.to_owned(), true) });
        } else if kind.is_fifo() {
            self.spool(path, File::open(path).map_err(|error| cannot_read(path, &error))?)?;
        } else {
            bail!("cannot read {}: it is not a file, a directory or a pipe", path.display());
        }
        Ok(())
    }

    fn spool(&mut self, path: &Path, mut pipe: impl Read) -> Result<()> {
        let failed = || {
            format!(
                "cannot keep {} in a temporary file: set TMPDIR to a directory with room",
                path.display()
            )
        };
        let mut spool = tempfile::tempfile().with_context(failed)?;
        let size = io::copy(&mut pipe, &mut spool).with_context(failed)?;
        self.files.push(LogFile {
            path: path.into(),
            size,
            named: true,
            spool: Some(Arc::new(spool)),
            ..LogFile::default()
        });
        Ok(())
    }

    fn directory(&mut self, directory: &Path) -> Result<()> {
        let failed = |error| cannot_read(directory, &error);
        let metadata = fs::metadata(directory).map_err(failed)?;
        if !self.visited.insert((metadata.dev(), metadata.ino())) {
            return Ok(());
        }
        let canonical = match self.output {
            Some(_) => fs::canonicalize(directory).map_err(failed)?,
            None => PathBuf::new(),
        };
        for (name, kind) in list(directory).map_err(failed)? {
            let is_output =
                self.output.as_ref().is_some_and(|it| is_written_by(it, &canonical.join(&name)));
            let path = directory.join(&name);
            let target = if kind.is_symlink() {
                fs::metadata(&path).map(|target| target.file_type())
            } else {
                Ok(kind)
            };
            match target {
                Ok(target) if target.is_dir() => self.subdirectory(path),
                // An earlier export, which this one replaces.
                Ok(_) if is_output && has_parquets_name(&path) => {}
                Ok(target) if target.is_file() => {
                    self.files.push(log_file(path, kind.is_symlink()))
                }
                Ok(_) => self.warnings.note(&path, "skipped: it is not a regular file".to_owned()),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(cannot_read(&path, &error));
                }
                Err(_) => self.warnings.note(&path, "skipped: the link leads nowhere".to_owned()),
            }
        }
        Ok(())
    }

    /// A year of a large site's archive takes longer to list than a day of it takes to read.
    fn subdirectory(&mut self, path: PathBuf) {
        let Some((table, day)) = paths::table_and_day(&path) else {
            return self.pending.push(path);
        };
        let (first, last) = identify::around(day);
        if self.range.meets(first, last) {
            return self.pending.push(path);
        }
        self.files.push(LogFile {
            path,
            tables: vec![table],
            earliest: Some(first),
            latest: Some(last),
            form: Form::UnlistedDay,
            ..LogFile::default()
        });
    }
}

/// One listing can miss both names of a file that is gzipped meanwhile, so a directory that has just
/// changed is listed twice.
fn list(directory: &Path) -> io::Result<BTreeMap<OsString, FileType>> {
    let mut entries = BTreeMap::new();
    for _ in 0..2 {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            let is_data = !name.as_encoded_bytes().starts_with(b".")
                && name != "lost+found"
                && !paths::is_bookkeeping(&name);
            if is_data && let Ok(kind) = entry.file_type() {
                entries.insert(name, kind);
            }
        }
        if fs::metadata(directory)?
            .modified()?
            .elapsed()
            .is_ok_and(|age| age > Duration::from_secs(2))
        {
            break;
        }
    }
    Ok(entries)
}

/// Whether an export to `output` may replace the file: that file itself, or one in its tree.
fn is_written_by(output: &Path, file: &Path) -> bool {
    file == output || file.ancestors().nth(3) == Some(output) && TreeFile::at(file).is_some()
}

fn has_parquets_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
}

fn log_file(path: PathBuf, may_be_link: bool) -> LogFile {
    if has_parquets_name(&path) {
        return LogFile { path, form: Form::UNOPENED_PARQUET, ..LogFile::default() };
    }
    let parse = |path: &Path| FileName::parse(path.file_name()?.to_str()?);
    let target = || may_be_link.then(|| fs::canonicalize(&path).ok()).flatten();
    let Some(name) = parse(&path).or_else(|| parse(&target()?)) else {
        return LogFile { path, ..LogFile::default() };
    };
    let (tables, earliest, host) = (vec![name.table], Some(name.start), name.host.clone());
    LogFile { path, tables, earliest, host, name: Some(name), ..LogFile::default() }
}
