//! Reads all that the schedulers have written, and leaves out what is over. Any of it can block.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cgroup_tree::CgroupTree;
use super::directory_watch::DirectoryWatch;
use super::entry::SchedulerEntry;
use super::job_file::{self, JobFile};
use super::kubelet;
use super::started_jobs::StartedJobs;
use crate::probe::clock;
use crate::probe::host::procfs::ProcFs;
use model::reservation::ReservationProblem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationSources {
    pub jobs_dir: Option<PathBuf>,
    pub kubelet_dir: Option<PathBuf>,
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

pub struct Scanner {
    sources: ReservationSources,
    watch: Arc<DirectoryWatch>,
    cgroups: CgroupTree,
    started: StartedJobs,
}

impl Scanner {
    pub fn open(sources: ReservationSources, proc_root: &Path, watch: Arc<DirectoryWatch>) -> Self {
        let started = StartedJobs::load(sources.started_jobs_file.clone());
        let cgroups = CgroupTree::new(ProcFs::new(proc_root), Arc::clone(&watch));
        Self { sources, watch, cgroups, started }
    }

    pub fn scan(&mut self) -> SchedulerListing {
        let mut listing = SchedulerListing { is_settled: true, ..SchedulerListing::default() };
        self.cgroups.begin_scan();
        if let Some(directory) = &self.sources.jobs_dir {
            self.watch.add_files(directory);
            let files = job_file::read_all(directory, &mut listing.problems);
            self.add_unfinished(files, &mut listing);
        }
        if let Some(directory) = &self.sources.kubelet_dir {
            let pods = kubelet::read_pods(directory, &mut self.cgroups, &mut listing.problems);
            listing.entries.extend(pods);
            listing.is_settled = false;
        }
        listing
    }

    /// Leaves out the Slurm jobs whose epilog has not removed their file.
    fn add_unfinished(&mut self, files: Vec<JobFile>, listing: &mut SchedulerListing) {
        let mut started = BTreeSet::new();
        for JobFile { entry, start_by, run } in files {
            let holder = &entry.holder;
            let has_cgroup = match holder.job.starts_with("slurm:") {
                true => self.cgroups.has_job(&[&holder.job, &holder.job_by_sluid]),
                false => None,
            };
            let has_started = has_cgroup == Some(true) || self.started.contains(&run);
            if has_started {
                started.insert(run);
            }
            let is_overdue = start_by.is_some_and(|time| clock::now().wall >= time);
            let is_over = has_cgroup == Some(false) && (has_started || is_overdue);
            if !is_over {
                listing.entries.push(entry);
                let may_become_overdue = has_cgroup == Some(false) && start_by.is_some();
                listing.is_settled &= !may_become_overdue;
            }
        }
        self.started.replace(started);
        listing.is_settled &= self.started.is_saved;
    }
}
