//! The gauges and counters of `/metrics`.

use std::collections::BTreeSet;

use nvml_sim::{Effect, Fabric, Gpu, Process, Scenario, code};

use super::client::{Client, LISTEN};
use crate::support::*;

const MIB: f64 = 1_048_576.0;

#[test]
fn readings_are_in_base_units_and_unknown_ones_are_absent() {
    let machine = Machine::with_gpus(2);
    machine.change_gpu(0, |gpu| {
        (gpu.util_pct, gpu.power_w) = (Some(87), Some(350.5));
        gpu.processes.push(Process::new(5_000_001, 2048));
    });
    machine.change_gpu(1, |gpu| (gpu.power_w, gpu.energy_j, gpu.fan_pct) = (None, None, None));
    let recorder = machine.record(&LISTEN);
    let samples = Client::of(&recorder).scrape_until("polls", |it| it.own("polls_total") > 2.0);
    for (name, value) in [
        ("up", 1.0),
        ("utilization_ratio", 0.87),
        ("power_watts", 350.5),
        ("power_limit_watts", 700.0),
        ("memory_used_bytes", 2048.0 * MIB),
        ("memory_reserved_bytes", 512.0 * MIB),
        ("memory_total_bytes", 81_559.0 * MIB),
        ("temperature_celsius", 35.0),
        ("fan_speed_ratio", 0.3),
        ("sm_clock_hertz", 1.41e9),
        ("processes", 1.0),
        ("xid_errors_total", 0.0),
    ] {
        assert_eq!(samples.of_gpu(0, name), Some(value), "{name}");
    }
    for name in ["power_watts", "energy_joules_total", "fan_speed_ratio", "last_xid"] {
        assert_eq!(samples.of_gpu(1, name), None, "{name}");
    }
    assert_eq!(samples.find("gpu_info", &machine.gpu(1).uuid), Some(1.0));
    assert_eq!(samples.find("build_info", "driver_version=\"580.95.05\""), Some(1.0));
}

#[test]
fn counters_equal_the_sums_of_the_rows_and_no_command_line_shows() {
    let machine = Machine::with_gpu(|gpu| {
        (gpu.util_pct, gpu.power_w, gpu.throttle_reasons) = (Some(90), Some(400.0), Some(0x20));
        gpu.processes = vec![Process::new(101, 3000).busy(90), Process::new(102, 1000)];
    });
    let proc_root = machine.proc_root();
    proc_root.add(&FakeProcess::new(101));
    proc_root.add(&FakeProcess { uid: 3_999_999, ..FakeProcess::new(102) });
    let recorder = machine.record(&[&LISTEN[..], &["--proc-root", "proc"]].concat());
    let client = Client::of(&recorder);
    recorder.next_process_row(|row| row.known("idle_time_s") > 0.0);
    recorder.wait_for_intervals(5);
    let page = client.get("/metrics").body;
    assert!(!page.contains("train.py") && !page.contains("python"), "{page}");
    // Nothing is added to either side once the GPU is lost.
    machine.change_gpu(0, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    let samples = client.scrape_until("the loss", |it| it.of_gpu(0, "up") == Some(0.0));
    let logs = recorder.stop();

    let (busy, idle) = (logs.of_process(101), logs.of_process(102));
    for (name, label, rows, column) in [
        ("gpu_energy_joules_total", "", &logs.gpus, "energy_j"),
        ("gpu_throttled_seconds_total", "", &logs.gpus, "throttled_s"),
        ("gpu_throttle_reason_seconds_total", "sw_thermal", &logs.gpus, "throttle_sw_thermal_s"),
        ("gpu_idle_held_seconds_total", "", &logs.processes, "idle_time_s"),
        ("user_gpu_seconds_total", "root", &busy, "gpu_time_s"),
        ("user_energy_joules_total", "root", &busy, "energy_j"),
        ("user_gpu_seconds_total", "uid:3999999", &idle, "gpu_time_s"),
        ("user_idle_gpu_seconds_total", "uid:3999999", &idle, "idle_time_s"),
    ] {
        let logged = total(rows, column);
        assert!(logged > 0.0, "{column} of {label}");
        assert_near(samples.find(name, label).unwrap(), logged, logged / 50.0);
    }
}

#[test]
fn a_lost_gpus_readings_disappear_and_come_back() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record(&LISTEN);
    let client = Client::of(&recorder);
    client.scrape_until("energy", |it| it.of_gpu(1, "energy_joules_total") > Some(0.0));
    machine.change_gpu(1, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    let lost = client.scrape_until("the loss", |it| it.of_gpu(1, "up") == Some(0.0));
    let left = lost.0.keys().filter(|series| series.contains("gpu_index=\"1\""));
    let gauges: Vec<_> = left.filter(|series| !series.contains("_total{")).collect();
    assert_eq!(gauges.len(), 2, "only gpu_info and gpu_up should be left: {gauges:#?}");
    assert_eq!(lost.of_gpu(0, "power_watts"), Some(70.0));

    machine.change_gpu(1, |gpu| gpu.faults.clear());
    let back = client.scrape_until("its return", |it| it.of_gpu(1, "power_watts") == Some(70.0));
    assert!(back.of_gpu(1, "energy_joules_total") >= lost.of_gpu(1, "energy_joules_total"));
}

#[test]
fn a_hung_driver_leaves_no_stale_readings() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[&LISTEN[..], &["--stall-timeout", "1s"]].concat());
    machine.hang_driver();
    let samples = Client::of(&recorder).scrape_until("down", |it| it.of_gpu(0, "up") == Some(0.0));
    assert_eq!(samples.of_gpu(0, "power_watts"), None);
}

#[test]
fn every_xid_is_counted_although_repeats_are_not_listed() {
    let machine = Machine::with_gpus(2);
    let recorder = machine.record(&LISTEN);
    machine.change_gpu(1, |gpu| gpu.xids.extend([13, 13, 13, 48]));
    let client = Client::of(&recorder);
    let samples = client.scrape_until("Xid 48", |it| it.of_gpu(1, "last_xid") == Some(48.0));
    assert_eq!([0, 1].map(|gpu| samples.of_gpu(gpu, "xid_errors_total")), [Some(0.0), Some(4.0)]);
}

#[test]
fn health_states_are_raised_and_cleared_and_unknown_ones_are_absent() {
    let machine = Machine::new(Scenario::of_card("rtx-2080-super-610", "idle").unwrap());
    machine.change(|scenario| scenario.gpus.push(Gpu::numbered(1)));
    machine.change_gpu(1, |gpu| {
        gpu.health.recovery_action = Some(1);
        gpu.health.nvlink_states = vec![1, 2, 0];
        gpu.health.fabric = Some(Fabric { state: 3, status: 10, health_mask: 0 });
    });
    let recorder = machine.record(&LISTEN);
    let client = Client::of(&recorder);
    let samples = client.scrape_until("health", |it| it.of_gpu(1, "recovery_needed").is_some());
    for (name, values) in [
        ("recovery_needed", [Some(0.0), Some(1.0)]),
        ("memory_degraded", [None, Some(0.0)]),
        ("link_degraded", [Some(0.0), Some(0.0)]),
        ("needs_attention", [Some(0.0), Some(1.0)]),
        ("recovery_action", [Some(0.0), Some(1.0)]),
        ("fabric_failed", [None, Some(1.0)]),
        ("remapped_rows", [None, Some(0.0)]),
        ("pcie_link_generation", [Some(1.0), Some(5.0)]),
        ("pcie_link_width", [Some(16.0), Some(16.0)]),
        ("nvlinks_up", [Some(0.0), Some(2.0)]),
    ] {
        assert_eq!([0, 1].map(|gpu| samples.of_gpu(gpu, name)), values, "{name}");
    }
    machine.change_gpu(0, |gpu| gpu.xids.push(48));
    machine.change_gpu(1, |gpu| {
        gpu.health.recovery_action = Some(0);
        gpu.health.fabric = Some(Fabric { state: 3, ..Fabric::default() });
    });
    client.scrape_until("the change", |it| {
        [0, 1].map(|gpu| it.of_gpu(gpu, "needs_attention")) == [Some(1.0), Some(0.0)]
    });
}

#[test]
fn driver_time_is_measured() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&LISTEN);
    let client = Client::of(&recorder);
    machine.change(|scenario| scenario.faults.push(Effect::DelayMs(30.0).on("GetMemoryInfo")));
    machine.wait_for_poll();
    let (started, before) = (std::time::Instant::now(), client.scrape());
    let after =
        client.scrape_until("polls", |it| it.own("polls_total") > before.own("polls_total") + 5.0);
    let gain = |name| after.own(name) - before.own(name);
    assert!(gain("driver_seconds_total") >= 0.03 * gain("polls_total"), "{after:#?}");
    // One poll may have begun before the clock was started.
    assert!(gain("driver_seconds_total") < 2.0 * started.elapsed().as_secs_f64(), "{after:#?}");
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_are_served() {
    let machine = Machine::with_gpu(|gpu| gpu.processes.push(Process::new(5_000_001, 1)));
    machine.change_gpu(0, |gpu| gpu.health.nvlink_states = vec![1]);
    let every_metric = nvml_sim::Activity::of(&Vec::from_iter((1..=61).map(|id| (id, 10.0))));
    machine.change_gpu(0, |gpu| (gpu.has_gpm, gpu.activity) = (true, every_metric));
    machine.change(|scenario| scenario.gpus.push(nvml_sim::Gpu::numbered(1)));
    machine.write_job_file("1", "job=pbs:1\ngpus=1");
    let recorder = machine.record(&[&LISTEN[..], &["--reservations-dir", "jobs"]].concat());
    recorder.next_row(|logs| &logs.reservations, |row| row.number("unused_time_s").is_some());
    recorder.next_row(|logs| &logs.activity, |row| row.is("gpu_index", 0));
    machine.change_gpu(0, |gpu| gpu.xids.push(13));
    let samples = Client::of(&recorder).scrape_until("it", |it| it.of_gpu(0, "last_xid").is_some());
    let served: BTreeSet<_> = samples.0.keys().filter_map(|it| it.split('{').next()).collect();
    let rows = include_str!("../../../docs/metrics.md").lines();
    let listed = rows.filter_map(|row| row.strip_prefix("| `gpulogd_")?.split('`').next());
    assert_eq!(served, listed.collect());
}

#[test]
fn activity_has_its_latest_span_and_its_traffic_so_far() {
    let machine = Machine::with_gpu(|gpu| {
        (gpu.has_gpm, gpu.activity) = (true, nvml_sim::Activity::of(&[(2, 41.0), (21, 100.0)]));
    });
    let recorder = machine.record(&LISTEN);
    let has_span = |it: &super::client::Samples| it.of_gpu(0, "sm_active_ratio").is_some();
    let samples = Client::of(&recorder).scrape_until("a span", has_span);
    assert_near(samples.of_gpu(0, "sm_active_ratio").unwrap(), 0.41, 1e-6);
    assert!(samples.of_gpu(0, "pcie_rx_bytes_total").unwrap() >= 99.0 * 1024.0 * 1024.0);
    assert_eq!(samples.of_gpu(0, "tensor_active_ratio"), None);
}
