use std::ffi::OsStr;
use std::io::Read;
use std::process::{Child, Command, Stdio};

/// A real process to list on a simulated GPU. It ends on drop, or when the test's process does.
pub struct Workload(Child);

impl Workload {
    /// A shell that waits. Its command line ends with `args`.
    pub fn with_args(args: &[impl AsRef<OsStr>]) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read line"]).args(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // Its first line shows that `exec` is over and /proc describes the shell.
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Self(child)
    }

    pub fn idle() -> Self {
        Self::with_args(&["train.py"])
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
