//! Opens a file as text, gzipped or not.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use nix::unistd::{Gid, Group};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// `None` if the file is gone, as when retention took it. One that was gzipped meanwhile is found.
pub fn file(path: &Path) -> Result<Option<File>> {
    for path in [path, &gzipped(path)] {
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened.map(Some).map_err(|error| cannot_read(path, &error)),
        }
    }
    Ok(None)
}

pub fn gzipped(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".gz");
    name.into()
}

pub fn is_gz(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

pub fn without_gz(path: &Path) -> PathBuf {
    if is_gz(path) { path.with_extension("") } else { path.to_owned() }
}

/// Says which group may read the file, if that is what stands in the way.
pub fn cannot_read(path: &Path, error: &io::Error) -> anyhow::Error {
    // A directory on the way may be what is closed.
    let nearest = path.ancestors().find_map(|path| fs::metadata(path).ok());
    let (ErrorKind::PermissionDenied, Some(metadata)) = (error.kind(), nearest) else {
        return anyhow!("cannot read {}: {error}", path.display());
    };
    let group = Group::from_gid(Gid::from_raw(metadata.gid())).ok().flatten();
    let group = group.map_or_else(|| metadata.gid().to_string(), |group| group.name);
    let remedy = if metadata.mode() & 0o040 == 0 {
        format!("its group, {group}, may not read it either: ask its owner, or use sudo")
    } else if metadata.gid() == 0 {
        "it belongs to group root: use sudo, or give the recorder another group or --file-mode"
            .into()
    } else {
        format!(
            "it belongs to group {group}: join that (sudo usermod -aG {group} $USER), or use sudo"
        )
    };
    anyhow!("cannot read {}: permission denied; {remedy}", path.display())
}

/// Unpacks `raw` and follows its byte-order mark.
pub fn text<'a>(raw: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut raw = BufReader::with_capacity(32 << 10, raw);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true);
    if raw.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Ok(Box::new(decoder.build(MultiGzDecoder::new(raw))))
    } else {
        Ok(Box::new(decoder.build(raw)))
    }
}

/// Reads a shared file at an offset of its own.
pub struct ReadAt {
    file: Arc<File>,
    offset: u64,
}

impl ReadAt {
    pub fn new(file: &Arc<File>, offset: u64) -> Self {
        Self { file: Arc::clone(file), offset }
    }
}

impl Read for ReadAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Adds the bytes that it reads to `progress`.
pub struct Counted<'a, R> {
    pub raw: R,
    pub progress: &'a AtomicU64,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.raw.read(buffer)?;
        self.progress.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
