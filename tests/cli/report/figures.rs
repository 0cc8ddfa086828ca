use model::rows::{ActivityRow, GpuRow, MigRow, ProcessRow};
use serde_json::json;

use super::bill::cluster;
use super::scratch::*;
use crate::support::assert_mentions;

#[test]
fn weeks_weekdays_and_hours_follow_the_zone() {
    let logs = Scratch::with_history();
    let utc = logs.report(". --by week,weekday,hour");
    assert_eq!(utc.column("week"), json!(["2026-W11", "2026-W11", "2026-W11", "2026-W11"]));
    assert_eq!(utc.column("weekday"), json!(["Fri", "Fri", "Sat", "Sat"]));
    assert_eq!(utc.column("hour"), json!([22, 23, 0, 1]));
    let india = logs.report(". --by hour --timezone +05:30");
    assert_eq!(india.column("hour"), json!([3, 4, 5, 6]));
    india.expect("hours", AS_IS, &[2.0, 2.0, 1.0, 0.5]);
    assert!(india.warnings.is_empty());
    let day = GpuRow { timestamp: hour(24), duration_s: Some(86_400.0), ..gpu_row(0, 0) };
    let resampled = Scratch::with(GPUS, csv(&[day])).report(". --by hour");
    assert_mentions(resampled.only_warning(), &["over an hour"]);
}

#[test]
fn utilization_and_activity_are_weighted_by_each_users_share() {
    let logs = Scratch::with_history();
    let mut processes = process_rows();
    for (row, util) in processes.iter_mut().zip([70.0, 0.0, 0.0, 50.0]) {
        row.device_util_pct = Some(util);
    }
    logs.write(PROCESSES, csv(&processes));
    let activity = |start, sm_pct| ActivityRow {
        interval_start: hour(start),
        timestamp: hour(start + 1),
        host: "node1".into(),
        gpu_index: Some(0),
        gpu_uuid: "GPU-0".into(),
        duration_s: Some(3600.0),
        sm_active_pct: Some(sm_pct),
        tensor_active_pct: Some(sm_pct / 2.0),
        ..ActivityRow::default()
    };
    let rows = [activity(0, 70.0), activity(1, 0.0), activity(2, 20.0)];
    logs.write("activity-node1-20260313T220000Z.csv", csv(&rows));
    let users = logs.report(". --by user --figures all");
    users.expect("mean_util_pct", AS_IS, &[40.0, 40.0, UNKNOWN]);
    users.expect("mean_sm_active_pct", AS_IS, &[40.0, 16.0, UNKNOWN]);
    users.expect("mean_tensor_active_pct", AS_IS, &[20.0, 8.0, UNKNOWN]);
    let gpus = logs.report(". --figures all");
    gpus.expect("mean_sm_active_pct", AS_IS, &[30.0, UNKNOWN]);
    gpus.expect("held_gpu_hours", AS_IS, &[3.0, 0.0]);
    gpus.expect("reserved_gpu_hours", AS_IS, &[UNKNOWN, UNKNOWN]);
    assert_mentions(&logs.run(". --by gpu").stdout, &["SM %", "Tensor %"]);
}

#[test]
fn peaks_are_of_what_was_there_at_once_in_any_order_of_rows() {
    let row = |pid, start, gpu: i64, mib, running| ProcessRow {
        gpu_uuid: format!("GPU-{gpu}"),
        gpu_memory_mib: Some(mib),
        gpu_memory_max_mib: Some(mib),
        running: Some(running),
        ..process_row("demo-ada", pid, start, 0.25)
    };
    let mut rows = [
        row(1, 0, 0, 100.0, 1),
        row(2, 0, 0, 200.0, 1),
        row(3, 0, 1, 250.0, 1),
        row(1, 1, 0, 150.0, 1),
        row(2, 1, 0, 200.0, 0),
        row(4, 2, 2, 10.0, 1),
    ];
    for _ in 0..2 {
        let logs = Scratch::with(PROCESSES, csv(&rows));
        let report = logs.report(". --by user --figures peak_gpu_memory_mib,peak_gpus_in_use");
        assert_eq!(
            report.rows,
            [json!({"user": "demo-ada", "peak_gpu_memory_mib": 300.0, "peak_gpus_in_use": 2})]
        );
        rows.sort_by_key(|row| row.pid);
    }
    let by_hour = Scratch::with_history().report(". --by hour --figures peak_gpus_in_use");
    assert_eq!(by_hour.column("hour"), json!([0, 1, 22, 23]));
    assert_eq!(by_hour.column("peak_gpus_in_use"), json!([1, 0, 1, 1]));
}

#[test]
fn lines_are_ranked_and_the_total_stays_whole() {
    let logs = cluster();
    let flags = ". --by user --sort unused_gpu_hours --top 2";
    assert_eq!(logs.report(flags).column("user"), json!(["demo-cho", "demo-ada"]));
    assert_mentions(&logs.run(flags).stdout, &["All 4", "5.00"]);
    assert_eq!(
        logs.report(". --by model --top 1").column("model"),
        json!(["NVIDIA H100 80GB HBM3"])
    );
}

#[test]
fn csv_has_only_the_columns_that_flags_ask_for() {
    let logs = cluster();
    let header = |flags: &str| {
        logs.run(&format!(". --format csv {flags}")).stdout.lines().next().unwrap().to_owned()
    };
    let basic = "job,gpu_hours,idle_gpu_hours,energy_kwh,peak_process_memory_mib";
    assert_eq!(header("--by job"), basic);
    assert_eq!(header("--by job --co2-per-kwh 1"), format!("{basic},co2_kg"));
    assert_eq!(header("--by model --figures energy_kwh,hours"), "model,energy_kwh,hours");
    assert_mentions(&logs.refusal(". --by user --sort mean_power_w", 2), &["whole GPUs"]);
    assert_mentions(&logs.refusal(". --figures cost", 2), &["--price-per-gpu-hour"]);
    assert_mentions(&logs.refusal(". --figures watts", 2), &["mean_power_w"]);
}

#[test]
fn mig_instances_weigh_by_their_size_and_together_as_one_gpu() {
    let (mut activity, mut instances) = (Vec::new(), Vec::new());
    for (gpu, profile, sm_pct) in [(0, "", 80.0), (1, "1g.10gb", 0.0), (1, "3g.40gb", 40.0)] {
        let GpuRow { timestamp, interval_start, host, gpu_index, gpu_uuid, duration_s, .. } =
            gpu_row(gpu, 0);
        let mig_uuid = if gpu == 0 { String::new() } else { format!("MIG-{profile}") };
        instances.extend((gpu == 1).then(|| MigRow {
            timestamp,
            interval_start,
            host: host.clone(),
            gpu_uuid: gpu_uuid.clone(),
            mig_uuid: mig_uuid.clone(),
            profile: profile.into(),
            ..MigRow::default()
        }));
        activity.push(ActivityRow {
            timestamp,
            interval_start,
            host,
            gpu_index,
            gpu_uuid,
            mig_uuid,
            duration_s,
            sm_active_pct: Some(sm_pct),
            ..ActivityRow::default()
        });
    }
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), gpu_row(1, 0)]));
    logs.write("activity-node1-20260313T220000Z.csv", csv(&activity));
    logs.write("mig-node1-20260313T220000Z.csv", csv(&instances));
    logs.report(". --by gpu --figures all").expect("mean_sm_active_pct", AS_IS, &[80.0, 30.0]);
    logs.report(". --by host --figures all").expect("mean_sm_active_pct", AS_IS, &[55.0]);
}
