use model::rows::{GpuRow, ProcessRow};
use serde_json::json;

use super::scratch::*;
use crate::support::assert_mentions;

#[test]
fn means_are_weighted_by_time_and_unknown_stays_unknown() {
    let report = Scratch::with_history().report(".");
    assert_eq!(report.json["by"], json!(["gpu"]));
    assert_eq!(report.json["from"], "2026-03-13T22:00:00.000Z");
    assert_eq!(report.json["to"], "2026-03-14T02:00:00.000Z");
    assert_eq!(report.column("samples"), json!([4, 2]));
    report.expect("hours", AS_IS, &[3.5, 2.0]);
    report.expect("mean_util_pct", AS_IS, &[55.0, UNKNOWN]);
    report.expect("mean_power_w", AS_IS, &[1000.0, UNKNOWN]);
    report.expect("energy_kwh", AS_IS, &[3.5, UNKNOWN]);
    report.expect("throttled_hours", AS_IS, &[0.25, UNKNOWN]);
    report.expect("peak_memory_mib", AS_IS, &[12_345.5, 12_345.5]);
    assert!(report.warnings.is_empty());
}

#[test]
fn what_no_process_was_charged_for_has_a_line() {
    let logs = Scratch::with_history();
    let users = logs.report(". --by user");
    assert_eq!(users.column("user"), json!(["demo-ada", "demo-ben", "(no process)"]));
    users.expect("gpu_hours", AS_IS, &[1.75, 1.25, 2.5]);
    users.expect("idle_gpu_hours", AS_IS, &[0.0, 1.25, UNKNOWN]);
    users.expect("energy_kwh", AS_IS, &[1.75, 1.25, 0.5]);
    users.expect("peak_process_memory_mib", AS_IS, &[8000.0, 8000.0, UNKNOWN]);
    assert_eq!(
        logs.report(". --by job").column("job"),
        json!(["slurm:77", "(none)", "(no process)"])
    );
}

#[test]
fn totals_by_any_keys_are_the_gpus_own() {
    let logs = Scratch::with_history();
    for by in [
        "container",
        "pod",
        "unit",
        "process",
        "day,user",
        "user,gpu",
        "month,host,job",
        "user,user",
    ] {
        let rows = logs.report(&format!(". --by {by}")).rows;
        let total = |name| rows.iter().filter_map(|row| row[name].as_f64()).sum::<f64>();
        assert_eq!((total("gpu_hours"), total("energy_kwh")), (5.5, 3.5), "{by}");
    }
}

#[test]
fn the_zone_sets_the_days_and_the_row_that_ends_at_midnight_is_yesterdays() {
    let logs = Scratch::with_history();
    let utc = logs.report(". --by day");
    assert_eq!(utc.column("day"), json!(["2026-03-13", "2026-03-14"]));
    utc.expect("hours", AS_IS, &[4.0, 1.5]);
    logs.report(". --by day --timezone Europe/Paris").expect("hours", AS_IS, &[2.0, 3.5]);
    logs.report(". --by day --timezone -05:00").expect("hours", AS_IS, &[5.5]);
}

#[test]
fn a_filter_on_users_or_jobs_gives_their_share_of_each_gpu() {
    let logs = Scratch::with_history();
    for filter in ["--user demo-ada", "--job 77", "--job slurm:77,slurm:78"] {
        let report = logs.report(&format!(". --by gpu {filter}"));
        report.expect("gpu_hours", AS_IS, &[1.75]);
        assert_eq!(report.column("gpu_name"), json!(["Simulated GPU"]));
    }
    logs.report(". --gpus GPU-1").expect("hours", AS_IS, &[2.0]);
    logs.report(". --gpus 1 --by user").expect("gpu_hours", AS_IS, &[2.0]);
    assert!(logs.report(". --host node2").rows.is_empty());
}

#[test]
fn a_cost_is_unknown_if_any_priced_part_is() {
    let logs = Scratch::with_history();
    logs.report(". --price-per-gpu-hour 2").expect("cost", AS_IS, &[7.0, 4.0]);
    let both = logs.report(". --price-per-gpu-hour 2 --price-per-kwh 0.5");
    both.expect("cost", AS_IS, &[8.75, UNKNOWN]);
    both.expect("gpu_hours_cost", AS_IS, &[7.0, 4.0]);
    assert_mentions(&logs.refusal(". --price-per-kwh=-1", 2), &["0 or more"]);
}

#[test]
fn a_gpu_keeps_its_line_when_its_index_changes_and_a_reused_pid_does_not() {
    let moved = GpuRow { gpu_index: Some(5), ..gpu_row(0, 1) };
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), moved]));
    assert_eq!(logs.report(".").column("gpu_index"), json!([5]));
    let reused =
        ProcessRow { process_id: "0badb007-100-2".into(), ..process_row("demo-ben", 100, 1, 1.0) };
    logs.write(PROCESSES, csv(&[process_row("demo-ada", 100, 0, 1.0), reused]));
    assert_eq!(logs.report(". --by process").column("user"), json!(["demo-ada", "demo-ben"]));
}

#[test]
fn logs_that_do_not_add_up_say_so() {
    let logs = Scratch::with_history();
    logs.write("gpus-node1-20260313T230000Z.csv", csv(&gpu_rows()[2..]));
    assert_mentions(logs.report(".").only_warning(), &["same rows"]);
    let logs = Scratch::with_history();
    logs.write(GPUS, csv(&gpu_rows()[..1]));
    assert_mentions(logs.report(". --by user").only_warning(), &["2.000 GPU-hours more"]);
}

#[test]
fn a_user_who_reserved_and_ran_nothing_comes_before_those_whose_hours_are_unknown() {
    let logs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1-demo");
    let args = format!("{logs} --by user --figures gpu_hours,reserved_gpu_hours,cpu_hours");
    let report = Scratch::new().report(&args);
    assert_eq!(report.rows[1]["user"], "demo-student");
    report.expect("gpu_hours", SECONDS, &[8.5102, 0.0, UNKNOWN, UNKNOWN]);
}
