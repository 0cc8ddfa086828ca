//! One table as a Parquet file: typed, compressed, with nulls for what is unknown.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use foldhash::HashMap;
use model::block::View;
use model::column::Kind;
use model::rows::{LOG_FORMAT, Table};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl, get_column_writer};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::Type;
use rayon::prelude::*;

use super::merge::Batch;
use crate::parquet_notes::{CHECKSUMS_KEY, FORMAT_KEY, WRITER, push_checksum};

/// A row group waits in memory already compressed. Groups can then be large, which keeps the
/// footer, the one thing that grows with the file, small.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: u64 = 24 << 20;

pub fn write(
    out: &mut (dyn Write + Send),
    table: Table,
    batches: &mut dyn Iterator<Item = Result<Batch>>,
) -> Result<()> {
    let write = || {
        let mut file = SerializedFileWriter::new(out, schema(table)?, properties())?;
        let (mut batches, mut checksums) = (batches.peekable(), String::new());
        while batches.peek().is_some() {
            write_group(&mut file, &mut batches, &mut checksums)?;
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

fn schema(table: Table) -> Result<Arc<Type>> {
    let fields = table.columns().iter().map(|column| {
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
    Ok(Arc::new(Type::group_type_builder(table.name()).with_fields(fields).build()?))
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

/// The columns are encoded side by side.
fn write_group(
    file: &mut SerializedFileWriter<impl Write + Send>,
    batches: &mut dyn Iterator<Item = Result<Batch>>,
    checksums: &mut String,
) -> Result<()> {
    let columns = file.schema_descr().columns();
    let mut chunks: Vec<_> = columns.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
    let writers = columns.iter().zip(&mut chunks).map(|(column, chunk)| {
        let pages = Box::new(SerializedPageWriter::new(chunk));
        get_column_writer(column.clone(), file.properties().clone(), pages)
    });
    let mut writers: Vec<_> = writers.collect();
    let (mut row_count, mut bytes) = (0, 0);
    while row_count < GROUP_ROWS && bytes < GROUP_BYTES {
        let Some(batch) = batches.next().transpose()? else { break };
        let rows = batch.rows();
        let writers = writers.par_iter_mut().with_max_len(1).enumerate();
        bytes = writers.map(|(at, writer)| write_column(writer, at, &rows)).sum::<Result<_>>()?;
        row_count += rows.len();
    }
    let closed = writers.into_par_iter().map(ColumnWriter::close).collect::<Result<Vec<_>, _>>()?;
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
fn write_column(writer: &mut ColumnWriter<'_>, position: usize, rows: &[View<'_>]) -> Result<u64> {
    match writer {
        ColumnWriter::Int64ColumnWriter(writer) => {
            write_cells(writer, rows, |row| row.integer_at(position))
        }
        ColumnWriter::DoubleColumnWriter(writer) => {
            write_cells(writer, rows, |row| row.number_at(position).filter(|it| it.is_finite()))
        }
        ColumnWriter::ByteArrayColumnWriter(writer) => {
            // Cells of the same text share its bytes.
            let mut known = HashMap::<u64, ByteArray>::default();
            write_cells(writer, rows, |row| {
                let name = Some(row.name_at(position)).filter(|name| !name.is_empty())?;
                Some(known.entry(name.id()).or_insert_with(|| ByteArray::from(&**name)).clone())
            })
        }
        _ => unreachable!("the schema has no other types"),
    }
}

fn write_cells<T: DataType>(
    writer: &mut ColumnWriterImpl<'_, T>,
    rows: &[View<'_>],
    mut value_of: impl FnMut(View<'_>) -> Option<T::T>,
) -> Result<u64> {
    let (mut values, mut levels) = (Vec::with_capacity(rows.len()), vec![0; rows.len()]);
    for (row, level) in rows.iter().zip(&mut levels) {
        if let Some(value) = value_of(*row) {
            values.push(value);
            *level = 1;
        }
    }
    writer.write_batch(&values, Some(&levels), None)?;
    Ok(writer.get_total_bytes_written())
}
