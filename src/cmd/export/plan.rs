//! What the flags ask for, checked before anything is read.

use std::path::Path;

use chrono::{DateTime, Days, NaiveTime, TimeDelta, Utc};
use clap::ValueEnum;

use crate::cli::export::{ExportArgs, ExportFormat, Layout};
use crate::cli::logs::LogArgs;
use crate::cli::typed_time::TypedTime;
use history::export::resample::TimeBins;
use model::UsageError;
use model::rows::Table;
use model::zone::Zone;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Csv,
    NvmlPy,
    Xlsx,
    Parquet,
    Partitions,
    Npy,
}

pub struct ExportPlan {
    pub shape: Shape,
    pub gzip: bool,
    /// The tables whose rows are written, in the order of [`Table::ALL`].
    pub tables: Vec<Table>,
    pub steps: Option<TimeBins>,
}

impl Shape {
    /// Whether it lists processes with their GPU's readings.
    pub fn is_joined(self) -> bool {
        matches!(self, Self::NvmlPy | Self::Npy)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::NvmlPy)
    }
}

impl ExportPlan {
    pub fn new(args: &ExportArgs) -> Result<Self, UsageError> {
        let named = format_named_by(&args.output);
        let format = match args.format.or(named) {
            Some(format) => format,
            None if args.partitioned => ExportFormat::Parquet,
            None => return Err(unknown(&args.output)),
        };
        let refuse = |reason: &str| Err(UsageError(reason.to_owned()));
        let shape = match (format, args.partitioned, args.layout) {
            (_, true, _) if args.output == Path::new("-") => {
                return refuse("--partitioned writes a tree of files: give -o a directory");
            }
            (ExportFormat::Parquet, true, _) => Shape::Partitions,
            (_, true, _) => return refuse("--partitioned writes Parquet: use --format parquet"),
            (ExportFormat::Csv | ExportFormat::CsvGz, _, Some(Layout::NvmlPy)) => Shape::NvmlPy,
            (_, _, Some(_)) => return refuse("--layout is for CSV: end OUT in .csv or .csv.gz"),
            (ExportFormat::Csv | ExportFormat::CsvGz, ..) => Shape::Csv,
            (ExportFormat::Xlsx, ..) => Shape::Xlsx,
            (ExportFormat::Parquet, ..) => Shape::Parquet,
            (ExportFormat::Npy, ..) => Shape::Npy,
        };
        let tables = match (shape, args.table) {
            (Shape::NvmlPy | Shape::Npy, Some(table))
                if !matches!(table, Table::Gpus | Table::Processes) =>
            {
                return refuse(
                    ".npy and nvml-py list processes with their GPUs: leave out --table",
                );
            }
            (Shape::NvmlPy | Shape::Npy, _) => vec![Table::Gpus, Table::Processes],
            (_, Some(table)) => vec![table],
            (Shape::Xlsx | Shape::Partitions, None) => Table::ALL.to_vec(),
            (Shape::Csv | Shape::Parquet, None) => vec![Table::Gpus],
        };
        let zone = if args.partitioned { Zone::UTC } else { args.logs.timezone };
        let steps = args.resample.map(|width| TimeBins::new(width, zone));
        if args.partitioned && steps.is_some_and(|steps| !steps.divides_a_day()) {
            return refuse(
                "--partitioned writes days: give --resample a divisor of 1d, such as 1h",
            );
        }
        let gzip = format == ExportFormat::CsvGz
            || (shape.is_text() && named == Some(ExportFormat::CsvGz));
        Ok(Self { shape, gzip, tables, steps })
    }

    /// The tables whose rows are the output's rows.
    pub fn listed_tables(&self) -> &[Table] {
        if self.shape.is_joined() { &[Table::Processes] } else { &self.tables }
    }
}

fn format_named_by(output: &Path) -> Option<ExportFormat> {
    let name = output.to_string_lossy().to_lowercase();
    let is_named = |format: &ExportFormat| name.ends_with(&extension(*format));
    if name == "-" || name == "/dev/stdout" {
        return Some(ExportFormat::Csv);
    }
    ExportFormat::value_variants().iter().copied().find(is_named)
}

fn extension(format: ExportFormat) -> String {
    format.to_possible_value().map(|value| format!(".{}", value.get_name())).unwrap_or_default()
}

fn unknown(output: &Path) -> UsageError {
    let extensions: Vec<_> =
        ExportFormat::value_variants().iter().copied().map(extension).collect();
    let is_page = output.extension().is_some_and(|name| name == "html" || name == "htm");
    UsageError(format!(
        "cannot tell the format of {}: end its name in one of {}, or give --format{}",
        output.display(),
        extensions.join(", "),
        if is_page { "; for a page, use gpulogd report --format html" } else { "" },
    ))
}

/// A partition holds a whole day. Returns whether the range grew.
pub fn widen_to_whole_days(args: &mut LogArgs) -> bool {
    let asked = args.range(Utc::now());
    if asked.is_empty() {
        return false;
    }
    let midnight = |time: DateTime<Utc>| time.date_naive().and_time(NaiveTime::MIN).and_utc();
    let next_midnight = |time| midnight(time - TimeDelta::nanoseconds(1)) + Days::new(1);
    let (since, until) = (asked.since.map(midnight), asked.until.map(next_midnight));
    (args.since, args.until) = (since.map(TypedTime::Exact), until.map(TypedTime::Exact));
    args.at = None;
    (since, until) != (asked.since, asked.until)
}
