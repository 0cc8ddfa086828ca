//! What a report says: totals by some keys, and the overview.

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::coverage::Coverage;
use super::figure::Figure;
use super::labels::Labels;
use super::prices::Prices;
pub use super::sums::Sums;
use model::block::Name;
use model::rows::EventRow;
use model::zone::Zone;

/// The container, unit or process of a reservation, which has none of these.
pub const RESERVED: &str = "(reserved)";
/// The key of the GPU time and energy that no process was charged for.
pub const NO_PROCESS: &str = "(no process)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum By {
    Gpu,
    Host,
    Model,
    Day,
    Week,
    Month,
    Weekday,
    Hour,
    User,
    Account,
    Partition,
    Job,
    Container,
    Pod,
    Unit,
    Run,
    Process,
}

impl By {
    /// Whether only processes and reservations have this key.
    pub fn is_of_processes(self) -> bool {
        use By::*;
        matches!(self, User | Account | Partition | Job | Container | Pod | Unit | Run | Process)
    }

    pub fn is_of_calendar(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month | Self::Weekday | Self::Hour)
    }
}

/// What one table of a report is to show.
#[derive(Clone)]
pub struct Question {
    pub by: Vec<By>,
    pub figures: Vec<Figure>,
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub labels: Labels,
    pub sums: Box<Sums>,
    /// Whether this is the [`NO_PROCESS`] line.
    pub uncharged: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub by: Vec<By>,
    /// Whether the figures are the processes', not the GPUs'.
    pub of_processes: bool,
    /// Those to show, in order.
    pub figures: Vec<Figure>,
    pub prices: Prices,
    pub zone: Zone,
    pub span: Coverage,
    /// In the order of the keys; the largest first where those are the processes'.
    pub lines: Vec<Line>,
    /// How many more lines there were before [`Self::keep_top`].
    pub lines_left_out: usize,
    /// All lines together, those left out included.
    pub total: Sums,
    /// The same for the [`NO_PROCESS`] lines, and for the others.
    pub uncharged: Sums,
    pub charged: Sums,
    /// The hours whose energy is unknown.
    pub unmetered_hours: Option<f64>,
    /// Signs that the figures are not the whole truth.
    pub warnings: Vec<String>,
    /// The hosts that have a GPU with nothing but single readings.
    pub hosts_without_intervals: BTreeSet<Name>,
}

impl Totals {
    /// As `--by` takes them.
    pub fn key_names(&self) -> Vec<String> {
        self.by.iter().filter_map(|by| Some(by.to_possible_value()?.get_name().into())).collect()
    }

    /// All but those of [`NO_PROCESS`].
    pub fn charged_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| !line.uncharged)
    }

    /// The total of all lines, as a line without labels.
    pub fn total_line(&self) -> Line {
        Line { sums: self.total.clone().into(), ..Line::default() }
    }

    /// The cost without [`NO_PROCESS`]. The GPUs' own totals do not say.
    pub fn owed(&self) -> Option<f64> {
        match self.charged.span.is_some() || self.charged.rows > 0 {
            _ if !self.of_processes => None,
            true => self.prices.cost(&self.charged),
            false => self.prices.cost(&self.total).map(|_| 0.0),
        }
    }

    /// The largest first. Unknown values come after all others, and [`NO_PROCESS`] last.
    pub fn rank(&mut self, figure: Figure) {
        let value = |line: &Line| figure.value(&line.sums, &self.prices).unwrap_or(f64::MIN);
        self.lines
            .sort_by(|a, b| a.uncharged.cmp(&b.uncharged).then(value(b).total_cmp(&value(a))));
    }

    pub fn keep_top(&mut self, count: usize) {
        self.lines_left_out += self.lines.len().saturating_sub(count);
        self.lines.truncate(count);
    }
}

/// Warnings or errors of one kind from one GPU or host.
#[derive(Clone, Debug)]
pub struct FaultCount {
    pub latest: EventRow,
    pub count: u64,
}

/// The first screen.
#[derive(Clone, Debug)]
pub struct Overview {
    pub gpus: Totals,
    pub hosts: Totals,
    pub owners: Totals,
    /// The processes with the most idle hours first. Their sums cover their idle rows only.
    pub idle_holders: Vec<Line>,
    /// Errors first, then the latest first.
    pub faults: Vec<FaultCount>,
}
