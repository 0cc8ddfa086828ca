//! The file in which a measured command names its phases, a line for each.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::{NamedTempFile, TempPath};

use super::clock;
use model::census::PhaseMark;
use model::text;

/// Tells the command the file's path.
pub const VARIABLE: &str = "GPULOGD_MARKS";
/// Bounds the time that a command which floods the file can take from a poll.
const MOST_BYTES_AT_ONCE: u64 = 1 << 20;
/// A longer line is taken as it is, so that it cannot hold up those after it.
const LONGEST_LINE: usize = 64 << 10;

pub struct MarksFile {
    file: NamedTempFile,
    /// The last line that was read, and where it starts. It shows whether the file was rewritten.
    last_line: Vec<u8>,
    last_line_offset: u64,
    read_at: Duration,
}

impl MarksFile {
    /// A new file, which is removed on drop.
    pub fn create() -> io::Result<Self> {
        Ok(Self::of(NamedTempFile::with_prefix("gpulogd-marks-")?))
    }

    /// Someone else's file, of which only the lines to come count.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        let (length, mut path) = (file.metadata()?.len(), TempPath::try_from_path(path)?);
        path.disable_cleanup(true);
        Ok(Self { last_line_offset: length, ..Self::of(NamedTempFile::from_parts(file, path)) })
    }

    fn of(file: NamedTempFile) -> Self {
        Self { file, last_line: Vec::new(), last_line_offset: 0, read_at: clock::steady() }
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The marks since the last call. A line with no end counts once the command `has_ended`.
    pub fn read(&mut self, has_ended: bool) -> io::Result<Vec<PhaseMark>> {
        let previous_read = std::mem::replace(&mut self.read_at, clock::steady());
        let mut bytes = self.read_from(self.last_line_offset)?;
        if !bytes.starts_with(&self.last_line) {
            // The command wrote with `>` in place of `>>`.
            (self.last_line, self.last_line_offset) = (Vec::new(), 0);
            bytes = self.read_from(0)?;
        }
        let written = self.file.as_file().metadata()?.modified()?;
        let age = SystemTime::now().duration_since(written).unwrap_or_default();
        let at = clock::steady().saturating_sub(age).max(previous_read);

        let mut marks = Vec::new();
        for line in bytes[self.last_line.len()..].split_inclusive(|&byte| byte == b'\n') {
            if !line.ends_with(b"\n") && !has_ended && line.len() < LONGEST_LINE {
                break;
            }
            self.last_line_offset += self.last_line.len() as u64;
            // Only the end of a long line is kept, which leaves room to read on.
            let skipped = line.len().saturating_sub(LONGEST_LINE);
            self.last_line_offset += skipped as u64;
            self.last_line = line[skipped..].to_vec();
            let name = text::clean(String::from_utf8_lossy(line).trim());
            if !name.is_empty() {
                marks.push(PhaseMark { name, at });
            }
        }
        Ok(marks)
    }

    pub fn lacks_last_newline(&self) -> bool {
        let length = self.file.as_file().metadata().map_or(0, |metadata| metadata.len());
        let end = self.read_from(length.saturating_sub(1)).unwrap_or_default();
        end.last().is_some_and(|&byte| byte != b'\n')
    }

    fn read_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        let left = self.file.as_file().metadata()?.len().saturating_sub(offset);
        let mut bytes = vec![0; left.min(MOST_BYTES_AT_ONCE) as usize];
        let length = self.file.as_file().read_at(&mut bytes, offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}
