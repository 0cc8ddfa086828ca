//! What the tracker asks of the two ways to measure a run, and what they answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use model::run::{ExitNews, RunUsage};

/// It runs on a pool's thread, and can block.
pub trait Gauge: Send {
    fn measure(&mut self, question: &Question) -> Measurement;
}

#[derive(Default)]
pub struct Question {
    pub now: Duration,
    /// Whether to read what costs more or seldom changes, too.
    pub is_thorough: bool,
    pub gpu_pids: Vec<u32>,
    pub others: Arc<Others>,
}

/// What all the questions of one poll have in common.
#[derive(Default)]
pub struct Others {
    /// The launchers of all runs, and gpulogd itself. None of them is part of another's run.
    pub roots: BTreeSet<u32>,
    /// They share the budget.
    pub run_count: usize,
    /// Every process by its parent. It is only read where the kernel does not list children.
    pub by_parent: OnceLock<BTreeMap<u32, Vec<u32>>>,
}

#[derive(Default)]
pub struct Measurement {
    pub usage: RunUsage,
    pub presence: Presence,
    /// When its oldest process started, in ticks since boot.
    pub start_ticks: Option<u64>,
    pub pod_name: Option<String>,
    /// What the scheduler's hook says, once nothing of it is left.
    pub exit: ExitNews,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Presence {
    /// Its cgroup cannot be seen.
    #[default]
    Unknown,
    There,
    /// Its launcher has ended, and some descendants have not.
    Orphans,
    Gone,
}
