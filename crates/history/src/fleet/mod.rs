//! The hosts of a tree as they are now, or were at one moment, from the ends of their latest files.
//!
//! A [`Tree`] lists each host's [`HostFiles`] by their names alone. Those give the last few rows of a
//! table, and the problems that the events leave open. A [`Pulse`] says whether rows still come.

mod host_files;
pub(crate) mod problems;
mod tree;

use model::block::Block;
use model::periods::{DAY, MINUTE, Period};

pub use self::host_files::{HostFiles, LatestRows, OpenProblems};
pub use self::tree::Tree;

/// A host that has been silent for this long is taken to be retired.
pub const RETIRED_AFTER: i64 = 30 * DAY;
/// A host is silent once so many of its rows are overdue.
pub(crate) const ROWS_MISSED: i64 = 3;
/// The recorder's default, for a host that has only written the row with which it starts.
const USUAL_INTERVAL: i64 = MINUTE;

/// When a host last wrote a row, and how often it writes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pulse {
    pub last_row: i64,
    /// 0 if nothing tells.
    interval: i64,
}

impl Pulse {
    pub fn at(last_row: i64) -> Self {
        Self { last_row, interval: 0 }
    }

    /// From the latest rows of `gpus`.
    pub fn of(gpus: &Block) -> Option<Self> {
        let periods: Vec<Period> = gpus.intervals().filter_map(|(period, _)| period).collect();
        let last = periods.last()?;
        let mut lengths: Vec<_> = periods.iter().map(|period| period.millis()).collect();
        lengths.sort_unstable();
        // Faults and stops cut rows short. A single long one may span a suspend.
        if lengths.len() > 3 {
            lengths.pop();
        }
        Some(Self { last_row: last.end, interval: last.millis().max(lengths.pop()?) })
    }

    /// Heeds when the recorder meant to write its next row, as on an uneven schedule.
    pub fn expecting(self, due: i64) -> Self {
        Self { interval: self.interval.max(due - self.last_row), ..self }
    }

    pub fn interval(self) -> i64 {
        if self.interval > 0 { self.interval } else { USUAL_INTERVAL }
    }

    /// Whether it has missed three rows, and had none for `patience`.
    pub fn is_silent(self, now: i64, patience: i64) -> bool {
        now - self.last_row > patience.max(ROWS_MISSED * self.interval())
    }
}
