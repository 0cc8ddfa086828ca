//! The processes that held GPUs idle the longest, in bounded memory however many there were.

use std::cmp::Reverse;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use model::rows::{ProcessColumn, ProcessRow, Table};
use model::zone::Zone;

use super::exact::Sum;
use super::keys::Keys;
use super::totals::{By, Line};
use crate::frames::{Fold, Frame, Roster};
use crate::source::ColumnSet;

/// How many are reported.
const LARGEST: usize = 100;
/// Past this many, the smaller of those that have left their GPUs are forgotten.
const MOST: usize = 4096;

pub struct IdleHolders {
    keys: Keys,
    /// Of the host that is being read.
    counted: HashMap<u64, Line>,
    /// The largest first. Their sums cover only the rows in which they were idle.
    pub largest: Vec<Line>,
}

impl Default for IdleHolders {
    fn default() -> Self {
        Self {
            keys: Keys::new(&[By::Process], Zone::UTC),
            counted: HashMap::default(),
            largest: Vec::new(),
        }
    }
}

impl IdleHolders {
    fn keep_largest(&mut self) {
        fn rank(Line { labels, sums, .. }: &Line) -> impl Ord {
            (Reverse(sums.idle), labels.host(), labels.process_id(), labels.pid)
        }
        self.largest.sort_by(|a, b| rank(a).cmp(&rank(b)));
        self.largest.truncate(LARGEST);
    }
}

impl Fold for IdleHolders {
    fn wanted(&self) -> ColumnSet {
        use ProcessColumn as P;
        let wanted =
            ColumnSet::default().with(&[P::idle_time_s, P::gpu_memory_max_mib, P::gpu_memory_mib]);
        self.keys.with_columns(wanted)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for row in frame.chosen::<ProcessRow>().filter(|row| row.idle_time_s() > Some(0.0)) {
            let new =
                |keys: &Keys| Line { labels: keys.labels(&row.typed(), frame), ..Line::default() };
            let line = self
                .counted
                .entry(self.keys.hash(Table::Processes, &row.typed(), frame))
                .or_insert_with(|| new(&self.keys));
            self.keys.update(&mut line.labels, &row.typed(), frame);
            line.sums.reach(frame.span.and(Some(row.period)));
            line.sums.add_process(row, Sum::UNKNOWN);
        }
        if self.counted.len() > MOST + 2 * frame.rows::<ProcessRow>().len() {
            let present = frame
                .rows::<ProcessRow>()
                .map(|row| self.keys.hash(Table::Processes, &row.typed(), frame));
            let present: HashSet<_> = present.collect();
            let mut idle: Vec<_> =
                self.counted.iter().map(|(key, line)| (Reverse(line.sums.idle), *key)).collect();
            idle.sort_unstable();
            for (_, key) in idle[MOST / 2..].iter().filter(|(_, key)| !present.contains(key)) {
                self.counted.remove(key);
            }
        }
        Ok(())
    }

    fn end(&mut self, _: &Roster) -> Result<()> {
        self.largest.extend(self.counted.drain().map(|(_, line)| line));
        self.keep_largest();
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.largest.extend(other.largest);
        self.keep_largest();
        Ok(())
    }
}
