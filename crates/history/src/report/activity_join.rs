//! Gives each line of processes the activity of its GPUs, weighted by its share of their time.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::keys::push_gpu;
use super::more_sums::{ACTIVITY_COLUMNS, ActivityMeans};
use super::runs::{InstanceLogs, ShareRun};
use crate::fold::{ColumnSet, Fold};
use model::periods::Period;
use model::rows::{ActivityRow, AnyRow};

#[derive(Default)]
pub struct ActivityJoin {
    line_keys: Vec<Box<[u8]>>,
    /// By the GPU's key followed by the MIG instance, in order of their starts.
    runs: HashMap<Vec<u8>, Vec<LineRun>, RandomState>,
}

struct LineRun {
    run: ShareRun,
    /// Its position in `line_keys`.
    line: usize,
    /// The latest end of this run and those before it.
    latest_end: i64,
}

impl ActivityJoin {
    pub(super) fn include(&mut self, line_key: &[u8], gpu_key: &[u8], shares: InstanceLogs) {
        let line = self.line_keys.len();
        self.line_keys.push(line_key.into());
        for (mig_uuid, log) in shares.0 {
            let runs = self.runs.entry([gpu_key, mig_uuid.as_bytes()].concat()).or_default();
            runs.extend(log.into_rounded_runs().into_iter().map(|run| LineRun {
                run,
                line,
                latest_end: 0,
            }));
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        for runs in self.runs.values_mut() {
            runs.sort_unstable_by_key(|it| it.run.period.start);
            let mut latest_end = i64::MIN;
            for it in runs {
                latest_end = latest_end.max(it.run.period.end);
                it.latest_end = latest_end;
            }
        }
        self
    }

    pub fn fold(&self) -> JoinedActivity<'_> {
        JoinedActivity { join: self, means: HashMap::default(), key: Vec::new() }
    }
}

pub struct JoinedActivity<'a> {
    join: &'a ActivityJoin,
    means: HashMap<usize, ActivityMeans, RandomState>,
    key: Vec<u8>,
}

impl JoinedActivity<'_> {
    /// A line comes up once for each of its GPUs.
    pub(super) fn by_line_key(&self) -> impl Iterator<Item = (&[u8], ActivityMeans)> {
        self.means.iter().map(|(line, means)| (&*self.join.line_keys[*line], *means))
    }
}

impl Fold for JoinedActivity<'_> {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default()
            .with::<ActivityRow>(&["host", "gpu_index", "gpu_uuid", "mig_uuid"])
            .with::<ActivityRow>(&ACTIVITY_COLUMNS)
    }

    fn add(&mut self, any: AnyRow<'_>) {
        let (AnyRow::Activity(row), Some(period)) = (any, Period::of(any.place())) else { return };
        self.key.clear();
        push_gpu(&mut self.key, any.place());
        self.key.extend_from_slice(row.mig_uuid.as_bytes());
        let Some(runs) = self.join.runs.get(&self.key) else { return };
        let started = &runs[..runs.partition_point(|it| it.run.period.start < period.end)];
        for it in started.iter().rev().take_while(|it| it.latest_end > period.start) {
            let seconds = it.run.seconds_within(period);
            if seconds > 0.0 {
                self.means.entry(it.line).or_default().add(row, Some(seconds));
            }
        }
    }

    fn merge(&mut self, other: Self) {
        for (line, theirs) in other.means {
            self.means.entry(line).or_default().merge(theirs);
        }
    }
}
