//! A table is known by its own header, and one that a later release may add is passed over.

use model::rows::Table;

use super::scratch::*;
use crate::support::assert_mentions;

const PLACE: &str = "2026-03-13T23:00:00.000Z,2026-03-13T22:00:00.000Z,node1,0,GPU-0,,3600.0";

/// A table that shares its first columns with ours, and has these after them.
fn later_table(names: &str, cells: &str) -> String {
    let header = "timestamp,interval_start,host,gpu_index,gpu_uuid,mig_uuid,duration_s";
    format!("{header},{names}\n{}", format!("{PLACE},{cells}\n").repeat(600))
}

fn later_tables() -> [String; 3] {
    [
        later_table("link_busy_pct,link_rx_mib", "50.0,12.0"),
        later_table("user,uid,job,pod,queue,quota_time_s", "demo-ada,1,slurm:77,,short,3600.0"),
        later_table("energy_j,rail_voltage_pct,rail_power_w", "5.0,99.0,1.0"),
    ]
}

#[track_caller]
fn assert_history_alone(logs: &Scratch, paths: &str, note: &[&str]) {
    let report = logs.report(&format!("{paths} --by gpu --strict"));
    report.expect("hours", AS_IS, &[3.5, 2.0]);
    assert_mentions(report.only_warning(), note);
    logs.report(&format!("{paths} --by job --job 77")).expect("gpu_hours", AS_IS, &[1.75]);
}

#[test]
fn a_later_releases_table_is_passed_over_under_any_name() {
    for text in later_tables() {
        for name in ["links-node1-20260313T220000Z.csv", "Book1.csv"] {
            let logs = Scratch::with_history();
            logs.write(name, &text);
            assert_history_alone(&logs, ".", &[name, "not a table that this release knows"]);
            assert_history_alone(&logs, &format!("{name} {GPUS} {PROCESSES}"), &[name]);
        }
    }
}

#[test]
fn all_its_files_share_one_note() {
    let logs = Scratch::with_history();
    // These columns alone would pass for `gpus`.
    let text = later_table("power_w,energy_j", "1.0,3600.0");
    for day in 10..20 {
        logs.write(&format!("rails-node1-202603{day}T000000Z.csv.gz"), gzip(&text));
    }
    assert_history_alone(&logs, ".", &["rails-node1-20260310", "9 more"]);
}

#[test]
fn joined_files_keep_their_tables() {
    let [links, quotas, _] = later_tables();
    let (gpus, processes) = (csv(&gpu_rows()), csv(&process_rows()));
    for parts in [[&links, &gpus, &quotas, &processes], [&gpus, &processes, &links, &quotas]] {
        let logs = Scratch::with("all.csv", parts.map(String::as_str).concat());
        assert_history_alone(&logs, "all.csv", &["a table that this release does not know"]);
    }
}

/// The `gpus` table with only the columns that pass `keep`, and one more before them.
fn gpus_with(keep: impl Fn(&str) -> bool, added: &str) -> String {
    let names = Table::Gpus.column_names();
    let line = |(number, line): (usize, &str)| {
        let kept = line.split(',').zip(&names).filter(|(_, name)| keep(name));
        let cells: Vec<_> = kept.map(|(cell, _)| cell).collect();
        format!("{},{}\n", if number == 0 { added } else { "7" }, cells.join(","))
    };
    csv(&gpu_rows()).lines().enumerate().map(line).collect()
}

#[test]
fn a_table_outlasts_added_and_dropped_columns() {
    let few = ["timestamp", "gpu_index", "duration_s", "energy_j", "gpu_util_pct"];
    for added in ["user", "pid", "profile", "event", "cost_per_s", "Remarks"] {
        for text in [gpus_with(|_| true, added), gpus_with(|name| few.contains(&name), added)] {
            let report = Scratch::with("Book1.csv", text).report("Book1.csv --by gpu --strict");
            report.expect("hours", AS_IS, &[3.5, 2.0]);
            report.expect("energy_kwh", AS_IS, &[3.5, UNKNOWN]);
        }
    }
}

#[test]
fn times_and_places_alone_are_no_table_unless_the_name_says_so() {
    let place = ["timestamp", "interval_start", "host", "gpu_index", "gpu_uuid", "duration_s"];
    let text = gpus_with(|name| place.contains(&name), "Remarks");
    assert_mentions(&Scratch::with("a.csv", &text).refusal("a.csv", 1), &["not a table"]);
    Scratch::with(GPUS, &text).report(". --by gpu").expect("hours", AS_IS, &[3.5, 2.0]);
}
