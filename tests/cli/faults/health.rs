//! `recovery_needed`, `memory_degraded`, `link_degraded` and `health_recovered`.
//!
//! The rules that need minutes are tested in src/analysis/health/tests.rs.

use std::time::Instant;

use nvml_sim::{Effect, Fabric, Health, Instance, RemappedRows, RetiredPages, Scenario, code};

use super::gpu_is;
use crate::support::*;

const EVENTS: [&str; 4] =
    ["recovery_needed", "memory_degraded", "link_degraded", "health_recovered"];
const RECOVERY_ERROR: &str = "error recovery_needed";
const MEMORY_WARNING: &str = "warning memory_degraded";
const MEMORY_ERROR: &str = "error memory_degraded";
const LINK_WARNING: &str = "warning link_degraded";
/// Called once in each reading of a GPU's health.
const A_HEALTH_CALL: &str = "GetRepairStatus";

type Edit = fn(&mut Health);

fn rows(uncorrectable: u32, pending: bool, failed: bool) -> Option<RemappedRows> {
    Some(RemappedRows { correctable: 0, uncorrectable, pending, failed })
}

fn pages(single_bit: u32, double_bit: u32, pending: bool) -> Option<RetiredPages> {
    Some(RetiredPages { single_bit, double_bit, pending })
}

fn fabric(state: u8, status: u32, health_mask: u32) -> Option<Fabric> {
    Some(Fabric { state, status, health_mask })
}

/// One GPU for each edit.
fn machine_with(edits: impl ExactSizeIterator<Item = Edit>) -> Machine {
    let machine = Machine::with_gpus(edits.len());
    apply(&machine, edits);
    machine
}

fn apply(machine: &Machine, edits: impl Iterator<Item = Edit>) {
    machine.change(|scenario| {
        scenario.gpus.iter_mut().zip(edits).for_each(|(gpu, edit)| edit(&mut gpu.health));
    });
}

/// A GPU's health events, each as `severity event: message`.
pub fn reported(logs: &Logs, index: usize) -> Vec<String> {
    let own = logs.events.iter().filter(|row| row.is("gpu_index", index));
    own.filter(|row| EVENTS.contains(&row.text("event")))
        .map(|row| {
            format!("{} {}: {}", row.text("severity"), row.text("event"), row.text("message"))
        })
        .collect()
}

#[test]
fn a_lasting_problem_is_logged_once_at_start_up_with_its_remedy_and_again_when_it_clears() {
    let cases: [(Edit, &str, &str); 17] = [
        (|it| it.recovery_action = Some(1), RECOVERY_ERROR, "nvidia-smi -r"),
        (|it| it.recovery_action = Some(2), RECOVERY_ERROR, "reboot"),
        (|it| it.recovery_action = Some(3), "warning recovery_needed", "drain"),
        (|it| it.recovery_action = Some(4), RECOVERY_ERROR, "nvidia-smi -r"),
        (|it| it.recovery_action = Some(5), "warning recovery_needed", "nvidia-imex"),
        (|it| it.fabric = fabric(3, 0, 4 << 8), LINK_WARNING, "no partition"),
        (|it| it.fabric = fabric(3, 0, 9 << 8), LINK_WARNING, "cause 9"),
        (|it| it.recovery_action = Some(42), RECOVERY_ERROR, "42"),
        (|it| it.fabric = fabric(3, code::TIMEOUT, 0), RECOVERY_ERROR, "fabricmanager"),
        (|it| it.fabric = fabric(3, 0, 0b10_10_01), LINK_WARNING, "switches"),
        (|it| it.fabric = fabric(3, 0, 0b01_10_10), LINK_WARNING, "switches"),
        (|it| it.remapped_rows = rows(1, true, false), MEMORY_WARNING, "nvidia-smi -r"),
        (|it| it.remapped_rows = rows(1, true, true), MEMORY_ERROR, "vendor"),
        (|it| it.retired_pages = pages(1, 0, true), MEMORY_WARNING, "nvidia-smi -r"),
        (|it| it.retired_pages = pages(60, 3, false), MEMORY_ERROR, "63 memory pages"),
        (|it| it.repair_pending = Some([true, false]), MEMORY_WARNING, "nvidia-smi -r"),
        (|it| it.repair_pending = Some([false, true]), MEMORY_WARNING, "nvidia-smi -r"),
    ];
    let machine = machine_with(cases.iter().map(|case| case.0));
    let recorder = machine.record(&[]);
    machine.wait_for_calls(A_HEALTH_CALL, cases.len() as u64);
    let mend: Edit = |it| {
        (it.recovery_action, it.repair_pending) = (Some(0), Some([false; 2]));
        (it.fabric, it.retired_pages) = (fabric(3, 0, 0), pages(1, 0, false));
        it.remapped_rows = rows(0, false, false);
    };
    apply(&machine, std::iter::repeat(mend));
    recorder.wait_for("every recovery", |logs| {
        logs.events_named(EVENTS[3]).get(cases.len() - 1).cloned()
    });
    let logs = recorder.stop();
    for (index, (_, event, remedy)) in cases.into_iter().enumerate() {
        let events = reported(&logs, index);
        assert_eq!(events.len(), 2, "{events:#?}");
        assert_mentions(&events[0], &[event, remedy]);
        assert_mentions(&events[1], &["info health_recovered"]);
    }
}

#[test]
fn a_change_is_logged_where_the_state_before_it_was_not() {
    let before: Edit = |it| {
        (it.remapped_rows, it.retired_pages) = (rows(8, false, false), pages(20, 11, false));
        (it.pcie_replays, it.nvlink_recoveries) = (Some(5000), vec![7, 7]);
        it.nvlink_states = vec![1, 1, 0];
    };
    let cases: [(Edit, &str, &str); 7] = [
        (|it| it.remapped_rows = rows(9, false, false), MEMORY_WARNING, "rose to 9"),
        (|it| it.retired_pages = pages(20, 12, false), MEMORY_WARNING, "rose to 12"),
        (|it| it.pcie_replays = Some(5500), LINK_WARNING, "more than 31 packets"),
        (|it| it.nvlink_states[1] = 0, LINK_WARNING, "NVLink 1 went down"),
        (|it| it.nvlink_recoveries[1] = 8, LINK_WARNING, "NVLink 1 had to recover"),
        (|it| it.nvlink_recoveries[0] = 8, LINK_WARNING, "NVLink 0 had to recover"),
        (|it| it.nvlink_failed_recoveries = Some(vec![0, 1]), LINK_WARNING, "NVLink 1 failed"),
    ];
    let machine = machine_with(std::iter::repeat_n(before, cases.len()));
    for nvlink_5 in [5, 6] {
        machine.change_gpu(nvlink_5, |gpu| gpu.health.nvlink_failed_recoveries = Some(Vec::new()));
    }
    let recorder = machine.record(&[]);
    assert!((0..cases.len()).all(|index| reported(&recorder.logs(), index).is_empty()));
    apply(&machine, cases.iter().map(|case| case.0));
    recorder.wait_for("the link that went down", |logs| reported(logs, 3).pop());
    let logs = recorder.stop();
    for (index, (_, event, words)) in cases.into_iter().enumerate() {
        let events = reported(&logs, index);
        assert_eq!(events.len(), 1, "{events:#?}");
        assert_mentions(&events[0], &[event, words]);
    }
}

#[test]
fn what_sound_gpus_do_raises_nothing() {
    let before: Edit = |it| {
        (it.retired_pages, it.nvlink_states) = (pages(20, 11, false), vec![1, 1]);
    };
    let changes: [Edit; 9] = [
        |it| it.remapped_rows.as_mut().unwrap().correctable = 30,
        |it| it.retired_pages = pages(21, 11, false),
        |it| it.pcie_replays = Some(20),
        |it| it.nvlink_states = vec![2, 3],
        // Every question of the mask is answered with "no".
        |it| it.fabric = fabric(3, 0, 0b01_10_10_10_10),
        |it| it.fabric = fabric(3, code::NOT_SUPPORTED, 0),
        // The status means nothing until the state is 3.
        |it| it.fabric = fabric(2, code::UNKNOWN, 0),
        |it| (it.recovery_action, it.pcie_replays) = (Some(u32::MAX), Some(u32::MAX)),
        |it| (it.recovery_action, it.remapped_rows, it.pcie_link) = (None, None, None),
    ];
    let count = changes.len() + 1;
    let machine = machine_with(std::iter::repeat_n(before, count));
    let recorder = machine.record(&[]);
    apply(&machine, changes.into_iter());
    machine.change_gpu(count - 1, |gpu| {
        (gpu.mig, gpu.health.nvlink_states) = (Some(vec![Instance::new(1, 7)]), vec![0, 0]);
    });
    machine.wait_for_calls(A_HEALTH_CALL, 2 * count as u64);
    let alarms: Vec<_> =
        recorder.stop().events.into_iter().filter(|it| !it.is("severity", "info")).collect();
    assert!(alarms.is_empty(), "{alarms:#?}");
}

#[test]
fn a_driver_without_the_state_field_is_asked_link_by_link() {
    let machine =
        Machine::new(Scenario { driver_version: "470.256.02".into(), ..Scenario::with_gpus(1) });
    machine.change_gpu(0, |gpu| gpu.health.nvlink_states = vec![1, 1]);
    let recorder = machine.record(&[]);
    machine.change_gpu(0, |gpu| gpu.health.nvlink_states = vec![0, 0]);
    assert_mentions(
        recorder.wait_for_event("link_degraded").text("message"),
        &["NVLinks 0, 1 went"],
    );
}

#[test]
fn the_pcie_link_of_a_gpu_that_is_joined_to_its_cpu_is_not_read() {
    let machine = Machine::with_gpus(2);
    machine.change_gpu(0, |gpu| gpu.health.c2c_links = Some(10));
    machine.change_gpu(1, |gpu| gpu.memory_total_mib = None);
    machine.record_rows(1, &[]);
    assert_eq!((machine.calls(A_HEALTH_CALL), machine.calls("PcieLink")), (2, 0));
}

#[test]
fn it_is_read_after_an_xid_from_either_source_without_waiting_for_the_row() {
    let from_nvml: fn(&Machine) = |machine| machine.change_gpu(0, |gpu| gpu.xids.push(48));
    let from_kernel: fn(&Machine) =
        |machine| machine.log_to_kernel("4,1,1,-;NVRM: Xid (PCI:0000:18:00): 119, Timeout");
    for raise in [from_nvml, from_kernel] {
        let machine = Machine::with_gpus(1);
        let recorder = machine.record(&["--interval", "24h", "--poll", "100ms"]);
        machine.change_gpu(0, |gpu| gpu.health.recovery_action = Some(1));
        raise(&machine);
        recorder.wait_for_event("recovery_needed");
    }
}

#[test]
fn fast_rows_read_it_every_five_seconds_at_most_and_watch_never() {
    let (machine, started) = (Machine::with_gpus(1), Instant::now());
    run(&mut machine.command(&["watch", "0.05", "0.2"])).expect_code(0);
    assert_eq!(machine.calls(A_HEALTH_CALL), 0);
    machine.record_rows(10, &[]);
    assert!((1..=1 + started.elapsed().as_secs() / 5).contains(&machine.calls(A_HEALTH_CALL)));
}

#[test]
fn a_hang_a_crash_or_an_error_in_a_health_call_is_survived() {
    for function in [A_HEALTH_CALL, "FabricInfo", "CurrPcieLink", "MaxPcieLink", "NvLinkState"] {
        for (effect, event) in [(Effect::Hang, "gpu_stalled"), (Effect::Crash, "driver_lost")] {
            let machine = Machine::with_gpu(|gpu| {
                (gpu.health.nvlink_states, gpu.refused_fields) = (vec![1], vec![165]);
                gpu.health.recovery_action = Some(1);
                gpu.faults.push(effect.on(function));
            });
            let flags = ["--stall-timeout", "300ms", "--wait-for-driver"];
            let recorder = machine.start_recorder(&flags);
            recorder.wait_for_event(event);
            machine
                .change_gpu(0, |gpu| gpu.faults = vec![Effect::Error(code::UNKNOWN).on(function)]);
            recorder.next_gpu_row(gpu_is(0, "ok"));
            recorder.wait_for_event("recovery_needed");
            recorder.stop();
        }
    }
}
