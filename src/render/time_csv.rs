//! The report of `time` as one row of a table.

use std::io;

use crate::analysis::run::report::RunReport;
use model::column::{Cell, Kind};
use model::csv_line::CsvWriter;

/// A file that an earlier release began has only the first this many.
pub const FIRST_COLUMNS: usize = 13;
pub const COLUMNS: [&str; 17] = [
    "label",
    "command",
    "host",
    "start_time",
    "elapsed_time",
    "exit_code",
    "peak_gpu_memory_mib",
    "peak_cpu_memory_mib",
    "energy_j",
    "gpu_time_s",
    "idle_time_s",
    "user_time_s",
    "system_time_s",
    "gpu_count",
    "peak_memory_per_gpu_mib",
    "mean_util_pct",
    "co2_kg",
];

/// The header line and the row.
pub fn table(report: &RunReport) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    let mut writer = CsvWriter::new(&mut lines);
    writer.header(COLUMNS)?;
    writer.finish()?;
    lines.extend(row(report, &COLUMNS)?);
    Ok(lines)
}

/// A column that is not one of ours gets an empty cell.
pub fn row(report: &RunReport, columns: &[impl AsRef<str>]) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    let mut writer = CsvWriter::new(&mut line);
    for column in columns {
        let (cell, kind) = cell(report, column.as_ref());
        writer.cell(cell, kind);
    }
    writer.end_line()?;
    writer.finish()?;
    Ok(line)
}

fn cell<'a>(report: &'a RunReport, column: &str) -> (Cell<'a>, Kind) {
    let text = |text: &'a Option<String>| {
        (text.as_deref().map_or(Cell::Unknown, Cell::Text), Kind::FreeText)
    };
    let decimal = |value: Option<f64>| (value.map_or(Cell::Unknown, Cell::Decimal), Kind::Decimal);
    match column {
        "label" => text(&report.label),
        "command" => text(&report.command),
        "host" => (Cell::Text(&report.host), Kind::Text),
        "start_time" => (Cell::Time(report.start_time), Kind::Time),
        "elapsed_time" => decimal(Some(report.elapsed_time)),
        "exit_code" => (
            report.exit_code.map_or(Cell::Unknown, |code| Cell::Integer(code.into())),
            Kind::Integer,
        ),
        "peak_gpu_memory_mib" => decimal(report.peak_gpu_memory_mib),
        "peak_cpu_memory_mib" => decimal(report.peak_cpu_memory_mib),
        "energy_j" => decimal(report.energy_j),
        "gpu_time_s" => decimal(report.gpu_time_s),
        "idle_time_s" => decimal(report.idle_time_s),
        "user_time_s" => decimal(report.user_time_s),
        "system_time_s" => decimal(report.system_time_s),
        "gpu_count" => (
            report.gpu_count.map_or(Cell::Unknown, |count| Cell::Integer(count as i64)),
            Kind::Integer,
        ),
        "peak_memory_per_gpu_mib" => decimal(report.peak_memory_per_gpu_mib),
        "mean_util_pct" => decimal(report.mean_util_pct),
        "co2_kg" => decimal(report.co2_kg),
        _ => (Cell::Unknown, Kind::Text),
    }
}
