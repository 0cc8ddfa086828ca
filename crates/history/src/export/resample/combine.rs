//! Combines one subject's rows, each column by its rule.

use model::column::{Cell, Column, Kind, Merge};
use model::rows::{Row, Table};
use model::throttle::REASON_NAMES;

pub struct Combiner<R> {
    row: R,
    /// By column.
    means: Vec<CellMean>,
    /// By column: a row that covers time has no value in it.
    has_hole: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct CellMean {
    weighted: f64,
    seconds: f64,
    plain: f64,
    count: f64,
}

impl CellMean {
    fn add(&mut self, value: f64, seconds: f64) {
        self.weighted += value * seconds;
        self.seconds += seconds;
        self.plain += value;
        self.count += 1.0;
    }

    /// Readings that cover no time, as a first row's do, count only if there are no others.
    fn value(self) -> Option<f64> {
        if self.seconds > 0.0 {
            Some(self.weighted / self.seconds)
        } else if self.count > 0.0 {
            Some(self.plain / self.count)
        } else {
            None
        }
    }
}

impl<R: Row> Combiner<R> {
    pub fn new(first: &R) -> Self {
        let means = vec![CellMean::default(); R::COLUMNS.len()];
        let mut combiner =
            Self { row: R::default(), means, has_hole: vec![false; R::COLUMNS.len()] };
        combiner.add(first);
        combiner
    }

    /// Rows come in time order.
    pub fn add(&mut self, row: &R) {
        let seconds = row.get(R::DURATION).decimal().unwrap_or(0.0).max(0.0);
        let was_timed = self.row.get(R::DURATION).decimal().is_some_and(|so_far| so_far > 0.0);
        for (position, column) in R::COLUMNS.iter().enumerate() {
            let (old, new) = ((column.get)(&self.row), (column.get)(row));
            self.has_hole[position] |= new == Cell::Unknown && seconds > 0.0;
            let mean = &mut self.means[position];
            let merged = match (column.merge, old, new) {
                (_, _, Cell::Unknown) => continue,
                (Merge::Mean, _, Cell::Decimal(value)) => {
                    mean.add(value, seconds);
                    continue;
                }
                (Merge::Mean, _, Cell::Integer(value)) => {
                    mean.add(value as f64, seconds);
                    continue;
                }
                (_, Cell::Unknown, _) => new,
                (Merge::Sum, Cell::Decimal(a), Cell::Decimal(b)) => Cell::Decimal(a + b),
                (Merge::Sum, Cell::Integer(a), Cell::Integer(b)) => {
                    Cell::Integer(a.saturating_add(b))
                }
                (Merge::Max, Cell::Decimal(a), Cell::Decimal(b)) => Cell::Decimal(a.max(b)),
                (Merge::Max, Cell::Integer(a), Cell::Integer(b)) => Cell::Integer(a.max(b)),
                (Merge::Union, Cell::Text(a), Cell::Text(b)) if a != b => {
                    let names = union(a, b);
                    (column.set)(&mut self.row, Cell::Text(&names));
                    continue;
                }
                (Merge::Last, ..) if !keeps_source(column, old, was_timed, seconds) => new,
                _ => continue,
            };
            (column.set)(&mut self.row, merged);
        }
    }

    pub fn finish(mut self) -> R {
        for (column, mean) in R::COLUMNS.iter().zip(self.means) {
            match (mean.value(), column.kind) {
                (Some(value), Kind::Integer) => {
                    (column.set)(&mut self.row, Cell::Integer(value.round() as i64));
                }
                (Some(value), _) => (column.set)(&mut self.row, Cell::Decimal(value)),
                (None, _) => {}
            }
        }
        // Traffic is read as a rate over `duration_s`, which a partial sum would understate.
        if R::TABLE == Table::Activity {
            for (column, has_hole) in R::COLUMNS.iter().zip(self.has_hole) {
                if has_hole && column.merge == Merge::Sum {
                    (column.set)(&mut self.row, Cell::Unknown);
                }
            }
        }
        self.row
    }
}

/// Energy is the counter's only if all of it is, and a row that covers no time adds none.
fn keeps_source<R>(column: &Column<R>, old: Cell<'_>, was_timed: bool, seconds: f64) -> bool {
    column.name == "energy_source" && was_timed && (seconds == 0.0 || old == Cell::Text("power"))
}

/// In the order that the recorder writes them, with `none` only if there is nothing else.
fn union(a: &str, b: &str) -> String {
    let mut names: Vec<_> = a.split('|').chain(b.split('|')).filter(|n| *n != "none").collect();
    let rank = |name: &str| REASON_NAMES.iter().position(|known| *known == name);
    names.sort_by_key(|name| (rank(name).unwrap_or(usize::MAX), *name));
    names.dedup();
    names.join("|")
}
