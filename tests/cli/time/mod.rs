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

/// Measures again until the report has the figure at this JSON pointer. A loaded machine can starve
/// gpulogd of readings, and it then rightly leaves sums and zeros unknown.
#[track_caller]
fn until_known(pointer: &str, mut measure: impl FnMut() -> Finished) -> Finished {
    let is_known = |done: &Finished| done.json().pointer(pointer).is_some_and(|it| !it.is_null());
    wait_for(&format!("a report with {pointer}"), || Some(measure()).filter(is_known))
}

/// Measures a worker for so many polls. From before the first, it shares GPU 0 with a neighbour as
/// `listed` says, which is given both their PIDs.
fn time_beside_a_neighbour(
    machine: &Machine,
    polls: u64,
    listed: impl FnOnce(u32, u32) -> [Process; 2],
) -> Finished {
    let ((_shell, worker), neighbour) = (Worker::under_a_shell(machine, "a"), Workload::idle());
    machine.change_gpu(0, |gpu| gpu.processes = listed(worker.pid, neighbour.pid()).into());
    let flags = ["time", "--json", "--poll", "20ms", "--pid", &worker.pid.to_string()];
    let time = Running::start(&mut machine.command(&flags));
    machine.wait_for_calls("GetMemoryInfo", polls);
    worker.order("exit 0");
    time.wait().expect_code(0)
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
