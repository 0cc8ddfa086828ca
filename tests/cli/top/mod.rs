//! `gpulogd top`.

mod once;
mod screen;
pub mod terminal;

use nvml_sim::{Instance, Process};

use crate::support::*;

const TOP: [&str; 3] = ["top", "--proc-root", "proc"];

/// A process of the user `uid:3999999` in Slurm's job 77, with a secret in its command.
fn trainer(pid: u32) -> FakeProcess {
    FakeProcess {
        uid: 3_999_999,
        cmdline: b"python\0a.py\0--token\0hunter2\0".into(),
        cgroup: "0::/system.slice/slurmstepd.scope/job_77/step_0/user/task_0".into(),
        ..FakeProcess::new(pid)
    }
}

/// Eight GPUs with `each` trainers on every one. GPU 3's first has the PID 1300.
fn full_machine(each: u32) -> Machine {
    let machine = Machine::with_gpus(8).sampled_exactly();
    let proc_root = machine.proc_root();
    for index in 0..8 {
        for number in 0..each {
            let pid = 1000 + 100 * index + number;
            proc_root.add(&trainer(pid));
            machine.change_gpu(index as usize, |gpu| {
                gpu.util_pct = Some(90);
                gpu.processes.push(Process::new(pid, 9000 - u64::from(number)).busy(90 / each));
            });
        }
    }
    machine
}

/// A 3g instance with PID 41 in it, and an empty 1g instance.
fn two_instances() -> Vec<Instance> {
    vec![
        Instance { processes: vec![Process::new(41, 3000)], ..Instance::new(1, 3) },
        Instance::new(9, 1),
    ]
}

/// The words of the first line that starts with these.
#[track_caller]
fn line_of<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let start: Vec<_> = start.split(' ').collect();
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines.find(|words| words.starts_with(&start)).unwrap_or_else(|| panic!("{start:?} in\n{text}"))
}
