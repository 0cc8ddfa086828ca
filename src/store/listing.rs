//! One host's files in one directory.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::file_name::FileName;

pub struct Entry {
    pub name: FileName,
    pub path: PathBuf,
    /// Of the entry itself, not of what a link points to.
    pub metadata: Metadata,
    /// It is still being made, under [`temporary_path`].
    pub is_temporary: bool,
}

impl Entry {
    /// Whether the recorder may repair or delete it.
    pub fn is_ours(&self) -> bool {
        self.metadata.uid() == rustix::process::geteuid().as_raw()
    }
}

/// Starts with a dot, so that no glob for data matches it.
pub fn temporary_path(dir: &Path, name: &FileName) -> PathBuf {
    dir.join(format!(".{name}.tmp"))
}

/// The host's regular files, oldest first.
pub fn list(dir: &Path, host: &str) -> io::Result<Vec<Entry>> {
    let entry = |found: io::Result<fs::DirEntry>| {
        let found = found.ok()?;
        let text = found.file_name().into_string().ok()?;
        let temporary = text.strip_prefix('.').and_then(|rest| rest.strip_suffix(".tmp"));
        let name = FileName::parse(temporary.unwrap_or(&text)).filter(|name| name.host == host)?;
        let metadata = found.metadata().ok().filter(Metadata::is_file)?;
        Some(Entry { name, path: found.path(), metadata, is_temporary: temporary.is_some() })
    };
    let mut entries: Vec<_> = fs::read_dir(dir)?.filter_map(entry).collect();
    entries.sort_by_key(|entry| {
        (entry.name.start, entry.name.sequence, entry.name.table, entry.name.gzipped)
    });
    Ok(entries)
}
