use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::logs::LogArgs;
use history::output::format_named_by;
use history::report::figure::Figure;
use history::report::prices::{Bill, HourPrice, Prices, amount};
use history::report::totals::By;
use model::UsageError;

const COSTS: &str = "Costs";

/// Who used the GPUs, who left them idle, and what it cost, from the logs
///
/// With no --by, a table is one screen: each GPU, the top users, the largest idle holders,
/// throttling, and errors and warnings. CSV and JSON are then by GPU.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// A line for each of these; keys combine, as in day,user
    #[arg(long, value_name = "KEYS", value_delimiter = ',', ignore_case = true)]
    pub by: Vec<By>,

    /// A table for people, CSV or JSON for programs, a page with charts, or a workbook for the
    /// bill [default: table, or by the extension of --output]
    #[arg(long, ignore_case = true)]
    format: Option<ReportFormat>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The figures to show, comma-separated, or all
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub figures: Vec<FigureChoice>,

    /// Put the lines with the largest values of this figure first
    #[arg(long, value_name = "FIGURE", ignore_case = true, hide_possible_values = true)]
    pub sort: Option<Figure>,

    /// Only the first N lines by --sort, or else by their hours
    #[arg(long, value_name = "N")]
    pub top: Option<NonZeroUsize>,

    /// Add the cost of the energy, in any currency
    #[arg(long, value_name = "PRICE", value_parser = amount, help_heading = COSTS)]
    price_per_kwh: Option<f64>,

    /// Add the cost of the GPU-hours. Repeat it to price models apart: H100=2.5, A100-80GB=1.4
    ///
    /// Each word must be a whole word of the model's name, and the price with the most words wins.
    /// A bare price covers the other models. Without one, a model that has no price is an error.
    #[arg(long, value_name = "[WORDS=]PRICE", help_heading = COSTS)]
    price_per_gpu_hour: Vec<HourPrice>,

    /// Which hours and energy are priced
    #[arg(long, value_name = "BASIS", default_value = "used", ignore_case = true, help_heading = COSTS)]
    bill: Bill,

    /// Multiply the energy that is priced or turned into CO2, for cooling and losses
    #[arg(long, value_name = "FACTOR", value_parser = pue, help_heading = COSTS)]
    pue: Option<f64>,

    /// Add the CO2 of the energy, at this many grams for each kWh
    #[arg(long, value_name = "GRAMS", value_parser = amount, help_heading = COSTS)]
    co2_per_kwh: Option<f64>,

    /// Show processes' arguments in the HTML page, not only their names
    #[arg(long)]
    pub show_commands: bool,

    #[command(flatten)]
    pub logs: LogArgs,
}

impl ReportArgs {
    pub fn prices(&self) -> Result<Prices, UsageError> {
        let (bare, by_model): (Vec<_>, _) =
            self.price_per_gpu_hour.iter().cloned().partition(|price| price.model.is_empty());
        if bare.len() > 1 {
            let remedy = "give all but one their model, as in H100=2.5";
            return Err(UsageError(format!("--price-per-gpu-hour has two bare prices: {remedy}")));
        }
        Ok(Prices {
            per_kwh: self.price_per_kwh,
            per_gpu_hour: bare.first().map(|bare| bare.price),
            by_model,
            pue: self.pue,
            co2_grams_per_kwh: self.co2_per_kwh,
            bill: self.bill,
        })
    }

    /// Whether any flag shapes a single table.
    pub fn shapes_a_table(&self) -> bool {
        !self.by.is_empty() || !self.figures.is_empty() || self.sort.is_some() || self.top.is_some()
    }

    pub fn format(&self) -> Result<ReportFormat, UsageError> {
        use ReportFormat::{Csv, Html, Json, Table, Xlsx};
        let named = [("csv", Csv), ("json", Json), ("html", Html), ("htm", Html), ("xlsx", Xlsx)];
        self.format.map_or_else(|| format_named_by(self.output.as_deref(), Table, &named), Ok)
    }
}

const EXAMPLES: &str = "\
Examples:
  gpulogd report --since 7d
  gpulogd report /shared/gpulogd --by month,user --price-per-gpu-hour 1.5 --format csv
  gpulogd report --bill reserved --price-per-gpu-hour H100=2.5 -o bill.xlsx
  gpulogd report --by job --sort unused_gpu_hours --top 10
  gpulogd report --job 12345 --by gpu
  gpulogd report nvidia-smi.csv --columns timestamp,index,utilization.gpu,memory.used";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Table,
    Csv,
    Json,
    Html,
    Xlsx,
}

#[derive(Clone, Copy, Debug)]
pub enum FigureChoice {
    All,
    One(Figure),
}

impl ValueEnum for FigureChoice {
    fn value_variants<'a>() -> &'a [Self] {
        static CHOICES: LazyLock<Vec<FigureChoice>> = LazyLock::new(|| {
            let figures = Figure::value_variants().iter().copied().map(FigureChoice::One);
            [FigureChoice::All].into_iter().chain(figures).collect()
        });
        &CHOICES
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::All => Some(PossibleValue::new("all")),
            Self::One(figure) => figure.to_possible_value(),
        }
    }
}

fn pue(text: &str) -> Result<f64, String> {
    match amount(text) {
        Ok(factor) if (1.0..=10.0).contains(&factor) => Ok(factor),
        _ => Err("expected a factor from 1 to 10, such as 1.3".to_owned()),
    }
}
