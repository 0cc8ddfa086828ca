//! A file large enough to be shared among the cores.

use std::fs;

use model::csv_line;
use model::rows::{GpuRow, ProcessRow};
use serde_json::Value;

use crate::export::site::{Site, gpu, process};
use crate::support::{assert_mentions, run};

const MINUTES: i64 = 6000;

/// The lines of `gpus`, and those of `processes`: 13 MiB, so three sections.
fn tables() -> [Vec<String>; 2] {
    let (mut gpus, mut processes) = (csv_line::header::<GpuRow>().into_bytes(), Vec::new());
    processes.extend(csv_line::header::<ProcessRow>().into_bytes());
    for row in (0..MINUTES).map(|minute| gpu("a", 0, minute)) {
        csv_line::push_row(&mut gpus, &row);
        for pid in 0..2 {
            let (gpu_time_s, energy_j, command) = (Some(30.0), Some(3000.0), "x".repeat(950));
            csv_line::push_row(
                &mut processes,
                &ProcessRow { gpu_time_s, energy_j, command, ..process(&row, pid) },
            );
        }
    }
    let lines =
        |text| String::from_utf8(text).unwrap().split_inclusive('\n').map(String::from).collect();
    [lines(gpus), lines(processes)]
}

/// After checking that one core gives the same. With a range, it reads the file whole and takes no samples.
fn report(site: &Site) -> Value {
    let on = |cores, flags| {
        let mut command = site.command(&format!("report logs --by user --figures all {flags}"));
        run(command.env("RAYON_NUM_THREADS", cores)).expect_code(0).json()
    };
    let report = on("3", "--format json");
    for cores in ["1", "3"] {
        let in_a_range = on(cores, "--format json --until 2027-01");
        assert_eq!(
            (&report["rows"], &report["warnings"]),
            (&in_a_range["rows"], &in_a_range["warnings"])
        );
    }
    report
}

#[test]
fn every_row_counts_once_under_the_recorders_name_or_joined_to_other_tables() {
    let (site, [gpus, processes]) = (Site::new(), tables());
    let recorded = site.path("logs/processes-a-20260301T000000Z.csv");
    fs::write(&recorded, processes.concat()).unwrap();
    fs::write(site.path("logs/gpus.csv"), gpus.concat()).unwrap();
    let apart = report(&site);
    assert_eq!(apart["rows"][0]["gpu_hours"], 100.0);
    assert_eq!(apart["rows"][0]["peak_gpu_memory_mib"], 1800.0);

    fs::remove_file(recorded).unwrap();
    let (first, rest) = processes.split_at(5001);
    fs::write(site.path("logs/gpus.csv"), [first, &gpus, &first[..1], rest].concat().concat())
        .unwrap();
    assert_eq!(report(&site), apart);
}

#[test]
fn damage_in_several_sections_makes_one_warning_with_the_files_own_line_number() {
    let (site, [_, mut lines]) = (Site::new(), tables());
    for number in [5000, 11_000] {
        lines[number - 1] = lines[number - 1].replace(",3000.0,", ",lots,");
    }
    fs::write(site.path("logs/all.csv"), lines.concat()).unwrap();
    assert_mentions(
        report(&site)["warnings"][0].as_str().unwrap(),
        &["2 damaged rows", "line 5000 "],
    );
    lines.last_mut().unwrap().truncate(100);
    fs::write(site.path("logs/all.csv"), lines.concat()).unwrap();
    let report = report(&site);
    assert_eq!(report["rows"][0]["samples"], 2 * MINUTES - 3);
    assert_mentions(report["warnings"][0].as_str().unwrap(), &["3 damaged rows", "line 5000 "]);
}

#[test]
fn a_table_between_two_samples_is_found() {
    let (site, [gpus, processes]) = (Site::new(), tables());
    let (first, rest) = processes.split_at(5001);
    let joined = [first, &gpus[..61], &first[..1], rest].concat().concat();
    fs::write(site.path("logs/all.csv"), joined).unwrap();
    let hosts = site.run("report logs --by host --format json").expect_code(0).json();
    assert_eq!(hosts["rows"][0]["hours"], 1.0);
    assert_eq!(report(&site)["rows"][0]["gpu_hours"], 100.0);
}
