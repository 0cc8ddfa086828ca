//! What is measured: a command that gpulogd starts and stays out of the way of, or running processes.

use std::ffi::{OsString, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::meters::Meters;
use crate::analysis::run::Run;
use crate::cmd::say;
use crate::cmd::signals::Signals;
use crate::config::Config;
use crate::probe::host::CommandLine;
use crate::probe::host::procfs::ProcFs;
use crate::probe::marks;
use crate::probe::tree::{Tree, children};
use model::UsageError;
use model::census::ReapedChild;
use model::run::Exit;

/// Slurm and others send the last two to ask for a checkpoint.
const PASSED_ON: [c_int; 4] = [SIGTERM, SIGHUP, SIGUSR1, SIGUSR2];
/// The terminal sends these to the command too, which must get them only once.
const OUTLIVED: [c_int; 2] = [SIGINT, SIGQUIT];
/// No signal tells when another's child ends, and `--poll` may be long.
const LOOK_FOR_END: Duration = Duration::from_millis(150);

#[derive(Debug, thiserror::Error)]
#[error("cannot run {program}: {cause}")]
pub struct CannotRun {
    program: String,
    cause: io::Error,
}

impl CannotRun {
    /// Says why, and gives the status that a shell would.
    pub fn explain(self) -> ExitCode {
        if self.cause.kind() != io::ErrorKind::NotFound {
            say(format!("{self}; check that it is an executable file"));
            return 126.into();
        }
        if is_assignment(&self.program) {
            // Its value may be a secret.
            let assignment = CommandLine::Redacted.render(self.program.as_bytes());
            say(format!(
                "cannot run {assignment}: it sets a variable, which only a shell understands; put \
                 env before it: gpulogd time env {assignment} COMMAND"
            ));
        } else {
            say(format!("{self}; check its name and PATH"));
        }
        127.into()
    }
}

fn is_assignment(word: &str) -> bool {
    let Some((name, _)) = word.split_once('=') else { return false };
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub struct Target {
    /// As `--proc-root` has them. There is at least one.
    pub pids: Vec<u32>,
    pub command: String,
    /// As system calls have it, if gpulogd started it.
    child: Option<u32>,
    signals: Signals,
    /// Set by the handler itself, since the command's end may be noticed before the signal is.
    has_sigint: Arc<AtomicBool>,
    is_told_to_stop: bool,
    is_announced: bool,
}

impl Target {
    pub fn spawn(
        arguments: &[OsString],
        config: &Config,
        marks_path: &Path,
        tree: &mut Tree,
    ) -> Result<Self> {
        let mut heeded = [PASSED_ON.as_slice(), &OUTLIVED].concat();
        heeded.retain(|&signal| !children::was_ignored(signal));
        let has_sigint = Arc::default();
        if heeded.contains(&SIGINT) {
            signal_hook::flag::register(SIGINT, Arc::clone(&has_sigint))?;
        }
        heeded.push(SIGCHLD);
        let signals = Signals::new(heeded)?;
        // Orphans then become gpulogd's children, and stay in the tree.
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let mut command = Command::new(&arguments[0]);
        command.args(&arguments[1..]).env(marks::VARIABLE, marks_path);
        let program = arguments[0].to_string_lossy().into_owned();
        let child = children::spawn(&mut command).map_err(|cause| CannotRun { program, cause })?;
        let cmdline = arguments.join("\0".as_ref());
        Ok(Self {
            pids: vec![tree.follow_child(child)],
            command: config.monitor.command_line.render(cmdline.as_bytes()),
            child: Some(child),
            signals,
            has_sigint,
            is_told_to_stop: false,
            is_announced: true,
        })
    }

    pub fn attach(pids: &[u32], tree: &mut Tree) -> Result<Self> {
        let signals = Signals::new([SIGINT, SIGTERM])?;
        for &pid in pids {
            if !tree.follow(pid) {
                let expected = "no such process is running here; expected a PID that ps shows";
                return Err(
                    UsageError(format!("invalid value '{pid}' for --pid: {expected}")).into()
                );
            }
        }
        Ok(Self {
            pids: pids.to_vec(),
            command: String::new(),
            child: None,
            signals,
            has_sigint: Arc::default(),
            is_told_to_stop: false,
            is_announced: false,
        })
    }

    /// A program that measures itself waits for this line.
    pub fn announce_once(&mut self) {
        if self.is_announced {
            return;
        }
        self.is_announced = true;
        let pids: Vec<_> = self.pids.iter().map(u32::to_string).collect();
        match pids.as_slice() {
            [pid] => say(format!("measuring process {pid} until it ends, or until Ctrl-C")),
            _ => say(format!(
                "measuring processes {} until all end, or until Ctrl-C",
                pids.join(", ")
            )),
        }
    }

    /// Cancel-safe.
    pub async fn heed_signal(&mut self) {
        let Some(child) = self.child else {
            if tokio::time::timeout(LOOK_FOR_END, self.signals.next()).await.is_ok() {
                self.is_told_to_stop = true;
            }
            return;
        };
        let number = self.signals.next().await;
        if PASSED_ON.contains(&number)
            && let Some(child) = Pid::from_raw(child.cast_signed())
            && let Some(signal) = Signal::from_named_raw(number)
        {
            let _ = rustix::process::kill_process(child, signal);
        }
    }

    pub fn has_ended(&self, tree: &Tree) -> bool {
        match self.child {
            Some(child) => children::ended(Some(child)).is_some(),
            None => self.is_told_to_stop || !self.pids.iter().any(|&pid| tree.is_running(pid)),
        }
    }

    /// Whether gpulogd itself got a SIGINT while it ran a command.
    pub fn has_sigint(&self) -> bool {
        self.has_sigint.load(Ordering::Relaxed)
    }

    pub fn reap_orphans(&self, meters: &mut Meters, run: &mut Run) {
        let Some(child) = self.child else { return };
        while let Some(pid) = children::ended(None) {
            let is_orphan = pid != child && !meters.probe_pids().contains(&pid);
            if !is_orphan || reap(pid, &mut meters.tree, run).is_none() {
                return;
            }
        }
    }

    /// Gives the exit status as a shell would, and the signal behind it.
    pub fn reap(&self, meters: &mut Meters, run: &mut Run) -> (Option<u8>, Option<i32>) {
        let status = self.child.and_then(|child| reap(child, &mut meters.tree, run));
        self.reap_orphans(meters, run);
        let Some(status) = status else { return (None, None) };
        let exit = Exit::of_wait_status(status.into_raw());
        meters.end_command(exit);
        (Some(exit.code()), status.signal())
    }
}

fn reap(child: u32, tree: &mut Tree, run: &mut Run) -> Option<ExitStatus> {
    let pid = tree.child_pid(child);
    let stat = ProcFs::own().stat(child);
    let (status, peak_rss, cpu_time) = children::reap(child)?;
    // Memory is faulted in. The peak is its own if its descendants took too few faults for it.
    let pages = peak_rss.0 / rustix::param::page_size() as u64;
    let is_peak_own =
        stat.is_some_and(|stat| stat.reaped_page_faults < stat.page_faults.min(pages / 2));
    if !tree.predates_run(pid) {
        tree.note_reaped(pid, cpu_time);
        run.add_reaped(ReapedChild { pid, peak_rss, is_peak_own });
    }
    Some(status)
}
