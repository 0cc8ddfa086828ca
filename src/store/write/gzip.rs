//! Replaces a closed file with its gzip, so that a crash at any point loses nothing.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, CrcReader};

use super::file_mode::FileMode;
use super::segment::publish;
use crate::store::listing::temporary_path;
use model::file_name::FileName;

pub fn open_without_following(path: &Path, to_write: bool) -> io::Result<File> {
    File::options()
        .read(true)
        .write(to_write)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
}

pub fn compress(
    dir: &Path,
    name: &FileName,
    mode: FileMode,
    is_cancelled: impl Fn() -> bool,
) -> io::Result<()> {
    let (plain, gzipped) = (dir.join(name.to_string()), name.with_gzip(true));
    let temporary = temporary_path(dir, &gzipped);
    let source = open_without_following(&plain, false)?;
    let target = mode.create_to_replace(&temporary, source.metadata()?.mode())?;
    let mut result = copy(source, target, is_cancelled);
    if result.is_ok() {
        result = publish(&temporary, &dir.join(gzipped.to_string()));
    }
    result.inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    // The new name must be on the disk before the old one leaves it.
    let _ = File::open(dir).and_then(|dir| dir.sync_all());
    fs::remove_file(plain)
}

fn copy(mut source: File, target: File, is_cancelled: impl Fn() -> bool) -> io::Result<()> {
    let mut encoder = GzEncoder::new(target, Compression::default());
    let mut chunk = vec![0; 64 << 10];
    while let length @ 1.. = source.read(&mut chunk)? {
        if is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        encoder.write_all(&chunk[..length])?;
    }
    let target = encoder.finish()?;
    // Retention takes a file's age from this.
    target.set_modified(source.metadata()?.modified()?)?;
    target.sync_all()
}

/// Whether a gzip holds all that the plain file does. None if it is damaged.
pub fn is_copy_of(gzipped: &Path, plain: &Path) -> io::Result<Option<bool>> {
    fn digest(source: impl Read) -> io::Result<(u64, u32)> {
        let mut reader = CrcReader::new(source);
        Ok((io::copy(&mut reader, &mut io::sink())?, reader.crc().sum()))
    }
    let expected = digest(open_without_following(plain, false)?)?;
    match digest(MultiGzDecoder::new(open_without_following(gzipped, false)?)) {
        Err(_) | Ok((0, _)) => Ok(None),
        Ok(found) => Ok(Some(found == expected)),
    }
}
