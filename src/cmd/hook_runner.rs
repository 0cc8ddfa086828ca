//! The process that runs the `--on-event` program once: the same binary, started again.
//!
//! The kernel makes it the parent of whatever the program leaves behind, so it can end even a child
//! that has left the program's process group. Its stdin brings the event, and then stays open for as
//! long as the recorder wants the program to run, which a recorder's death ends too. Its stdout
//! takes the [`Outcome`] back.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};
use serde::{Deserialize, Serialize};

use crate::probe::host::procfs::ProcFs;

/// The runner's `argv[0]`, which is how the binary knows to be one.
const NAME: &str = "gpulogd-hook";
pub const TIMEOUT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// A child may be another user's, or stuck in the kernel.
const PATIENCE_WITH_CHILDREN: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    CannotRun { error: String },
    Ended { wait_status: i32 },
    Killed,
}

/// Starts a runner, and gives it the event's line.
pub fn spawn(program: &Path, line: &str) -> io::Result<Child> {
    let mut runner = Command::new("/proc/self/exe");
    spawn_with_line(runner.arg0(NAME).arg(program).stdout(Stdio::piped()), line)
}

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

pub fn run() -> ExitCode {
    let _ = rustix::process::set_child_subreaper(Some(getpid()));
    let outcome =
        run_program().unwrap_or_else(|error| Outcome::CannotRun { error: error.to_string() });
    end_descendants();
    // The recorder may be gone.
    let _ = serde_json::to_writer(io::stdout(), &outcome);
    ExitCode::SUCCESS
}

fn run_program() -> io::Result<Outcome> {
    let (stdin, mut line) = (io::stdin(), String::new());
    stdin.read_line(&mut line)?;
    let mut program = Command::new(std::env::args_os().nth(1).unwrap_or_default());
    let mut child = spawn_with_line(program.stdout(Stdio::null()), &line)?;
    drop(child.stdin.take());
    let deadline = Instant::now() + TIMEOUT;
    let outcome = loop {
        let has_hung_up =
            poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&LOOK_EVERY)) == Ok(1);
        if let Some(status) = child.try_wait()? {
            break Outcome::Ended { wait_status: status.into_raw() };
        }
        if has_hung_up || Instant::now() >= deadline {
            break Outcome::Killed;
        }
    };
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    Ok(outcome)
}

/// In a process group of its own, so that neither Ctrl-C nor a script's `kill 0` reaches further.
fn spawn_with_line(command: &mut Command, line: &str) -> io::Result<Child> {
    command.stdin(Stdio::piped()).env_remove("NOTIFY_SOCKET").process_group(0);
    let mut child = command.spawn()?;
    if let Some(stdin) = &mut child.stdin {
        // A line fits the pipe, so this cannot block. The program need not read it.
        let _ = stdin.write_all(line.as_bytes());
    }
    Ok(child)
}

/// Kills this process's children, and then those that it inherits from them, until none is left.
fn end_descendants() {
    let (proc, deadline) = (ProcFs::own(), Instant::now() + PATIENCE_WITH_CHILDREN);
    // Another PID namespace's `/proc` would name the wrong processes.
    if proc.own_pid() != Some(std::process::id()) {
        return;
    }
    // `wait` fails once there are no children.
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        for pid in proc.pids() {
            if proc.stat(pid).is_some_and(|stat| stat.parent == std::process::id())
                && let Some(child) = Pid::from_raw(pid.cast_signed())
            {
                let _ = kill_process(child, Signal::KILL);
            }
        }
        if Instant::now() >= deadline {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
