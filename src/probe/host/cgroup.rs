//! A process's job, container, pod and systemd unit, from its cgroup paths (v1 and v2), and the
//! cgroups of a job or a pod from its name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::jobs;
use super::procfs::ProcFs;
use model::poll::Placement;
use model::text;

/// A word in a container's cgroup name, and the prefix of its cell.
const RUNTIMES: [(&str, &str); 4] =
    [("docker", "docker"), ("libpod", "podman"), ("containerd", "containerd"), ("crio", "crio")];

/// Reads the text of `/proc/PID/cgroup`.
pub fn placement(cgroups: &str) -> Placement {
    let paths = paths(cgroups);
    let jobs = paths.iter().filter_map(|path| jobs::in_cgroup(path));
    // Under cgroup v1, only some of the lines go down to the step.
    let job = jobs.max_by_key(|job| !job.step.is_empty()).unwrap_or_default();
    let pod_path = paths.iter().find(|path| pod(path).is_some());
    let container_in_pod = pod_path.and_then(|path| container(path));
    let container = container_in_pod.or_else(|| paths.iter().find_map(|path| container(path)));
    Placement {
        job: job.name,
        job_step: job.step,
        container: container.unwrap_or_default(),
        pod: pod_path.and_then(|path| pod(path)).unwrap_or_default(),
        unit: paths.iter().find_map(|path| unit(path)).unwrap_or_default(),
    }
}

pub fn placement_of_path(path: &str) -> Placement {
    placement(&format!("0::{path}"))
}

/// The start of `path` that is the cgroup of its whole job, pod or container.
pub fn group_path(path: &str) -> Option<&str> {
    let whole = placement_of_path(path);
    let group = whole.group()?;
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    ends.map(|end| &path[..end]).find(|start| placement_of_path(start).group() == Some(group))
}

/// The Slurm jobs and pods that have a cgroup.
#[derive(Default)]
pub struct Found {
    /// By `job` or `pod` cell. Under cgroup v1 there is one for each controller.
    pub directories: BTreeMap<String, Vec<PathBuf>>,
    pub is_mounted: bool,
    pub shows_pods: bool,
}

/// Looks wherever `proc` says that cgroups are mounted. `visit` is given each directory before it
/// is listed.
pub fn search(proc: &ProcFs, visit: &mut impl FnMut(&Path)) -> Found {
    let mut found = Found::default();
    for mount in proc.cgroup_mounts() {
        found.is_mounted |= mount.place.is_dir();
        search_below(&mount.place, "", &mut found, visit);
    }
    found
}

/// `cgroup` is the directory's path within its hierarchy.
fn search_below(directory: &Path, cgroup: &str, found: &mut Found, visit: &mut impl FnMut(&Path)) {
    /// As deep as `kubelet.slice/kubelet-kubepods.slice/QOS.slice/POD.slice`.
    const DEEPEST_JOB: usize = 4;
    visit(directory);
    for child in children(directory) {
        let cgroup = format!("{cgroup}/{}", child.file_name().unwrap_or_default().display());
        let (depth, is_kubelets) = (cgroup.matches('/').count(), cgroup.contains("kubepods"));
        found.shows_pods |= is_kubelets;
        if is_kubelets || cgroup.contains("slurm") {
            if let Some(name) = placement_of_path(&cgroup).group() {
                found.directories.entry(name.to_owned()).or_default().push(child);
            } else if depth < DEEPEST_JOB {
                search_below(&child, &cgroup, found, visit);
            }
        } else if depth == 1 && cgroup.ends_with(".slice") && cgroup != "/user.slice" {
            search_below(&child, &cgroup, found, visit);
        }
    }
}

pub fn children(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    below.map(|entry| entry.path()).collect()
}

/// The user that `/user.slice/user-1000.slice` names. Users can name the cgroups below their own
/// slice as they like, so only the top of a path counts.
pub fn slice_owner(cgroups: &str) -> Option<u32> {
    paths(cgroups).into_iter().find_map(|path| {
        // From inside a cgroup namespace, a path starts with the way out of it.
        let mut parts = path.split('/').skip_while(|part| ["", "..", "user.slice"].contains(part));
        parts.next()?.strip_prefix("user-")?.strip_suffix(".slice")?.parse().ok()
    })
}

/// The controllers and the path of each line, which is `ID:CONTROLLERS:PATH`. A path may hold colons.
pub fn hierarchies(cgroups: &str) -> impl Iterator<Item = (&str, &str)> {
    cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

/// Those of systemd's own hierarchies come first.
fn paths(cgroups: &str) -> Vec<&str> {
    let mut lines: Vec<_> = hierarchies(cgroups).collect();
    lines.sort_by_key(|(controllers, _)| !["", "name=systemd"].contains(controllers));
    lines.into_iter().map(|(_, path)| path).collect()
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The innermost container.
fn container(path: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').collect();
    parts.windows(2).rev().find_map(|pair| {
        let (parent, name) = (pair[0], pair[1]);
        lxc_container(parent, name).or_else(|| oci_container(parent, name))
    })
}

fn oci_container(parent: &str, name: &str) -> Option<String> {
    let name = name.trim_end_matches(".scope");
    let (prefix, id) = name.rsplit_once(['-', ':']).unwrap_or(("", name));
    // `conmon` is a monitor that sits beside its container.
    if !is_hex(id, 64) || prefix.contains("conmon") {
        return None;
    }
    let label = if prefix.is_empty() { parent } else { prefix };
    let runtime = match RUNTIMES.iter().find(|(word, _)| label.contains(word)) {
        Some((_, runtime)) if !label.ends_with(".service") => runtime,
        _ => "oci",
    };
    Some(format!("{runtime}:{}", &id[..12]))
}

/// `lxc.payload.NAME`, as LXC, LXD and Incus have it, or the older `lxc.payload/NAME` and `lxc/NAME`.
fn lxc_container(parent: &str, name: &str) -> Option<String> {
    let name = match parent {
        "lxc" | "lxc.payload" => name,
        _ => name.strip_prefix("lxc.payload.")?,
    };
    if name.is_empty() {
        return None;
    }
    // The cell is not quoted, and a user can choose the name.
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    Some(text::clean(&format!("lxc:{}", name.replace(|c| !is_plain(c), "_"))))
}

fn pod(path: &str) -> Option<String> {
    if !path.contains("kubepods") {
        return None;
    }
    for part in path.rsplit(['/', ':']) {
        let Some((_, uid)) = part.trim_end_matches(".slice").rsplit_once("pod") else { continue };
        // Slice names spell the UID with underscores. A static pod's has no separators at all.
        if is_hex(&uid.replace(['-', '_'], ""), 32) {
            return Some(format!("k8s:{}", uid.replace('_', "-")));
        }
    }
    None
}

fn unit(path: &str) -> Option<String> {
    path.rsplit('/')
        .find(|part| part.ends_with(".service") || part.ends_with(".scope"))
        .map(text::clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "1e2345678901aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
    const UID: &str = "0f6e2b1c-1111-4222-8333-944455556666";

    fn expand(text: &str) -> String {
        let text = text.replace("OUTER", &"b".repeat(64)).replace("U_D", &UID.replace('-', "_"));
        text.replace("UID", UID).replace("ID", ID)
    }

    /// The same path as cgroup v2 and as v1 give it.
    fn in_both_versions(path: &str) -> Placement {
        let path = expand(path);
        let v2 = placement(&format!("0::{path}\n"));
        assert_eq!(v2, placement(&format!("9:rdma:/\n4:cpu,cpuacct:{path}\n0::/\n")), "{path}");
        v2
    }

    #[test]
    fn containers_and_pods_of_every_runtime() {
        let slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_D.slice";
        for (path, runtime, in_pod) in [
            ("/docker/ID", "docker", false),
            ("/system.slice/docker-ID.scope", "docker", false),
            ("/../../system.slice/docker-ID.scope", "docker", false),
            ("/machine.slice/libpod-ID.scope", "podman", false),
            ("/machine.slice/libpod-ID.scope/container", "podman", false),
            ("/libpod_parent/libpod-ID", "podman", false),
            (
                "/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-ID.scope/container",
                "podman",
                false,
            ),
            ("/system.slice/web.service/libpod-payload-ID", "podman", false),
            ("/kubepods/burstable/podUID/ID", "oci", true),
            ("/kubepods/podUID/ID", "oci", true),
            (&format!("{slice}/cri-containerd-ID.scope"), "containerd", true),
            (&format!("{slice}/crio-ID.scope"), "crio", true),
            (&format!("{slice}/docker-ID.scope"), "docker", true),
            (
                "/system.slice/containerd.service/kubepods-besteffort-podU_D.slice:cri-containerd:ID",
                "containerd",
                true,
            ),
            ("/docker/OUTER/kubepods/besteffort/podUID/ID", "oci", true),
            ("/docker/ID/machine.slice/libpod-conmon-OUTER.scope", "docker", false),
        ] {
            let found = in_both_versions(path);
            assert_eq!(found.container, format!("{runtime}:1e2345678901"), "{path}");
            assert_eq!(
                found.pod,
                if in_pod { format!("k8s:{UID}") } else { String::new() },
                "{path}"
            );
        }
    }

    #[test]
    fn a_line_that_names_a_pod_wins() {
        let found =
            placement(&expand("3:cpu:/docker/OUTER\n2:memory:/docker/OUTER/kubepods/podUID/ID\n"));
        assert_eq!(found.container, "oci:1e2345678901");
    }

    #[test]
    fn slurm_jobs_and_steps() {
        for (path, job, step) in [
            ("/slurm/uid_1000/job_123/step_0/task_0", "slurm:123", "step_0"),
            ("/slurm_node7/uid_1000/job_123", "slurm:123", ""),
            (
                "/system.slice/slurmstepd.scope/job_123/step_batch/user/task_0",
                "slurm:123",
                "step_batch",
            ),
            ("/hpc.slice/n7_slurmstepd.scope/job_9/step_extern/user", "slurm:9", "step_extern"),
            (
                "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0",
                "slurm:sEKNKTV3WPV500",
                "step_0",
            ),
            ("/system.slice/slurmstepd.scope/system", "", ""),
            ("/batch/job_123/step_0", "", ""),
        ] {
            let found = in_both_versions(path);
            assert_eq!((found.job.as_str(), found.job_step.as_str()), (job, step), "{path}");
        }
    }

    #[test]
    fn lxc_containers_but_not_their_monitors() {
        for (path, container) in [
            ("/lxc.payload.lab-7/system.slice/ollama.service", "lxc:lab-7"),
            ("/lxc.payload/lab-7/init.scope", "lxc:lab-7"),
            ("/lxc/101/ns/user.slice", "lxc:101"),
            ("/lxc.payload.a,\"b", "lxc:a__b"),
            ("/lxc.payload.lab-7/system.slice/docker-ID.scope", "docker:1e2345678901"),
            ("/lxc.monitor.lab-7", ""),
            ("/lxc", ""),
        ] {
            assert_eq!(in_both_versions(path).container, container, "{path}");
        }
    }

    #[test]
    fn a_user_cannot_name_another_as_the_owner() {
        let forged = "0::/user.slice/user-1000.slice/user@1000.service/user-1001.slice";
        assert_eq!(slice_owner(forged), Some(1000));
        assert_eq!(slice_owner("0::/../../user.slice/user-1000.slice/a.scope"), Some(1000));
        assert_eq!(slice_owner("0::/lxc.payload.lab/user.slice/user-1000.slice"), None);
    }

    #[test]
    fn the_unit_is_the_innermost_service_or_scope() {
        for (path, unit) in [
            ("/system.slice/ollama.service", "ollama.service"),
            ("/user.slice/user-1000.slice/session-3.scope", "session-3.scope"),
            ("/user.slice/user-1000.slice/user@1000.service/app.slice/lab.service", "lab.service"),
            ("/", ""),
        ] {
            assert_eq!(in_both_versions(path).unit, unit);
        }
    }
}
