//! `--run`, `--last` and `--at`, which take a first reading to become a filter on rows.

use foldhash::HashMap;
use model::block::{Name, View};
use model::periods::{DAY, Period};
use model::rows::{EventRow, RunRow, Table};

use super::is_spelling_of;
use crate::frames::{Extent, NOTICED_WITHIN};
use crate::runs::{Label, Run, Runs};

/// Some runs, in a form that tells whether a row is theirs.
#[derive(Debug, Default)]
pub struct RunSet {
    /// By `run_id`: its label, with each host that it was on, and the time in which that ID means it.
    labels: HashMap<Name, Vec<(Name, Label, Period)>>,
    /// Their GPU processes, each with its host and the time of its rows.
    pids: HashMap<i64, Vec<(Name, Period)>>,
    span: Option<Period>,
}

impl RunSet {
    /// If the logs are live, a run that has not ended keeps its processes in the rows to come.
    pub fn of<'a>(all: &Runs, chosen: impl IntoIterator<Item = &'a Run>, is_live: bool) -> Self {
        let mut set = Self::default();
        for run in chosen {
            set.span = Period::around(set.span, Some(run.span));
            for part in all.hosts_of(run) {
                let known = set.labels.entry(run.label.id.clone()).or_default();
                let mut named = run.span.widened(DAY / 2);
                if is_live && run.is_running {
                    named.end = i64::MAX;
                }
                known.push((part.host.clone(), run.label.clone(), named));
                for &(pid, mut period) in &part.pids {
                    if is_live && run.is_running {
                        period.end = i64::MAX;
                    }
                    set.pids.entry(pid).or_default().push((part.host.clone(), period));
                }
            }
        }
        set
    }

    /// From the start of the first to when the last was last seen.
    pub fn span(&self) -> Option<Period> {
        self.span
    }

    pub(super) fn has(&self, row: View<'_>) -> bool {
        let at = row.table().common();
        // Another tool's log may name no host.
        let is_here = |host: &Name| host == row.name_at(at.host) || row.name_at(at.host).is_empty();
        let is_near = |(host, _, named): &(Name, Label, Period)| {
            is_here(host)
                && row.period().is_none_or(|it| named.start <= it.end && it.start <= named.end)
        };
        let has_id = |id: &Name| self.labels.get(id).into_iter().flatten().any(is_near);
        let had_pid = |period: Period| {
            let mut known =
                self.pids.get(&row.integer_at(at.pid).unwrap_or(-1)).into_iter().flatten();
            known.any(|(host, own)| {
                is_here(host) && own.start <= period.end && period.start <= own.end
            })
        };
        let scheduled = row.name_at(at.job).or(row.name_at(at.pod));
        match (row.table(), row.period()) {
            (Table::Runs, _) => has_id(row.typed::<RunRow>().run_id()),
            (Table::Events, Some(period)) => {
                let event = row.typed::<EventRow>();
                self.labels.values().flatten().any(|it| is_near(it) && it.1.owns(event))
                    || event.pid().is_some()
                        && had_pid(Period { start: period.start - NOTICED_WITHIN, ..period })
            }
            _ if !scheduled.is_empty() => has_id(scheduled),
            (Table::Processes, Some(period)) => had_pid(period),
            _ => false,
        }
    }
}

impl Label {
    /// Whether an event names it, its job or its launcher.
    pub(crate) fn owns(&self, event: View<'_, EventRow>) -> bool {
        !self.job.is_empty() && self.job == *event.job()
            || !self.id.is_empty() && self.id == *event.process_id()
            || self.launcher() == Some(&**event.process_id())
    }
}

impl Runs {
    /// Those that a value of `--run` means. A name or an ID goes before a PID.
    pub fn called(&self, value: &str) -> Vec<&Run> {
        let is_named =
            |run: &&Run| *run.label.name == *value || is_spelling_of(value, &run.label.id);
        let named: Vec<_> = self.all.iter().filter(is_named).collect();
        let (true, Ok(pid)) = (named.is_empty(), value.parse::<i64>()) else { return named };
        let has_pid = |run: &&Run| {
            run.label.launcher_pid() == Some(pid)
                || self.hosts_of(run).any(|part| part.pids.iter().any(|(own, _)| *own == pid))
        };
        self.all.iter().filter(has_pid).collect()
    }

    /// Whether a run had one of the chosen GPUs in the rows that cover a moment.
    pub fn was_there(&self, run: &Run, rows: &Extent) -> bool {
        self.stays_of(run).filter(|stay| stay.is_chosen).any(|stay| {
            let period = rows.hosts.get(&self.hosts[stay.host].host).copied().flatten();
            period.is_some_and(|period| stay.periods().meet(period))
        })
    }
}
