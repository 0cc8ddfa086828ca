//! Billed time is the recorded time plus the down time, however it is asked for.

use chrono::TimeDelta;
use model::rows::{GpuRow, ProcessRow, ReservationRow, Row, Rows};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::scratch::*;
use crate::export::site::{Site, gpu};
use crate::support::{assert_mentions, assert_near, gpulogd, run};

/// One GPU's minute. Times are in seconds.
#[derive(Clone, Debug)]
struct Minute {
    read: u32,
    is_lost: bool,
    is_split: bool,
    /// Each one's job, which is also its user and picks its instance, and its weight or length.
    processes: Vec<(u32, u32)>,
    reservations: Vec<(u32, u32)>,
}

impl Minute {
    const IDLE: Self = Self {
        read: 60,
        is_lost: false,
        is_split: false,
        processes: Vec::new(),
        reservations: Vec::new(),
    };

    fn add_to(&self, rows: &mut Rows, gpu: i64, minute: i64) {
        let time = |minute| hour(0).map(|start| start + TimeDelta::minutes(minute));
        let (interval_start, timestamp, read) =
            (time(minute), time(minute + 1), f64::from(self.read));
        let (gpu_index, gpu_uuid) = (Some(gpu), format!("GPU-{gpu}"));
        let instance =
            |job: u32| if self.is_split { format!("MIG-{gpu}-{}", job % 2) } else { String::new() };
        let weights = self.processes.iter().map(|(_, weight)| *weight).sum::<u32>().max(60);
        for (pid, &(job, weight)) in (1..).zip(&self.processes) {
            let seconds = (read * f64::from(weight) / f64::from(weights) * 1e4).floor() / 1e4;
            rows.processes.push(ProcessRow {
                interval_start,
                timestamp,
                gpu_index,
                gpu_uuid: gpu_uuid.clone(),
                mig_uuid: instance(job),
                job: format!("slurm:{job}"),
                duration_s: Some(read),
                gpu_time_s: Some(seconds),
                energy_j: Some(100.0 * seconds),
                ..process_row(&format!("demo-{job}"), pid, 0, 1.0)
            });
        }
        let lengths = self.reservations.iter().map(|(_, length)| *length).sum::<u32>().max(60);
        for &(job, length) in &self.reservations {
            let share = if self.is_split { 0.5 } else { 1.0 };
            let seconds =
                (share * 60.0 * f64::from(length) / f64::from(lengths) * 1e4).floor() / 1e4;
            let is_used = self.processes.iter().any(|(user, _)| *user == job);
            rows.reservations.push(ReservationRow {
                interval_start,
                timestamp,
                mig_uuid: instance(job),
                duration_s: Some(length.into()),
                reserved_time_s: Some(seconds),
                unused_time_s: Some(if is_used { 0.0 } else { seconds }),
                reserved_energy_j: Some((seconds * read / 0.6).floor()),
                ..reservation_row(&format!("demo-{job}"), job, gpu, 0)
            });
        }
        rows.gpus.push(GpuRow {
            interval_start,
            timestamp,
            status: if self.is_lost { "lost" } else { "ok" }.into(),
            duration_s: Some(read),
            energy_j: Some(100.0 * read),
            ..gpu_row(gpu, 0)
        });
    }
}

/// Starts a new file of each table at each of these minutes.
fn written(rows: &Rows, cuts: &[i64]) -> Scratch {
    fn write<R: Row>(logs: &Scratch, rows: &[R], cuts: &[i64]) {
        let file_of = |row: &R| {
            let minute = (row.as_any().start().unwrap() - hour(0).unwrap()).num_minutes();
            cuts.iter().filter(|cut| **cut <= minute).count()
        };
        for rows in rows.chunk_by(|a, b| file_of(a) == file_of(b)) {
            let start = rows[0].as_any().start().unwrap().format("%Y%m%dT%H%M%SZ");
            logs.write(&format!("logs/{}-node1-{start}.csv", R::TABLE.name()), csv(rows));
        }
    }
    let logs = Scratch::new();
    write(&logs, &rows.gpus, cuts);
    write(&logs, &rows.processes, cuts);
    write(&logs, &rows.reservations, cuts);
    logs
}

fn archive(logs: &Scratch, flags: &str) {
    let export = format!("export logs --partitioned -o tree {flags}");
    run(gpulogd().args(export.split_whitespace()).current_dir(logs.path())).expect_code(0);
}

fn bill(logs: &Scratch, flags: &str) -> Report {
    let figures = "hours,down_gpu_hours,billed_gpu_hours,energy_kwh,billed_energy_kwh";
    logs.report(&format!("{flags} --bill reserved --figures {figures}"))
}

/// In seconds or joules.
fn total(report: &Report, figure: &str) -> f64 {
    let sum: f64 = report.rows.iter().filter_map(|row| row[figure].as_f64()).sum();
    sum * if figure.ends_with("kwh") { JOULES } else { SECONDS }
}

fn any_minute() -> impl Strategy<Value = Minute> {
    let holders =
        |most| prop::collection::btree_map(1..5_u32, prop_oneof![Just(60), 1..60_u32], 0..most);
    let read = prop_oneof![3 => Just(60), 1 => 0..60_u32];
    (read, any::<[bool; 2]>(), holders(4), holders(3)).prop_map(
        |(read, [is_lost, is_split], used, reserved)| Minute {
            read,
            is_lost: is_lost && read < 60,
            is_split,
            processes: used.into_iter().collect(),
            reservations: reserved.into_iter().collect(),
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 30,
        ..ProptestConfig::default()
    })]

    #[test]
    fn billed_is_recorded_plus_down_by_any_keys_from_any_files(
        minutes in prop::collection::vec([any_minute(), any_minute()], 1..40),
        cuts in prop::collection::vec(100..140_i64, 0..4),
        keys in prop::sample::subsequence(vec!["gpu", "model", "day", "hour", "user", "account", "job", "process"], 1..4),
    ) {
        let mut rows = Rows::default();
        // They reach over midnight.
        for (minute, gpus) in (100..).zip(&minutes) {
            (0..).zip(gpus).for_each(|(gpu, it)| it.add_to(&mut rows, gpu, minute));
        }
        let recorded: f64 = rows.gpus.iter().filter_map(|row| row.duration_s).sum();
        let down = total(&bill(&written(&rows, &[]), "logs --by host"), "down_gpu_hours");
        let logs = written(&rows, &cuts);
        archive(&logs, "");
        for paths in ["logs", "tree", "logs tree"] {
            let report = bill(&logs, &format!("{paths} --by {}", keys.join(",")));
            assert_near(total(&report, "hours"), recorded, 1e-3);
            assert_near(total(&report, "down_gpu_hours"), down, 1e-3);
            assert_near(total(&report, "billed_gpu_hours"), recorded + down, 1e-3);
            assert_near(total(&report, "billed_energy_kwh"), 100.0 * recorded, 0.1);
        }
    }
}

#[test]
fn reserved_time_without_readings_is_down_time_unless_the_recorder_was_paused() {
    for (is_lost, billed, down) in [(true, 60.0, 40.0), (false, 20.0, 0.0)] {
        let mut rows = Rows::default();
        Minute { read: 20, is_lost, reservations: vec![(1, 60)], ..Minute::IDLE }
            .add_to(&mut rows, 0, 0);
        let report = bill(&written(&rows, &[]), "logs --by user");
        report.expect("billed_gpu_hours", SECONDS, &[billed, 0.0]);
        report.expect("down_gpu_hours", SECONDS, &[down, UNKNOWN]);
    }
}

/// One job reserves each first half hour of a day, and another uses each second half.
fn halves(is_used: bool) -> Scratch {
    let mut rows = Rows::default();
    for minute in 120..120 + 24 * 60 {
        let holder = if is_used { vec![(1, 60)] } else { Vec::new() };
        match minute % 60 < 30 {
            true => Minute { processes: holder, reservations: vec![(1, 60)], ..Minute::IDLE },
            false => Minute { processes: vec![(2, 60)], ..Minute::IDLE },
        }
        .add_to(&mut rows, 0, minute);
    }
    let logs = written(&rows, &[]);
    archive(&logs, "--resample 1h");
    logs
}

#[test]
fn in_coarse_rows_others_use_of_a_reservation_is_no_more_than_its_holder_left() {
    let report = bill(&halves(true), "tree --by user");
    report.expect("billed_gpu_hours", AS_IS, &[12.0, 12.0]);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn a_bill_says_by_how_much_coarse_rows_leave_it_open_or_cross_its_ends() {
    let logs = halves(false);
    assert_eq!(bill(&logs, "logs --by user").warnings, [""; 0]);
    assert_mentions(bill(&logs, "tree --by user").only_warning(), &["up to 12.000 GPU-hours"]);
    let range = "--since 2026-03-14T01:15:00Z --until 2026-03-14T05:30:00Z";
    let warnings = bill(&halves(true), &format!("tree --by user {range}")).warnings;
    assert_mentions(
        &warnings.concat(),
        &["0.750 GPU-hours into the range", "0.500 GPU-hours past"],
    );
}

/// Sums this large are rounded, so the order of their terms shows in the last digit.
#[test]
fn a_large_total_is_the_same_on_any_number_of_cores() {
    let site = Site::new();
    for number in 0..23 {
        // The first hosts take the longest.
        let (host, step) = (format!("node{number:02}"), if number < 3 { 1 } else { 60 });
        let row = |minute: i32| {
            let energy_j = Some(f64::from(number * 1440 + minute + 1).sqrt() * 1e8);
            GpuRow { energy_j, ..gpu(&host, 0, minute.into()) }
        };
        site.log(&host, 0, &Vec::from_iter((0..1440).step_by(step).map(row)));
    }
    let on = |cores| {
        let mut command = site.command("report logs --by hour --format csv");
        run(command.env("RAYON_NUM_THREADS", cores)).expect_code(0).stdout
    };
    for cores in ["2", "3", "5", "8", "16"] {
        assert_eq!(on(cores), on("1"), "{cores} cores");
    }
}
