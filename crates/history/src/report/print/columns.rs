//! The columns of a report, declared once for every format.

use chrono::Timelike;
use model::column::Cell;

use crate::report::figure::Figure;
use crate::report::labels::Labels;
use crate::report::prices::Prices;
use crate::report::totals::{By, Line, Totals};

/// A cell, or the text that had to be made for one.
pub enum Value<'a> {
    Cell(Cell<'a>),
    Date(String),
}

impl Value<'_> {
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::Cell(cell) => *cell,
            Self::Date(date) => Cell::Text(date),
        }
    }
}

#[derive(Clone, Copy)]
pub struct ReportColumn {
    /// In CSV and JSON.
    pub name: &'static str,
    /// In a table. Empty for a column that people do not need.
    pub title: &'static str,
    content: Content,
}

#[derive(Clone, Copy)]
enum Content {
    Text(fn(&Labels) -> &str),
    Integer(fn(&Labels) -> Option<i64>),
    /// With its format.
    Date(&'static str),
    Figure(Figure),
}

impl ReportColumn {
    pub fn figure(&self) -> Option<Figure> {
        if let Content::Figure(figure) = self.content { Some(figure) } else { None }
    }

    pub fn is_figure(&self) -> bool {
        self.figure().is_some()
    }

    /// Whether people are shown a figure without decimals.
    pub fn is_whole(&self) -> bool {
        self.figure().is_some_and(|figure| figure.decimals() == 0)
    }

    pub fn get<'a>(&self, line: &'a Line, prices: &Prices) -> Value<'a> {
        let labels = &line.labels;
        let cell = match self.content {
            Content::Text(get) => Some(get(labels)).filter(|it| !it.is_empty()).map(Cell::Text),
            Content::Integer(get) => get(labels).map(Cell::Integer),
            Content::Date(format) => match labels.clock {
                Some(clock) => return Value::Date(clock.format(format).to_string()),
                None => None,
            },
            Content::Figure(figure) => match figure.value(&line.sums, prices) {
                Some(count) if figure.is_count() => Some(Cell::Integer(count as i64)),
                value => value.map(Cell::Decimal),
            },
        };
        Value::Cell(cell.unwrap_or(Cell::Unknown))
    }
}

fn of_key(by: By) -> Vec<ReportColumn> {
    use Content::{Date, Integer, Text};
    let column = |name, title, content| ReportColumn { name, title, content };
    let host = column("host", "Host", Text(Labels::host));
    let user = column("user", "User", Text(Labels::user));
    match by {
        By::Gpu => vec![
            host,
            column("gpu_index", "GPU", Integer(|it| it.gpu_index)),
            column("gpu_uuid", "UUID", Text(Labels::gpu_uuid)),
            column("gpu_name", "Model", Text(Labels::gpu_name)),
        ],
        By::Host => vec![host],
        By::Model => vec![column("model", "Model", Text(Labels::model))],
        By::Day => vec![column("day", "Day", Date("%Y-%m-%d"))],
        By::Week => vec![column("week", "Week", Date("%G-W%V"))],
        By::Month => vec![column("month", "Month", Date("%Y-%m"))],
        By::Weekday => vec![column("weekday", "Weekday", Date("%a"))],
        By::Hour => vec![column("hour", "Hour", Integer(|it| Some(it.clock?.hour().into())))],
        By::User => vec![user],
        By::Account => vec![column("account", "Account", Text(Labels::account))],
        By::Partition => vec![column("partition", "Partition", Text(Labels::partition))],
        By::Job => vec![column("job", "Job", Text(Labels::job))],
        By::Container => vec![column("container", "Container", Text(Labels::container))],
        By::Pod => vec![column("pod", "Pod", Text(Labels::pod))],
        By::Unit => vec![column("unit", "Unit", Text(Labels::unit))],
        By::Run => vec![
            column("run_id", "Run", Text(Labels::run_id)),
            column("name", "Name", Text(Labels::run_name)),
        ],
        By::Process => vec![
            host,
            column("process_id", "", Text(Labels::process_id)),
            column("pid", "PID", Integer(|it| it.pid)),
            user,
            column("command", "Command", Text(Labels::command)),
        ],
    }
}

fn of_figure(figure: &Figure) -> ReportColumn {
    ReportColumn { name: figure.name(), title: figure.title(), content: Content::Figure(*figure) }
}

pub fn of(totals: &Totals) -> Vec<ReportColumn> {
    let keys = totals.by.iter().flat_map(|by| of_key(*by));
    let mut columns: Vec<ReportColumn> = Vec::new();
    for column in keys.chain(totals.figures.iter().map(of_figure)) {
        if columns.iter().all(|known| known.name != column.name) {
            columns.push(column);
        }
    }
    columns
}
