//! The tables `runs` and `hosts`, as the recorder writes them and as they are read back.

mod cgroups;
mod hosts;
mod launchers;
pub mod processes;
mod reading;
mod timed;

use std::fs;

use nvml_sim::Process;

use crate::support::*;

fn put_on_gpu(machine: &Machine, gpu: usize, pids: &[u32]) {
    machine.change_gpu(gpu, |gpu| {
        gpu.processes = pids.iter().map(|&pid| Process::new(pid, 100)).collect()
    });
}

fn has_pid(row: &Row, pid: u32) -> bool {
    row.text("pids").split('|').any(|word| word == format!("pid:{pid}"))
}

/// The next row of `runs` that matches.
#[track_caller]
fn next_run(recorder: &Recorder, matches: impl Fn(&Row) -> bool) -> Row {
    recorder.next_row(|logs| &logs.runs, matches)
}

fn rows_of(logs: &Logs, run_id: &str) -> Vec<Row> {
    logs.runs.iter().filter(|row| row.is("run_id", run_id)).cloned().collect()
}

/// Waits for a run's `run_ended` and for the row after that, and gives all its rows.
#[track_caller]
fn rows_once_ended(recorder: &Recorder, run_id: &str) -> Vec<Row> {
    recorder.wait_for("the run's end", |logs| {
        let endings = logs.events_named("run_ended");
        endings
            .iter()
            .any(|event| event.text("message").starts_with(&format!("{run_id} ")))
            .then_some(())
    });
    recorder.wait_for_intervals(2);
    rows_of(&recorder.logs(), run_id)
}

/// Replaces each file of a directory in one step, so that no read finds half of it.
fn write_files(machine: &Machine, directory: &str, files: &[(&str, &str)]) {
    fs::create_dir_all(machine.path(directory)).unwrap();
    for (name, text) in files {
        machine.write_as_scheduler(&format!("{directory}/{name}"), &format!("{text}\n"));
    }
}
