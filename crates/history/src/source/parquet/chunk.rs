//! Decodes one column of one row group, as numbers or as text, whichever the file has.

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use fearless_simd::{Level, dispatch};
use parquet::basic::{Compression, ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
    Int96Type,
};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::pages::Pages;
use super::{coerce, dictionary};
use model::block::{Cells, Name};

/// Gives the cells of the next so many rows.
pub type Decoder = Box<dyn FnMut(usize) -> Result<Cells>>;

/// The recorder writes at most 1 KiB in a cell.
const LONGEST_TEXT: usize = 64 << 10;
/// A column of a file may unpack to this many bytes, and to the next for each of its rows.
const MOST_BYTES: usize = 32 << 20;
const MOST_BYTES_PER_ROW: usize = 2 << 10;

/// What a decoder fills its cells with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Times,
    Numbers,
    Texts,
}

pub fn decoder(
    bytes: Bytes,
    chunk: &ColumnChunkMetaData,
    (rows, row_groups): (usize, usize),
) -> Result<(Decoder, Stored)> {
    if !matches!(
        chunk.compression(),
        Compression::UNCOMPRESSED
            | Compression::SNAPPY
            | Compression::ZSTD(_)
            | Compression::GZIP(_)
    ) {
        let codec = chunk.compression().to_string();
        let codec = codec.split(['(', '_']).next().unwrap_or_default().to_lowercase();
        bail!("its compression is {codec}, which gpulogd does not read: use snappy, zstd or gzip");
    }
    ensure!(
        chunk.uncompressed_size() as usize
            <= rows.saturating_mul(MOST_BYTES_PER_ROW) + MOST_BYTES / row_groups,
        "its file unpacks to over 32 MiB and 2 KiB a row, which no log does: shorten its texts"
    );
    let column = chunk.column_descr();
    let pages = || Pages::of(bytes.clone(), chunk, rows);
    macro_rules! values {
        ($type:ty) => {
            ColumnReaderImpl::<$type>::new(chunk.column_descr_ptr(), Box::new(pages()?))
        };
    }
    let divisor = decimal_divisor(column);
    let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
    let decoder = match (column.physical_type(), time_unit(column)) {
        (Physical::BYTE_ARRAY, _) => {
            let is_exact = chunk.statistics().is_some_and(Statistics::max_is_exact);
            if let (Some(text), Some(0), true) = (only_text(chunk), nulls, is_exact) {
                return Ok((coerce::constant(text), Stored::Texts));
            }
            let decoder = match dictionary::as_codes(column, pages()?)? {
                Some((codes, texts)) => coded_texts(codes, texts),
                None => plain_texts(values!(ByteArrayType)),
            };
            return Ok((decoder, Stored::Texts));
        }
        (Physical::INT96, _) => {
            let decoder = numbers(values!(Int96Type), |time| time.to_micros() as f64);
            return Ok((decoder, Stored::Times));
        }
        (Physical::INT64, Some(TimeUnit::MICROS)) => {
            return Ok((numbers(values!(Int64Type), |time| time as f64), Stored::Times));
        }
        (Physical::INT64, Some(unit)) => {
            let decoder = numbers(values!(Int64Type), move |time| micros(time, unit));
            return Ok((decoder, Stored::Times));
        }
        (Physical::INT64, None) if divisor == 1.0 => numbers(values!(Int64Type), |n| n as f64),
        (Physical::INT64, None) => numbers(values!(Int64Type), move |n| n as f64 / divisor),
        (Physical::INT32, _) if column.converted_type() == ConvertedType::UINT_32 => {
            numbers(values!(Int32Type), |n| n.cast_unsigned().into())
        }
        (Physical::INT32, _) => numbers(values!(Int32Type), move |n| f64::from(n) / divisor),
        (Physical::DOUBLE, _) => numbers(values!(DoubleType), |number| number),
        (Physical::FLOAT, _) => numbers(values!(FloatType), f64::from),
        (Physical::FIXED_LEN_BYTE_ARRAY, _)
            if column.converted_type() == ConvertedType::DECIMAL =>
        {
            numbers(values!(FixedLenByteArrayType), move |n| big_endian(n.data()) / divisor)
        }
        _ if nulls == Some(rows as u64) => return Ok((coerce::constant(""), Stored::Texts)),
        (other, _) => bail!("its type is {other}: cast it to a number, a time or text"),
    };
    Ok((decoder, Stored::Numbers))
}

/// In two's complement.
fn big_endian(bytes: &[u8]) -> f64 {
    let sign = if bytes.first() >= Some(&0x80) { -1.0 } else { 0.0 };
    bytes.iter().fold(sign, |number, byte| number * 256.0 + f64::from(*byte))
}

pub fn time_unit(column: &ColumnDescriptor) -> Option<TimeUnit> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) => Some(timestamp.unit),
        (_, ConvertedType::TIMESTAMP_MILLIS) => Some(TimeUnit::MILLIS),
        (_, ConvertedType::TIMESTAMP_MICROS) => Some(TimeUnit::MICROS),
        _ => None,
    }
}

fn micros(time: i64, unit: TimeUnit) -> f64 {
    match unit {
        TimeUnit::MILLIS => time as f64 * 1e3,
        TimeUnit::MICROS => time as f64,
        TimeUnit::NANOS => (time / 1000) as f64,
    }
}

fn decimal_divisor(column: &ColumnDescriptor) -> f64 {
    10_f64.powi(column.type_scale().max(0))
}

/// The text of all its cells, if the footer shows that there is only one.
pub fn only_text(chunk: &ColumnChunkMetaData) -> Option<&str> {
    // The bytes of a number can pass for UTF-8.
    let is_text = |it: &&Statistics| matches!(it, Statistics::ByteArray(_));
    let statistics =
        chunk.statistics().filter(|it| is_text(it) && it.null_count_opt() <= Some(0))?;
    let lowest = statistics.min_bytes_opt().filter(|it| it.len() <= LONGEST_TEXT)?;
    if Some(lowest) == statistics.max_bytes_opt() { str::from_utf8(lowest).ok() } else { None }
}

/// The lowest and the highest of its numbers, if the footer has them.
pub fn bounds(chunk: &ColumnChunkMetaData) -> Option<(f64, f64)> {
    let column = chunk.column_descr();
    match chunk.statistics()? {
        Statistics::Double(known) => Some((*known.min_opt()?, *known.max_opt()?)),
        Statistics::Int64(known) => {
            let number = |stored: i64| match time_unit(column) {
                Some(unit) => micros(stored, unit),
                None => stored as f64 / decimal_divisor(column),
            };
            Some((number(*known.min_opt()?), number(*known.max_opt()?)))
        }
        _ => None,
    }
}

fn numbers<T: DataType>(
    mut values: ColumnReaderImpl<T>,
    number: impl Fn(T::T) -> f64 + 'static,
) -> Decoder {
    Box::new(move |rows| {
        Ok(Cells { numbers: read(&mut values, rows, f64::NAN, &number)?, ..Cells::default() })
    })
}

/// `None` if it is past the limit.
pub fn name_of(text: &[u8]) -> Option<Name> {
    if text.len() <= LONGEST_TEXT { Some(Name::new(&String::from_utf8_lossy(text))) } else { None }
}

pub const TOO_LONG: &str = "it has a text of over 64 KiB, which no log does: shorten it";

fn coded_texts(mut codes: ColumnReaderImpl<Int32Type>, names: Vec<Name>) -> Decoder {
    Box::new(move |rows| {
        let codes = read(&mut codes, rows, 0, |code| code as u32)?;
        Ok(Cells { codes, names: names.clone(), ..Cells::default() })
    })
}

fn plain_texts(mut values: ColumnReaderImpl<ByteArrayType>) -> Decoder {
    Box::new(move |rows| {
        let (mut names, mut is_too_long) = (vec![Name::default()], false);
        let codes = read(&mut values, rows, 0, |text| {
            if !is_too_long && names[names.len() - 1].as_bytes() != text.data() {
                match name_of(text.data()) {
                    Some(name) => names.push(name),
                    None => is_too_long = true,
                }
            }
            names.len() as u32 - 1
        })?;
        ensure!(!is_too_long, TOO_LONG);
        Ok(Cells { codes, names, ..Cells::default() })
    })
}

/// The cells of so many rows. The crate gives the values and the places of the nulls apart.
#[inline]
fn read<T: DataType, C: Copy>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    null: C,
    cell: impl FnMut(T::T) -> C,
) -> Result<Vec<C>> {
    let (mut values, mut levels) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    let (read, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    ensure!(read == rows, "it has fewer values than rows");
    // This reuses the values' memory.
    let present: Vec<C> = dispatch!(Level::new(), _ => values.into_iter().map(cell).collect());
    if present.len() == rows {
        return Ok(present);
    }
    let mut present = present.into_iter();
    let or_null = |level: &i16| if *level > 0 { present.next().unwrap_or(null) } else { null };
    Ok(levels.iter().map(or_null).collect())
}
