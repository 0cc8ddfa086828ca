//! Divides each run's CPU time equally among its processes' rows, so that it counts once and any
//! keys give one total.

use foldhash::HashMap;
use model::rows::{ProcessColumn, ProcessRow, RunColumn, RunRow};
use model::run::RamSource;

use super::exact::{Sum, Total, totals};
use crate::frames::{Entry, Frame, KnownRuns, WHOLE_HOST};
use crate::source::ColumnSet;

pub struct RunShare<'a> {
    /// One of its processes or, while it has none on a GPU, the run's own row.
    pub entry: Entry<'a>,
    pub cpu_time_s: Option<f64>,
    /// The whole run's.
    pub ram_mib: Option<f64>,
}

totals! {
    /// The GPU time of processes whose runs' figures are in doubt, in seconds.
    #[derive(Clone, Copy, Default)]
    pub struct RunDoubts {
        pub unmeasured: Sum,
        pub ram_is_lower_bound: Sum,
    }
}

/// One host's.
#[derive(Default)]
pub struct RunShares {
    /// By run: the GPU that it was last on.
    last_gpus: HashMap<u64, usize>,
    pub doubts: RunDoubts,
}

impl RunShares {
    pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
        use RunColumn as U;
        let wanted = wanted.with(&[U::cpu_time_s, U::ram_mib, U::ram_max_mib, U::ram_source]);
        KnownRuns::with_columns(wanted.with(&[U::process_count]).with(&[ProcessColumn::gpu_time_s]))
    }

    /// Gives those of the chosen rows. Unless the frame `has_all_gpus`, a run that has not been on
    /// any of them is left out.
    pub fn divide<'a>(
        &mut self,
        frame: &Frame<'a>,
        has_all_gpus: bool,
        mut give: impl FnMut(RunShare<'a>),
    ) {
        let run_of = |process: Entry<'a, ProcessRow>| {
            (frame.accounts.runs.id_of(process.row.typed()).id(), process)
        };
        let mut processes: Vec<_> = frame.rows::<ProcessRow>().map(run_of).collect();
        processes.sort_by_key(|(run, _)| *run);
        for own in processes.chunk_by(|a, b| a.0 == b.0) {
            let mut rows = frame.rows::<RunRow>().filter(|row| row.run_id().id() == own[0].0);
            let run = rows.find(|row| row.cpu_time_s().is_some());
            let doubt = match run {
                None => &mut self.doubts.unmeasured,
                Some(run)
                    if **run.ram_source() == *RamSource::Largest.name()
                        && run.process_count() > Some(1) =>
                {
                    &mut self.doubts.ram_is_lower_bound
                }
                Some(_) => continue,
            };
            own.iter()
                .filter(|(_, it)| it.is_chosen)
                .for_each(|(_, it)| doubt.add(it.gpu_time_s()));
        }
        for run in frame.rows::<RunRow>() {
            let (id, ram_mib) = (run.run_id().id(), run.ram_max_mib().or(run.ram_mib()));
            let own = &processes[processes.partition_point(|(other, _)| *other < id)..];
            let own = &own[..own.partition_point(|(other, _)| *other == id)];
            let cpu_time_s = run.cpu_time_s().map(|seconds| seconds / own.len().max(1) as f64);
            for (_, process) in own.iter().filter(|(_, process)| process.is_chosen) {
                give(RunShare { entry: process.typed(), cpu_time_s, ram_mib });
            }
            if let Some((_, process)) = own.first() {
                self.last_gpus.insert(id, process.gpu);
                continue;
            }
            let gpu = self.last_gpus.get(&id).copied().unwrap_or(WHOLE_HOST);
            if run.is_chosen && (has_all_gpus || gpu != WHOLE_HOST) {
                give(RunShare { entry: Entry { gpu, ..run.typed() }, cpu_time_s, ram_mib });
            }
        }
    }
}
