//! The columns of a report, declared once for every format.

use std::borrow::Cow;

use chrono::Timelike;

use crate::report::figure::Figure;
use crate::report::labels::Labels;
use crate::report::prices::Prices;
use crate::report::totals::{By, Line, Totals};

pub enum Value<'a> {
    Unknown,
    Text(Cow<'a, str>),
    Integer(i64),
    /// With the decimals that people are shown.
    Decimal(f64, usize),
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
    Label(for<'a> fn(&'a Labels) -> Value<'a>),
    Figure(Figure),
}

impl ReportColumn {
    pub fn figure(&self) -> Option<Figure> {
        if let Content::Figure(figure) = self.content { Some(figure) } else { None }
    }

    pub fn is_figure(&self) -> bool {
        self.figure().is_some()
    }

    pub fn get<'a>(&self, line: &'a Line, prices: &Prices) -> Value<'a> {
        let figure = match self.content {
            Content::Label(get) => return get(&line.labels),
            Content::Figure(figure) => figure,
        };
        match figure.value(&line.sums, prices) {
            None => Value::Unknown,
            Some(count) if figure.is_count() => Value::Integer(count as i64),
            Some(value) => Value::Decimal(value, figure.title().1),
        }
    }
}

fn text(text: &str) -> Value<'_> {
    if text.is_empty() { Value::Unknown } else { Value::Text(text.into()) }
}

fn integer(value: Option<i64>) -> Value<'static> {
    value.map_or(Value::Unknown, Value::Integer)
}

fn date(labels: &Labels, format: &str) -> Value<'static> {
    labels
        .clock
        .map_or(Value::Unknown, |clock| Value::Text(clock.format(format).to_string().into()))
}

macro_rules! label_columns {
    ($($id:ident: $name:literal, $title:literal, $get:expr;)+) => {
        $(const $id: ReportColumn = ReportColumn { name: $name, title: $title, content: Content::Label($get) };)+
    };
}

label_columns! {
    HOST: "host", "Host", |labels| text(labels.host());
    GPU_INDEX: "gpu_index", "GPU", |labels| integer(labels.gpu_index);
    GPU_UUID: "gpu_uuid", "UUID", |labels| text(labels.gpu_uuid());
    GPU_NAME: "gpu_name", "Model", |labels| text(labels.gpu_name());
    MODEL: "model", "Model", |labels| text(labels.model());
    DAY: "day", "Day", |labels| date(labels, "%Y-%m-%d");
    WEEK: "week", "Week", |labels| date(labels, "%G-W%V");
    MONTH: "month", "Month", |labels| date(labels, "%Y-%m");
    WEEKDAY: "weekday", "Weekday", |labels| date(labels, "%a");
    HOUR: "hour", "Hour", |labels| integer(labels.clock.map(|clock| clock.hour().into()));
    USER: "user", "User", |labels| text(labels.user());
    ACCOUNT: "account", "Account", |labels| text(labels.account());
    PARTITION: "partition", "Partition", |labels| text(labels.partition());
    JOB: "job", "Job", |labels| text(labels.job());
    CONTAINER: "container", "Container", |labels| text(labels.container());
    POD: "pod", "Pod", |labels| text(labels.pod());
    UNIT: "unit", "Unit", |labels| text(labels.unit());
    RUN_ID: "run_id", "Run", |labels| text(labels.run_id());
    RUN_NAME: "name", "Name", |labels| text(labels.run_name());
    PROCESS_ID: "process_id", "", |labels| text(labels.process_id());
    PID: "pid", "PID", |labels| integer(labels.pid);
    COMMAND: "command", "Command", |labels| text(labels.command());
}

fn of_key(by: By) -> &'static [ReportColumn] {
    match by {
        By::Gpu => &[HOST, GPU_INDEX, GPU_UUID, GPU_NAME],
        By::Host => &[HOST],
        By::Model => &[MODEL],
        By::Day => &[DAY],
        By::Week => &[WEEK],
        By::Month => &[MONTH],
        By::Weekday => &[WEEKDAY],
        By::Hour => &[HOUR],
        By::User => &[USER],
        By::Account => &[ACCOUNT],
        By::Partition => &[PARTITION],
        By::Job => &[JOB],
        By::Container => &[CONTAINER],
        By::Pod => &[POD],
        By::Unit => &[UNIT],
        By::Run => &[RUN_ID, RUN_NAME],
        By::Process => &[HOST, PROCESS_ID, PID, USER, COMMAND],
    }
}

fn of_figure(figure: &Figure) -> ReportColumn {
    ReportColumn { name: figure.name(), title: figure.title().0, content: Content::Figure(*figure) }
}

pub fn of(totals: &Totals) -> Vec<ReportColumn> {
    let keys = totals.by.iter().flat_map(|by| of_key(*by)).copied();
    let mut columns: Vec<ReportColumn> = Vec::new();
    for column in keys.chain(totals.figures.iter().map(of_figure)) {
        if columns.iter().all(|known| known.name != column.name) {
            columns.push(column);
        }
    }
    columns
}
