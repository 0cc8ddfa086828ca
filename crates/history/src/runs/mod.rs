//! What ran: the one place that says, when logs are read, which processes make a run.
//!
//! ```text
//! let runs = logs.fold(|| RunsFold::new(logs.filter(), logs.has_table(Table::Processes)))?.finish();
//! let latest = runs.chosen().last();
//! ```
//!
//! [`Runs`] has everyone's runs by their start, and the filter marks some as chosen. Each [`Run`] has
//! a [`Label`], its time, and the positions of its parts:
//!
//! - a [`RunStay`] for each GPU or MIG instance that it held or reserved, which says when;
//! - a [`RunHost`] for each host, with its GPU processes there, its CPU, its RAM and its ending.
//!
//! To find a run's rows again in another reading, ask [`Runs::has_process`].
//!
//! A job, a pod or a container is one run. Other processes belong to the row of `runs` that lists
//! them. Logs without that table are left to a guess: the processes that one user started together
//! on one host, with one command line. Where no processes are listed at all, whatever loaded a
//! host's GPUs is one run with no name.

pub mod first_look;
mod fold;
mod gpu_list;
mod label;
mod parts;
pub mod print;
pub(crate) mod utilization;

use model::block::{Name, View};
use model::mean::{Mean, accumulate};
use model::periods::Period;
use model::rows::ProcessRow;
use model::rules::ending::Outcome;

pub use self::fold::{Placed, RunsFold};
pub use self::gpu_list::GpuList;
pub use self::label::Label;
pub use self::parts::{PeakTogether, RunHost, RunStay, raise};

#[derive(Default)]
pub struct Runs {
    /// By their start.
    pub all: Vec<Run>,
    pub stays: Vec<RunStay>,
    pub hosts: Vec<RunHost>,
    pub gpus: GpuList,
    /// They are left out, since nothing says when they ran.
    pub has_undated_rows: bool,
    /// In milliseconds, of any host.
    pub longest_row: i64,
}

pub struct Run {
    pub label: Label,
    /// Whether the filter chooses any part of it.
    pub is_chosen: bool,
    /// From its start, or that of the range, to when it was last seen.
    pub span: Period,
    /// Whether it was still there in its last row.
    pub is_running: bool,
    pub outcome: Option<Outcome>,
    /// Positions in [`Runs::stays`], by GPU.
    pub stays: Vec<usize>,
    /// Positions in [`Runs::hosts`], by name.
    pub hosts: Vec<usize>,
}

/// A run's line in `gpulogd runs`.
#[derive(Clone)]
pub struct Summary {
    pub label: Label,
    pub span: Period,
    pub is_running: bool,
    pub outcome: Option<Outcome>,
    pub hosts: Vec<Name>,
    /// Unknown if only `runs` has rows of it.
    pub gpu_count: Option<i64>,
    pub gpu_time_s: Option<f64>,
    pub util_pct: Option<f64>,
    /// On one GPU.
    pub peak_gpu_memory_mib: Option<f64>,
    /// On one host.
    pub peak_ram_mib: Option<f64>,
    pub cpu_time_s: Option<f64>,
    pub energy_j: Option<f64>,
}

impl Runs {
    /// By their start.
    pub fn chosen(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.all.iter().filter(|run| run.is_chosen)
    }

    pub fn stays_of<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a RunStay> + Clone {
        run.stays.iter().map(|position| &self.stays[*position])
    }

    pub fn hosts_of<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a RunHost> + Clone {
        run.hosts.iter().map(|position| &self.hosts[*position])
    }

    /// Whether a row of `host`, read with its `pid`, is of one of the run's processes.
    pub fn has_process(&self, run: &Run, host: &Name, row: View<'_, ProcessRow>) -> bool {
        let (Some(pid), Some(period)) = (row.pid(), row.period()) else { return false };
        self.hosts_of(run).any(|part| part.host == *host && part.had_pid(pid, period))
    }

    pub fn summary(&self, run: &Run) -> Summary {
        let mut gpus: Vec<_> = self.stays_of(run).map(|stay| stay.gpu).collect();
        gpus.dedup();
        let mut hosts: Vec<_> = self.hosts_of(run).map(|part| part.host.clone()).collect();
        hosts.dedup();
        let (mut gpu_time_s, mut energy_j, mut util_pct) = (None, None, Mean::default());
        for stay in self.stays_of(run) {
            // A reservation that no process opened is known to have used nothing.
            let unused = if stay.held.is_empty() { Some(0.0) } else { None };
            accumulate(&mut gpu_time_s, stay.gpu_time_s.or(unused));
            accumulate(&mut energy_j, stay.energy_j.or(unused));
            util_pct.merge(stay.util_pct);
        }
        let (mut peak_gpu_memory_mib, mut peak_ram_mib, mut cpu_time_s) = (None, None, None);
        for part in self.hosts_of(run) {
            for (_, peak) in &part.peaks {
                raise(&mut peak_gpu_memory_mib, peak.at_least_mib);
            }
            raise(&mut peak_ram_mib, part.peak_ram_mib);
            accumulate(&mut cpu_time_s, part.cpu_time_s);
        }
        Summary {
            label: run.label.clone(),
            span: run.span,
            is_running: run.is_running,
            outcome: run.outcome,
            hosts,
            gpu_count: Some(gpus.len() as i64).filter(|count| *count > 0),
            gpu_time_s,
            util_pct: util_pct.get_pct(),
            peak_gpu_memory_mib,
            peak_ram_mib,
            cpu_time_s,
            energy_j,
        }
    }
}
