//! The pages of one column of one row group, unpacked.

use std::cell::RefCell;
use std::io::{self, Cursor};
use std::iter::Peekable;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;
use zstd::zstd_safe::{find_frame_compressed_size, get_frame_content_size};

pub struct Pages(Peekable<Box<dyn Iterator<Item = Result<Page>> + Send>>);

impl Pages {
    pub fn new(pages: impl Iterator<Item = Result<Page>> + Send + 'static) -> Self {
        Self((Box::new(pages) as Box<dyn Iterator<Item = _> + Send>).peekable())
    }

    /// `bytes` are those of `chunk`.
    pub fn of(bytes: Bytes, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        // The format gives the size of a page 31 bits.
        let most = chunk.uncompressed_size().clamp(0, i32::MAX.into()) as usize;
        // The crate would make a zstd context for each column, which takes as long as unpacking a
        // day of it. So it is told that those pages are not packed.
        let is_zstd = matches!(chunk.compression(), Compression::ZSTD(_));
        let chunk = (chunk.clone().into_builder())
            .set_dictionary_page_offset(None)
            .set_data_page_offset(0)
            .set_compression(if is_zstd { Compression::UNCOMPRESSED } else { chunk.compression() });
        let pages = SerializedPageReader::new(Arc::new(bytes), &chunk.build()?, rows, None)?;
        Ok(Self::new(pages.map(move |page| if is_zstd { Ok(unpack(page?, most)?) } else { page })))
    }
}

/// Fails if it would be larger than `most` bytes.
fn unpack(mut page: Page, most: usize) -> io::Result<Page> {
    thread_local!(static CONTEXT: RefCell<Decompressor<'static>> = RefCell::default());
    let (buf, levels) = match &mut page {
        Page::DictionaryPage { buf, .. } | Page::DataPage { buf, .. } => (buf, 0),
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
    };
    let (levels, packed) = buf.split_at(levels.min(buf.len()));
    // A frame need not state its size. Then it gets the most, and gives back what is left.
    let is_one_frame = find_frame_compressed_size(packed) == Ok(packed.len());
    let stated = get_frame_content_size(packed).ok().flatten().filter(|_| is_one_frame);
    let mut unpacked = Vec::new();
    unpacked.try_reserve_exact(levels.len() + stated.map_or(most, |it| most.min(it as usize)))?;
    unpacked.extend_from_slice(levels);
    let mut out = Cursor::new(&mut unpacked);
    out.set_position(levels.len() as u64);
    CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(packed, &mut out))?;
    unpacked.shrink_to_fit();
    *buf = unpacked.into();
    Ok(page)
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.0.peek().and_then(|page| page.as_ref().ok()).map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}
