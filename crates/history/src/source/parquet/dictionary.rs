//! Reads a column of text as positions in its dictionary, so that no row's text is copied or hashed.
//!
//! The parquet crate only gives values. So it is handed the column's pages behind a dictionary
//! whose values are 1, 2, 3 and so on.

use std::sync::Arc;

use super::chunk::{TOO_LONG, name_of};
use super::pages::Pages;
use anyhow::{Context, Result};
use model::block::Name;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int32Type;
use parquet::schema::types::{ColumnDescriptor, Type};

/// The reader of the positions and the texts, of which the first is empty and stands for null.
/// `None` unless every page refers to the dictionary.
pub fn as_codes(
    column: &ColumnDescriptor,
    mut pages: Pages,
) -> Result<Option<(ColumnReaderImpl<Int32Type>, Vec<Name>)>> {
    let Some(Page::DictionaryPage { buf, num_values, encoding, .. }) = pages.get_next_page()?
    else {
        return Ok(None);
    };
    let texts = texts_in(&buf, num_values)?;
    let counting = (1..=num_values).flat_map(u32::to_le_bytes).collect();
    let dictionary = Page::DictionaryPage { buf: counting, num_values, encoding, is_sorted: true };
    let mut held = vec![dictionary];
    while let Some(page) = pages.get_next_page()? {
        if !matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY) {
            return Ok(None);
        }
        held.push(page);
    }
    let integers = Arc::new(Type::primitive_type_builder(column.name(), Physical::INT32).build()?);
    let column = ColumnDescriptor::new(integers, column.max_def_level(), 0, column.path().clone());
    Ok(Some((
        ColumnReaderImpl::new(Arc::new(column), Box::new(Pages::new(held.into_iter().map(Ok)))),
        texts,
    )))
}

/// Each entry is its length in four bytes, and then its text.
fn texts_in(mut page: &[u8], count: u32) -> Result<Vec<Name>> {
    const CUT_SHORT: &str = "its dictionary is cut short";
    let mut names = vec![Name::default()];
    for _ in 0..count {
        let (length, rest) = page.split_first_chunk().context(CUT_SHORT)?;
        let length = u32::from_le_bytes(*length) as usize;
        let (text, rest) = rest.split_at_checked(length).context(CUT_SHORT)?;
        names.push(name_of(text).context(TOO_LONG)?);
        page = rest;
    }
    Ok(names)
}
