//! One table as a Parquet file: typed, compressed, with nulls for what is unknown.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl, get_column_writer};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::Type;

use crate::parquet_notes::{CHECKSUMS_KEY, FORMAT_KEY, WRITER, push_checksum};
use model::column::{Cell, Column, Kind};
use model::rows::{LOG_FORMAT, Row};

const BATCH_ROWS: usize = 1024;

/// A row group waits in memory already compressed. Groups can then be large, which keeps the
/// footer, the one thing that grows with the file, small.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: u64 = 24 << 20;

pub fn write<R: Row>(out: impl Write + Send, rows: impl Iterator<Item = Result<R>>) -> Result<()> {
    let write = || {
        let mut file = SerializedFileWriter::new(out, schema::<R>()?, properties())?;
        let (mut rows, mut checksums) = (rows.peekable(), String::new());
        while rows.peek().is_some() {
            write_group(&mut file, rows.by_ref().take(GROUP_ROWS), &mut checksums)?;
        }
        file.append_key_value_metadata(KeyValue::new(CHECKSUMS_KEY.to_owned(), checksums));
        file.close()?;
        anyhow::Ok(())
    };
    write().map_err(|error| match error.downcast() {
        Ok(ParquetError::External(cause)) => {
            cause.downcast::<io::Error>().map_or_else(anyhow::Error::from_boxed, |io| (*io).into())
        }
        Ok(other) => other.into(),
        Err(error) => error,
    })
}

fn schema<R: Row>() -> Result<Arc<Type>> {
    let fields = R::COLUMNS.iter().map(|column| {
        let (physical, logical) = match column.kind {
            Kind::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
            Kind::Integer => (Physical::INT64, None),
            Kind::Decimal => (Physical::DOUBLE, None),
            Kind::Text | Kind::FreeText => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let field = Type::primitive_type_builder(column.name, physical);
        field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical).build().map(Arc::new)
    });
    let fields = fields.collect::<Result<_, _>>()?;
    Ok(Arc::new(Type::group_type_builder(R::TABLE.name()).with_fields(fields).build()?))
}

fn properties() -> Arc<WriterProperties> {
    let format = KeyValue::new(FORMAT_KEY.to_owned(), LOG_FORMAT.to_string());
    let properties = WriterProperties::builder()
        .set_created_by(format!("{WRITER} {} (build parquet-rs)", env!("CARGO_PKG_VERSION")))
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(256 << 10)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(vec![format]));
    Arc::new(properties.build())
}

fn write_group<R: Row>(
    file: &mut SerializedFileWriter<impl Write + Send>,
    mut rows: impl Iterator<Item = Result<R>>,
    checksums: &mut String,
) -> Result<()> {
    let mut chunks: Vec<_> = R::COLUMNS.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
    let descriptors = file.schema_descr().columns().iter().cloned();
    let writers = descriptors.zip(&mut chunks).map(|(column, chunk)| {
        let pages = Box::new(SerializedPageWriter::new(chunk));
        get_column_writer(column, file.properties().clone(), pages)
    });
    let mut writers: Vec<_> = writers.collect();
    let mut bytes = 0;
    while bytes < GROUP_BYTES {
        let batch = rows.by_ref().take(BATCH_ROWS).collect::<Result<Vec<_>>>()?;
        if batch.is_empty() {
            break;
        }
        let sizes = writers.iter_mut().zip(R::COLUMNS);
        let sizes = sizes.map(|(writer, column)| write_column(writer, column, &batch));
        bytes = sizes.sum::<Result<_>>()?;
    }
    let closed = writers.into_iter().map(ColumnWriter::close).collect::<Result<Vec<_>, _>>()?;
    let mut group = file.next_row_group()?;
    for (chunk, closed) in chunks.into_iter().zip(closed) {
        let chunk = Bytes::from(chunk.into_inner()?);
        push_checksum(checksums, &chunk);
        group.append_column(&chunk, closed)?;
    }
    group.close()?;
    Ok(())
}

/// Returns the size of the column's chunk so far.
fn write_column<R>(writer: &mut ColumnWriter<'_>, column: &Column<R>, rows: &[R]) -> Result<u64> {
    let cells = rows.iter().map(column.get);
    match writer {
        ColumnWriter::Int64ColumnWriter(writer) => write_cells(writer, cells, |cell| match cell {
            Cell::Time(time) => Some(time.timestamp_micros()),
            Cell::Integer(value) => Some(value),
            _ => None,
        }),
        ColumnWriter::DoubleColumnWriter(writer) => write_cells(writer, cells, |cell| match cell {
            Cell::Decimal(value) if value.is_finite() => Some(value),
            _ => None,
        }),
        ColumnWriter::ByteArrayColumnWriter(writer) => {
            write_cells(writer, cells, |cell| match cell {
                Cell::Text(text) => Some(ByteArray::from(text)),
                _ => None,
            })
        }
        _ => unreachable!("the schema has no other types"),
    }
}

fn write_cells<'a, T: DataType>(
    writer: &mut ColumnWriterImpl<'_, T>,
    cells: impl Iterator<Item = Cell<'a>>,
    value: impl Fn(Cell<'a>) -> Option<T::T>,
) -> Result<u64> {
    let mut levels = Vec::with_capacity(BATCH_ROWS);
    let values = cells.map(value).inspect(|value| levels.push(i16::from(value.is_some())));
    let values: Vec<_> = values.flatten().collect();
    writer.write_batch(&values, Some(&levels), None)?;
    Ok(writer.get_total_bytes_written())
}
