//! When each line's processes were on each GPU, for the figures that no sum can give.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::activity_join::ActivityJoin;
use super::groups::Groups;
use super::joint_memory::JointMemory;
use super::keys::push_gpu;
use super::needs::Needs;
use super::runs::InstanceLogs;
use super::sums::CommonSums;
use model::periods::{MINUTE, Period, Periods, SECOND};
use model::rows::{ProcessRow, Row};

/// A row ends a moment after its minute does.
const ROW_DELAY: i64 = SECOND;

#[derive(Default)]
pub struct Occupancy {
    /// By the line's key followed by the GPU's.
    visits: HashMap<Box<[u8]>, Box<LineOnGpu>, RandomState>,
    key: Vec<u8>,
    pub keeps_every_sum: bool,
}

#[derive(Default)]
struct LineOnGpu {
    line_key_len: usize,
    memory: JointMemory,
    shares: InstanceLogs,
    /// In minutes since the epoch, not milliseconds.
    minutes: Periods,
}

impl Occupancy {
    pub fn add(&mut self, needs: Needs, line_key: &[u8], row: &ProcessRow) {
        let place = row.as_any().place();
        self.key.clear();
        self.key.extend_from_slice(line_key);
        push_gpu(&mut self.key, place);
        if !self.visits.contains_key(&self.key[..]) {
            let visit = LineOnGpu { line_key_len: line_key.len(), ..LineOnGpu::default() };
            self.visits.insert(self.key[..].into(), Box::new(visit));
        }
        let visit = self.visits.get_mut(&self.key[..]).expect("it was just inserted");
        let period = Period::of(place);
        if needs.joint_memory {
            visit.memory.add(row, period, self.keeps_every_sum);
        }
        let (Some(period), Some(seconds)) = (period, row.gpu_time_s) else { return };
        if needs.activity {
            visit.shares.of(&row.mig_uuid).add_rounded(period, seconds);
        }
        if needs.gpus_in_use && seconds > 0.0 {
            let start = period.start.div_euclid(MINUTE);
            let last = (period.end - ROW_DELAY).div_euclid(MINUTE).max(start);
            visit.minutes.add(Period { start, end: last + 1 });
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, theirs) in other.visits {
            let ours = self.visits.entry(key).or_default();
            ours.line_key_len = theirs.line_key_len;
            ours.memory.merge(theirs.memory);
            ours.shares.merge(theirs.shares);
            ours.minutes.add_all(&theirs.minutes);
        }
    }

    pub fn is_scattered(&self) -> bool {
        self.visits.values().any(|visit| visit.memory.is_scattered)
    }

    pub fn take_shares(&mut self) -> ActivityJoin {
        let mut join = ActivityJoin::default();
        for (key, visit) in &mut self.visits {
            let (line_key, gpu_key) = key.split_at(visit.line_key_len);
            join.include(line_key, gpu_key, std::mem::take(&mut visit.shares));
        }
        join.sorted()
    }

    /// Gives the lines their peaks. Returns the most GPUs that all of them had in use at once.
    pub fn finish(self, needs: Needs, lines: &mut Groups<CommonSums>) -> Option<u32> {
        let mut by_line: HashMap<Box<[u8]>, Vec<Period>> = HashMap::new();
        let mut by_gpu: HashMap<Box<[u8]>, Periods> = HashMap::new();
        for (key, visit) in self.visits {
            let (line_key, gpu_key) = key.split_at(visit.line_key_len);
            if needs.gpus_in_use {
                by_line.entry(line_key.into()).or_default().extend(visit.minutes.iter());
                by_gpu.entry(gpu_key.into()).or_default().add_all(&visit.minutes);
            }
            if let Some(line) = lines.map.get_mut(line_key) {
                line.sums.more_mut().reach_joint_memory(visit.memory.peak_mib());
            }
        }
        for (key, minutes) in by_line {
            if let Some(line) = lines.map.get_mut(&key) {
                line.sums.more_mut().peak_gpus = most_at_once(minutes.into_iter());
            }
        }
        most_at_once(by_gpu.values().flat_map(|minutes| minutes.iter()))
    }
}

/// Unknown if there are none, as in a log without times.
fn most_at_once(periods: impl Iterator<Item = Period>) -> Option<u32> {
    let mut changes: Vec<_> = periods.flat_map(|it| [(it.start, 1), (it.end, -1)]).collect();
    changes.sort_unstable();
    let (mut count, mut most) = (0u32, None);
    for (_, change) in changes {
        count = count.saturating_add_signed(change);
        most = most.max(Some(count));
    }
    most
}
