//! A process's Slurm job, container, pod and systemd unit, from its cgroup paths (v1 and v2).

use crate::model::poll::Placement;
use crate::model::text;

/// Reads the text of `/proc/PID/cgroup`.
pub fn placement(cgroup: &str) -> Placement {
    // Paths may hold colons.
    let lines = || cgroup.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let paths = || lines().map(|(_, path)| path);
    let systemds = lines().filter(|(controllers, _)| ["", "name=systemd"].contains(controllers));
    let in_pod = paths().filter(|path| pod(path).is_some());
    let (job, job_step) =
        paths().filter_map(slurm).max_by_key(|(_, step)| !step.is_empty()).unwrap_or_default();
    Placement {
        job,
        job_step,
        container: in_pod.chain(paths()).find_map(container).unwrap_or_default(),
        pod: paths().find_map(pod).unwrap_or_default(),
        unit: systemds.map(|(_, path)| path).chain(paths()).find_map(unit).unwrap_or_default(),
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The innermost container, leaving out the `conmon` monitors that sit beside them.
fn container(path: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').collect();
    (1..parts.len()).rev().find_map(|depth| {
        let part = parts[depth].trim_end_matches(".scope");
        let (prefix, id) = part.rsplit_once(['-', ':']).unwrap_or(("", part));
        let named = if prefix.is_empty() { parts[depth - 1] } else { prefix };
        let runtimes = [
            ("docker", "docker"),
            ("libpod", "podman"),
            ("containerd", "containerd"),
            ("crio", "crio"),
        ];
        let is_named = |word| named.contains(word) && !named.ends_with(".service");
        let runtime =
            runtimes.iter().find(|(word, _)| is_named(word)).map_or("oci", |runtime| runtime.1);
        (is_hex(id, 64) && !prefix.contains("conmon")).then(|| format!("{runtime}:{}", &id[..12]))
    })
}

fn pod(path: &str) -> Option<String> {
    path.contains("kubepods").then_some(())?;
    path.rsplit(['/', ':']).find_map(|part| {
        // Slice names spell the UID with underscores. A static pod's has no separators at all.
        let uid = part.trim_end_matches(".slice").rsplit_once("pod")?.1.replace('_', "-");
        is_hex(&uid.replace('-', ""), 32).then(|| format!("k8s:{uid}"))
    })
}

fn unit(path: &str) -> Option<String> {
    path.rsplit('/')
        .find(|part| part.ends_with(".service") || part.ends_with(".scope"))
        .map(text::clean)
}

/// The job and the step.
fn slurm(path: &str) -> Option<(String, String)> {
    let is_anchor = |part: &str| {
        part == "slurm" || part.starts_with("slurm_") || part.ends_with("slurmstepd.scope")
    };
    let mut parts = path.split('/').skip_while(|part| !is_anchor(part));
    let job = parts.find_map(|part| match part.strip_prefix("job_") {
        Some(number) => number.parse::<u64>().is_ok().then_some(number),
        None => is_sluid(part).then_some(part),
    })?;
    let step = parts.find(|part| part.starts_with("step_")).unwrap_or_default();
    Some((format!("slurm:{job}"), text::clean(step)))
}

/// Slurm 26.05 names a job's cgroup with `s` and 13 base-32 digits, which hide its number.
pub fn is_sluid(name: &str) -> bool {
    name.strip_prefix('s').is_some_and(|digits| {
        digits.len() == 13 && digits.bytes().all(|b| b.is_ascii_digit() || b.is_ascii_uppercase())
    })
}

/// The job in a step daemon's title, `slurmstepd: [123.batch]`.
pub fn job_in_title(title: &str) -> Option<String> {
    let (_, rest) = title.strip_prefix("slurmstepd")?.split_once('[')?;
    let number: u64 = rest.split(['.', ']', '+']).next()?.parse().ok()?;
    Some(format!("slurm:{number}"))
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
        assert_eq!(job_in_title("slurmstepd: [4711.batch]").as_deref(), Some("slurm:4711"));
        assert_eq!(job_in_title("vim [4711.0]"), None);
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
