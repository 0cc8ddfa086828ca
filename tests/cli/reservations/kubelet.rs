//! `--kubelet-dir`.

use nvml_sim::{Instance, Process};
use serde_json::{Value, json};

use super::*;

const WITH_KUBELET: [&str; 4] = ["--kubelet-dir", "var/lib/kubelet", "--proc-root", "proc"];
const CHECKPOINT: &str = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

fn pod_uid(number: usize) -> String {
    format!("0f6e2b1c-1111-4222-8333-94445555666{number}")
}

fn pod_cgroup(number: usize) -> String {
    let uid = pod_uid(number).replace('-', "_");
    format!("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice")
}

fn log_dir_of(machine: &Machine, number: usize) -> std::path::PathBuf {
    machine.path(&format!("var/log/pods/vision_train-{number}_{}", pod_uid(number)))
}

/// Gives a pod, numbered from 0, each resource and its `DeviceIDs`.
fn run_pods(machine: &Machine, allocations: &[(&str, Value)]) {
    let mut entries = Vec::new();
    for (number, (resource, ids)) in allocations.iter().enumerate() {
        fs::create_dir_all(log_dir_of(machine, number)).unwrap();
        entries.push(json!({
            "PodUID": pod_uid(number), "ContainerName": "main", "ResourceName": resource,
            "DeviceIDs": ids, "AllocResp": "CgA=",
        }));
    }
    let data = json!({"PodDeviceEntries": entries, "RegisteredDevices": {}});
    machine.write_as_scheduler(CHECKPOINT, &json!({"Data": data, "Checksum": 1}).to_string());
}

#[track_caller]
fn wait_for_pods(recorder: &Recorder, pods_and_gpus: &[(usize, usize)]) {
    let holders: Vec<_> =
        pods_and_gpus.iter().map(|(pod, gpu)| format!("k8s:{} {gpu}", pod_uid(*pod))).collect();
    wait_for_holders(recorder, &Vec::from_iter(holders.iter().map(String::as_str)));
}

#[test]
fn pods_have_their_gpus_by_every_kind_of_id_and_their_names() {
    let instance = Instance::new(1, 3);
    let machine = Machine::with_gpus(3);
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(101, 2048)));
    machine.change_gpu(1, |gpu| gpu.minor = Some(5));
    machine.change_gpu(2, |gpu| gpu.mig = Some(vec![instance.clone()]));
    let cgroup = format!("0::{}", pod_cgroup(0));
    machine.proc_root().add(&FakeProcess { cgroup, ..FakeProcess::new(101) });
    let uuid = machine.gpu(0).uuid;
    run_pods(
        &machine,
        &[
            ("nvidia.com/gpu.shared", json!({"0": [format!("{uuid}::0"), format!("{uuid}::3")]})),
            ("example.org/renamed", json!([uuid])),
            ("nvidia.com/gpu", json!({"-1": ["nvidia5/vgpu2"]})),
            ("nvidia.com/mig-3g.40gb", json!({"1": [instance.uuid]})),
            ("nvidia.com/gpu", json!({"-1": ["nvidia2/gi1"]})),
            ("nvidia.com/hostdev", json!({"0": ["0"]})),
        ],
    );
    let recorder = machine.record(&WITH_KUBELET);
    wait_for_pods(&recorder, &[(0, 0), (1, 0), (2, 1), (3, 2), (4, 2)]);
    for (pod, part, unused) in [(0, 0.5, 0.0), (1, 0.5, 1.0), (2, 1.0, 1.0), (4, 1.5 / 7.0, 1.0)] {
        let is_known = |row: &Row| row.number("unused_time_s").is_some();
        let name = format!("vision/train-{pod}");
        let row = recorder
            .next_row(|logs| &logs.reservations, |row| row.is("pod_name", &name) && is_known(row));
        row.expect(&[("account", "vision"), ("job", ""), ("owner", "(unknown)")]);
        assert_near(row.known("reserved_time_s"), row.known("duration_s") * part, 2e-4);
        assert_near(row.known("unused_time_s"), row.known("reserved_time_s") * unused, 2e-4);
    }
    // The checkpoint still has it.
    fs::remove_dir(log_dir_of(&machine, 2)).unwrap();
    wait_for_pods(&recorder, &[(0, 0), (1, 0), (3, 2), (4, 2)]);
    assert!(messages(&recorder.stop(), "reservation_ignored").is_empty());
}

#[test]
fn a_finished_pod_ends_with_its_cgroup_although_its_logs_stay() {
    let machine = Machine::with_gpus(2);
    mount_cgroups(&machine, &machine.proc_root());
    let cgroups = [0, 1].map(|pod| machine.path(&format!("cgroup{}", pod_cgroup(pod))));
    cgroups.iter().for_each(|cgroup| fs::create_dir_all(cgroup).unwrap());
    run_pods(
        &machine,
        &[0, 1].map(|gpu| ("nvidia.com/gpu", json!({"0": [machine.gpu(gpu).uuid]}))),
    );
    let recorder = machine.record(&WITH_KUBELET);
    wait_for_pods(&recorder, &[(0, 0), (1, 1)]);
    fs::remove_dir(&cgroups[0]).unwrap();
    wait_for_pods(&recorder, &[(1, 1)]);
}

#[test]
fn a_missing_or_strange_checkpoint_gets_one_event_and_an_empty_one_none() {
    let machine = Machine::with_gpus(1);
    machine.proc_root();
    let recorder = machine.record(&WITH_KUBELET);
    recorder.wait_for_event("reservation_ignored");
    machine.write_as_scheduler(CHECKPOINT, "{\"Data\": ");
    recorder
        .wait_for("a second event", |logs| messages(logs, "reservation_ignored").get(1).cloned());
    machine.write_as_scheduler(CHECKPOINT, "{\"Data\": {\"PodDeviceEntries\": null}}");
    recorder.wait_for_intervals(6);
    let messages = messages(&recorder.stop(), "reservation_ignored");
    assert_eq!(messages.len(), 2, "{messages:#?}");
    assert_mentions(&messages[0], &["does not exist", "--kubelet-dir"]);
    assert_mentions(&messages[1], &["not a checkpoint"]);
}

#[test]
fn a_node_whose_gpus_dra_hands_out_says_so_once() {
    let claims = r#"{"Data": "[{\"DriverState\": {\"gpu.nvidia.com\": {}}}]"}"#;
    let plugin = json!({"nvidia.com/gpu": ["GPU-1"]});
    for (registered, claims, events) in [
        (json!({}), "", 1),
        (json!({"rdma/hca": ["0"]}), claims, 1),
        (plugin.clone(), claims, 1),
        (plugin, "{}", 0),
    ] {
        let machine = Machine::with_gpus(1);
        machine.proc_root();
        let data = json!({"PodDeviceEntries": null, "RegisteredDevices": registered});
        machine.write_as_scheduler(CHECKPOINT, &json!({"Data": data}).to_string());
        let recorder = machine.record(&WITH_KUBELET);
        for claims in [claims, "{}", claims] {
            machine.write_as_scheduler("var/lib/kubelet/dra_manager_state", claims);
            recorder.wait_for_intervals(5);
        }
        let messages = messages(&recorder.stop(), "reservation_ignored");
        assert_eq!(messages.len(), events, "{messages:#?}");
        messages.iter().for_each(|message| assert_mentions(message, &["DRA"]));
    }
}
