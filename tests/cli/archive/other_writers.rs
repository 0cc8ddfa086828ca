//! Parquet in forms that `export` does not write.

use std::fs::{self, File};

use model::column::Kind;
use model::rows::Table;
use parquet::basic::Compression;
use parquet::data_type::{DoubleType, Int32Type, Int64Type};
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::Value;

use crate::export::site::{Site, minute};
use crate::support::assert_mentions;

/// A row for each minute of an hour, ten to a page.
fn write_hour(
    site: &Site,
    table: Table,
    version: WriterVersion,
    cell: impl Fn(&str, usize) -> Option<f64>,
) {
    let fields = String::from_iter(table.columns().iter().map(|it| match it.kind {
        Kind::Time => format!("required int64 {} (timestamp(millis, true));", it.name),
        _ if it.name == "uid" => "required int32 uid (integer(32, false));".to_owned(),
        _ => format!("optional double {};", it.name),
    }));
    let schema = parse_message_type(&format!("message rows {{ {fields} }}")).unwrap().into();
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_compression(Compression::ZSTD(Default::default()))
        .set_dictionary_enabled(false)
        .set_write_batch_size(10)
        .set_data_page_row_count_limit(10);
    let file = File::create(site.path(&format!("{}.parquet", table.name()))).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema, properties.build().into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for it in table.columns() {
        let mut column = group.next_column().unwrap().unwrap();
        if it.kind == Kind::Time {
            let minutes = if it.name == "timestamp" { 1..61 } else { 0..60 };
            let times = Vec::from_iter(minutes.map(|at| minute(at).unwrap().timestamp_millis()));
            column.typed::<Int64Type>().write_batch(&times, None, None).unwrap();
        } else if it.name == "uid" {
            let uids = [(cell(it.name, 0).unwrap() as u32).cast_signed(); 60];
            column.typed::<Int32Type>().write_batch(&uids, None, None).unwrap();
        } else {
            let cells: [_; 60] = std::array::from_fn(|minute| cell(it.name, minute));
            let values = Vec::from_iter(cells.iter().flatten().copied());
            let levels = cells.map(|cell| i16::from(cell.is_some()));
            column.typed::<DoubleType>().write_batch(&values, Some(&levels), None).unwrap();
        }
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.close().unwrap();
}

/// It comes to 1 kWh. The first pages of `energy_j` have nothing but nulls.
fn hour_of_a_gpu(version: WriterVersion) -> Site {
    let site = Site::new();
    write_hour(&site, Table::Gpus, version, |name, minute| match name {
        "energy_j" => (minute >= 20 && minute % 2 == 0).then_some(180_000.0),
        _ => Some(60.0),
    });
    site
}

fn first_line(site: &Site, args: &str) -> Value {
    site.run(&format!("report {args} --format json")).expect_code(0).json()["rows"][0].take()
}

/// In the format's second version, a page's nulls are not packed with its values.
#[test]
fn pages_of_either_version_and_however_small() {
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let line = first_line(&hour_of_a_gpu(version), "gpus.parquet --strict");
        assert_eq!([&line["hours"], &line["energy_kwh"]], [1.0; 2], "{version:?}");
    }
}

#[test]
fn a_footer_that_claims_a_petabyte_is_a_warning() {
    let site = hour_of_a_gpu(WriterVersion::PARQUET_1_0);
    let file = File::open(site.path("gpus.parquet")).unwrap();
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().into_builder();
    // The limit on a column's size grows with its rows.
    let mut group =
        footer.take_row_groups().remove(0).into_builder().set_num_rows(1 << 40).build().unwrap();
    for chunk in group.columns_mut() {
        *chunk = chunk.clone().into_builder().set_total_uncompressed_size(1 << 50).build().unwrap();
    }
    let mut bytes = fs::read(site.path("gpus.parquet")).unwrap();
    let footer = footer.add_row_group(group).build();
    ParquetMetaDataWriter::new(&mut bytes, &footer).finish().unwrap();
    fs::write(site.path("gpus.parquet"), bytes).unwrap();
    let report = site.run("report gpus.parquet").expect_code(0);
    assert_mentions(&report.stderr, &["row group 1 of 1 is lost", "fewer values than rows"]);
}

/// NaN is not a null, so the footer says that every peak is known.
#[test]
fn a_peak_that_is_not_a_number_is_unknown() {
    let site = hour_of_a_gpu(WriterVersion::PARQUET_1_0);
    write_hour(&site, Table::Processes, WriterVersion::PARQUET_1_0, |name, _| match name {
        "gpu_memory_max_mib" => Some(f64::NAN),
        "gpu_memory_mib" => Some(70_000.0),
        _ => Some(60.0),
    });
    let line = first_line(&site, ". --by user");
    assert_eq!(line["peak_process_memory_mib"], 70_000.0);
}

/// pandas takes such names in a CSV file for numbers.
#[test]
fn a_host_whose_name_is_stored_as_a_number_can_be_chosen() {
    let site = hour_of_a_gpu(WriterVersion::PARQUET_1_0);
    assert_eq!(first_line(&site, "gpus.parquet --host 60")["hours"], 1.0);
}

#[test]
fn an_unsigned_uid_may_have_its_highest_bit_set() {
    const NFS_NOBODY: f64 = 4_294_967_294.0;
    let site = Site::new();
    let cell = |name: &str, _| Some(if name == "uid" { NFS_NOBODY } else { 60.0 });
    write_hour(&site, Table::Processes, WriterVersion::PARQUET_1_0, cell);
    let rows = site.run("export processes.parquet --table processes -o -").expect_code(0).stdout;
    assert_eq!(rows.matches(",4294967294,").count(), 60, "{rows}");
}
