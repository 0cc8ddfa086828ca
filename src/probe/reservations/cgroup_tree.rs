//! Which Slurm jobs and pods have a cgroup, and so are still running.

use std::sync::Arc;

use super::directory_watch::DirectoryWatch;
use crate::probe::host::cgroup::{self, Found};
use crate::probe::host::procfs::ProcFs;

pub struct CgroupTree {
    proc: ProcFs,
    watch: Arc<DirectoryWatch>,
    /// As of the latest search.
    found: Found,
    is_searched: bool,
}

impl CgroupTree {
    pub fn new(proc: ProcFs, watch: Arc<DirectoryWatch>) -> Self {
        Self { proc, watch, found: Found::default(), is_searched: false }
    }

    /// Allows one more search. Most questions need none.
    pub fn begin_scan(&mut self) {
        self.is_searched = false;
    }

    /// None if no cgroups can be seen from here.
    pub fn has_job(&mut self, names: &[&str]) -> Option<bool> {
        let is_there = self.has_any(names);
        if self.found.is_mounted { Some(is_there) } else { None }
    }

    /// None if the kubelet's cgroups cannot be seen, as from inside most pods.
    pub fn has_pod(&mut self, pod: &str) -> Option<bool> {
        let is_there = self.has_any(&[pod]);
        if self.found.shows_pods { Some(is_there) } else { None }
    }

    fn has_any(&mut self, names: &[&str]) -> bool {
        let is_there = |tree: &Self| {
            names
                .iter()
                .filter_map(|name| tree.found.directories.get(*name))
                .flatten()
                .any(|path| path.exists())
        };
        if is_there(self) {
            return true;
        }
        if !std::mem::replace(&mut self.is_searched, true) {
            self.found =
                cgroup::search(&self.proc, &mut |directory| self.watch.add_names(directory));
        }
        is_there(self)
    }
}
