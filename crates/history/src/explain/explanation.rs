//! All that `explain` has to say.

use super::failing::FailingGpu;
use super::finding::{Finding, Neighbour};
use super::gpu_use::GpuUse;
use super::unchecked::Blind;
use super::usage::RunUsage;
use crate::filter::Filter;
use crate::plot::Track;
use crate::runs::{Label, Summary};
use model::block::Name;
use model::periods::Period;
use model::rows::EventRow;

/// A review of more GPUs than this does not draw them.
pub const MOST_GPUS_CHARTED_IN_REVIEW: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// Some jobs, pods, users or processes.
    Processes,
    /// Whatever ran on some hosts or GPUs.
    Place,
    #[default]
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

#[derive(Default)]
pub struct Explanation {
    pub scope: Scope,
    /// As in `job slurm:4242`.
    pub subject: String,
    pub span: Option<Period>,
    /// Those that were put to the rules, by their start.
    pub runs: Vec<Summary>,
    /// How a run ended first, and then the worst; in a review, those with the most GPU-hours.
    pub findings: Vec<Finding>,
    /// Only where runs are the subject.
    pub hosts: Vec<HostUse>,
    pub gpus: Vec<GpuUse>,
    /// Of some processes, whoever else was on their GPUs. Of a place, everyone who was there. In a
    /// review, those who met someone else.
    pub neighbours: Vec<Neighbour>,
    /// In time order, each with whether it names the subject.
    pub events: Vec<(EventRow, bool)>,
    pub failing: Vec<FailingGpu>,
    pub blind_spots: Vec<Blind>,
    pub exempt_runs: usize,
    /// Findings that come to fewer are counted, but not listed.
    pub least_gpu_hours: f64,
}

impl Explanation {
    pub fn is_empty(&self) -> bool {
        self.gpus.is_empty() && self.events.is_empty() && self.findings.is_empty()
    }
}

/// One run's CPU and RAM on one host.
pub struct HostUse {
    pub run: Label,
    pub host: Name,
    pub usage: RunUsage,
    pub chart: Track,
}
