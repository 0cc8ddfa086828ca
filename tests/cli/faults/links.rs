//! Links that are judged against something else: a GPU's own past, or the GPUs beside it.

use nvml_sim::{Fabric, Gpu, Instance, Scenario};

use super::health::reported;
use super::status::{status, wait_for_status};
use crate::support::*;

const FLAGS: [&str; 4] = ["--proc-root", "proc", "--interval", "1s"];
/// Called once in each reading of a GPU's health.
const A_HEALTH_CALL: &str = "GetRepairStatus";

fn accept_links(machine: &Machine, flags: &[&str]) -> Finished {
    run(gpulogd().arg("accept-links").arg(machine.log_dir()).args(flags))
}

/// It takes over a minute, since a link is judged only after that much load.
#[test]
fn a_pcie_link_is_degraded_only_below_its_best_until_that_is_accepted() {
    let machine = Machine::with_gpus(4);
    machine.proc_root();
    machine.change(|scenario| {
        scenario.gpus.iter_mut().for_each(|gpu| gpu.util_pct = Some(90));
        scenario.gpus[2].health.pcie_link = Some([5, 8]);
    });
    let recorder = machine.record(&FLAGS);
    wait_for_status(&machine, 0, |_| true);
    drop(recorder);

    // After the kill comes a reboot, and a run in which two of the GPUs are missing.
    machine.write("proc/sys/kernel/random/boot_id", "77777777-1111-4222-8333-444455556666\n");
    let mut absent = Vec::new();
    machine.change(|scenario| absent = scenario.gpus.drain(..2).collect());
    machine.record_rows(1, &FLAGS);
    (absent[0].health.pcie_link, absent[1].health.pcie_link) = (Some([5, 8]), Some([3, 16]));
    machine.change(|scenario| scenario.gpus.extend(absent));

    let recorder = machine.record(&FLAGS);
    recorder.wait_for_intervals(50);
    // Each GPU's health is read on a clock of its own, so the three events may be seconds apart.
    recorder.wait_for_event("link_limited");
    wait_for_status(&machine, 0, |report| report["attention"][1].is_object());
    status(&machine, &["--strict"]).expect_code(1);
    assert_mentions(&accept_links(&machine, &[]).expect_code(1).stderr, &["stop it"]);
    let logs = recorder.stop();
    assert_eq!(logs.events_named("link_degraded").len(), 2, "{:#?}", logs.events);
    assert_mentions(&reported(&logs, 2)[0], &["generation 5 x8", "generation 5 x16"]);
    assert_mentions(&reported(&logs, 3)[0], &["generation 3 x16", "gpulogd accept-links"]);
    let always_narrow = logs.events_named("link_limited");
    assert_eq!(always_narrow.len(), 1, "{always_narrow:#?}");
    always_narrow[0].expect(&[("severity", "info"), ("gpu_uuid", &machine.gpu(0).uuid)]);

    let accepted = accept_links(&machine, &["--gpus", "2"]).expect_code(0).stdout;
    assert_mentions(&accepted, &[&machine.gpu(2).uuid, "generation 5 x8"]);
    machine.record_rows(2, &FLAGS);
    let listed = status(&machine, &["--json"]).json()["attention"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["gpu_index"]), (1, &3.into()));
    accept_links(&machine, &[]).expect_code(0);
    assert_mentions(&accept_links(&machine, &[]).expect_code(1).stderr, &["no PCIe link"]);
    let _recorder = machine.record(&FLAGS);
    assert_eq!(wait_for_status(&machine, 0, |_| true)["attention"], serde_json::json!([]));
    wait_until("a strict status of 0", || status(&machine, &["--strict"]).status.success());
}

/// GPUs of one model, each with two links in this state.
fn model(name: &str, states: &[u32]) -> Vec<Gpu> {
    let gpu = |&state: &u32| {
        let mut gpu = Gpu { name: name.into(), ..Gpu::default() };
        gpu.health.nvlink_states = vec![state; 2];
        gpu
    };
    states.iter().map(gpu).collect()
}

#[test]
fn a_gpu_with_no_nvlink_up_is_raised_only_where_its_peers_show_that_it_should_have_them() {
    let on_fabric = |mut gpus: Vec<Gpu>, state| {
        let fabric = Some(Fabric { state, ..Fabric::default() });
        gpus.iter_mut().for_each(|gpu| gpu.health.fabric = fabric);
        gpus
    };
    let mut one_in_mig_mode = model("NVIDIA H200", &[0, 1, 1, 1]);
    one_in_mig_mode[0].mig = Some(vec![Instance::new(1, 7)]);
    let gpus = [
        model("NVIDIA A100-SXM4-80GB", &[0, 1, 2, 1]),
        on_fabric(model("NVIDIA H100 80GB HBM3", &[0, 0, 1, 1]), 3),
        // Sound: no bridge, a bridge on two of three and on two of four, still joining, and MIG.
        model("NVIDIA A30", &[0, 0]),
        model("NVIDIA RTX A6000", &[1, 1, 0]),
        model("NVIDIA A100 80GB PCIe", &[1, 1, 0, 0]),
        on_fabric(model("NVIDIA GB200", &[0, 1]), 2),
        one_in_mig_mode,
    ]
    .concat();
    let count = gpus.len() as u64;
    let scenario = Scenario { gpus, ..Scenario::default() };
    let [machine, just_booted] = [(); 2].map(|()| Machine::new(scenario.clone()));
    machine.proc_root();
    let booted = chrono::Utc::now().timestamp();
    just_booted.proc_root().write("stat", &format!("btime {booted}\n"));
    let (early, recorder) = (just_booted.record(&FLAGS), machine.record(&FLAGS));

    let event = recorder.wait_for_event("link_degraded");
    assert_mentions(event.text("message"), &["no NVLink is up"]);
    machine.wait_for_calls(A_HEALTH_CALL, count);
    status(&machine, &["--strict"]).expect_code(1);
    assert!(early.stop().events_named("link_degraded").is_empty());
    machine.change_gpu(0, |gpu| gpu.health.nvlink_states = vec![1, 1]);
    recorder.wait_for_event("health_recovered").expect(&[("gpu_index", "0")]);
    let raised = recorder.stop().events_named("link_degraded");
    let mut indexes: Vec<_> = raised.iter().map(|it| it.text("gpu_index")).collect();
    indexes.sort_unstable();
    assert_eq!(indexes, ["0", "4", "5"]);
}
