//! Log format 1 is frozen: tests/fixtures/format-1 holds what the first recorder to write it wrote.

use std::fs;
use std::path::Path;

use chrono::NaiveDateTime;
use nvml_sim::{Instance, Process};

use crate::support::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const TABLES: [&str; 4] = ["gpus", "processes", "mig", "events"];

fn record_all_tables() -> (Machine, Logs) {
    let workload = Workload::idle();
    let machine = Machine::with_gpus(2);
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(workload.pid(), 2048).busy(33)));
    machine.change_gpu(1, |gpu| gpu.mig = Some(vec![Instance::new(1, 3)]));
    let logs = machine.record_rows(3, &[]);
    (machine, logs)
}

fn lines(table: &str, directory: &Path) -> Vec<String> {
    let file = Logs::files_of(table, directory).remove(0);
    fs::read_to_string(file).unwrap().lines().map(String::from).collect()
}

#[test]
fn todays_headers_are_those_of_the_fixture() {
    let (machine, _) = record_all_tables();
    for table in TABLES {
        assert_eq!(lines(table, &machine.log_dir())[0], lines(table, FIXTURE.as_ref())[0]);
    }
}

#[test]
fn cells_are_written_so_that_no_reader_guesses_wrongly() {
    let (machine, logs) = record_all_tables();
    let rows = [&logs.gpus, &logs.processes, &logs.mig, &logs.events].into_iter().flatten();
    for (column, cell) in rows.flat_map(Row::columns).filter(|(_, cell)| !cell.is_empty()) {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
        let well_formed = match column.rsplit('_').next().unwrap() {
            "timestamp" | "start" => {
                cell.len() == 24 && NaiveDateTime::parse_from_str(cell, "%FT%T%.3fZ").is_ok()
            }
            _ if column == "fan_pct" => digits(cell),
            "s" | "mib" | "pct" | "w" | "j" => cell
                .split_once('.')
                .is_some_and(|(whole, part)| digits(whole) && digits(part) && part.len() <= 4),
            _ => !cell.contains('.') || cell.parse::<f64>().is_err(),
        };
        assert!(well_formed, "{column} = {cell}");
    }
    let process = lines("processes", &machine.log_dir()).pop().unwrap();
    assert_mentions(&process, &[",\"sh\",", ",\"sh -c echo; read line train.py\""]);
    assert!(!process.contains("\"\""), "an empty cell is quoted: {process}");
}

/// tests/fixtures/format-1-demo has the tables that came later.
#[test]
fn every_stored_table_is_read_back_whole() {
    let stored = format!("{FIXTURE}-demo");
    for table in ["gpus", "processes", "activity", "reservations", "runs", "hosts", "events"] {
        let export = run(gpulogd().args(["export", &stored, "--table", table, "-o", "-"]));
        let mut exported: Vec<_> = export.expect_code(0).stdout.lines().map(String::from).collect();
        let mut expected = lines(table, stored.as_ref());
        exported.sort();
        expected.sort();
        assert!(expected.len() > 1 && exported == expected, "{table}: {exported:#?}");
    }
}
