//! `--resample`.

use model::rows::GpuRow;

use super::site::{Site, gpu, process};

#[test]
fn each_column_merges_by_its_rule_and_the_row_on_the_hour_is_the_last_hours() {
    let site = Site::new();
    let row = |start, seconds, percent: f64| GpuRow {
        duration_s: Some(seconds),
        gpu_util_pct: Some(percent),
        gpu_util_max_pct: Some(percent),
        memory_used_mib: Some(percent),
        ..gpu("a", 0, start)
    };
    site.log("a", 0, &[row(59, 20.0, 10.0), row(60, 60.0, 5.0), row(0, 60.0, 90.0)]);
    let rows = site.exported("--resample 1h");
    assert_eq!(rows.len(), 2);
    rows[0].expect(&[
        ("interval_start", "2026-03-01T00:00:00.000Z"),
        ("timestamp", "2026-03-01T01:00:00.000Z"),
        ("duration_s", "80.0"),
        ("energy_j", "12000.0"),
        ("gpu_util_pct", "70.0"),
        ("gpu_util_max_pct", "90.0"),
        ("memory_used_mib", "10.0"),
        ("throttled_s", ""),
    ]);
    rows[1].expect(&[("duration_s", "60.0"), ("gpu_util_pct", "5.0")]);
}

#[test]
fn gpus_without_a_uuid_stay_apart() {
    let site = Site::new();
    let row = |index, start| GpuRow { gpu_uuid: String::new(), ..gpu("a", index, start) };
    site.log("a", 0, &[row(0, 0), row(1, 0), row(0, 1), row(1, 1)]);
    let rows = site.exported("--resample 1h");
    let seen: Vec<_> = rows.iter().map(|r| (r.text("gpu_index"), r.text("duration_s"))).collect();
    assert_eq!(seen, [("0", "120.0"), ("1", "120.0")]);
}

#[test]
fn processes_still_join_their_gpu_and_only_those_left_are_running() {
    let site = Site::new();
    let gpus = [0, 1, 2].map(|start| gpu("a", 0, start));
    site.log("a", 0, &gpus);
    site.log("a", 0, &[process(&gpus[0], 1), process(&gpus[1], 2), process(&gpus[2], 2)]);
    let merged_gpu = &site.exported("--resample 1h")[0];
    let rows = site.exported("--resample 1h --table processes");
    assert_eq!(rows.len(), 2);
    rows[0].expect(&[("pid", "1"), ("running", "0"), ("gpu_time_s", "60.0")]);
    rows[1].expect(&[("pid", "2"), ("running", "1"), ("gpu_time_s", "120.0")]);
    for column in ["timestamp", "interval_start"] {
        assert!(rows.iter().all(|row| row.text(column) == merged_gpu.text(column)));
    }
}
