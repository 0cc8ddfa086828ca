//! All that `explain` has to say.

use super::failing::FailingGpu;
use super::finding::{Finding, Neighbour};
use super::gpu_use::GpuUse;
use crate::filter::Filter;
use model::periods::Period;
use model::rows::EventRow;

/// A review of more GPUs than this does not draw them.
pub const MOST_GPUS_CHARTED_IN_REVIEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Some jobs, pods, users or processes.
    Processes,
    /// Whatever ran on some hosts or GPUs.
    Place,
    Review,
}

impl Scope {
    pub fn of(filter: &Filter) -> Self {
        if filter.picks_processes() {
            Self::Processes
        } else if filter.hosts.is_empty() && !filter.picks_gpus() {
            Self::Review
        } else {
            Self::Place
        }
    }
}

pub struct Explanation {
    pub scope: Scope,
    /// As in `job slurm:4242`.
    pub subject: String,
    pub span: Option<Period>,
    /// How many jobs, pods and processes outside both were put to the rules.
    pub workloads: usize,
    /// The worst first; in a review, those with the most GPU-hours.
    pub findings: Vec<Finding>,
    pub gpus: Vec<GpuUse>,
    /// Of some processes, whoever else was on their GPUs. Of a place, everyone who was there. In a
    /// review, those who met someone else.
    pub neighbours: Vec<Neighbour>,
    /// In time order, each with whether it names the subject.
    pub events: Vec<(EventRow, bool)>,
    pub failing: Vec<FailingGpu>,
    pub caveat: Option<Caveat>,
}

impl Explanation {
    pub fn new(scope: Scope, subject: String) -> Self {
        let (span, workloads, findings, gpus, neighbours, events, failing, caveat) =
            Default::default();
        Self {
            scope,
            subject,
            span,
            workloads,
            findings,
            gpus,
            neighbours,
            events,
            failing,
            caveat,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.gpus.is_empty() && self.events.is_empty()
    }
}

/// Why the rules about waste had nothing to go on, so that their silence means little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    NoDates,
    TooShort,
    NoUtilization,
}
