//! A Parquet file's bytes, for several threads at once.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use flate2::CrcReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::source::open::ReadAt;

const MAGIC: [u8; 4] = *b"PAR1";
/// Only pages' headers are read through a buffer.
const HEADER_BYTES: usize = 256;

pub fn has_magic(file: &File) -> bool {
    let mut start = [0; MAGIC.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == MAGIC
}

/// The crate's own reader of a `File` moves an offset that threads would share.
#[derive(Debug)]
pub struct Source {
    file: Arc<File>,
    pub size: u64,
}

impl Source {
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len(), file })
    }

    pub fn checksum(&self, start: u64, length: u64) -> io::Result<u32> {
        let mut bytes = CrcReader::new(ReadAt::new(&self.file, start).take(length));
        io::copy(&mut bytes, &mut io::sink())?;
        Ok(bytes.crc().sum())
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Source {
    type T = BufReader<ReadAt>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, ReadAt::new(&self.file, start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("a page reaches past the end of the file".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}
