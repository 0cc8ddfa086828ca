//! Opens a file as UTF-8 text, whatever it is packed and encoded in.

use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use nix::unistd::{Gid, Group};

pub type Text<'a> = Box<dyn Read + Send + 'a>;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// `None` if the file is gone, as when retention took it. One that was gzipped meanwhile is found.
pub fn open(path: &Path) -> Result<Option<File>> {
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

/// Says which group may read the file, if that is what stands in the way.
pub fn cannot_read(path: &Path, error: &io::Error) -> anyhow::Error {
    // A directory on the way may be what is closed.
    let nearest = || path.ancestors().find_map(|path| fs::metadata(path).ok());
    let Some(metadata) = (error.kind() == ErrorKind::PermissionDenied).then(nearest).flatten()
    else {
        return anyhow!("cannot read {}: {error}", path.display());
    };
    let group = Group::from_gid(Gid::from_raw(metadata.gid())).ok().flatten();
    let group = group.map_or_else(|| metadata.gid().to_string(), |group| group.name);
    let remedy = if metadata.mode() & 0o040 == 0 {
        format!("its group, {group}, may not read it either: ask its owner, or use sudo")
    } else {
        format!(
            "it belongs to group {group}: join that (sudo usermod -aG {group} $USER), or use sudo"
        )
    };
    anyhow!("cannot read {}: permission denied; {remedy}", path.display())
}

/// Unpacks and decodes `raw`, adding the bytes taken from it to `progress`.
pub fn text<'a>(raw: impl Read + Send + 'a, progress: &'a AtomicU64) -> Text<'a> {
    let (mut head, mut text) = peek(Box::new(Counted { raw, progress }));
    if head.starts_with(&GZIP_MAGIC) {
        (head, text) = peek(Box::new(MultiGzDecoder::new(text)));
    }
    match utf16(&head) {
        Some(encoding) => {
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(text))
        }
        None => text,
    }
}

/// The first bytes, and a reader that starts over. An error waits for that reader to reach it.
fn peek(mut text: Text<'_>) -> (Vec<u8>, Text<'_>) {
    let mut head = Vec::new();
    if let Err(error) = text.by_ref().take(16).read_to_end(&mut head) {
        text = Box::new(Failed(Some(error)));
    }
    (head.clone(), Box::new(Cursor::new(head).chain(text)))
}

fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    let zero_at = |side: usize| {
        head.len() >= 4 && head.chunks_exact(2).all(|unit| unit[side] == 0 && unit[1 - side] != 0)
    };
    match head {
        [0xff, 0xfe, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] => Some(UTF_16BE),
        _ if zero_at(1) => Some(UTF_16LE),
        _ if zero_at(0) => Some(UTF_16BE),
        _ => None,
    }
}

struct Counted<'a, R> {
    raw: R,
    progress: &'a AtomicU64,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.raw.read(buffer)?;
        self.progress.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}
