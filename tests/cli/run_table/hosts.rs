//! The machine as a whole, on stand-ins for `/proc` and `/sys`.

use super::*;

/// Makes a device of `sys/CLASS`, which is hardware or else stacked on some.
fn device(machine: &Machine, path: &str, is_hardware: bool) {
    let inner = if is_hardware { "device" } else { "" };
    fs::create_dir_all(machine.path(&format!("sys/{path}/{inner}"))).unwrap();
}

/// Sets every counter, with `mib` passed through each disk, card and port.
fn count(machine: &Machine, mib: u64) {
    let (sectors, bytes) = (mib * 2048, (mib << 20).to_string());
    let disks = ["sda", "sda1", "dm-0", "nvme0n1", "nvme0c0n1"]
        .map(|name| format!("8 0 {name} 1 0 {sectors} 0 1 0 {} 0", sectors * 2));
    for card in ["eth0", "eth1", "bond0", "ib0"] {
        write_files(
            machine,
            &format!("sys/class/net/{card}/statistics"),
            &[("rx_bytes", &bytes), ("tx_bytes", "0")],
        );
    }
    let words = (mib << 18).to_string();
    write_files(
        machine,
        "sys/class/infiniband/mlx5_0/ports/1/counters",
        &[("port_rcv_data", &words), ("port_xmit_data", "0")],
    );
    write_files(
        machine,
        "proc/pressure",
        &[("io", &format!("some avg10=0.00 total={}", mib * 1000))],
    );
    write_files(
        machine,
        "proc",
        &[("diskstats", &disks.join("\n")), ("vmstat", &format!("oom_kill {}", mib / 100))],
    );
}

#[test]
fn no_byte_counts_twice_through_partitions_paths_bonds_or_ip_over_infiniband() {
    let machine = Machine::with_gpus(1);
    machine.proc_root();
    for (path, is_hardware) in
        [("sda", true), ("dm-0", false), ("nvme0n1", true), ("nvme0c0n1", true)]
    {
        device(&machine, &format!("block/{path}"), is_hardware);
    }
    for (path, is_hardware) in [("eth0", true), ("eth1", true), ("bond0", false), ("ib0", true)] {
        device(&machine, &format!("class/net/{path}"), is_hardware);
    }
    write_files(&machine, "sys/class/net/ib0", &[("type", "32")]);
    write_files(&machine, "sys/class/infiniband/mlx5_0/ports/1", &[("state", "4: ACTIVE")]);
    count(&machine, 1000);
    let recorder = machine.record(&["--proc-root", "proc"]);
    let is_read = |logs: &Logs| {
        let has = |column| logs.hosts.iter().any(|row| row.number(column).is_some());
        (has("infiniband_rx_mib") && has("disk_read_mib")).then_some(())
    };
    recorder.wait_for("a first reading", is_read);
    count(&machine, 1100);
    let stat =
        format!("cpu  31 0 1 11 0 0 0 0 30 0\ncpu0 0\ncpu1 0\nbtime {}", ProcRoot::BOOT_TIME);
    write_files(&machine, "proc", &[("stat", &stat)]);
    let busy = recorder.wait_for("a tick", |logs| {
        logs.hosts.iter().find(|row| !row.is("cpu_util_pct", "")).cloned()
    });
    busy.expect(&[
        ("cpu_util_pct", "75.0"),
        ("cpu_count", "2"),
        ("ram_used_mib", "16000.0"),
        ("ram_total_mib", "64000.0"),
    ]);
    busy.expect_empty(&["cpu_wait_s", "swap_used_mib"]);
    let expected = [
        ("disk_read_mib", 200.0),
        ("disk_write_mib", 400.0),
        ("net_rx_mib", 200.0),
        ("infiniband_rx_mib", 100.0),
        ("io_wait_s", 0.1),
        ("oom_kill_count", 1.0),
    ];
    let is_counted =
        |logs: &Logs| expected.iter().all(|(column, sum)| total(&logs.hosts, column) >= *sum);
    recorder.wait_for("the totals", |logs| is_counted(logs).then_some(()));
    let logs = recorder.stop();
    expected.iter().for_each(|(column, sum)| assert_near(total(&logs.hosts, column), *sum, 0.001));
    assert_eq!(logs.hosts.len(), logs.gpus.len());
    assert_unbroken(&logs.hosts);
}

#[test]
fn a_port_that_goes_down_is_an_event_and_one_that_fails_is_not_read_again() {
    let machine = Machine::with_gpus(1);
    machine.proc_root();
    let port = |name: &str, state: &str, words: &str| {
        let port = format!("sys/class/infiniband/{name}/ports/1");
        write_files(
            &machine,
            &format!("{port}/counters"),
            &[("port_rcv_data", words), ("port_xmit_data", "0")],
        );
        write_files(&machine, &port, &[("state", state)]);
    };
    port("mlx5_0", "4: ACTIVE", "0");
    port("mlx5_1", "1: DOWN", "0");
    port("mlx5_2", "4: ACTIVE", "N/A (no PMA)");
    let recorder = machine.record(&["--proc-root", "proc"]);
    recorder.next_row(|logs| &logs.hosts, |row| row.is("infiniband_rx_mib", "0.0"));
    port("mlx5_2", "4: ACTIVE", "0");
    recorder.wait_for_intervals(3);
    port("mlx5_2", "4: ACTIVE", "262144");
    port("mlx5_0", "1: DOWN", "0");
    let event = recorder.wait_for_event("link_degraded");
    event.expect(&[("severity", "warning"), ("gpu_index", "")]);
    assert_mentions(event.text("message"), &["InfiniBand port mlx5_0/1 went down"]);
    port("mlx5_0", "4: ACTIVE", "0");
    recorder.wait_for_event("health_recovered");
    let logs = recorder.stop();
    assert_eq!(
        (logs.events_named("link_degraded").len(), total(&logs.hosts, "infiniband_rx_mib")),
        (1, 0.0)
    );
}

#[test]
fn the_demo_and_doctor_have_both_tables() {
    let machine = Machine::with_gpus(1);
    let logs = machine.record_rows(3, &["--demo"]);
    assert!(total(&logs.runs, "cpu_time_s") > 0.0 && total(&logs.hosts, "disk_read_mib") > 0.0);
    for process in &logs.processes {
        assert!(
            logs.runs.iter().any(|run| has_pid(run, process.known("pid") as u32)),
            "{process:?}"
        );
    }
    machine.proc_root();
    let doctor =
        run(&mut machine.command(&["doctor", "--proc-root", "proc"])).expect_code(0).stdout;
    assert_mentions(
        &doctor,
        &["Runs         none now", "cpu_wait_s, io_wait_s (no /proc/pressure"],
    );
}
