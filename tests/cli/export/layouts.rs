//! The layouts of the tools that gpulogd replaces.

use model::rows::{GpuRow, ProcessRow};

use super::site::{Site, gpu, process};

/// Four minutes with one process, which has company in the first.
fn site() -> Site {
    let site = Site::new();
    let capped = |start, seconds| GpuRow {
        throttle_reasons: "sw_power_cap".to_owned(),
        throttle_sw_power_cap_s: Some(seconds),
        throttle_hw_slowdown_s: Some(0.0),
        power_w: Some(349.6),
        memory_reserved_mib: Some(24.0),
        ..gpu("a", 0, start)
    };
    let unknown = GpuRow { power_w: None, memory_used_mib: None, ..gpu("a", 0, 2) };
    let gpus = [
        capped(0, 30.0),
        capped(1, 29.0),
        unknown,
        GpuRow { duration_s: Some(0.0), ..capped(3, 0.0) },
    ];
    let mut processes: Vec<_> = gpus.iter().map(|gpu| process(gpu, 1)).collect();
    processes.extend([
        ProcessRow { kind: "mps".to_owned(), gpu_memory_mib: None, ..process(&gpus[0], 2) },
        ProcessRow { kind: "graphics".to_owned(), ..process(&gpus[0], 3) },
        ProcessRow { running: Some(0), ..process(&gpus[0], 4) },
    ]);
    site.log("a", 0, &gpus);
    site.log("a", 0, &processes);
    site
}

#[test]
fn nvml_py_has_local_times_whole_numbers_and_flags() {
    let done = site().run("export logs --layout nvml-py --timezone Europe/Paris -o -");
    let expected = "\
time_stamp,gpu_uuid,pid,used_gpu_memory_MiB,used_power_W,GPU_Util_%,sw_power_cap,hw_slowdown
2026-03-01 01:01:00.000000,GPU-a-0,1,900,350,50,ON,OFF
2026-03-01 01:01:00.000000,GPU-a-0,2,,350,50,ON,OFF
2026-03-01 01:02:00.000000,GPU-a-0,1,900,350,50,OFF,OFF
2026-03-01 01:03:00.000000,GPU-a-0,1,900,,50,,
2026-03-01 01:04:00.000000,GPU-a-0,1,900,350,50,ON,OFF
";
    assert_eq!(done.expect_code(0).stdout, expected);
}

#[test]
fn npy_has_the_smonitor_columns() {
    const MIB: u64 = 1 << 20;
    const UNKNOWN: u64 = u64::MAX;
    let site = site();
    site.run("export logs -o out.npy").expect_code(0);
    let file = site.read("out.npy");
    let (header, data) = file.split_at(128);
    assert!(String::from_utf8_lossy(header).contains("'shape': (5, 8)"));
    let cells: Vec<_> = data.as_chunks().0.iter().map(|cell| u64::from_le_bytes(*cell)).collect();
    let rows: Vec<_> = cells.chunks(8).collect();
    let micros = |minute: u64| (1_772_323_200 + minute * 60) * 1_000_000;
    assert_eq!(rows[0], [micros(1), 0, 7168 * MIB, 8192 * MIB, 1024 * MIB, 1, 900 * MIB, 2]);
    assert_eq!(rows[1], [micros(1), 0, 7168 * MIB, 8192 * MIB, 1024 * MIB, 2, UNKNOWN, 2]);
    assert_eq!(rows[3], [micros(3), 0, UNKNOWN, 8192 * MIB, UNKNOWN, 1, 900 * MIB, 1]);
}
