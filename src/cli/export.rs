use std::path::PathBuf;
use std::time::Duration;

use super::logs::{LogArgs, interval};
use model::rows::Table;

const EXAMPLES: &str = "\
Examples:
  gpulogd export --since 7d -o week.xlsx
  gpulogd export --table processes --resample 1h -o processes.parquet
  gpulogd export --format parquet --partitioned -o /shared/gpu-history
  gpulogd export --layout nvml-py -o notebook.csv";

/// Logs as one CSV, xlsx, Parquet or .npy file, in time order
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ExportArgs {
    /// The file to write: .csv, .csv.gz, .xlsx, .parquet or .npy; - is standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,

    /// The format, if not the one that OUT's extension names
    #[arg(long, ignore_case = true)]
    pub format: Option<ExportFormat>,

    /// The table to export [default: gpus; every table for xlsx and --partitioned]
    #[arg(long)]
    pub table: Option<Table>,

    /// Merge rows into intervals this long, such as 1h or 1d. Totals do not change
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    pub resample: Option<Duration>,

    /// Write Parquet as OUT/<table>/date=<UTC day>/<host>.parquet, adding to those days
    #[arg(long, conflicts_with = "layout")]
    pub partitioned: bool,

    /// Write CSV in another tool's columns
    #[arg(long)]
    pub layout: Option<Layout>,

    #[command(flatten)]
    pub logs: LogArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    Csv,
    #[value(name = "csv.gz", alias = "csv-gz")]
    CsvGz,
    Xlsx,
    Parquet,
    Npy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Layout {
    /// The CSV of the nvml.py script: a line for each running compute process
    NvmlPy,
}
