use std::path::PathBuf;

use super::logs::LogArgs;
use history::plot::Curve;

/// Draw a run, several runs or the GPUs over time, in the terminal or as SVG
///
/// With a filter on processes, such as --last or --run, it draws those runs, laid over each other
/// by elapsed time. Their memory is their own, whoever shared a GPU with them.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct PlotArgs {
    /// The charts to draw, comma-separated [default: memory,util,power]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub figures: Vec<Curve>,

    /// Write to this file, which ends in .svg or .txt
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    #[command(flatten)]
    pub logs: LogArgs,
}

const EXAMPLES: &str = "\
Examples:
  gpulogd plot --last
  gpulogd plot --run bs8,bs16 -o compare.svg
  gpulogd plot --since 3d --figures util,temperature
  gpulogd plot nvidia-smi.csv";
