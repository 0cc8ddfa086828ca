//! Replaces a closed file with its gzip, or with a part of itself, so that a crash at any point loses nothing.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, CrcReader};

use super::file_mode::FileMode;
use super::segment::publish;
use crate::store::listing::{Entry, temporary_path};
use model::file_name::FileName;
use model::units::Bytes;

pub fn open_without_following(path: &Path, to_write: bool) -> io::Result<File> {
    File::options()
        .read(true)
        .write(to_write)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
}

/// The text of a log file, gzipped or not.
pub fn open_text(entry: &Entry) -> io::Result<BufReader<Box<dyn Read>>> {
    let file = open_without_following(&entry.path, false)?;
    let text: Box<dyn Read> =
        if entry.name.gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(BufReader::new(text))
}

/// Writes the files that take the place of others.
pub struct Rewriter<'a> {
    pub dir: &'a Path,
    pub mode: FileMode,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Rewriter<'_> {
    /// Says how large the gzip is.
    pub fn compress(&self, plain: &Entry) -> io::Result<Bytes> {
        let name = plain.name.with_gzip(true);
        let path = self.dir.join(name.to_string());
        let size = self.write(plain, open_text(plain)?, &name, |draft| publish(draft, &path))?;
        // The new name must be on the disk before the old one leaves it.
        let _ = File::open(self.dir).and_then(|dir| dir.sync_all());
        fs::remove_file(&plain.path)?;
        Ok(size)
    }

    /// Gives a file new text under the same name.
    pub fn replace(&self, file: &Entry, text: impl Read) -> io::Result<()> {
        self.write(file, text, &file.name, |draft| fs::rename(draft, &file.path)).map(drop)
    }

    /// Writes and syncs a temporary file for `name`, which `put_in_place` then moves.
    fn write(
        &self,
        original: &Entry,
        text: impl Read,
        name: &FileName,
        put_in_place: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<Bytes> {
        let draft = temporary_path(self.dir, name);
        let mut file = self.mode.create_to_replace(&draft, original.metadata.mode())?;
        let fill_and_move = || {
            if name.gzipped {
                self.copy(text, GzEncoder::new(&mut file, Compression::default()))?.finish()?;
            } else {
                self.copy(text, &mut file)?;
            }
            // Retention takes a file's age from this.
            file.set_modified(original.metadata.modified()?)?;
            file.sync_all()?;
            let size = Bytes(file.metadata()?.len());
            put_in_place(&draft)?;
            io::Result::Ok(size)
        };
        fill_and_move().inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn copy<W: Write>(&self, mut source: impl Read, mut target: W) -> io::Result<W> {
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = source.read(&mut chunk)? {
            if (self.is_cancelled)() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            target.write_all(&chunk[..length])?;
        }
        Ok(target)
    }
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
