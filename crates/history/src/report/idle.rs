//! The processes that held GPUs idle the longest, in bounded memory however many there were.

use std::cmp::Reverse;

use super::groups::Groups;
use super::keys::Keys;
use super::sums::{CommonSums, PROCESS_COLUMNS};
use crate::fold::{ColumnSet, Fold};
use crate::report::totals::{By, Line};
use model::rows::{AnyRow, ProcessRow};
use model::zone::Zone;

/// Past this many processes, the smaller half is forgotten.
const MOST: usize = 4096;
/// How many are reported.
const LARGEST: usize = 100;

pub struct IdleHolders {
    groups: Groups<CommonSums>,
    /// Whether some were forgotten, so that those who came back are short of some hours.
    forgot: bool,
    /// Whether it only counts the processes that it started with.
    closed: bool,
}

impl Default for IdleHolders {
    fn default() -> Self {
        let keys = Keys::new(&[By::Process], Zone::UTC);
        Self { groups: Groups::new(keys), forgot: false, closed: false }
    }
}

impl IdleHolders {
    /// Whether the figures are only exact after folding the rows again into [`Self::recount`].
    pub fn needs_recount(&self) -> bool {
        self.forgot
    }

    /// A fold that counts only the processes that this one remembers.
    pub fn recount(&self) -> Self {
        let mut recount = Self { closed: true, ..Self::default() };
        recount.groups.map = self
            .ranked()
            .into_iter()
            .take(4 * LARGEST)
            .map(|key| (key.into(), Box::default()))
            .collect();
        recount
    }

    /// The largest first. Their figures cover only the rows in which they were idle.
    pub fn finish(mut self) -> Vec<Line> {
        let largest: Vec<Box<[u8]>> =
            self.ranked().into_iter().take(LARGEST).map(Box::from).collect();
        let groups = largest.iter().filter_map(|key| self.groups.map.remove(key));
        groups.map(|group| group.into_line()).collect()
    }

    fn ranked(&self) -> Vec<&[u8]> {
        let mut all: Vec<_> = self.groups.map.iter().collect();
        all.sort_unstable_by_key(|(key, group)| (Reverse(group.sums.idle_seconds), *key));
        all.into_iter().map(|(key, _)| &**key).collect()
    }

    fn bound(&mut self) {
        if self.groups.map.len() > MOST {
            let smaller: Vec<Box<[u8]>> =
                self.ranked()[MOST / 2..].iter().map(|&key| key.into()).collect();
            smaller.iter().for_each(|key| drop(self.groups.map.remove(key)));
            self.forgot = true;
        }
    }
}

impl Fold for IdleHolders {
    fn wanted(&self) -> ColumnSet {
        let wanted = ColumnSet::default().with::<ProcessRow>(&PROCESS_COLUMNS);
        self.groups.keys.with_columns(wanted.with::<ProcessRow>(&["gpu_memory_mib"]))
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let AnyRow::Process(process) = row else { return };
        if process.idle_time_s.is_none_or(|seconds| seconds <= 0.0) {
            return;
        }
        if self.closed {
            self.groups.keys.select(row);
            if !self.groups.map.contains_key(self.groups.keys.key()) {
                return;
            }
        }
        self.groups.add(row, |usage| usage.add(process));
        self.bound();
    }

    fn merge(&mut self, other: Self) {
        self.forgot |= other.forgot;
        self.groups.merge(other.groups);
        self.bound();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_that_was_forgotten_once_is_recounted_in_full() {
        let idle = |pid: usize, seconds| ProcessRow {
            timestamp: Some(Default::default()),
            pid: Some(pid as i64),
            idle_time_s: Some(seconds),
            ..ProcessRow::default()
        };
        let crowd = (1..=3 * MOST).map(|pid| idle(pid, 1800.0));
        let rows: Vec<_> =
            [idle(0, 900.0)].into_iter().chain(crowd).chain([idle(0, 3600.0)]).collect();
        let fold = |mut holders: IdleHolders| {
            rows.iter().for_each(|row| holders.add(AnyRow::Process(row)));
            holders
        };
        let first = fold(IdleHolders::default());
        assert!(first.needs_recount() && first.groups.map.len() <= MOST);
        let largest = fold(first.recount()).finish().remove(0);
        assert_eq!((largest.labels.pid, largest.figures.idle_hours), (Some(0), Some(1.25)));
    }
}
