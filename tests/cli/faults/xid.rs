//! Xids from NVML and from the kernel's log.

use nvml_sim::{Effect, Instance, Process, code};

use super::status::{status, wait_for_status};
use crate::support::*;

const NONFATAL: &str = "145, RLW_CTRL Nonfatal XC0 i0 Link 00 (0x00000003 0x80000000)";
const FATAL: &str = "145, RLW_REMAP Fatal   XC0 i0 Link 00 (0x00000004 0x00000040)";
const NEEDS_RESET: &str =
    "154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)";
const RECOVERED: &str = "154, GPU recovery action changed from 0x4 (Drain and Reset) to 0x0 (None)";

/// A record as `/dev/kmsg` gives it, logged just now.
fn kernel_record(sequence: u32, text: &str) -> String {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    let microseconds = uptime.tv_sec * 1_000_000 + uptime.tv_nsec / 1000;
    format!("4,{sequence},{microseconds},-;{}", text.replace('\n', "\\x0a"))
}

/// About the GPU on PCI bus `bus`.
fn kernel_xid(sequence: u32, bus: u32, xid: u32) -> String {
    kernel_record(sequence, &format!("NVRM: Xid (PCI:0000:{bus:02x}:00): {xid}, pid=1, name=x"))
}

/// Logs an Xid of the first GPU, or of the MIG `instance` in it. `text` starts with the number.
fn log_xid(machine: &Machine, instance: &str, text: &str) {
    let bus = machine.gpu(0).pci_bus;
    let text = format!("NVRM: Xid (PCI:0000:{bus:02x}:00{instance}): {text}");
    machine.log_to_kernel(&kernel_record(1, &text));
}

/// What the driver logs when it loads and finds a GPU that does not answer.
fn off_the_bus_at_load(bus: u32) -> String {
    format!(
        "NVRM: The NVIDIA GPU 0000:{bus:02x}:00.0\nNVRM: (PCI ID: 10de:2330) installed in this \
         system has\nNVRM: fallen off the bus and is not responding to commands."
    )
}

fn wait_for_xids(recorder: &Recorder, count: usize) -> Vec<Row> {
    recorder.wait_for(&format!("{count} Xids"), |logs| {
        Some(logs.events_named("xid")).filter(|events| events.len() >= count)
    })
}

/// Stops the recorder once it has read both sources to their ends.
fn all_xids(machine: &Machine, recorder: Recorder) -> Vec<Row> {
    machine.wait_for_poll();
    recorder.stop().events_named("xid")
}

fn severities(events: &[Row]) -> Vec<&str> {
    events.iter().map(|event| event.text("severity")).collect()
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

#[test]
fn an_xid_says_what_to_do_and_is_an_error_only_if_the_gpu_needs_it() {
    let cases = [
        (46, "error", "reset the GPU"),
        (158, "error", "reset the GPU"),
        (171, "error", "uncorrectable"),
        (94, "error", "restart the program"),
        (31, "warning", "restart the program"),
        (93, "warning", "no action"),
        (160, "warning", "no action"),
        (173, "error", "chip-to-chip"),
        (174, "warning", "channel"),
        (175, "error", "memory subsystem; reset the GPU"),
        (176, "warning", "PCIe"),
        (106, "info", "no action"),
    ];
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    machine.change_gpu(0, |gpu| gpu.xids.extend(cases.map(|(xid, ..)| u64::from(xid))));
    for (xid, severity, words) in cases {
        let event = wait_for_xid(&recorder, xid);
        event.expect(&[("severity", severity)]);
        assert_mentions(event.text("message"), &[words]);
    }
}

#[test]
fn the_kernels_line_gives_its_text_and_narrows_the_blame_to_a_mig_instance() {
    let pids = [5_000_001, 5_000_002, 5_000_003];
    let instance = |uuid: &str, gpu_instance, compute_instance, pid| Instance {
        uuid: uuid.into(),
        compute_instance,
        processes: vec![Process::new(pid, 1)],
        ..Instance::new(gpu_instance, 2)
    };
    let instances = vec![
        instance("MIG-a", 10, 0, pids[0]),
        instance("MIG-b", 10, 1, pids[1]),
        instance("MIG-c", 5, 0, pids[2]),
    ];
    let machine = Machine::with_gpu(|gpu| gpu.mig = Some(instances));
    let recorder = machine.record(&[]);
    log_xid(&machine, " GPU-I:10 GPU-CI:01", "31, Ch 00000008, MMU Fault: ENGINE GRAPHICS");
    log_xid(&machine, " GPU-I:05", "31, Ch 00000009, MMU Fault: ENGINE CE2");
    log_xid(&machine, " GPU-I:10", "94, Contained: SM (0x1). RST: No, D-RST: No");
    wait_for_xids(&recorder, 3);
    machine.change_gpu(0, |gpu| (gpu.xids, gpu.xid_instance) = (vec![13], Some([10, 0])));

    let expected = [
        ("MIG-b", "Ch 00000008, MMU Fault: ENGINE GRAPHICS", [false, true, false]),
        ("MIG-c", "Ch 00000009, MMU Fault: ENGINE CE2", [false, false, true]),
        ("", "Contained: SM (0x1). RST: No, D-RST: No", [true, true, false]),
        ("MIG-a", "Xid 13", [true, false, false]),
    ];
    for (event, (uuid, text, named)) in wait_for_xids(&recorder, 4).iter().zip(expected) {
        let message = event.text("message");
        event.expect(&[("mig_uuid", uuid)]);
        assert_mentions(message, &[text]);
        assert_eq!(pids.map(|pid| message.contains(&pid.to_string())), named, "{message}");
    }
}

#[test]
fn a_recovery_and_a_nonfatal_link_error_are_no_errors_and_hide_none() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let lines = [NONFATAL, FATAL, NEEDS_RESET, RECOVERED, NEEDS_RESET];
    for line in lines {
        log_xid(&machine, "", line);
        machine.change_gpu(0, |gpu| gpu.xids.push(line[..3].parse().unwrap()));
    }
    let events = all_xids(&machine, recorder);
    assert_eq!(severities(&events), ["warning", "error", "error", "info", "error"], "{events:#?}");
    for (event, line) in events.iter().zip(lines) {
        assert_mentions(event.text("message"), &[&line[5..]]);
    }
}

#[test]
fn a_bare_number_from_nvml_is_no_error_and_hides_no_fatal_line_that_comes_late() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    machine.change_gpu(0, |gpu| gpu.xids.extend([154, 145]));
    assert_eq!(severities(&wait_for_xids(&recorder, 2)), ["warning", "warning"]);
    log_xid(&machine, "", FATAL);
    assert_eq!(severities(&all_xids(&machine, recorder)), ["warning", "warning", "error"]);
}

#[test]
fn a_gpu_that_nvml_never_listed_is_reported_off_the_bus_even_from_before_the_start() {
    let machine = Machine::with_gpus(1);
    machine.log_to_kernel(&kernel_record(1, &off_the_bus_at_load(0xb3)));
    // This one has come back since.
    machine.log_to_kernel(&kernel_record(2, &off_the_bus_at_load(machine.gpu(0).pci_bus)));
    let recorder = machine.record(&[]);
    machine.log_to_kernel(&off_the_bus_at_load(0xb4));
    machine.log_to_kernel(&kernel_record(3, "NVRM: GPU 0000:b5:00.0: GPU has fallen off the bus."));
    let events = all_xids(&machine, recorder);
    assert_eq!(events.len(), 3, "{events:#?}");
    for (event, device) in events.iter().zip(["0000:b3:00", "0000:b4:00", "0000:b5:00"]) {
        event.expect(&[("severity", "error"), ("code", ""), ("gpu_uuid", "")]);
        assert_mentions(event.text("message"), &["fallen off the bus", device]);
    }
}

#[test]
fn a_fall_off_the_bus_that_is_told_in_three_ways_is_one_xid() {
    let machine = Machine::with_gpus(1);
    let (recorder, bus) = (machine.record(&[]), machine.gpu(0).pci_bus);
    log_xid(&machine, "", "79, GPU has fallen off the bus.");
    let plain = format!("NVRM: GPU 0000:{bus:02x}:00.0: GPU has fallen off the bus.");
    machine.log_to_kernel(&kernel_record(2, &plain));
    machine.change_gpu(0, |gpu| gpu.xids.push(79));
    let events = all_xids(&machine, recorder);
    assert_eq!(events.len(), 1, "{events:#?}");
    events[0].expect(&[("code", "79")]);
}

#[test]
fn without_the_kernels_log_nvml_tells_that_a_gpu_became_unavailable() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record(&["--kmsg", "absent"]);
    machine.change_gpu(1, |gpu| gpu.xids.push(119));
    let event = recorder.wait_for_event("xid");
    event.expect(&[("severity", "error"), ("gpu_index", "1"), ("code", "")]);
    assert_mentions(event.text("message"), &["unavailable"]);
}

#[test]
fn a_driver_that_lacks_the_unavailable_event_or_will_not_say_still_gives_xids() {
    let (old, silent) = (Machine::with_gpus(1), Machine::with_gpus(1));
    old.change(|scenario| scenario.driver_version = "550.120".into());
    let refusal = Effect::Error(code::UNKNOWN).on("GetSupportedEventTypes");
    silent.change_gpu(0, |gpu| gpu.faults.push(refusal));
    for machine in [old, silent] {
        let recorder = machine.record(&[]);
        machine.change_gpu(0, |gpu| gpu.xids.extend([79, 48]));
        recorder.wait_for_event("xid").expect(&[("code", "48")]);
    }
}

#[test]
fn xid_175_and_the_unavailable_event_that_it_raises_are_one_xid() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    log_xid(&machine, "", "175, Memory subsystem error");
    // The simulator turns this number into the event.
    machine.change_gpu(0, |gpu| gpu.xids.push(119));
    let events = all_xids(&machine, recorder);
    assert_eq!(events.len(), 1, "{events:#?}");
    events[0].expect(&[("code", "175")]);
}

#[test]
fn nothing_stays_listed_once_the_driver_withdraws_a_recovery_action() {
    for (action, severity, remedy) in
        [(3, "warning", "end the jobs"), (5, "warning", "nvidia-imex"), (2, "error", "reboot")]
    {
        let machine = Machine::with_gpus(1);
        let recorder = machine.record(&["--interval", "24h", "--poll", "100ms"]);
        let change = |from: u32, to: u32| {
            machine.change_gpu(0, |gpu| gpu.health.recovery_action = Some(to));
            let text =
                format!("154, GPU recovery action changed from {from:#x} (a) to {to:#x} (b)");
            log_xid(&machine, "", &text);
        };
        change(0, action);
        let event = wait_for_xid(&recorder, 154);
        event.expect(&[("severity", severity)]);
        assert_mentions(event.text("message"), &[remedy]);
        recorder.wait_for_event("recovery_needed").expect(&[("severity", severity)]);
        wait_for_status(&machine, 0, |report| report["attention"][0].is_object());
        change(action, 0);
        wait_for_status(&machine, 0, |report| report["attention"][0].is_null());
        status(&machine, &["--strict"]).expect_code(0);
    }
}

#[test]
fn xid_94_stays_listed_only_if_the_driver_asks_for_a_reset() {
    let machine = Machine::with_gpus(1);
    let _recorder = machine.record(&[]);
    log_xid(&machine, "", "94, pid=7, name=RST: Yes, Contained: SM (0x1). RST: No, D-RST: No");
    wait_for_status(&machine, 0, |report| report["warnings"].to_string().contains("Xid 94"));
    status(&machine, &["--strict"]).expect_code(0);
    log_xid(&machine, "", "94, pid=7, name=a, Contained: SM (0x1). RST: No, D-RST: Yes");
    wait_for_status(&machine, 0, |report| report["attention"][0]["code"] == 94);
}

#[test]
fn an_nvswitch_fault_is_logged_once_and_a_fatal_one_is_listed_until_a_reset() {
    let machine = Machine::with_gpus(1);
    let log = |text: &str| {
        let line = format!("nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): {text}");
        machine.log_to_kernel(&kernel_record(1, &line));
    };
    log("11001, Fatal, Link 46 from before the start");
    let recorder = machine.record(&[]);
    log("12028, Non-fatal, Link 32 egress non-posted PRIV error (First)");
    log("12028, Severity 0 Engine instance 32 Sub-engine instance 00");
    log("12028, Data {0x00000000, 0x00000000}");
    wait_for_status(&machine, 0, |it| it["warnings"].to_string().contains("switch_error"));
    status(&machine, &["--strict"]).expect_code(0);
    log("20034, Fatal, Link 12 LTSSM Fault Up");
    log("20034, Severity 1 Engine instance 12 Sub-engine instance 00");
    wait_for_status(&machine, 0, |report| report["attention"][0]["code"] == 20034);
    let text = status(&machine, &["--strict"]).expect_code(1).stdout;
    assert_mentions(&text, &["an NVSwitch needs attention"]);

    let logs = recorder.stop();
    let events = logs.events_named("switch_error");
    assert_eq!(severities(&events), ["warning", "error"], "{events:#?}");
    events[0].expect(&[("code", "12028"), ("gpu_uuid", "")]);
    assert_mentions(events[1].text("message"), &["0000:c1:00", "Link 12 LTSSM Fault Up"]);
    assert!(logs.events_named("xid").is_empty());

    machine.change_gpu(0, |gpu| gpu.energy_j = Some(1.0));
    machine.record_rows(2, &[]);
    assert!(status(&machine, &["--json"]).json()["attention"][0].is_null());
}
