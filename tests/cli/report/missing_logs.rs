//! A report notices what its logs lack, and what they have twice.

use model::rows::{EventRow, GpuRow, ProcessRow, Row, Table};
use serde_json::json;

use super::scratch::*;
use crate::support::{Finished, assert_mentions, assert_near, gpulogd, run};

/// The hours from [`hour`] 0 at which three UTC days start.
const DAYS: [i64; 3] = [2, 26, 50];

fn name_of(table: Table, start: i64) -> String {
    format!("{}-node1-{}.csv", table.name(), hour(start).unwrap().format("%Y%m%dT%H%M%SZ"))
}

/// One job has one GPU for three days, with a file of each table for each day.
fn three_days() -> Scratch {
    fn write<R: Row>(logs: &Scratch, day: i64, row: impl Fn(i64) -> R) {
        logs.write(&name_of(R::TABLE, day), csv(&(day..day + 24).map(row).collect::<Vec<_>>()));
    }
    let logs = Scratch::new();
    for day in DAYS {
        write(&logs, day, |start| GpuRow { process_count: Some(1), ..gpu_row(0, start) });
        write(&logs, day, |start| ProcessRow {
            job: "slurm:7".into(),
            ..process_row("demo-ada", 1, start, 1.0)
        });
        write(&logs, day, |start| reservation_row("demo-ada", 7, 0, start));
    }
    logs
}

fn export_strictly(logs: &Scratch, flags: &str) -> Finished {
    let mut export = gpulogd();
    export.args(["export", ".", "--strict"]).args(flags.split(' '));
    run(export.current_dir(logs.path()).env("TZ", "UTC"))
}

#[test]
fn a_missing_file_is_named_by_its_host_table_and_span() {
    let whole = export_strictly(&three_days(), "-o -").expect_code(0);
    assert_eq!((whole.stdout.lines().count(), &*whole.stderr), (1 + 72, ""));
    assert_eq!(three_days().report(". --by account --bill reserved --strict").warnings, [""; 0]);
    for table in [Table::Gpus, Table::Processes, Table::Reservations] {
        for day in DAYS {
            let logs = three_days();
            std::fs::remove_file(logs.path().join(name_of(table, day))).unwrap();
            let [from, to] =
                [day, day + 24].map(|it| hour(it).unwrap().format("%F %T").to_string());
            let lack = format!("node1 has no {} rows from {from} to {to}", table.name());
            for flags in ["--by account --bill reserved", "--by account --user demo-ada"] {
                assert_mentions(logs.report(&format!(". {flags}")).only_warning(), &[&lack]);
            }
            for flags in ["", "-o .bill.xlsx", "-o .page.html"] {
                assert_mentions(
                    &logs.refusal(&format!(". --strict {flags}"), 1),
                    &[&lack, "missing"],
                );
            }
            assert_mentions(&logs.run(". --format html").stdout, &[&lack]);
            let explained = run(gpulogd()
                .args(["explain", ".", "--strict"])
                .current_dir(logs.path())
                .env("TZ", "UTC"));
            assert_mentions(&explained.expect_code(1).stderr, &[&lack]);
            for flags in ["-o -", "--table processes -o -", "--resample 1h -o -", "-o .out.npy"] {
                let exported = export_strictly(&logs, flags).expect_code(1);
                assert_mentions(&exported.stderr, &[&lack, "missing"]);
                assert_eq!(exported.stdout, "");
            }
        }
    }
}

#[test]
fn a_copy_counts_once_and_rows_after_the_clock_was_set_back_count_in_full() {
    let logs = three_days();
    for table in [Table::Gpus, Table::Processes, Table::Reservations] {
        let name = name_of(table, DAYS[1]);
        std::fs::copy(logs.path().join(&name), logs.path().join(name.replace(".csv", "_2.csv")))
            .unwrap();
    }
    let bill = || logs.report(". --by user --bill reserved");
    bill().expect("billed_gpu_hours", AS_IS, &[72.0]);
    bill().expect("gpu_hours", AS_IS, &[72.0]);

    let (start, energy_j) = (DAYS[2] + 20, Some(1e6));
    logs.write(&name_of(Table::Gpus, start), csv(&[GpuRow { energy_j, ..gpu_row(0, start) }]));
    let mut again = reservation_row("demo-ada", 7, 0, start);
    again.reserved_energy_j = energy_j;
    logs.write(&name_of(Table::Reservations, start), csv(&[again]));
    assert_near(bill().rows[0]["billed_gpu_hours"].as_f64().unwrap(), 73.0, 1e-9);
}

#[test]
fn a_copy_under_another_dates_name_counts_once() {
    for table in [Table::Processes, Table::Reservations] {
        let logs = three_days();
        let [own, other] = [DAYS[0], DAYS[2] + 24].map(|it| logs.path().join(name_of(table, it)));
        std::fs::copy(own, other).unwrap();
        let bill = logs.report(". --by user --bill reserved");
        bill.expect("billed_gpu_hours", AS_IS, &[72.0]);
        bill.expect("gpu_hours", AS_IS, &[72.0]);
    }
}

#[test]
fn after_the_clock_was_set_back_a_row_counts_even_if_it_is_the_same_again() {
    let busy = |joules| GpuRow { energy_j: Some(joules), ..gpu_row(1, 0) };
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), busy(1e6), gpu_row(0, 0), busy(2e6)]));
    logs.report(". --by gpu").expect("hours", AS_IS, &[2.0, 2.0]);
}

#[test]
fn reservations_are_missed_by_the_file_unless_an_event_names_the_job() {
    let logs = Scratch::new();
    for start in [2, 3, 4] {
        let process =
            ProcessRow { job: "slurm:7".into(), ..process_row("demo-ada", 1, start, 1.0) };
        logs.write(&name_of(Table::Gpus, start), csv(&[gpu_row(0, start)]));
        logs.write(&name_of(Table::Processes, start), csv(&[process]));
    }
    logs.write(&name_of(Table::Reservations, 2), csv(&[reservation_row("demo-ada", 7, 0, 2)]));
    let [from, to] = [3, 5].map(|it| hour(it).unwrap().format("%F %T").to_string());
    let lack = format!("no reservations rows from {from} to {to}");
    for (job, is_missed) in [("slurm:8", true), ("slurm:7", false)] {
        let event = EventRow {
            timestamp: hour(3),
            host: "node1".into(),
            event: "unreserved_use".into(),
            job: job.into(),
            ..EventRow::default()
        };
        logs.write(&name_of(Table::Events, 3), csv(&[event]));
        let warnings = logs.report(". --by account").warnings;
        assert_eq!(warnings.iter().any(|it| it.contains(&lack)), is_missed, "{warnings:?}");
    }
}

#[test]
fn an_account_comes_only_from_the_jobs_own_reservation() {
    let later = 40 * 24;
    let logs = Scratch::with(GPUS, csv(&[gpu_row(0, 0), gpu_row(0, later)]));
    let job =
        |user, start| ProcessRow { job: "slurm:7".into(), ..process_row(user, 1, start, 1.0) };
    logs.write(PROCESSES, csv(&[job("demo-ada", 0), job("demo-ben", later)]));
    logs.write(RESERVATIONS, csv(&[reservation_row("demo-ada", 7, 0, 0)]));
    assert_eq!(
        logs.report(". --by user,account").column("account"),
        json!(["demo-ada-lab", "(none)"])
    );
}

#[test]
fn unknown_energy_is_told_under_any_filter_and_is_not_zero() {
    let energy_j = |start, joules| if start == 0 { Some(joules) } else { None };
    let gpu = |start| GpuRow { energy_j: energy_j(start, 3.6e6), ..gpu_row(0, start) };
    let ada = |start| ProcessRow {
        energy_j: energy_j(start, 3.6e6),
        ..process_row("demo-ada", 1, start, 1.0)
    };
    let logs = Scratch::with(GPUS, csv(&[0, 1, 2].map(gpu)));
    logs.write(PROCESSES, csv(&[0, 1, 2].map(ada)));
    for flags in ["", "--user demo-ada", "--pid 1 --bill used"] {
        let report = logs.report(&format!(". --by user --price-per-kwh 1 {flags}"));
        assert_mentions(report.only_warning(), &["2.000 GPU-hours have no energy reading"]);
    }
    logs.write(GPUS, csv(&[0, 1, 2, 3].map(gpu)));
    logs.report(". --by user").expect("energy_kwh", AS_IS, &[1.0, UNKNOWN]);
}

#[test]
fn a_bill_says_how_many_reservations_were_ignored_and_where() {
    let logs = three_days();
    let ignored = |start| EventRow {
        timestamp: hour(start),
        host: "node1".into(),
        severity: "warning".into(),
        event: "reservation_ignored".into(),
        ..EventRow::default()
    };
    logs.write(&name_of(Table::Events, 3), csv(&[3, 30, 31].map(ignored)));
    let bill = logs.report(". --by user --bill reserved --since 2026-03-15");
    assert_mentions(bill.only_warning(), &["reservation_ignored", "2 on node1"]);
}

#[test]
fn a_bill_says_where_a_long_row_has_both_a_pause_and_a_fault() {
    let lost = GpuRow { status: "lost".into(), duration_s: Some(1800.0), ..gpu_row(0, 0) };
    let logs = Scratch::with(GPUS, csv(&[lost]));
    logs.write(RESERVATIONS, csv(&[reservation_row("demo-ada", 7, 0, 0)]));
    let doubts = || {
        let warnings = logs.report(". --by user --bill reserved").warnings;
        warnings.iter().filter(|it| it.contains("up to 0.500 down GPU-hours")).count()
    };
    assert_eq!(doubts(), 0);
    let (host, event) = ("node1".into(), "gap".into());
    let gap = EventRow { timestamp: hour(1), host, event, ..EventRow::default() };
    logs.write(&name_of(Table::Events, 1), csv(&[gap]));
    assert_eq!(doubts(), 1);
}

#[test]
fn a_reservation_without_a_host_is_billed_once() {
    let logs = three_days();
    let mut hostless = [3, 4].map(|start| reservation_row("demo-ada", 7, 0, start));
    hostless.iter_mut().for_each(|row| row.host.clear());
    logs.write("export.csv", csv(&hostless));
    logs.report(". --by user --bill reserved --strict").expect("billed_gpu_hours", AS_IS, &[72.0]);
    hostless.iter_mut().for_each(|row| row.gpu_uuid.clear());
    logs.write("export.csv", csv(&hostless));
    logs.report(". --by user --bill reserved").expect("billed_gpu_hours", AS_IS, &[72.0]);
    assert_mentions(
        &logs.refusal(". --by user --bill reserved --strict", 1),
        &["export.csv", "no host"],
    );
}

#[test]
fn an_export_from_another_time_zone_is_not_counted_again() {
    let logs = three_days();
    let export = "export . --layout nvml-py --timezone Asia/Tokyo -o notebook.csv".split(' ');
    run(gpulogd().args(export).current_dir(logs.path())).expect_code(0);
    let report = logs.report(". --by user");
    report.expect("gpu_hours", AS_IS, &[72.0]);
    let refusal = logs.refusal(". --by user --strict", 1);
    assert_mentions(&refusal, &["notebook.csv", "--timezone", "some rows were left out"]);
    assert!(!refusal.contains("damaged"), "{refusal}");
}

#[test]
fn a_gpu_that_replaces_another_is_not_a_further_one() {
    let second = |start| GpuRow { gpu_uuid: format!("GPU-{}", 1 + start / 3), ..gpu_row(1, start) };
    let rows = [0, 1, 3, 4].into_iter().flat_map(|start| [gpu_row(0, start), second(start)]);
    let logs = Scratch::with(GPUS, csv(&rows.collect::<Vec<_>>()));
    assert_mentions(&logs.run(". --by gpu").stdout, &["2 GPUs, 80.0% covered"]);
}
