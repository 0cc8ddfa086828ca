//! Reads all that the schedulers have written, and leaves out what is over. Any of it can block.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::cgroup_tree::CgroupTree;
use super::directory_watch::DirectoryWatch;
use super::entry::{DeviceName, SchedulerEntry};
use super::job_file::{self, JobFile};
use super::kubelet::Kubelet;
use super::started_jobs::StartedJobs;
use crate::probe::clock;
use crate::probe::host::procfs::ProcFs;
use model::reservation::ReservationProblem;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservationSources {
    pub jobs_dir: Option<PathBuf>,
    pub kubelet_dir: Option<PathBuf>,
    /// Stands in for Slurm's name of the node, if a job file does not give that.
    pub host: String,
    /// Where the recorder notes which jobs have started. The other commands have none.
    pub started_jobs_file: Option<PathBuf>,
}

#[derive(Default)]
pub struct SchedulerListing {
    pub entries: Vec<SchedulerEntry>,
    pub problems: Vec<ReservationProblem>,
    /// Only a change in a watched directory can outdate it.
    pub is_settled: bool,
}

/// Once set, it says what has shown that guessing from a bare number goes wrong on this node.
pub type Disproof = Arc<OnceLock<String>>;

pub struct Scanner {
    sources: ReservationSources,
    proc: ProcFs,
    watch: Arc<DirectoryWatch>,
    cgroups: CgroupTree,
    kubelet: Kubelet,
    started: StartedJobs,
}

impl Scanner {
    pub fn open(
        sources: ReservationSources,
        proc_root: &Path,
        watch: Arc<DirectoryWatch>,
        disproof: Disproof,
    ) -> Self {
        let started = StartedJobs::load(sources.started_jobs_file.clone(), disproof);
        let proc = ProcFs::new(proc_root);
        let cgroups = CgroupTree::new(proc.clone(), Arc::clone(&watch));
        Self { sources, proc, watch, cgroups, kubelet: Kubelet::default(), started }
    }

    pub fn scan(&mut self) -> SchedulerListing {
        let mut listing = SchedulerListing { is_settled: true, ..SchedulerListing::default() };
        self.cgroups.begin_scan();
        if let Some(directory) = &self.sources.jobs_dir {
            self.watch.add_files(directory);
            let files = job_file::read_all(directory, &mut listing.problems);
            self.add_unfinished(files, &mut listing);
            job_file::drop_rivals(&mut listing.entries, &mut listing.problems);
        }
        if let Some(directory) = &self.sources.kubelet_dir {
            let pods = self.kubelet.read_pods(directory, &mut self.cgroups, &mut listing.problems);
            listing.entries.extend(pods);
            listing.is_settled = false;
        }
        listing
    }

    /// Leaves out the jobs that are known to be over, although no epilog has removed their file.
    fn add_unfinished(&mut self, files: Vec<JobFile>, listing: &mut SchedulerListing) {
        let now = clock::now().wall;
        let (mut started, mut numberings) = (BTreeSet::new(), BTreeMap::new());
        for JobFile { mut entry, slurm_node, run } in files {
            if entry.is_slurms() {
                entry.has_cgroup =
                    self.cgroups.has_job(&[&entry.holder.job, &entry.holder.job_by_sluid]);
            }
            let has_started = entry.has_cgroup == Some(true) || self.started.contains(&run);
            if has_started {
                started.insert(run);
            }
            let lacks_cgroup = entry.has_cgroup == Some(false);
            let is_overdue = entry.start_by.is_some_and(|time| now >= time);
            if lacks_cgroup && (has_started || is_overdue) || !entry.is_current(now) {
                continue;
            }
            let may_become_overdue = lacks_cgroup && entry.start_by.is_some();
            listing.is_settled &= !may_become_overdue;
            let has_numbers = entry.devices.iter().any(|it| matches!(it, DeviceName::Number(_)));
            if entry.is_slurms() && has_numbers {
                let numbering = numberings.entry(slurm_node).or_insert_with_key(|node| {
                    node.numbering(&self.sources.host, &self.proc).unwrap_or_default()
                });
                entry.numbering = numbering.clone();
            }
            listing.entries.push(entry);
        }
        self.started.replace(started);
        listing.is_settled &= self.started.is_saved;
    }
}
