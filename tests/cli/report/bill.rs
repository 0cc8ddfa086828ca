use model::rows::{GpuRow, ProcessRow, ReservationRow};
use serde_json::json;

use super::scratch::*;
use crate::support::{assert_mentions, assert_near};

/// GPU 0, an H100, for four hours: ada's job has reserved the first two, and ben intrudes in the
/// second and has the third to himself. GPU 1, an L40S: cho reserves it for two hours and never
/// opens it, and in the second it is lost.
pub fn cluster() -> Scratch {
    let h100 = |start| GpuRow { gpu_name: "NVIDIA H100 80GB HBM3".into(), ..gpu_row(0, start) };
    let l40s = |start| GpuRow { gpu_name: "NVIDIA L40S".into(), ..gpu_row(1, start) };
    let lost = GpuRow { duration_s: Some(0.0), energy_j: None, ..l40s(1) };
    let logs = Scratch::with(GPUS, csv(&[h100(0), l40s(0), h100(1), lost, h100(2), h100(3)]));
    logs.write(PROCESSES, csv(&process_rows()));
    let cho = |start| reservation_row("demo-cho", 78, 1, start);
    let unused = ReservationRow { unused_time_s: Some(3600.0), ..cho(0) };
    let down = ReservationRow { unused_time_s: None, reserved_energy_j: None, ..cho(1) };
    let ada = |start| reservation_row("demo-ada", 77, 0, start);
    logs.write(RESERVATIONS, csv(&[ada(0), unused, ada(1), down]));
    logs
}

const BY_MODEL: &str = "--price-per-gpu-hour h100=10 --price-per-gpu-hour L40S=1";

#[test]
fn reserved_time_goes_to_its_holder_and_other_use_to_its_user() {
    let bill =
        cluster().report(&format!(". --by user --bill reserved {BY_MODEL} --price-per-kwh 100"));
    assert_eq!(bill.column("user"), json!(["demo-ada", "demo-cho", "demo-ben", "(no process)"]));
    bill.expect("gpu_hours", AS_IS, &[1.75, 0.0, 1.25, 2.0]);
    bill.expect("reserved_gpu_hours", AS_IS, &[2.0, 2.0, UNKNOWN, UNKNOWN]);
    bill.expect("unused_gpu_hours", AS_IS, &[0.0, 1.0, UNKNOWN, UNKNOWN]);
    bill.expect("down_gpu_hours", AS_IS, &[0.0, 1.0, UNKNOWN, UNKNOWN]);
    bill.expect("billed_gpu_hours", AS_IS, &[2.0, 2.0, 1.0, 1.0]);
    bill.expect("gpu_hours_cost", AS_IS, &[20.0, 2.0, 10.0, 10.0]);
    bill.expect("energy_cost", AS_IS, &[200.0, 100.0, 100.0, 100.0]);
    assert!(bill.warnings.is_empty(), "{bill:#?}");
}

#[test]
fn by_any_keys_each_second_is_billed_once() {
    let logs = cluster();
    let keys =
        "gpu model hour account partition job pod unit process week,model,user weekday,gpu,job";
    for by in keys.split(' ') {
        for (bill, cost) in [("used", 541.0), ("reserved", 542.0)] {
            let flags = format!(". --by {by} --bill {bill} {BY_MODEL} --price-per-kwh 100");
            let rows = logs.report(&format!("{flags} --figures gpu_hours,energy_kwh,cost")).rows;
            let total = |name| rows.iter().filter_map(|row| row[name].as_f64()).sum::<f64>();
            assert_eq!(
                [total("gpu_hours"), total("energy_kwh"), total("cost")],
                [5.0, 5.0, cost],
                "{flags}"
            );
        }
    }
}

#[test]
fn a_filter_leaves_a_users_bill_as_it_was() {
    let logs = cluster();
    for (user, cost) in [("demo-ada", 20.0), ("demo-ben", 10.0), ("demo-cho", 2.0)] {
        let flags = format!(". --by user --user {user} --bill reserved {BY_MODEL}");
        logs.report(&flags).expect("cost", AS_IS, &[cost]);
    }
}

#[test]
fn parts_of_an_interval_and_of_a_gpu_are_billed_once() {
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), gpu_row(0, 1)]));
    let part = |start, duration_s, reserved_s, mig: &str| ReservationRow {
        duration_s: Some(duration_s),
        reserved_time_s: Some(reserved_s),
        mig_uuid: mig.into(),
        ..reservation_row("demo-ada", 77, 0, start)
    };
    logs.write(RESERVATIONS, csv(&[part(0, 1800.0, 1800.0, ""), part(1, 3600.0, 900.0, "MIG-a")]));
    let ada = ProcessRow { job: "slurm:77".into(), ..process_row("demo-ada", 1, 0, 0.5) };
    let in_instance =
        |user, mig: &str| ProcessRow { mig_uuid: mig.into(), ..process_row(user, 2, 1, 0.25) };
    let rows = [ada, in_instance("demo-ben", "MIG-b"), in_instance("demo-cho", "MIG-a")];
    logs.write(PROCESSES, csv(&rows));
    let bill = logs.report(". --by user --bill reserved");
    assert_eq!(bill.column("user"), json!(["demo-ada", "demo-ben", "demo-cho", "(no process)"]));
    bill.expect("billed_gpu_hours", AS_IS, &[0.75, 0.25, 0.0, 1.0]);
}

#[test]
fn the_price_with_the_most_whole_words_wins() {
    let logs = cluster();
    let flags =
        |prices: &str| format!(". --by model{}", prices.replace(' ', " --price-per-gpu-hour "));
    logs.report(&flags(" H100=1 H100-80GB=2 3")).expect("cost", AS_IS, &[8.0, 3.0]);
    let l4 = logs.report(&flags(" L4=9 1"));
    l4.expect("cost", AS_IS, &[4.0, 1.0]);
    assert_mentions(l4.only_warning(), &["L4", "fits no GPU"]);
    assert_mentions(&logs.refusal(&flags(" H100=1"), 2), &["NVIDIA L40S has no price"]);
    assert_mentions(&logs.refusal(&flags(" H100=1 HBM3=2 3"), 2), &["H100", "HBM3", "equally"]);
    assert_mentions(&logs.refusal(&flags(" 1 2"), 2), &["two bare prices"]);
    assert_mentions(&logs.refusal(&flags(" H100=1,L40S=2"), 2), &["repeat the flag"]);
    logs.report(&(flags(" H100=2") + " --user demo-ada")).expect("cost", AS_IS, &[3.5]);
}

#[test]
fn the_overhead_scales_cost_and_co2_but_not_the_energy() {
    let report = cluster().report(". --by host --pue 1.5 --price-per-kwh 2 --co2-per-kwh 400");
    report.expect("energy_kwh", AS_IS, &[5.0]);
    report.expect("cost", AS_IS, &[15.0]);
    assert_near(report.rows[0]["co2_kg"].as_f64().unwrap(), 3.0, 1e-9);
    assert_mentions(&cluster().refusal(". --pue 0.3", 2), &["from 1 to 10"]);
}

#[test]
fn a_total_says_what_unused_time_it_includes() {
    let logs = cluster();
    let text = |flags: &str| logs.run(&format!(". --price-per-gpu-hour 2 {flags}")).stdout;
    for flags in ["", "--by user", "--by account --top 1", "--by user --format json"] {
        assert_mentions(&text(flags), &["includes 4.00 for 2.00 unused GPU-hours"]);
    }
    assert_mentions(&text("--by gpu"), &["includes unused time"]);
    let reserved = ["2.00 for 1.00 unused", "1.00 GPU-hours that they reserved", "GPU was down"];
    assert_mentions(&text("--by user --bill reserved"), &reserved);
    assert!(!text("--by user --user demo-ada").contains("unused"));
}

#[test]
fn what_is_owed_leaves_out_the_time_of_no_process() {
    let logs = cluster();
    let flags = format!(". --by user --bill reserved {BY_MODEL}");
    for more in ["", " --top 1"] {
        assert_eq!(logs.report(&format!("{flags}{more}")).json["owed_cost"], 32.0);
    }
    assert_mentions(&logs.run(&flags).stdout, &["Owed: 32.00"]);
    assert_eq!(logs.report(". --by user").json["owed_cost"], json!(null));
}

/// tests/system/exports reads the workbook back.
#[test]
fn a_workbook_is_written_only_if_every_model_has_a_price() {
    let logs = cluster();
    let bill = logs.path().join(".bill.xlsx");
    let refusal = logs.refusal(". -o .bill.xlsx --price-per-gpu-hour H100=1", 2);
    assert!(refusal.contains("L40S has no price") && !bill.exists());
    for flags in ["", "--by job --top 1", "--by weekday,hour,partition,container,unit"] {
        logs.run(&format!(". -o .bill.xlsx --bill reserved {BY_MODEL} {flags}")).expect_code(0);
        assert!(std::fs::read(&bill).unwrap().starts_with(b"PK"));
    }
}

#[test]
fn use_between_two_reservations_of_a_job_is_billed_to_it() {
    let logs = cluster();
    let ada = |start| reservation_row("demo-ada", 77, 0, start);
    logs.write(RESERVATIONS, csv(&[ada(0), ada(3)]));
    let bill = logs.report(". --by user --bill reserved --user demo-ada");
    bill.expect("billed_gpu_hours", AS_IS, &[2.75]);
}

#[test]
fn a_holder_whose_use_is_unknown_has_not_used_nothing() {
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0)]));
    let row = ReservationRow { unused_time_s: None, ..reservation_row("demo-ada", 77, 0, 0) };
    logs.write(RESERVATIONS, csv(&[row]));
    let bill = logs.report(". --by user --bill reserved --user demo-ada");
    bill.expect("gpu_hours", AS_IS, &[UNKNOWN]);
}

#[test]
fn priced_energy_that_is_partly_unknown_gets_a_warning() {
    let unmetered = GpuRow { energy_j: None, ..gpu_row(1, 0) };
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), unmetered]));
    let warnings = logs.report(". --by host --price-per-kwh 1").warnings;
    assert_mentions(&format!("{warnings:?}"), &["1.000 GPU-hours have no energy reading"]);
}
