//! What schedulers reserve, and who is told of a GPU that is held for nothing.

mod device_list;
mod endings;
mod files;
mod held_idle;
mod kubelet;
mod numbers;
mod rows;
pub mod slurm_hooks;

use std::fs;

use crate::support::*;

const WITH_JOBS: [&str; 4] = ["--reservations-dir", "jobs", "--proc-root", "proc"];

/// A process in a step of a Slurm job.
fn in_job(pid: u32, job: u32) -> FakeProcess {
    let cgroup = format!("0::/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0");
    FakeProcess { cgroup, ..FakeProcess::new(pid) }
}

/// Makes the stand-in for `/proc` say that cgroups are mounted at the machine's `cgroup`.
fn mount_cgroups(machine: &Machine, proc_root: &ProcRoot) {
    let tree = machine.path("cgroup");
    fs::create_dir(&tree).unwrap();
    proc_root.write("self/mounts", &format!("cgroup2 {} cgroup2 rw 0 0\n", tree.display()));
}

/// Each reservation of the latest interval, as its job or pod and its GPU's index.
fn latest_holders(logs: &Logs) -> Vec<String> {
    let end = logs.gpus.last().unwrap().text("timestamp");
    let latest = logs.reservations.iter().filter(|row| row.is("timestamp", end));
    let holder = |row: &Row| ["job", "pod"].map(|column| row.text(column)).concat();
    let mut holders: Vec<_> =
        latest.map(|row| format!("{} {}", holder(row), row.text("gpu_index"))).collect();
    holders.sort();
    holders
}

#[track_caller]
fn wait_for_holders(recorder: &Recorder, expected: &[&str]) {
    recorder.wait_for(&format!("the reservations {expected:?}"), |logs| {
        (latest_holders(logs) == expected).then_some(())
    });
}

/// A row that begins after this is called, and that readings cover.
#[track_caller]
fn next_row_of(recorder: &Recorder, job: &str, gpu_index: usize) -> Row {
    recorder.wait_for_intervals(1);
    let is_wanted = |row: &Row| row.is("job", job) && row.is("gpu_index", gpu_index);
    recorder
        .next_row(|logs| &logs.reservations, |row| is_wanted(row) && row.known("duration_s") > 0.0)
}

/// Waits until a reservation's rows give this part of its time as unused, or give none.
#[track_caller]
fn wait_for_unused_part(
    recorder: &Recorder,
    job: &str,
    gpu_index: usize,
    part: Option<f64>,
) -> Row {
    let unused_part = |row: &Row| Some(row.number("unused_time_s")? / row.known("reserved_time_s"));
    recorder.next_row(
        |logs| &logs.reservations,
        |row| row.is("job", job) && row.is("gpu_index", gpu_index) && unused_part(row) == part,
    )
}

fn messages(logs: &Logs, event: &str) -> Vec<String> {
    logs.events_named(event).iter().map(|row| row.text("message").to_owned()).collect()
}
