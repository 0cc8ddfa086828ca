//! The columns of another tool's log, from its header or from `--columns`.

use std::borrow::Cow;

use super::fields::{self, Field, Meaning, Origin};
use super::sample::{Measure, Subject};
use crate::model::file_name::Table;
use crate::store::read::cell::number::is_numeric;
use crate::store::read::cell::{Choice, time};
use crate::store::read::parse::squash;
use crate::store::read::text::split::Separator;

pub struct Bound {
    pub cell: usize,
    pub name: String,
    pub meaning: Meaning,
}

pub struct ForeignLayout {
    /// The preferred column of each field first.
    pub columns: Vec<Bound>,
    ignored: Vec<String>,
    pub subject: Subject,
    pub separator: Separator,
    pub width: usize,
    /// The fewest cells that a row has.
    pub least: usize,
    /// How many cells a time took that a script put before the header, and so before each row.
    pub prefix: usize,
    /// Whether each line starts with its source, as `pdsh` and `srun --label` write `node1: `.
    pub labelled: bool,
}

impl ForeignLayout {
    /// `width` counts empty names at the end too. `given` overrides a header that is partly unclear.
    pub fn of_header(
        names: &[String],
        width: usize,
        separator: Separator,
        given: &[String],
    ) -> Option<Self> {
        let prefix = match separator {
            Separator::Blanks => names.iter().position(|name| name.starts_with('#')).unwrap_or(0),
            Separator::Byte(_) => {
                usize::from(names.first()?.contains(':') && names.len() > 1 && is_time(&names[0]))
            }
        };
        if prefix > 0 && !is_time(&names[..prefix].join(" ")) {
            return None;
        }
        let lone_mark = usize::from(names.get(prefix)? == "#" && separator == Separator::Blanks);
        let mut names = names[prefix + lone_mark..].to_vec();
        let unlabelled = names.first()?.rsplit_once(": ").map(|(_, name)| name.to_owned());
        let unlabelled = unlabelled.filter(|name| fields::of_name(name).is_some());
        let labelled = unlabelled.map(|name| names[0] = name).is_some();
        let names = &names[..];
        let is_prose = |name: &String| name.contains('`') || name.split_whitespace().count() > 8;
        if names.iter().any(is_prose) {
            return None;
        }
        // `--query-accounted-apps` lists whole lives, not samples.
        if names.iter().any(|name| is_numeric(name) || squash(name).starts_with("maxmemoryusage")) {
            return None;
        }
        let layout = Self::new(names, width - prefix - lone_mark, separator, false);
        if !layout.is_about_gpus(names) {
            return None;
        }
        let overridden = !layout.ignored.is_empty() && given.len() == names.len();
        let layout = if overridden { Self::of_given(given, separator) } else { layout };
        Some(Self { prefix, labelled, ..layout })
    }

    pub fn of_given(names: &[String], separator: Separator) -> Self {
        let layout = Self::new(names, names.len(), separator, true);
        Self { ignored: Vec::new(), least: names.len(), ..layout }
    }

    fn new(names: &[String], width: usize, separator: Separator, given: bool) -> Self {
        let monitor = is_monitor(names);
        let has_cpu = names.iter().any(|name| name.to_lowercase().contains("cpu"));
        let (mut columns, mut ignored) = (Vec::new(), Vec::new());
        for (cell, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let of_the_cpu = |meaning: &Meaning| {
                has_cpu
                    && meaning.origin == Origin::Generic
                    && matches!(meaning.field, Field::Value(_))
            };
            let meaning = match monitor {
                true => fields::of_monitor(name).or_else(|| fields::of_name(name)),
                false => {
                    fields::of_name(name).or_else(|| fields::of_monitor(name).filter(|_| given))
                }
            };
            match meaning.filter(|meaning| !of_the_cpu(meaning)) {
                Some(meaning) => columns.push(Bound { cell, name: name.clone(), meaning }),
                None => ignored.push(name.chars().take(40).collect()),
            }
        }
        let subject = settle_subject(&mut columns, monitor);
        let least = columns.iter().map(|column| column.cell + 1).max().unwrap_or(width);
        let least = if separator == Separator::Blanks { width } else { least };
        columns.sort_by_key(|column| (column.meaning.origin, column.meaning.rank));
        Self { columns, ignored, subject, separator, width, least, prefix: 0, labelled: false }
    }

    /// A weather station has times and temperatures too.
    fn is_about_gpus(&self, names: &[String]) -> bool {
        let meanings = || self.columns.iter().map(|column| column.meaning);
        let is_reading = |m: &Meaning| {
            matches!(m.field, Field::Value(_) | Field::Pid | Field::Reason(_) | Field::ReasonMask)
        };
        let readings = meanings().filter(is_reading).count();
        let sure = meanings().any(|meaning| meaning.origin != Origin::Generic);
        let typical = self.has(Field::Value(Measure::Util)) && readings > 1
            || self.has(Field::Pid)
                && names.iter().any(|name| name == "process_name" || name == "used_memory");
        match self.separator {
            Separator::Blanks => is_monitor(names) && readings > 0,
            // Alone on its line, "GPU utilization" is a title.
            _ if names.len() == 1 => readings == 1 && sure && names[0].contains(['.', '_']),
            _ => readings > 0 && (sure || typical),
        }
    }

    pub fn has(&self, field: Field) -> bool {
        self.cell_of(field).is_some()
    }

    pub fn cell_of(&self, field: Field) -> Option<usize> {
        self.columns.iter().find(|column| column.meaning.field == field).map(|column| column.cell)
    }

    pub fn has_times(&self) -> bool {
        [Field::Time, Field::Date, Field::Elapsed].into_iter().any(|field| self.has(field))
    }

    pub fn tables(&self) -> Vec<Table> {
        match self.subject {
            Subject::Gpu => vec![Table::Gpus],
            Subject::Process => vec![Table::Processes],
            Subject::Both => vec![Table::Gpus, Table::Processes],
        }
    }

    pub fn known_names(&self) -> usize {
        self.columns.len()
    }

    pub fn ignored(&self) -> Vec<&str> {
        self.ignored.iter().take(40).map(String::as_str).collect()
    }

    pub fn ignore_indexes(&mut self) {
        let is_index = |column: &mut Bound| {
            let name = squash(&column.name);
            column.meaning.field == Field::Gpu && !name.contains("uuid") && !name.contains("bus")
        };
        self.ignored.extend(self.columns.extract_if(.., is_index).map(|column| column.name));
    }

    /// Takes the units from a row of their own.
    pub fn take_units(&mut self, units: &[Cow<'_, str>]) {
        for column in self.columns.iter_mut().filter(|_| units.len() == self.width) {
            if let Field::Value(measure) = column.meaning.field {
                let unit = units[column.cell].trim_matches(['[', ']', '(', ')']);
                column.meaning.scale =
                    measure.quantity().scale(unit).unwrap_or(column.meaning.scale);
            }
        }
    }
}

fn is_time(text: &str) -> bool {
    time::read(text, &mut Choice::new(None)).is_some()
}

/// Whether these are `dmon`'s or `pmon`'s names, in which `sm` and `mem` are utilizations.
fn is_monitor(names: &[String]) -> bool {
    let is = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&squash(name).as_str()));
    let known = names.iter().filter(|name| fields::of_monitor(name).is_some()).count();
    is(&["gpu"])
        && is(&["pwr", "sm", "fb", "mclk", "pviol", "gtemp"])
        && (known >= 5 || known * 2 > names.len())
}

/// Beside a PID, some names are of the process rather than of its GPU.
fn settle_subject(columns: &mut [Bound], monitor: bool) -> Subject {
    let has = |columns: &[Bound], field| columns.iter().any(|column| column.meaning.field == field);
    let (has_pid, has_name) = (has(columns, Field::Pid), has(columns, Field::ProcessName));
    let has_memory = has(columns, Field::Value(Measure::ProcessMemory));
    let has_total = has(columns, Field::Value(Measure::MemoryTotal));
    for Bound { meaning, name, .. } in columns.iter_mut() {
        let is_the_process =
            monitor || !has_memory && meaning.origin != Origin::Nvidia && !has_total;
        meaning.field = match (has_pid, meaning.field) {
            (false, Field::Value(Measure::ProcessMemory)) => Field::Value(Measure::MemoryUsed),
            (true, Field::Value(Measure::MemoryUsed)) if is_the_process => {
                Field::Value(Measure::ProcessMemory)
            }
            (true, Field::Value(Measure::Util)) if monitor => Field::Value(Measure::ProcessUtil),
            (true, Field::GpuName) if !has_name && squash(name) == "name" => Field::ProcessName,
            (_, field) => field,
        };
    }
    let is_of_gpu = |column: &Bound| matches!(column.meaning.field, Field::Value(measure) if measure != Measure::ProcessMemory);
    match has_pid {
        false => Subject::Gpu,
        true if monitor || !columns.iter().any(is_of_gpu) => Subject::Process,
        true => Subject::Both,
    }
}
