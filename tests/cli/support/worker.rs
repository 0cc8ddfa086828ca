use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::compile::compile;
use super::{Machine, Running, wait_for, wait_until};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("worker", &["-pthread"]));

/// A real process whose RAM a test controls; see `worker.c`.
pub struct Worker<'a> {
    machine: &'a Machine,
    name: &'a str,
    pub pid: u32,
}

impl<'a> Worker<'a> {
    /// Run it in the machine's directory, with its name as the first argument.
    pub fn program() -> &'static str {
        PROGRAM.to_str().unwrap()
    }

    /// Starts one that is its own launcher. The shell then prints the CPU time of its children.
    pub fn under_a_shell(machine: &'a Machine, name: &'a str) -> (Running, Self) {
        let script = format!("ulimit -c 0; {} {name}; times", Self::program());
        let shell = Running::start(
            Command::new("bash").args(["-c", &script]).current_dir(machine.path("")),
        );
        (shell, Self::find(machine, name))
    }

    /// Waits for the worker of this name to have started.
    #[track_caller]
    pub fn find(machine: &'a Machine, name: &'a str) -> Self {
        let read = || fs::read_to_string(machine.path(&format!("{name}.pid"))).ok();
        let pid = wait_for("a worker's PID", || read()?.strip_suffix('\n')?.parse().ok());
        Self { machine, name, pid }
    }

    /// Returns once the order has been carried out.
    #[track_caller]
    pub fn order(&self, order: &str) {
        let path = self.machine.write(&format!("{}.order", self.name), order);
        wait_until(order, || !path.exists());
    }
}
