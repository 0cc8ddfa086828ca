//! Which cell of a line holds what, from a header or from `--columns`.

use super::meaning::{self, Meaning, Origin};
use super::tally::Tallies;
use super::vocabulary::Content;
use crate::source::import::series::observation::{About, Measure};
use crate::source::import::text::cells::{LineCells, Separator};
use crate::source::import::text::header::{Header, squash};

/// Of the names that a warning lists, and of the characters in each.
const MOST_SHOWN: usize = 40;

/// Whose names a header has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Those of `nvidia-smi`'s queries, or someone's own.
    Csv,
    /// Those of `dmon` and `pmon`, in which `sm` and `mem` are utilizations.
    Monitor,
    /// Either, from `--columns`.
    Given,
}

pub struct MappedColumn {
    pub cell: usize,
    pub name: String,
    pub meaning: Meaning,
    /// Its number in [`Tallies`].
    pub tally: usize,
}

pub struct ColumnMap {
    /// Of several with the same content, the preferred one first.
    pub columns: Vec<MappedColumn>,
    /// The names that mean nothing to gpulogd.
    pub ignored: Vec<String>,
    pub about: About,
    is_monitor: bool,
    /// The fewest cells that a row has.
    pub least: usize,
    // These four are the header's.
    pub separator: Separator,
    pub width: usize,
    pub prefix: usize,
    pub labelled: bool,
}

impl ColumnMap {
    pub fn new(header: &Header, dialect: Dialect, tallies: &mut Tallies) -> Self {
        let Header { ref names, separator, width, prefix, labelled } = *header;
        let is_monitor = dialect != Dialect::Csv && meaning::are_the_monitors(names);
        let has_cpu = names.iter().any(|name| name.to_lowercase().contains("cpu"));
        let (mut columns, mut ignored) = (Vec::new(), Vec::new());
        for (cell, name) in names.iter().enumerate() {
            if name.is_empty() {
                continue;
            }
            let meaning = match dialect {
                _ if is_monitor => meaning::of_monitor(name).or_else(|| meaning::of_name(name)),
                Dialect::Given => meaning::of_name(name).or_else(|| meaning::of_monitor(name)),
                _ => meaning::of_name(name),
            };
            match meaning {
                Some(meaning) if !(has_cpu && meaning.could_be_of_a_cpu()) => {
                    let tally = tallies.number_of(name, meaning);
                    columns.push(MappedColumn { cell, name: name.clone(), meaning, tally });
                }
                _ if dialect == Dialect::Given || ignored.len() == MOST_SHOWN => {}
                _ => ignored.push(name.chars().take(MOST_SHOWN).collect()),
            }
        }
        let least = match columns.last() {
            Some(last) if dialect != Dialect::Given && separator != Separator::Blanks => {
                last.cell + 1
            }
            _ => width,
        };
        let about = settle_what_it_is_about(&mut columns, is_monitor);
        columns.sort_by_key(|column| (column.meaning.origin, column.meaning.rank));
        Self { columns, ignored, about, is_monitor, least, separator, width, prefix, labelled }
    }

    /// Comes after the header is recognised, which a bad column must not undo.
    pub fn leave_out(&mut self, tallies: &Tallies) {
        let had_pid = self.has(Content::Pid);
        self.columns.retain(|column| !tallies.leaves_out(&column.name));
        if had_pid && !self.has(Content::Pid) {
            self.about = settle_what_it_is_about(&mut self.columns, self.is_monitor);
        }
    }

    pub fn column(&self, content: Content) -> Option<&MappedColumn> {
        self.columns.iter().find(|column| column.meaning.content == content)
    }

    pub fn has(&self, content: Content) -> bool {
        self.column(content).is_some()
    }

    pub fn has_times(&self) -> bool {
        self.has(Content::Time) || self.has(Content::Date) || self.has(Content::Elapsed)
    }

    pub fn readings(&self) -> impl Iterator<Item = &MappedColumn> {
        self.columns.iter().filter(|column| column.meaning.content.is_reading())
    }

    /// Takes the units from a row of their own.
    pub fn take_units(&mut self, units: &LineCells) {
        for MappedColumn { cell, meaning, .. } in &mut self.columns {
            if let Content::Value(measure) = meaning.content {
                let unit = units.get(*cell).trim_matches(['[', ']', '(', ')']);
                meaning.scale = measure.quantity().scale(unit).or(meaning.scale);
            }
        }
    }

    /// `power.draw` in `--columns` leaves a header's `Power (mW)` in milliwatts.
    pub fn take_units_from(&mut self, header: &Self) {
        for column in &mut self.columns {
            let is_same = |other: &&MappedColumn| {
                other.cell == column.cell && other.meaning.content == column.meaning.content
            };
            if let Some(other) = header.columns.iter().find(is_same) {
                column.meaning.scale = column.meaning.scale.or(other.meaning.scale);
            }
        }
    }
}

/// Beside a PID, some names are of the process rather than of its GPU.
fn settle_what_it_is_about(columns: &mut [MappedColumn], is_monitor: bool) -> About {
    let has = |content| columns.iter().any(|column| column.meaning.content == content);
    let (has_pid, has_name) = (has(Content::Pid), has(Content::ProcessName));
    let has_memory = has(Content::Value(Measure::ProcessMemory));
    let has_total = has(Content::Value(Measure::MemoryTotal));
    let mut has_gpu_readings = false;
    for MappedColumn { meaning, name, .. } in columns {
        let is_of_the_process =
            is_monitor || !has_memory && meaning.origin != Origin::Nvidia && !has_total;
        meaning.content = match (has_pid, meaning.content) {
            (false, Content::Value(Measure::ProcessMemory)) => Content::Value(Measure::MemoryUsed),
            (true, Content::Value(Measure::MemoryUsed)) if is_of_the_process => {
                Content::Value(Measure::ProcessMemory)
            }
            (true, Content::Value(Measure::Util)) if is_monitor => {
                Content::Value(Measure::ProcessUtil)
            }
            (true, Content::GpuName) if !has_name && squash(name) == "name" => Content::ProcessName,
            (_, content) => content,
        };
        if let Content::Value(measure) = meaning.content {
            has_gpu_readings |= measure != Measure::ProcessMemory && !measure.is_only_a_check();
        }
    }
    if !has_pid {
        About::Gpu
    } else if has_gpu_readings && !is_monitor {
        About::Both
    } else {
        About::Process
    }
}
