//! The pods that the kubelet has given GPUs to, and their names.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::cgroup_tree::CgroupTree;
use super::entry::{DeviceName, SchedulerEntry};
use super::{ReservationSources, trusted_file};
use crate::probe::host::procfs::ProcFs;
use model::reservation::{ReservationHolder, ReservationProblem};
use model::text;
use model::units::Bytes;

const CHECKPOINT: &str = "device-plugins/kubelet_internal_checkpoint";
const LARGEST_CHECKPOINT: Bytes = Bytes(16 << 20);
/// Where the kubelet keeps the claims of Dynamic Resource Allocation, in a format that changes.
const CLAIMS: &str = "dra_manager_state";
const NVIDIA_DRA_DRIVER: &[u8] = b"gpu.nvidia.com";
const POD_LOGS: &str = "/var/log/pods";
const LOGS_FROM_KUBELET: &str = "../../log/pods";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Checkpoint {
    data: CheckpointData,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CheckpointData {
    pod_device_entries: Option<Vec<Allocation>>,
    /// The IDs that device plugins offer, by resource.
    registered_devices: Option<BTreeMap<String, Option<Vec<String>>>>,
}

/// One container's devices of one kind.
#[derive(Deserialize)]
struct Allocation {
    #[serde(rename = "PodUID")]
    pod_uid: String,
    #[serde(rename = "ResourceName")]
    resource: String,
    #[serde(rename = "DeviceIDs")]
    device_ids: Option<DeviceIds>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DeviceIds {
    ByNumaNode(BTreeMap<String, Vec<String>>),
    /// Before Kubernetes 1.20.
    Listed(Vec<String>),
}

impl Allocation {
    fn gpus(self) -> Vec<DeviceName> {
        let ids = match self.device_ids {
            Some(DeviceIds::ByNumaNode(nodes)) => nodes.into_values().flatten().collect(),
            Some(DeviceIds::Listed(ids)) => ids,
            None => Vec::new(),
        };
        ids.iter().filter(|id| is_gpu(&self.resource, id)).map(|id| DeviceName::parse(id)).collect()
    }
}

/// A site may rename the resource, and NVIDIA's network cards are under `nvidia.com` too.
fn is_gpu(resource: &str, id: &str) -> bool {
    let starts_with_any =
        |text: &str, starts: [&str; 2]| starts.iter().any(|it| text.starts_with(it));
    starts_with_any(resource, ["nvidia.com/gpu", "nvidia.com/mig"])
        || starts_with_any(id, ["GPU-", "MIG-"])
}

#[derive(Default)]
pub struct Kubelet {
    /// It stays set while claims come and go, so that it is told of once.
    has_seen_gpu_claims: bool,
}

impl Kubelet {
    pub fn read_pods(
        &mut self,
        kubelet_dir: &Path,
        cgroups: &mut CgroupTree,
        problems: &mut Vec<ReservationProblem>,
    ) -> Vec<SchedulerEntry> {
        let path = kubelet_dir.join(CHECKPOINT);
        match read_checkpoint(&path) {
            Ok(gpus_by_pod) => {
                problems.extend(self.unread_claims(kubelet_dir));
                running_pods(kubelet_dir, gpus_by_pod, cgroups, problems)
            }
            Err(cause) => {
                let explanation = format!("{cause}, so no pod's reservation is recorded");
                problems.push(ReservationProblem { path, explanation });
                Vec::new()
            }
        }
    }

    /// For a node where a device plugin hands out only some of the GPUs.
    fn unread_claims(&mut self, kubelet_dir: &Path) -> Option<ReservationProblem> {
        let path = kubelet_dir.join(CLAIMS);
        if !self.has_seen_gpu_claims {
            let claims = trusted_file::read(&path, LARGEST_CHECKPOINT).ok()??;
            memchr::memmem::find(&claims.bytes, NVIDIA_DRA_DRIVER)?;
            self.has_seen_gpu_claims = true;
        }
        let explanation = "Dynamic Resource Allocation (DRA) hands out GPUs here, and no reservation \
                           is recorded for those: bill their pods by use";
        Some(ReservationProblem { path, explanation: explanation.to_owned() })
    }
}

fn running_pods(
    kubelet_dir: &Path,
    gpus_by_pod: BTreeMap<String, Vec<DeviceName>>,
    cgroups: &mut CgroupTree,
    problems: &mut Vec<ReservationProblem>,
) -> Vec<SchedulerEntry> {
    if gpus_by_pod.is_empty() {
        return Vec::new();
    }
    let names = pod_names(&kubelet_dir.join(LOGS_FROM_KUBELET));
    if names.is_none() {
        let explanation = "it cannot be listed, so pods have no name or account, and unless the \
                           host's cgroups can be seen, a deleted pod keeps its reservation";
        problems
            .push(ReservationProblem { path: POD_LOGS.into(), explanation: explanation.into() });
    }
    let mut entries = Vec::new();
    for (uid, devices) in gpus_by_pod {
        let pod = text::clean(&format!("k8s:{uid}"));
        // The checkpoint keeps a pod until its GPUs are next handed out.
        let has_logs = names.as_ref().map(|names| names.contains_key(&uid));
        if cgroups.has_pod(&pod).or(has_logs) == Some(false) {
            continue;
        }
        let mut holder = ReservationHolder { pod, ..ReservationHolder::default() };
        if let Some((namespace, name)) = names.as_ref().and_then(|names| names.get(&uid)) {
            holder.pod_name = text::clean(&format!("{namespace}/{name}"));
            holder.account = text::clean(namespace);
        }
        entries.push(SchedulerEntry {
            path: kubelet_dir.join(CHECKPOINT),
            holder,
            devices,
            ..SchedulerEntry::default()
        });
    }
    entries
}

/// By pod UID.
fn read_checkpoint(path: &Path) -> Result<BTreeMap<String, Vec<DeviceName>>, String> {
    let Some(file) = trusted_file::read(path, LARGEST_CHECKPOINT)? else {
        return Err(
            "it does not exist (check --kubelet-dir; a node with DRA may have none)".to_owned()
        );
    };
    let checkpoint: Checkpoint = serde_json::from_slice(&file.bytes)
        .map_err(|error| format!("it is not a checkpoint that gpulogd knows ({error})"))?;
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for allocation in checkpoint.data.pod_device_entries.unwrap_or_default() {
        pods.entry(allocation.pod_uid.clone()).or_default().extend(allocation.gpus());
    }
    pods.retain(|_, gpus| !gpus.is_empty());
    if pods.is_empty()
        && let Some(registered) = checkpoint.data.registered_devices
        && !registered.iter().any(|(resource, ids)| {
            is_gpu(resource, ids.iter().flatten().next().map_or("", String::as_str))
        })
    {
        let cause = "no device plugin has registered a GPU, as on a node with Dynamic Resource \
                     Allocation (DRA), whose pods can only be billed by use";
        return Err(cause.to_owned());
    }
    Ok(pods)
}

/// As `namespace/name`, also of a pod that no device plugin has given a GPU. It can block.
pub fn pod_name(sources: &ReservationSources, proc: &ProcFs, pod: &str) -> Option<String> {
    let logs = match &sources.kubelet_dir {
        Some(kubelet_dir) => kubelet_dir.join(LOGS_FROM_KUBELET),
        None => proc.root().with_file_name(POD_LOGS.trim_start_matches('/')),
    };
    let (namespace, name) = pod_names(&logs)?.remove(pod.strip_prefix("k8s:")?)?;
    Some(text::clean(&format!("{namespace}/{name}")))
}

/// Each pod's namespace and name by its UID, from directories called `NAMESPACE_NAME_UID`.
/// `logs` is for a host's `/var` that is mounted somewhere else.
fn pod_names(logs: &Path) -> Option<BTreeMap<String, (String, String)>> {
    let directories = std::fs::read_dir(logs).or_else(|_| std::fs::read_dir(POD_LOGS)).ok()?;
    let mut names = BTreeMap::new();
    for directory in directories.flatten() {
        let name = directory.file_name().to_string_lossy().into_owned();
        if let [namespace, pod, uid] = name.split('_').collect::<Vec<_>>()[..] {
            names.insert(uid.to_owned(), (namespace.to_owned(), pod.to_owned()));
        }
    }
    Some(names)
}
