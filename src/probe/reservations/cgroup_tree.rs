//! Which Slurm jobs and pods have a cgroup, and so are still running.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory_watch::DirectoryWatch;
use crate::probe::host::cgroup;
use crate::probe::host::procfs::ProcFs;

/// As deep as `kubelet.slice/kubelet-kubepods.slice/QOS.slice/POD.slice`.
const DEEPEST_JOB: usize = 4;

pub struct CgroupTree {
    proc: ProcFs,
    watch: Arc<DirectoryWatch>,
    /// By `job` or `pod` cell, as of the latest search.
    directories: BTreeMap<String, PathBuf>,
    is_mounted: bool,
    shows_pods: bool,
    is_searched: bool,
}

impl CgroupTree {
    /// The tree is wherever that `/proc` says that cgroups are mounted.
    pub fn new(proc: ProcFs, watch: Arc<DirectoryWatch>) -> Self {
        let directories = BTreeMap::new();
        Self { proc, watch, directories, is_mounted: false, shows_pods: false, is_searched: false }
    }

    /// Allows one more search. Most questions need none.
    pub fn begin_scan(&mut self) {
        self.is_searched = false;
    }

    /// None if no cgroups can be seen from here.
    pub fn has_job(&mut self, names: &[&str]) -> Option<bool> {
        let is_there = self.has_any(names);
        if self.is_mounted { Some(is_there) } else { None }
    }

    /// None if the kubelet's cgroups cannot be seen, as from inside most pods.
    pub fn has_pod(&mut self, pod: &str) -> Option<bool> {
        let is_there = self.has_any(&[pod]);
        if self.shows_pods { Some(is_there) } else { None }
    }

    fn has_any(&mut self, names: &[&str]) -> bool {
        let is_there = |tree: &Self| {
            names.iter().any(|name| tree.directories.get(*name).is_some_and(|path| path.exists()))
        };
        if is_there(self) {
            return true;
        }
        if !self.is_searched {
            self.search();
        }
        is_there(self)
    }

    fn search(&mut self) {
        *self = Self { is_searched: true, ..Self::new(self.proc.clone(), Arc::clone(&self.watch)) };
        for mount in self.proc.cgroup_mounts() {
            self.is_mounted |= mount.is_dir();
            self.search_below(&mount, "", 1);
        }
    }

    /// `cgroup` is the directory's path within its hierarchy.
    fn search_below(&mut self, directory: &Path, cgroup: &str, depth: usize) {
        self.watch.add_names(directory);
        for child in std::fs::read_dir(directory).into_iter().flatten().flatten() {
            if !child.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            let cgroup = format!("{cgroup}/{}", child.file_name().to_string_lossy());
            let is_kubelets = cgroup.contains("kubepods");
            self.shows_pods |= is_kubelets;
            if is_kubelets || cgroup.contains("slurm") {
                let placement = cgroup::placement(&format!("0::{cgroup}"));
                let name = if placement.job.is_empty() { placement.pod } else { placement.job };
                if !name.is_empty() {
                    self.directories.insert(name, child.path());
                } else if depth < DEEPEST_JOB {
                    self.search_below(&child.path(), &cgroup, depth + 1);
                }
            } else if depth == 1 && cgroup.ends_with(".slice") && cgroup != "/user.slice" {
                self.search_below(&child.path(), &cgroup, depth + 1);
            }
        }
    }
}
