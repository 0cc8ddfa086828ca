//! `gpulogd time`, with real child processes.

mod driver;
mod following;
mod output;
mod peaks;
mod phases;
mod shares;
mod sweeps;
mod wrapper;

use nvml_sim::Process;
use serde_json::Value;

use crate::support::*;

/// `gpulogd time --json FLAGS sh -c SCRIPT`, in which `$WORKER` is the worker's program.
pub fn time_script(machine: &Machine, flags: &[&str], script: &str) -> Running {
    let poll: &[&str] = if flags.contains(&"--poll") { &[] } else { &["--poll", "20ms"] };
    let mut command = machine.command(&[&["time", "--json"], poll, flags].concat());
    Running::start(command.args(["sh", "-c", script]).env("WORKER", Worker::program()))
}

/// Sets which processes hold how many MiB on a GPU, and waits for a poll to have seen it.
fn hold_on_gpu(machine: &Machine, index: usize, held: &[(u32, u64)]) {
    let processes = held.iter().map(|&(pid, mib)| Process::new(pid, mib)).collect();
    machine.change_gpu(index, |gpu| gpu.processes = processes);
    machine.wait_for_poll();
}

fn pids(report: &Value) -> Vec<u32> {
    let processes = report["processes"].as_array().unwrap().iter();
    processes.map(|process| process["pid"].as_u64().unwrap() as u32).collect()
}

#[track_caller]
fn process(report: &Value, pid: u32) -> &Value {
    let position = pids(report).iter().position(|&listed| listed == pid);
    &report["processes"][position.unwrap_or_else(|| panic!("no PID {pid} in {report:#}"))]
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
