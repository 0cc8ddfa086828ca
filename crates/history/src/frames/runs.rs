//! What one host's rows of `runs` have said so far: which run a process is in, and what the
//! scheduler calls a job or a pod.

use foldhash::HashMap;
use model::block::{NO_NAME, Name, View};
use model::rows::{ProcessColumn, ProcessRow, RunColumn, RunRow, Table};

use super::Entry;
use crate::source::ColumnSet;

#[derive(Default)]
pub struct KnownRuns {
    by_id: HashMap<u64, KnownRun>,
    /// The latest run to have listed each PID.
    by_pid: HashMap<i64, u64>,
}

/// As of its latest row. What was not read is empty.
#[derive(Default)]
pub struct KnownRun {
    pub id: Name,
    pub name: Name,
    pub array_task: Name,
    /// Only of a pod.
    pub namespace: Name,
    pids: Name,
    until: i64,
}

impl KnownRuns {
    /// Adds what it takes to tell the run of any row of the wanted tables.
    pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
        let wanted = wanted.with(&[RunColumn::run_id, RunColumn::name, RunColumn::pids]);
        wanted.with(&[ProcessColumn::container]).with_common(|at| [at.job, at.pod, at.pid])
    }

    pub(super) fn note(&mut self, row: Entry<'_, RunRow>) {
        let id = row.run_id();
        let run = self
            .by_id
            .entry(id.id())
            .or_insert_with(|| KnownRun { id: id.clone(), ..KnownRun::default() });
        run.until = row.period.end;
        if run.array_task != *row.array_task() {
            run.array_task = row.array_task().clone();
        }
        if run.name != *row.name() {
            run.name = row.name().clone();
            if let Some((namespace, _)) =
                run.name.split_once('/').filter(|_| id.starts_with("k8s:"))
            {
                run.namespace = Name::new(namespace);
            }
        }
        if run.pids != *row.pids() {
            run.pids = row.pids().clone();
            self.by_pid.extend(pids_of(row.row).map(|pid| (pid, id.id())));
        }
    }

    /// By its `run_id`, which is its `job`, `pod` or `container` if it has one.
    #[inline]
    pub fn get(&self, id: &Name) -> Option<&KnownRun> {
        self.by_id.get(&id.id())
    }

    /// The `run_id` of a row of any table. Empty if the logs do not say.
    #[inline]
    pub fn id_of<'a>(&'a self, row: View<'a>) -> &'a Name {
        let (at, process) = (row.table().common(), row.typed::<ProcessRow>());
        let scheduled = row.name_at(at.job).or(row.name_at(at.pod));
        match row.table() {
            Table::Runs => row.typed::<RunRow>().run_id(),
            Table::Processes if scheduled.or(process.container()).is_empty() => {
                let listed = process.pid().and_then(|pid| self.by_id.get(self.by_pid.get(&pid)?));
                let start = row.period().map_or(i64::MIN, |period| period.start);
                // Its PID may be that of a process of long ago.
                listed.filter(|run| run.until >= start).map_or(&NO_NAME, |run| &run.id)
            }
            Table::Processes => scheduled.or(process.container()),
            _ => scheduled,
        }
    }
}

/// Its GPU processes.
pub fn pids_of(row: View<'_, RunRow>) -> impl Iterator<Item = i64> {
    row.pids().split('|').filter_map(|word| word.strip_prefix("pid:")?.parse().ok())
}
