//! Combines one subject's rows, each column by its rule.

use model::block::{Name, View};
use model::column::{Kind, Merge};
use model::rows::{GpuColumn, Table};
use model::throttle::REASON_NAMES;

pub struct Combiner {
    pub table: Table,
    /// By column.
    pub cells: Vec<Combined>,
}

#[derive(Clone, Default)]
pub struct Combined {
    pub number: Option<f64>,
    pub name: Name,
    /// For a mean: the values times their seconds, those seconds, and how many are in `number`.
    weighted: f64,
    seconds: f64,
    count: f64,
    /// Whether a row that covers time has no value in it.
    has_hole: bool,
}

impl Combiner {
    pub fn new(table: Table) -> Self {
        Self { table, cells: vec![Combined::default(); table.columns().len()] }
    }

    pub fn number_at(&self, position: usize) -> Option<f64> {
        self.cells.get(position)?.number
    }

    /// Rows come in time order.
    pub fn add(&mut self, row: View<'_>) {
        let duration = self.table.common().duration;
        let seconds = row.number_at(duration).unwrap_or(0.0).max(0.0);
        let was_timed = self.number_at(duration) > Some(0.0);
        for (position, (cell, column)) in
            self.cells.iter_mut().zip(self.table.columns()).enumerate()
        {
            if !column.kind.is_text() {
                cell.add_number(row.number_at(position), column.merge, seconds);
                continue;
            }
            let new = row.name_at(position);
            // Energy is the counter's only if all of it is, and a row that covers no time adds none.
            let is_source =
                self.table == Table::Gpus && position == GpuColumn::energy_source as usize;
            match column.merge {
                _ if new.is_empty() || *new == cell.name => {}
                _ if cell.name.is_empty() => cell.name = new.clone(),
                _ if is_source && was_timed && (seconds == 0.0 || &*cell.name == "power") => {}
                Merge::Union => cell.name = union(&cell.name, new).into(),
                Merge::Last => cell.name = new.clone(),
                _ => {}
            }
        }
    }

    /// Follows the last row.
    pub fn finish(&mut self) {
        for (cell, column) in self.cells.iter_mut().zip(self.table.columns()) {
            if let (Some(sum), Merge::Mean) = (cell.number, column.merge) {
                // Readings that cover no time, as a first row's do, count only if there are no others.
                let mean = if cell.seconds > 0.0 {
                    cell.weighted / cell.seconds
                } else {
                    sum / cell.count
                };
                cell.number = Some(if column.kind == Kind::Integer { mean.round() } else { mean });
            }
            // Traffic is read as a rate over `duration_s`, which a partial sum would understate.
            if self.table == Table::Activity && column.merge == Merge::Sum && cell.has_hole {
                cell.number = None;
            }
        }
    }
}

impl Combined {
    #[inline]
    fn add_number(&mut self, new: Option<f64>, merge: Merge, seconds: f64) {
        self.has_hole |= new.is_none() && seconds > 0.0;
        let Some(new) = new else { return };
        if merge == Merge::Mean {
            self.weighted += new * seconds;
            self.seconds += seconds;
            self.count += 1.0;
        }
        self.number = Some(match (self.number, merge) {
            (Some(old), Merge::Sum | Merge::Mean) => old + new,
            (Some(old), Merge::Max) => old.max(new),
            (Some(old), Merge::First | Merge::Key) => old,
            _ => new,
        });
    }
}

/// In the order that the recorder writes them, with `none` only if there is nothing else.
fn union(a: &str, b: &str) -> String {
    let mut names: Vec<_> = a.split('|').chain(b.split('|')).filter(|n| *n != "none").collect();
    let rank = |name: &str| REASON_NAMES.iter().position(|known| *known == name);
    names.sort_by_key(|name| (rank(name).unwrap_or(usize::MAX), *name));
    names.dedup();
    names.join("|")
}
