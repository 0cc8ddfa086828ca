//! Sorted records in a temporary file: the two lengths, the key and the value, compressed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use super::Cursor;

const FASTEST_LEVEL: i32 = 1;
const BUFFER_BYTES: usize = 64 << 10;

pub struct SortedRun(File);

impl SortedRun {
    pub fn write(mut records: impl Cursor, scratch: &Path) -> io::Result<Self> {
        let encoder = zstd::Encoder::new(tempfile::tempfile_in(scratch)?, FASTEST_LEVEL)?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, encoder);
        while let Some((key, value)) = records.current() {
            out.write_all(&(key.len() as u32).to_le_bytes())?;
            out.write_all(&(value.len() as u32).to_le_bytes())?;
            out.write_all(key)?;
            out.write_all(value)?;
            records.advance()?;
        }
        let mut file = out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        file.rewind()?;
        Ok(Self(file))
    }

    pub fn open(self) -> io::Result<RunReader> {
        let input = BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::new(self.0)?);
        let mut reader = RunReader { input, record: Vec::new(), key_length: None };
        reader.advance()?;
        Ok(reader)
    }
}

pub struct RunReader {
    input: BufReader<zstd::Decoder<'static, BufReader<File>>>,
    record: Vec<u8>,
    /// `None` at the end.
    key_length: Option<usize>,
}

impl RunReader {
    fn read_length(&mut self) -> io::Result<usize> {
        let mut length = [0; 4];
        self.input.read_exact(&mut length)?;
        Ok(u32::from_le_bytes(length) as usize)
    }
}

impl Cursor for RunReader {
    fn current(&self) -> Option<(&[u8], &[u8])> {
        Some(self.record.split_at(self.key_length?))
    }

    fn advance(&mut self) -> io::Result<()> {
        self.key_length = None;
        if self.input.fill_buf()?.is_empty() {
            return Ok(());
        }
        let (key_length, value_length) = (self.read_length()?, self.read_length()?);
        self.record.resize(key_length + value_length, 0);
        self.input.read_exact(&mut self.record)?;
        self.key_length = Some(key_length);
        Ok(())
    }
}
