use std::cell::RefCell;
use std::fs;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait_or_explain;

/// A process whose output can be read while it runs. It is killed on drop.
pub struct Running {
    child: RefCell<Child>,
    output: [NamedTempFile; 2],
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end, failing the test rather than hanging with it.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Running::start(command).wait()
}

/// `command`, started by a shell that first runs `prelude`, such as `umask 027`.
pub fn through_shell(prelude: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude} && exec \"$@\""), "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let output = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(output[0].reopen().unwrap()).stderr(output[1].reopen().unwrap());
        Self { child: RefCell::new(command.spawn().unwrap()), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.borrow().id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output[0]).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output[1]).unwrap()).into_owned()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.borrow_mut().try_wait().unwrap()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "it has already ended\n{}", self.transcript());
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&self) -> Finished {
        let status = wait_or_explain("the exit", || self.exit_status(), || self.transcript());
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Returns all of stdout once it contains `text`.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) -> String {
        let check = || Some(self.stdout()).filter(|all| all.contains(text));
        wait_or_explain(&format!("{text:?} on stdout"), check, || self.transcript())
    }

    /// Returns all of stderr once it contains `text`.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) -> String {
        let check = || Some(self.stderr()).filter(|all| all.contains(text));
        wait_or_explain(&format!("{text:?} on stderr"), check, || self.transcript())
    }

    pub fn transcript(&self) -> String {
        format!("--- stdout\n{}--- stderr\n{}", self.stdout(), self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

/// The state letter and the parent, from `/proc/PID/stat`.
fn state_and_parent(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// False for a zombie too, since a container's first process may never reap it.
pub fn is_alive(pid: u32) -> bool {
    state_and_parent(pid).is_some_and(|(state, _)| state != 'Z')
}

/// Every process below `pid`, zombies included.
pub fn descendants(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = pids.filter(|&other| state_and_parent(other).is_some_and(|it| it.1 == pid));
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}
