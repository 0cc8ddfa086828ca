//! Xids from NVML and from the kernel's log.

use nvml_sim::{Effect, Process, code};

use crate::support::*;

/// A record as `/dev/kmsg` gives it, logged just now, about the GPU on PCI bus `bus`.
fn kernel_xid(sequence: u32, bus: u32, xid: u32) -> String {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let microseconds = uptime.tv_sec * 1_000_000 + uptime.tv_nsec / 1000;
    format!("4,{sequence},{microseconds},-;NVRM: Xid (PCI:0000:{bus:02x}:00): {xid}, pid=1, name=x")
}

fn wait_for_xid(recorder: &Recorder, xid: u32) -> Row {
    recorder.wait_for(&format!("Xid {xid}"), |logs| {
        logs.events_named("xid").into_iter().find(|row| row.is("code", xid))
    })
}

#[test]
fn an_xid_is_explained_and_names_the_processes_on_its_gpu() {
    let (victim, bystander) = (Workload::idle(), Workload::idle());
    let machine = Machine::with_gpus(2);
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(bystander.pid(), 1)));
    machine.change_gpu(1, |gpu| gpu.processes.push(Process::new(victim.pid(), 1)));
    let recorder = machine.record(&[]);
    machine.change_gpu(1, |gpu| gpu.xids.extend([48, 4242]));

    let event = wait_for_xid(&recorder, 48);
    event.expect(&[("gpu_uuid", &machine.gpu(1).uuid), ("gpu_index", "1"), ("severity", "error")]);
    assert_mentions(&event.text("message").to_lowercase(), &["memory", &victim.pid().to_string()]);
    assert!(!event.text("message").contains(&bystander.pid().to_string()), "{event:?}");
    wait_for_xid(&recorder, 4242);
}

#[test]
fn the_kernels_log_tells_of_a_gpu_that_nvml_can_no_longer_reach() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record(&[]);
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    recorder.wait_for_event("gpu_lost");
    machine
        .log_to_kernel("6,900,1,-;usb 1-1: new device\n SUBSYSTEM=usb\nnot a record \u{0}\u{1b}");
    machine.log_to_kernel(&kernel_xid(901, machine.gpu(1).pci_bus, 79));
    let event = wait_for_xid(&recorder, 79);
    event.expect(&[("gpu_uuid", &machine.gpu(1).uuid)]);
    assert_mentions(event.text("message"), &["bus"]);
}

#[test]
fn an_xid_from_both_sources_or_from_before_a_restart_is_reported_once() {
    let machine = Machine::with_gpus(1);
    let bus = machine.gpu(0).pci_bus;
    let recorder = machine.record(&[]);
    machine.log_to_kernel(&kernel_xid(1, bus, 31));
    machine.change_gpu(0, |gpu| gpu.xids.push(31));
    // Each source keeps its order, so these two show that both copies have been read.
    machine.log_to_kernel(&kernel_xid(2, bus, 119));
    machine.change_gpu(0, |gpu| gpu.xids.push(43));
    wait_for_xid(&recorder, 119);
    wait_for_xid(&recorder, 43);
    recorder.stop();

    let recorder = machine.record(&[]);
    machine.log_to_kernel(&kernel_xid(3, bus, 120));
    wait_for_xid(&recorder, 120);
    let events = recorder.stop().events_named("xid");
    assert_eq!(events.len(), 4, "{events:#?}");
}

#[test]
fn a_storm_of_xids_closes_one_early_row_and_is_counted_not_listed() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&["--interval", "24h", "--poll", "20ms"]);
    for _ in 0..5 {
        machine.change_gpu(0, |gpu| gpu.xids.extend([13; 40]));
        machine.wait_for_poll();
    }
    recorder.wait_for("an early row", |logs| logs.gpus.get(1).cloned());
    let logs = recorder.stop();
    assert_unbroken(&logs.gpus);
    let early = &logs.gpus[1..logs.gpus.len() - 1];
    assert!(early[1..].iter().all(|row| super::wall_seconds(row) > 9.9), "{early:#?}");
    assert!((1..10).contains(&logs.events_named("xid").len()), "{:#?}", logs.events);
}

#[test]
fn an_unreadable_kernel_log_is_a_limited_view_and_nvml_still_tells() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&["--kmsg", "absent"]);
    recorder.wait_for("limited_view", |logs| {
        let events = logs.events_named("limited_view");
        events.into_iter().find(|row| row.text("message").contains("absent"))
    });
    machine.change_gpu(0, |gpu| gpu.xids.push(31));
    wait_for_xid(&recorder, 31);
}
